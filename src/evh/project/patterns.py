"""Users' regular expressions, which get a time limit because some backtrack for years."""

from collections.abc import Callable
from typing import Any

TIME_LIMIT = 1.0  # seconds, for one text
_LEAST_TIME_LIMIT = 0.005


class BadPattern(ValueError):
    """A text is not a regular expression."""


class PatternTimeout(ValueError):
    """A regular expression took too long on a text."""


class UserPattern:
    """A regular expression, in Python's syntax, whose searches cannot hang.

    Each timeout halves the limit, so a pattern that is slow on every text costs a few milliseconds for each.

    Args:
        pattern: The regular expression.

    Raises:
        BadPattern: If it is not one.
    """

    def __init__(self, pattern: str) -> None:
        import regex

        try:
            self._compiled = regex.compile(pattern)
        except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
            raise BadPattern(f"{pattern!r} is not a regular expression: {error}") from None
        self._limit = TIME_LIMIT

    def found_in(self, text: str) -> bool:
        """Whether it matches anywhere in the text. Raises PatternTimeout."""
        return self._run(self._compiled.search, text) is not None

    def last_match(self, text: str) -> str | None:
        """The first group of its last match, or all of that match if it has no group. Raises PatternTimeout."""
        matches: list[str | tuple[str, ...]] = self._run(self._compiled.findall, text)
        if not matches:
            return None
        last = matches[-1]
        if isinstance(last, str):
            return last
        return next(filter(None, last), "")  # Of alternatives such as (a)|(b), the group that took part.

    def replaced(self, text: str, replacement: str) -> str:
        """The text with each match replaced. Raises PatternTimeout."""
        result: str = self._run(self._compiled.sub, replacement, text)
        return result

    def _run(self, search: Callable[..., Any], *texts: str) -> Any:
        try:
            return search(*texts, timeout=self._limit, concurrent=False)
        except TimeoutError:
            self._limit = max(self._limit / 2, _LEAST_TIME_LIMIT)
            raise PatternTimeout(
                f"the regular expression {self._compiled.pattern!r} took too long; "
                "write it without a repeat inside a repeat, such as (a+)+"
            ) from None
