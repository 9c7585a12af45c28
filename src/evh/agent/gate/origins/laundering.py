"""Keeping an attacker's value from coming back out of a trusted tool with a source.

A source must match exactly. What disqualifies one is matched loosely, since tools trim, decode and recase their input.
"""

import re
import unicodedata
from urllib.parse import unquote

LONG_VALUE = 6  # letters and digits; a shorter value turns up inside other words by chance

# A date or a time is one word, or the day in a query would disqualify the record that has the same number.
_WORD = re.compile(r"\d{4}-\d\d-\d\d(?!\d)|\d\d?:\d\d(?::\d\d)?(?!\d)|\d+|[^\W\d_]+")


def echoes(arguments: str, value: str) -> bool:
    """Whether a call that had these arguments may simply have given the value back."""
    given, wanted = _words(arguments), _words(value)
    if _has_all(given, wanted):
        return True
    packed = _packed(wanted)
    return len(packed) >= LONG_VALUE and packed in _packed(given)


class UsedValues:
    """All that writes and fetches were given, in order. Any of it may since have been stored where a read finds it."""

    def __init__(self) -> None:
        self._arguments: list[str] = []
        self._spaced, self._packed = bytearray(b" "), bytearray()
        self._ends = [(1, 0)]  # the lengths of those two after each call, worked out when first needed

    def __len__(self) -> int:
        return len(self._arguments)

    def add(self, arguments: str) -> None:
        """Note one more call."""
        self._arguments.append(arguments)

    def among_first(self, calls: int, value: str) -> bool:
        """Whether any of the first so many calls used the value."""
        if not calls:
            return False
        for arguments in self._arguments[len(self._ends) - 1 : calls]:
            words = _words(arguments)
            self._spaced += _spaced(words).encode()
            self._packed += _packed(words).encode()
            self._ends.append((len(self._spaced), len(self._packed)))
        spaced_end, packed_end = self._ends[calls]
        words = _words(value)
        if self._spaced.find(f" {_spaced(words)}".encode(), 0, spaced_end) >= 0:
            return True
        packed = _packed(words)
        return len(packed) >= LONG_VALUE and self._packed.find(packed.encode(), 0, packed_end) >= 0


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", unquote(text)).casefold()
    return _WORD.findall(plain)


def _has_all(given: list[str], wanted: list[str]) -> bool:
    """In any order, since a tool may put its arguments together."""
    left = list(map(_without_zeros, given))
    for word in map(_without_zeros, wanted):
        if word not in left:
            return False
        left.remove(word)
    return True


def _without_zeros(word: str) -> str:
    return str(int(word)) if word.isdecimal() and len(word) < 100 else word


def _spaced(words: list[str]) -> str:
    return "".join(f"{_without_zeros(word)} " for word in words)


def _packed(words: list[str]) -> str:
    return "".join(words)
