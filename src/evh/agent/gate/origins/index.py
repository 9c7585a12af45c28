"""Finding the sources that may hold a value without reading them all, so that a long run's steps stay cheap.

Indexing every word would cost a third of a step. So only what sets ids, addresses, links and paths apart is indexed:
their digits, and the letters beside their punctuation. A value with neither is searched for, newest source first.
"""

from collections.abc import Iterator
from typing import NamedTuple

from evh.agent.gate.origins.links import fold_case
from evh.agent.gate.origins.matching import Text
from evh.agent.journal.events import Source

BLOCK_CHARACTERS = 65_536
BLOCK_ENTRIES = 32
KEY_LENGTH = 5

_DIGITS_ONLY = bytes(byte if bytes([byte]).isdigit() else ord(" ") for byte in range(256))
_ONE_MARK = bytes.maketrans(b"/_", b"@@")


class Entry(NamedTuple):
    """A source, ready to be searched."""

    source: Source
    text: Text
    uses_before: int  # how many writes and fetches came before it


class _Block:
    """Some sources in a row, with one set of their keys. A set for each source would be slower to fill and to ask."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.keys: set[bytes] = set()
        self.characters = 0

    def is_full(self) -> bool:
        return self.characters >= BLOCK_CHARACTERS or len(self.entries) >= BLOCK_ENTRIES


class SourceIndex:
    """A run's sources, in the order in which they arrived."""

    def __init__(self) -> None:
        self._blocks = [_Block()]

    def add(self, source: Source, uses_before: int) -> None:
        """Index the next source."""
        if self._blocks[-1].is_full():
            self._blocks.append(_Block())
        block, text = self._blocks[-1], Text(source.text)
        block.entries.append(Entry(source, text, uses_before))
        block.keys.update(*_keys(text.folded))
        block.characters += len(source.text)

    def holding(self, value: str) -> Iterator[Entry]:
        """The sources in which the value may stand whole, newest first."""
        folded = fold_case(value)
        digits, beside_marks = _keys(folded)
        keys = {*digits, *(key for key in beside_marks if len(key) == KEY_LENGTH)}  # A shorter one may be cut off.
        for block in reversed(self._blocks):
            if keys <= block.keys:
                for entry in reversed(block.entries):
                    if folded in entry.text.folded:
                        yield entry


def _keys(folded: str) -> tuple[list[bytes], list[bytes]]:
    data = folded.encode(errors="replace")
    pieces = data.translate(_ONE_MARK).split(b"@")
    before = [piece[-KEY_LENGTH:] for piece in pieces[:-1]]
    after = [piece[:KEY_LENGTH] for piece in pieces[1:]]
    return data.translate(_DIGITS_ONLY).split(), before + after
