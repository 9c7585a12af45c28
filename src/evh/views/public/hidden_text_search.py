"""Finding hidden texts inside others."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from evh.project.values import parts

QUOTE = 24  # characters; a shorter text turns up inside others by chance
START = QUOTE // 2  # what is left of it at least, without its spaces
SLOT_BITS = 22
AT_ONCE = 1 << 16  # places in a text

_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_SLASHED = re.compile(r"\\\\*[nrt]?")  # A pattern that begins with a plain character is sought much faster.
_SPACES = {code: None for code in range(128) if chr(code).isspace()}


class HiddenTextSearch:
    """Holds the texts' hashes, and the lengths of the long ones by how they begin."""

    def __init__(self, bodies: Iterable[Any]) -> None:
        self._lengths, self._long, self._all = dict[bytes, set[int]](), set[int](), set[int]()
        for text in (each.strip() for body in bodies for each in parts(body) if isinstance(each, str)):
            self._all.add(hash(bare := _bare(text)))
            if len(text) >= QUOTE and len(bare) >= START:
                data = bare.encode(errors="surrogatepass")
                self._lengths.setdefault(data[:START], set()).add(len(data))
                self._long.add(hash(data))

    def has(self, text: str) -> bool:
        """Whether it is one of the texts, however short."""
        return bool(bare := _bare(text)) and hash(bare) in self._all

    def found_in(self, texts: Iterable[str]) -> bool:
        """Whether any of these quotes a long one. A bare text has no space, so no quote can span two."""
        data = b" ".join(_bare(text).encode(errors="surrogatepass") for text in texts)
        return bool(self._long) and any(
            hash(data[at : at + length]) in self._long
            for start in range(0, len(data) - START + 1, AT_ONCE)
            for at in self._likely(data, start)
            for length in self._lengths.get(data[at : at + START], ())
        )

    def _likely(self, data: bytes, start: int) -> Iterable[int]:
        """Every place from `start` at which a long text begins, and a few others."""
        (places,) = self._taken.take(_slots(data[start : start + AT_ONCE + START - 1])).nonzero()
        return map(start.__add__, places.tolist())

    @cached_property
    def _taken(self) -> Any:
        import numpy as np

        taken = np.zeros(1 << SLOT_BITS, bool)
        taken[_slots(b"".join(self._lengths))[::START]] = True
        return taken


def _slots(data: bytes) -> Any:
    """For each place, a small hash of the START bytes from there."""
    import numpy as np

    words, mixed = np.ndarray(len(data) - 3, np.uint32, data, strides=(1,)).copy(), np.uint32(0)
    for at in range(0, START, 4):
        mixed = (mixed + words[at : at + len(data) - START + 1]) * np.uint32(0x9E3779B1)
    return mixed >> (32 - SLOT_BITS)


def _bare(text: str) -> str:
    """Without what a prompt or a program changes in quoting it: escapes, spacing and case."""
    if "\\" in text:
        text = _SLASHED.sub("", _ESCAPED.sub(lambda found: json.loads(f'"{found[0]}"'), text))
    return (text.translate(_SPACES) if text.isascii() else "".join(text.split())).casefold()
