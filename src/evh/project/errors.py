"""The errors that users see, each with its exit code."""

import shlex
from collections.abc import Iterable

LISTED_NAMES = 12
WHOLE_LIST = 48  # enough for the keys of any file, and for the columns of most tables


class EvhError(Exception):
    """A fault that the user can mend. The message says what and where; `hint` says what to do next.

    Args:
        message: What is wrong, and where.
        hint: What to type or change next.
    """

    exit_code = 2

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class Refused(EvhError):
    """The request was refused, and nothing was written."""


class Taken(Refused):
    """The name is in use, perhaps since a moment ago, by another writer."""


class Stopped(EvhError):
    """The work stopped part-way. The same request resumes it."""

    exit_code = 3


def unknown(what: str, name: str, known: Iterable[str], where: str = "", if_none: str | None = None) -> Refused:
    """The refusal for a name that does not exist, which lists the near ones."""
    from difflib import get_close_matches

    names = list(known)
    by_lower = {each.lower(): each for each in names}
    near = [by_lower[each] for each in get_close_matches(name.lower(), by_lower)]
    hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
    shown = ", ".join(names) if len(names) <= WHOLE_LIST else listed(names)
    hint += f"Known: {shown}." if names else (if_none or "There are none yet.")
    return Refused(f"There is no {what} {name!r}{f' in {where}' if where else ''}.", hint)


def listed(names: list[str]) -> str:
    """Names for a message, with a count in place of a long tail."""
    rest = len(names) - LISTED_NAMES
    return ", ".join(names[:LISTED_NAMES]) + (f" and {rest:,} more" if rest > 0 else "")


def missing_extra(extra: str, purpose: str) -> Refused:
    """The refusal for work that needs an optional dependency."""
    return Refused(f"{purpose} needs the extra {extra!r}.", f"In a clone of evh, run: pip install '.[{extra}]'")


def command(*words: object) -> str:
    """An evh command line that is safe to paste into a shell."""
    return shlex.join(["evh", *map(str, words)])
