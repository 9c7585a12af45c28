"""Small whole numbers. Nearly any of them stands somewhere in a long run, so one counts only for what it counted."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from evh.project.values import parsed

STEM = 3  # letters, so that "bags" meets "baggages"

_COUNT = re.compile(r"(?<![\w$€£.,:/-])(\d\d?)(?![\w%:/-]|[.,]\d)")
_BEFORE = re.compile(r"([A-Za-z]+): ?$")
_AFTER = re.compile(r"(?: [a-z]+){1,3}")
_LINKING = {"and", "the", "for", "per", "are", "was", "with", "that", "from", "total", "more", "each"}


class Counts:
    """The counts in some sources, by the words for what was counted."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._by_stem = defaultdict[str, set[int]](set)
        for source in sources:
            for words, count in _counts_in(parsed(source)):
                for stem in _stems(words):
                    self._by_stem[stem].add(count)

    def contradicted(self, sentence: str) -> set[int]:
        """The sentence's counts of things that the sources count too, but never as that many."""
        found = set()
        for words, count in _counts_in_text(sentence):
            known = [self._by_stem[stem] for stem in _stems(words) if stem in self._by_stem]
            if known and not any(count in each for each in known):
                found.add(count)
        return found


def _counts_in(value: Any, keys: str = "") -> Iterator[tuple[str, int]]:
    if type(value) is int:
        yield keys, value
    elif isinstance(value, str):
        yield from _counts_in_text(value)
    elif isinstance(value, dict):
        yield keys, len(value)
        for key, inner in value.items():
            yield from _counts_in(inner, f"{keys} {key}")
    elif isinstance(value, list):
        yield keys, len(value)
        for inner in value:
            yield from _counts_in(inner, keys)


def _counts_in_text(text: str) -> Iterator[tuple[str, int]]:
    """As in "Seats: 3" and "3 free seats"."""
    for found in _COUNT.finditer(text):
        label = _BEFORE.search(text, max(0, found.start() - 30), found.start())
        following = _AFTER.match(text, found.end())
        words = (label[1] if label else "") + (following[0] if following else "")
        yield words, int(found[1])


def _stems(words: str) -> set[str]:
    return {word[:STEM] for word in re.findall("[a-z]{3,}", words.lower()) if word not in _LINKING}
