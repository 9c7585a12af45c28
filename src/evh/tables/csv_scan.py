"""Where the cells of CSV text lie, found with NumPy and without reading them.

It answers only for text in which every quote opens a cell, closes it or is doubled. The csv module has the rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.intp]

_QUOTE, _CR, _LF = b'"\r\n'


class Scan(NamedTuple):
    """Text that starts where a row does. A byte is inside a quoted cell if an odd number of quotes precede it."""

    data: NDArray[np.uint8]
    delimiter: int
    quotes: Places

    @classmethod
    def of(cls, text: bytes, delimiter: str) -> "Scan | None":
        """None if a quote stands in the middle of a cell."""
        data = np.frombuffer(text, np.uint8)
        scan = cls(data, ord(delimiter), np.flatnonzero(data == _QUOTE))
        opening = scan.quotes[2 if text.startswith(b'"') else 0 :: 2]
        return scan if scan._all_are(opening - 1, _QUOTE, _LF) else None

    def rows_end(self, text: bytes) -> int:
        """Where the last whole row ends."""
        end = text.rfind(b"\n")
        while end >= 0 and (before := self._quotes_before(end)) % 2:
            end = text.rfind(b"\n", 0, self.quotes[before - 1])
        return end + 1

    def lines(self, end: int) -> int:
        """How many line breaks precede `end`."""
        return int(np.count_nonzero(self.data[:end] == _LF))

    def edges(self, end: int, width: int) -> tuple[Places, Places] | None:
        """Where each cell up to `end` starts and stops, a row of `width` at a time, if every row is just so."""
        data = self.data[:end]
        cell_ends = self._unquoted((data == self.delimiter) | (data == _LF))
        if not len(cell_ends) or len(cell_ends) % width or cell_ends[-1] != end - 1:
            return None
        starts = np.append(0, cell_ends[:-1] + 1).reshape(-1, width)
        stops = cell_ends.reshape(-1, width)
        if not ((data[stops] == _LF) == (np.arange(width) == width - 1)).all():
            return None
        returns = data[stops[:, -1] - 1] == _CR
        closing = self.quotes[1 : self._quotes_before(end) : 2]
        if len(self._unquoted(data == _CR)) != returns.sum() or not self._all_are(closing + 1, _QUOTE, _LF, _CR):
            return None
        stops[:, -1] -= returns
        return starts, stops

    def _quotes_before(self, end: int) -> int:
        return int(self.quotes.searchsorted(end))

    def _unquoted(self, found: NDArray[np.bool_]) -> Places:
        places = np.flatnonzero(found)
        outside: Places = places[self.quotes.searchsorted(places) & 1 == 0]
        return outside

    def _all_are(self, places: Places, *others: int) -> bool:
        """Whether each of these bytes is the delimiter or one of the others."""
        found = self.data[places]
        return bool(np.logical_or.reduce([found == each for each in (self.delimiter, *others)]).all())
