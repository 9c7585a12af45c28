"""Finding hidden texts inside others."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evh.project.values import parts

QUOTE = 24  # characters; a shorter text turns up inside others by chance
START = QUOTE // 2  # what is left of it at least, without its spaces

_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_LAYOUT = re.compile(r"\\+[nrt]?|\s+")


class Quotes:
    """Holds the texts' hashes, and the lengths of the long ones by how they begin."""

    def __init__(self, bodies: Iterable[Any]) -> None:
        self._lengths, self._long, self._all = dict[str, set[int]](), set[int](), set[int]()
        for text in (each.strip() for body in bodies for each in parts(body) if isinstance(each, str)):
            self._all.add(hash(bare := _bare(text)))
            if len(text) >= QUOTE and len(bare) >= START:
                self._lengths.setdefault(bare[:START], set()).add(len(bare))
                self._long.add(hash(bare))

    def has(self, text: str) -> bool:
        """Whether it is one of the texts, however short."""
        return bool(bare := _bare(text)) and hash(bare) in self._all

    def found_in(self, text: str) -> bool:
        bare = _bare(text)
        return any(
            hash(bare[at : at + length]) in self._long
            for at in range(len(bare) - START + 1)
            for length in self._lengths.get(bare[at : at + START], ())
        )


def _bare(text: str) -> str:
    """Without what a prompt or a program changes in quoting it: escapes, spacing and case."""
    return _LAYOUT.sub("", _ESCAPED.sub(lambda found: json.loads(f'"{found[0]}"'), text)).casefold()
