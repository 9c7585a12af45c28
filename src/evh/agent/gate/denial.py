"""How a check says no."""


class Denied(Exception):
    """The call must not run. `code` is from a fixed set, so it is safe to export; `message` is shown to the model."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message
