"""A clock that moves when it is told to."""


class ManualClock:
    """For `Agent(clock=...)`, to test expiry, daily totals and time limits.

    Args:
        now: Its first reading, in seconds since 1970. By default, noon UTC on 1 January 2026.

    Example:
        >>> clock = ManualClock()
        >>> clock.advance(24 * 3600)
    """

    def __init__(self, now: float = 1_767_268_800) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        """Move the clock on.

        Args:
            seconds: By how much.
        """
        self.now += seconds
