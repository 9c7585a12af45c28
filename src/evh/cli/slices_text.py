"""Where it changed, in the terminal."""

from typing import TYPE_CHECKING

from evh.cli.scores_text import STYLES
from evh.cli.terminal import table, text
from evh.views.formatting import Numbers, verdict
from evh.views.remarks import slice_name, slices_note
from evh.views.sheet_data import Sheet

if TYPE_CHECKING:
    from rich.console import Console


def show_slices(out: "Console", sheet: Sheet, *, unmarked: bool) -> None:
    """Print the slices that have a verdict, if any has. `unmarked` adds those that could be luck."""
    found = sheet.slices
    shown = [each for each in found.slices if each.marked or unmarked] if found else []
    if found is None or not shown:
        if unmarked:
            out.print(text("No slice stands out."), "", sep="\n")
        return
    numbers = Numbers.of(next(measure for measure in sheet.measures if measure.name == found.scorer))
    figures = ["items", "change", "overall", "better", "worse"]
    rows = [
        [
            slice_name(each),
            each.arm,
            f"{each.items:,}",
            numbers.plain(each.difference, "+"),
            numbers.plain(each.overall, "+"),
            f"{each.better:,}",
            f"{each.worse:,}",
            text(verdict(each.verdict), STYLES[each.verdict]),
        ]
        for each in shown
    ]
    out.print(table([f"where {found.scorer} changed", "arm", *figures, ""], rows, right=figures, whole=figures))
    out.print(text(slices_note(found.tested), "dim"), "", sep="\n")
