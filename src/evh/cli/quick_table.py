"""A table that skips Rich's measuring and wrapping when there is nothing to wrap."""

from typing import cast

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

GAP = "  "


class QuickTable(Table):
    """For the house style only, in which every cell is a `Text`."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = [cast(list[Text], [*[each.header] * self.show_header, *each.cells]) for each in self.columns]
        widths = [max((cell_len(cell.plain) for cell in cells), default=0) for cells in columns]
        width, is_plain = sum(widths) + len(GAP) * (len(widths) - 1), all(all(map(_is_plain, e)) for e in columns)
        if width > options.max_width or options.ascii_only or not (self.rows and is_plain and all(widths)):
            yield from super().__rich_console__(console, options)
            return
        pads = [str.rjust if each.justify == "right" else str.ljust for each in self.columns]
        for number, row in enumerate(zip(*columns, strict=True)):
            is_header = self.show_header and not number
            for at, (cell, pad, room) in enumerate(zip(row, pads, widths, strict=True)):
                padded = pad(cell.plain, room + len(cell.plain) - cell_len(cell.plain))
                yield Segment(
                    GAP * bool(at) + padded, console.get_style(cell.style or ("bold" if is_header else "none"))
                )
            yield Segment.line()
            if is_header:
                yield from (Segment("─" * width, console.get_style("dim")), Segment.line())


def _is_plain(cell: Text) -> bool:
    return not cell.spans and cell.plain.isprintable() and cell.plain == cell.plain.strip()
