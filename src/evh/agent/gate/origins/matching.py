"""When a text holds a value: whole, and not as a part of a longer name, number, path or address."""

import re
from collections.abc import Iterator
from functools import lru_cache

from evh.agent.gate.origins.links import Link, find_links, fold_case

SEPARATOR = "\0"  # between the values of a result, when they are kept as one text
LOOK_BACK = 80  # how many characters before a number may name it

_DELIMITER = r"[\s\0\"`()\[\]{}<>;|\u00ab\u00bb\u2013\u2014\u2018\u201c\u201d\u2026\u3001\u3002\uff0c\uff1a]"
_APOSTROPHE = r"['\u2019]"
# A dot, hyphen, slash or @ between letters joins them. So does a comma or colon between digits.
_STARTS = re.compile(rf"(?:^|{_DELIMITER}|(?<!\d),|,(?!\d)|(?<=[^\W\d])[:=])[#@*']{{0,4}}(?=.\Z)", re.DOTALL)
_ENDS = re.compile(rf"(?:{_APOSTROPHE}s)?(?:[.:!?*]|{_APOSTROPHE})*+(?:\Z|{_DELIMITER}|(?<!\d),|,(?!\d))")
_SHORT_NUMBER = re.compile(r"[0-9]{1,4}")
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NOT_NOUNS = frozenset(
    ["a", "all", "an", "and", "as", "at", "by", "for", "from", "in", "new", "of", "on", "the", "to", "with"]
)
_SPACE = re.compile(r"[\s\0]|\Z")


@lru_cache(256)
def nouns_of(tool: str, argument: str) -> frozenset[str]:
    """The words that can name this argument's number: `file` for `delete_file(file_id)`."""
    _verb, *objects = _NAME_PART.findall(tool) or [""]
    words = {word.lower() for word in (*objects, *_NAME_PART.findall(argument))}
    return frozenset(word.removesuffix("s") for word in words - _NOT_NOUNS if len(word) > 1)


class Text:
    """A text in which values are looked for. Only ASCII case is ignored."""

    def __init__(self, text: str) -> None:
        self.text, self.folded = text, fold_case(text)

    def has_value(self, value: str, nouns: frozenset[str] | None = None) -> bool:
        """Whether the value stands between spaces, quotes or punctuation.

        With `nouns`, a short number in prose counts only after one of them, or after a word such as `id`.
        """
        needs_name = nouns is not None and is_short_number(value)
        for start, end in self._occurrences(value):
            if self._is_whole_value(start, end):
                return True
            if is_delimited(self.folded, start, end) and (not needs_name or is_named(self.folded, start, nouns)):
                return True
        return False

    def has_whole_value(self, value: str) -> bool:
        """Whether the value is all of one of the values that this text was joined from."""
        return any(self._is_whole_value(start, end) for start, end in self._occurrences(value))

    def has_link(self, link: Link) -> bool:
        """Whether the same link is here, and is not just the beginning or the end of another."""
        key, position = fold_case(link.key), 0
        while (found := self.folded.find(key, position)) >= 0:
            start = position
            for space in (" ", "\n", SEPARATOR):
                start = max(start, self.text.rfind(space, start, found))
            end = _SPACE.search(self.text, found + max(len(key), 1))
            assert end is not None  # It matches at the text's end too.
            if any(is_same_link(each, link) for each in find_links(self.text[start : end.start()])):
                return True
            position = max(end.start(), found + 1)
        return False

    def _occurrences(self, value: str) -> Iterator[tuple[int, int]]:
        if SEPARATOR in value:
            return
        folded, start = fold_case(value), -1
        while (start := self.folded.find(folded, start + 1)) >= 0:
            written = self.text[start : start + len(value)]
            if written == value or _identities(written) == _identities(value):  # A link's path keeps its case.
                yield start, start + len(value)

    def _is_whole_value(self, start: int, end: int) -> bool:
        before, after = self.text[start - 1 : start], self.text[end : end + 1]
        return before in ("", SEPARATOR) and after in ("", SEPARATOR)


def is_same_link(first: Link, second: Link) -> bool:
    """The scheme, a final slash and the host's case aside, two links must be equal."""
    return first.identity == second.identity


def is_short_number(value: str) -> bool:
    """Such a number turns up by chance, in dates, times and amounts."""
    return _SHORT_NUMBER.fullmatch(value) is not None


def is_delimited(text: str, start: int, end: int) -> bool:
    """Whether this part of the text is set off on both sides."""
    longest_lead = len(",#@*'")
    starts = _STARTS.search(text, max(start - longest_lead, 0), start + 1)
    return starts is not None and _ENDS.match(text, end) is not None


def is_named(folded: str, start: int, nouns: frozenset[str] | None) -> bool:
    """Whether the number at `start` follows its name, as in `file 13`, `ID: 13`, `#13` or `files 12 and 13`."""
    return _naming(nouns or frozenset()).search(folded, max(start - LOOK_BACK, 0), start) is not None


@lru_cache(256)
def _naming(nouns: frozenset[str]) -> re.Pattern[str]:
    name = "|".join(sorted({*nouns, "id", "number"}))
    gap = r"(?: is| no\.)?[ :='\"`(\u2018\u201c]*"
    earlier_numbers = r"(?:\d+['\"]?(?:, and |, | and )['\"]?)*"
    return re.compile(rf"(?:#|(?<![^\W_])(?:{name})(?:{gap}|e?s{gap}{earlier_numbers}))\Z")


def _identities(text: str) -> list[tuple[bool, str]]:
    return [link.identity for link in find_links(text)]
