"""Who is at the keyboard."""

import getpass


def login_name() -> str | None:
    """The user's login name, if there is one."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None
