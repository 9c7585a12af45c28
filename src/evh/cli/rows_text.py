"""The sheet's rows in the terminal, fitted to its width."""

import re
from operator import add
from os.path import commonprefix
from typing import TYPE_CHECKING

import msgspec
from rich.cells import cell_len
from rich.segment import Segment, Segments
from rich.text import Text

from evh.cli.scores_text import GAP, letters
from evh.cli.terminal import text
from evh.datasets.dataset import short_id
from evh.project.values import as_text
from evh.views.formatting import cell as cell_words
from evh.views.formatting import line
from evh.views.sheet_data import Cell, SetSummary, Sheet

if TYPE_CHECKING:
    from rich.console import Console

SIGNS = {"right": ("✓", "green"), "wrong": ("✗", "red"), "unscored": ("·", "dim")}
NARROWEST, COMFORTABLE = 6, 24
SHORTEST_OUTPUT = 10
SHORT_NAME = 12  # Longer names of runs lose the start that they all share.

Column = tuple[list[str], list[Text]]  # its heading, in two lines, and its cells


def shown_signals(sheet: Sheet) -> dict[str, int]:
    """The signals that some row has, with their counts. With no labels at all, being unlabelled says nothing."""
    return {name: number for name, number in sheet.signals.items() if number and (sheet.sets or name != "unlabelled")}


def _cell(sheet: Sheet, across: Cell) -> Text:
    if not across.attempts:
        return text("–", "dim")
    words = cell_words(msgspec.to_builtins(across), sheet.is_share)
    sign, style = SIGNS[words.outcome] if across.score is not None or sheet.labels else ("", "")
    whole = words.output and f"‹ {words.output}"
    pieces = [(f"{sign} {words.score}".strip(), style), (words.decision, ""), (whole, "dim")]
    return Text(" ").join(text(*each) for each in pieces if each[0])


def _columns(sheet: Sheet) -> list[Column]:
    """Those with nothing in them are left out."""
    rows, signals = sheet.rows, shown_signals(sheet)
    names = [run.name for run in sheet.runs]
    letter_of = dict(zip(names, letters(), strict=False))
    initials = ["".join(signal[0] for signal in row.signals if signal in signals) for row in rows]
    columns = [
        (["", "id"], [text(short_id(row.id), "dim") for row in rows]),
        (["", ""], [text(each, "yellow") for each in initials]),
        (["", "input"], [text("" if as_text(row.body) == row.id else line(row.body)) for row in rows]),
        *(_label_column(sheet, label_set) for label_set in sheet.sets),
    ]
    for number, (name, short_name) in enumerate(zip(names, _shortened(names), strict=True)):
        columns.append(([letter_of[name], short_name], [_cell(sheet, row.cells[number]) for row in rows]))
    separator = "" if len(names) <= 26 else ","
    columns.append((["", "best"], [text(separator.join(letter_of[name] for name in row.winners)) for row in rows]))
    return [(heading, cells) for heading, cells in columns if any(cell.plain for cell in cells)]


def _label_column(sheet: Sheet, label_set: SetSummary) -> Column:
    is_scored_against = label_set.name in (sheet.labels or "").split(",")
    blank = "–" if is_scored_against else ""  # so that this set always has its column
    cells = []
    for row in sheet.rows:
        decisions = [each for label in row.labels if label.set == label_set.name for each in label.decisions]
        cells.append(text(" | ".join(map(line, decisions)) or blank, "cyan"))
    return [label_set.name.removeprefix(f"{sheet.dataset}/"), f"({label_set.source})"], cells


def _shortened(names: list[str]) -> list[str]:
    """Long names without the words that they all start with."""
    shared = len(re.sub(r"[^-_.]*$", "", commonprefix(names)))  # noqa: RUF071
    if len(names) < 2 or shared <= 3 or max(map(cell_len, names)) <= SHORT_NAME:
        return names
    return [f"…{name[shared:]}" for name in names]


def _share(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get all that they want, and the wide ones share the rest evenly."""
    widths = [0] * len(wanted)
    for done, at in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[at] = min(wanted[at], room // (len(wanted) - done))
        room -= widths[at]
    return widths


def _usual_width(heading: list[str], sorted_lengths: list[int]) -> int:
    """Enough for four cells in five. Ids and signals are never cut."""
    if heading[1] in ("id", ""):
        return max(sorted_lengths[-1], len(heading[1]))
    most_cells = sorted_lengths[len(sorted_lengths) * 4 // 5]
    return min(max(most_cells, len(heading[0]), 4), COMFORTABLE)


def _widths(columns: list[Column], room: int) -> list[int] | None:
    """Room goes first to most of each column's cells, then to the headings, then to the longest cells."""
    lengths = [sorted(cell.cell_len for cell in cells) for _, cells in columns]
    usual = [_usual_width(heading, each) for each, (heading, _) in zip(lengths, columns, strict=True)]
    widths = _share(usual, room)
    if any(width < min(wanted, NARROWEST) for width, wanted in zip(widths, usual, strict=True)):
        return None
    for wanted in ([max(map(cell_len, heading)) for heading, _ in columns], [each[-1] for each in lengths]):
        more = _share([max(want - width, 0) for want, width in zip(wanted, widths, strict=True)], room - sum(widths))
        widths = list(map(add, widths, more))
    return widths


def show_rows(out: "Console", sheet: Sheet) -> None:
    """Print a line for each row, or a few lines each if the runs do not fit side by side."""
    columns = _columns(sheet)
    widths = _widths(columns, out.width - GAP * (len(columns) - 1))
    if widths is None:
        _show_stacked(out, columns)
        return

    def aligned(cells: list[Text]) -> Text:
        for cell, width in zip(cells, widths, strict=True):
            _drop_stub(cell, width)
            cell.truncate(width, overflow="ellipsis", pad=True)
        joined = Text(" " * GAP).join(cells)
        joined.rstrip()
        return joined

    headings = [
        aligned([text(heading[at], "bold" if at == 0 or not heading[0] else "") for heading, _ in columns])
        for at in (0, 1)
    ]
    rule = text("─" * (sum(widths) + GAP * (len(widths) - 1)), "dim")
    body = [aligned(list(cells)) for cells in zip(*(cells for _, cells in columns), strict=True)]
    out.print(Text("\n").join([*headings, rule, *body, rule]))


def _drop_stub(cell: Text, width: int) -> None:
    """A few letters of the output after a decision say nothing, and make the decision itself look cut."""
    for span in cell.spans:
        if span.style == "dim" and span.start > max(width - SHORTEST_OUTPUT, 0) and cell.cell_len > width:
            cell.plain = cell.plain[: span.start - 1]


def _show_stacked(out: "Console", columns: list[Column]) -> None:
    """For more runs than fit side by side."""
    names = [" ".join(heading).strip() or "signals" for heading, _ in columns]
    indent, segments = max(map(len, names)) + 1, list[Segment]()
    for cells in zip(*(cells for _, cells in columns), strict=True):
        for name, cell in zip(names, cells, strict=True):
            if cell.plain:
                whole = Text.assemble(text(name.ljust(indent), "dim"), cell)
                whole.truncate(out.width, overflow="ellipsis")
                segments += whole.render(out, end="\n")
        segments.append(Segment.line())
    out.print(Segments(segments))
