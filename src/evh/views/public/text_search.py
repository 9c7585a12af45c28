"""Finding any of many texts inside others, whatever the case, spacing or JSON escaping."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from typing import Any

SHORTEST = 24  # characters; a shorter text turns up inside others by chance
ANCHOR = SHORTEST // 2  # bytes; what is left of such a text at least, without its spaces
SHORTEST_CUT = 20  # bytes; what is left of it as a rule
AT_ONCE = 1 << 16  # places in a text
CUT = "…'".encode()  # how a scorer's reason ends a quotation that it cut short

_CODE_UNITS = re.compile(r"(?:\\\\*u[0-9a-fA-F]{4})+")
_ESCAPE = re.compile(r"\\\\*[nrtf]?")  # A pattern that begins with a plain character is sought much faster.
_SPACES = bytes(code for code in range(128) if chr(code).isspace())


class TextSearch:
    """The texts are kept sorted, and are looked up only at the places where the first bytes of one of them stand."""

    def __init__(self, texts: Iterable[list[str]]) -> None:
        """From batches of texts. Those that are too short are left out."""
        distinct: set[bytes] = set()
        for batch in texts:
            distinct.update(normalized([text for text in batch if len(text.strip()) >= SHORTEST]))
        self._sorted: list[bytes] = []
        previous = b"\0"
        for text in sorted(distinct):
            if len(text) >= ANCHOR and not text.startswith(previous):  # Else the previous one is found wherever it is.
                self._sorted.append(previous := text)
        if anchors := {text[:ANCHOR] for text in self._sorted}:
            import numpy as np

            self._bits = min(len(anchors).bit_length() + 6, 26)
            self._is_anchor = np.zeros(1 << self._bits, bool)
            self._is_anchor[self._slots(b"".join(anchors))[::ANCHOR]] = True

    def holders(self, texts: Collection[str]) -> Iterator[str]:
        """Those of `texts` that contain one, or a quotation of its start that was cut short."""
        if not self._sorted:
            return
        candidates = [text for text in texts if len(text) * 4 >= ANCHOR]
        pieces = normalized(candidates)
        data, ends = b"\0".join(pieces), list(accumulate(len(piece) + 1 for piece in pieces))
        searched = 0
        for start in range(0, len(data) - ANCHOR + 1, AT_ONCE):
            (places,) = self._is_anchor.take(self._slots(data[start : start + AT_ONCE + ANCHOR - 1])).nonzero()
            for place in (places + start).tolist():
                if place >= searched and self._stands_at(data, place):
                    number = bisect_right(ends, place)
                    searched = ends[number]
                    yield candidates[number]

    def _stands_at(self, data: bytes, place: int, width: int = 256) -> bool:
        """No text begins with another, so only the last that sorts before the bytes here can be their start."""
        window = data[place : place + width]
        after = bisect_right(self._sorted, window)
        if after and window.startswith(self._sorted[after - 1]):
            return True
        cut = window.find(CUT, SHORTEST_CUT)
        if cut > 0 and self._any_begins_with(window[:cut]):
            return True
        return len(window) == width and self._any_begins_with(window) and self._stands_at(data, place, width * 8)

    def _any_begins_with(self, start: bytes) -> bool:
        after = bisect_right(self._sorted, start)
        return after < len(self._sorted) and self._sorted[after].startswith(start)

    def _slots(self, data: bytes) -> Any:
        """For each place, a small hash of the ANCHOR bytes from there."""
        import numpy as np

        words, mixed = np.ndarray(len(data) - 3, np.uint32, data, strides=(1,)).copy(), np.uint32(0)
        for offset in range(0, ANCHOR, 4):
            mixed = (mixed + words[offset : offset + len(data) - ANCHOR + 1]) * np.uint32(0x9E3779B1)
        return mixed >> (32 - self._bits)


def normalized(texts: Collection[str]) -> list[bytes]:
    """Each text without what a prompt or a program changes in quoting it: escapes, spacing and case."""
    joined = "\0".join(texts)  # One pass over all is many times quicker than one for each.
    if joined.count("\0") >= len(texts):
        joined = "\0".join(text.replace("\0", "") for text in texts)
    if "\\" in joined:
        joined = _ESCAPE.sub("", _CODE_UNITS.sub(_unescaped, joined))
    if not joined.isascii():
        joined = unicodedata.normalize("NFC", "".join(joined.split()).upper().casefold())
    return joined.encode(errors="surrogatepass").translate(None, _SPACES).lower().split(b"\0") if texts else []


def _unescaped(found: re.Match[str]) -> str:
    digits = found[0].replace("\\", "").replace("u", "")
    return bytes.fromhex(digits).decode("utf-16-be", "surrogatepass").replace("\0", "")
