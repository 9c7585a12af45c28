"""The sheet in the terminal: a line for each item, or chosen items in full."""

import re
from operator import add
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

import msgspec
from rich.cells import cell_len
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.text import Text

from evh.cli.scores_text import letters, show_figures
from evh.cli.terminal import console, table, text
from evh.datasets.dataset import short_id
from evh.project.errors import command
from evh.project.values import as_text
from evh.views.formatting import FAULTS, count, line
from evh.views.formatting import cell as cell_words
from evh.views.sheet_data import Cell, Mark, Row, Sheet

if TYPE_CHECKING:
    from rich.console import Console

SIGNS = {"right": ("✓", "green"), "wrong": ("✗", "red"), "unscored": ("·", "dim")}
GAP = 2
NARROWEST, COMFORTABLE = 6, 24
SHORTEST_OUTPUT = 10
SHORT_NAME = 12  # Longer names of runs lose the start that they all share.

Column = tuple[list[str], list[Text]]  # its heading, in two lines, and its cells


def show_sheet(sheet: Sheet, *, in_full: bool = False, classes: bool = False) -> None:
    out = console()
    out.print(_title(sheet), "", sep="\n")
    if in_full:
        for row in sheet.rows:
            _show_item(out, sheet, row)
        return
    if sheet.runs:
        show_figures(out, sheet, sheet.runs, classes=classes)
        out.print()
    for group in sheet.groups:
        out.print(text(f"{sheet.by}: {group.value or '(none)'} · {count(group.items, 'item')}", "bold"))
        show_figures(out, sheet, group.runs)
        out.print()
    if sheet.rows:
        _show_rows(out, sheet)
    out.print(_legend(sheet))
    unused = [each.name for each in sheet.sets if not each.verdicts_on]
    if unused and sheet.runs and not sheet.labels:
        choose = command("scorecard", "--dataset-id", sheet.dataset, "--labels", unused[-1])
        out.print(text(f"To score against a label set: {choose}"), soft_wrap=True)


def _title(sheet: Sheet) -> Text:
    items = count(sheet.items, "item")
    facts = [items if sheet.in_slice == sheet.items else f"{sheet.in_slice:,} of {items}"]
    if any(run.scored or run.picked.scored for run in sheet.runs):
        how = "recorded scores" if sheet.scorer == "recorded" else f"scored by {sheet.scorer}"
        if sheet.labels and sheet.measures[0].reads_labels:
            how += f" against {sheet.labels.replace(f'{sheet.dataset}/', '')}"
        facts.append(f"{how}, lower is better" if sheet.lower_is_better else how)
    elif sheet.runs and not sheet.labels:
        facts.append("no labels, so no scores")
    if sheet.cluster_by:
        facts.append(f"grouped by {sheet.cluster_by}")
    return Text(" · ").join([text(sheet.dataset, "bold"), *map(text, facts)])


def _legend(sheet: Sheet) -> Text:
    shown = f"{len(sheet.rows):,} of {count(sheet.matched, 'row')}" if sheet.matched else "No row matches"
    signals = [f"{name[0]}\xa0{name}\xa0{number:,}" for name, number in _signals(sheet).items()]
    return text(" · ".join([shown, "  ".join(signals)] if signals else [shown]), "dim")


def _signals(sheet: Sheet) -> dict[str, int]:
    """With no labels at all, being unlabelled marks nothing out."""
    return {name: number for name, number in sheet.signals.items() if number and (sheet.sets or name != "unlabelled")}


def _cell(sheet: Sheet, across: Cell) -> Text:
    if not across.attempts:
        return text("–", "dim")
    words = cell_words(msgspec.to_builtins(across), sheet.is_share)
    sign, style = SIGNS[words.outcome] if across.score is not None or sheet.labels else ("", "")
    whole = words.output and f"‹ {words.output}"
    pieces = [(f"{sign} {words.score}".strip(), style), (words.decision, ""), (whole, "dim")]
    return Text(" ").join(text(*each) for each in pieces if each[0])


def _grid(sheet: Sheet) -> list[Column]:
    rows, shown = sheet.rows, _signals(sheet)
    letter = dict(zip((run.name for run in sheet.runs), letters(), strict=False))
    columns = [(["", "id"], [text(short_id(row.id), "dim") for row in rows])]
    columns += [(["", ""], [text("".join(s[0] for s in row.signals if s in shown), "yellow") for row in rows])]
    columns += [(["", "input"], [text("" if as_text(row.body) == row.id else line(row.body)) for row in rows])]
    for each in sheet.sets:
        labels = [[d for label in row.labels if label.set == each.name for d in label.decisions] for row in rows]
        heading = [each.name.removeprefix(f"{sheet.dataset}/"), f"({each.source})"]
        blank = "–" * (each.name in (sheet.labels or "").split(","))  # The set that scores always has its column.
        columns.append((heading, [text(" | ".join(map(line, decisions)) or blank, "cyan") for decisions in labels]))
    shared = len(re.sub(r"[^-_.]*$", "", commonprefix(list(letter))))  # noqa: RUF071
    if max(map(cell_len, letter), default=0) <= SHORT_NAME:
        shared = 0
    for number, run in enumerate(sheet.runs):
        columns.append(
            (
                [letter[run.name], f"…{run.name[shared:]}" if shared > 3 and len(letter) > 1 else run.name],
                [_cell(sheet, row.cells[number]) for row in rows],
            )
        )
    joint = "" if len(letter) <= 26 else ","
    columns += [(["", "best"], [text(joint.join(map(letter.__getitem__, row.winners))) for row in rows])]
    return [column for column in columns if any(cell.plain for cell in column[1])]


def _share(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get all that they want, and the wide ones share the rest evenly."""
    widths = [0] * len(wanted)
    for done, at in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[at] = min(wanted[at], room // (len(wanted) - done))
        room -= widths[at]
    return widths


def _widths(columns: list[Column], room: int) -> list[int] | None:
    """Room goes first to most of each column's cells, then to the headings, then to the longest cells."""
    lengths = [sorted(cell.cell_len for cell in cells) for _, cells in columns]
    usual = [
        each[-1] if heading[1] in ("id", "") else min(max(each[len(each) * 4 // 5], len(heading[0]), 4), COMFORTABLE)
        for each, (heading, _) in zip(lengths, columns, strict=True)
    ]
    widths = _share(usual, room)
    if any(width < min(wanted, NARROWEST) for width, wanted in zip(widths, usual, strict=True)):
        return None
    for wanted in ([max(map(cell_len, heading)) for heading, _ in columns], [each[-1] for each in lengths]):
        more = _share([max(want - width, 0) for want, width in zip(wanted, widths, strict=True)], room - sum(widths))
        widths = list(map(add, widths, more))
    return widths


def _show_rows(out: "Console", sheet: Sheet) -> None:
    columns = _grid(sheet)
    if (widths := _widths(columns, out.width - GAP * (len(columns) - 1))) is None:
        _show_stacked(out, columns)
        return

    def ruled(cells: list[Text]) -> Text:
        for cell, width in zip(cells, widths, strict=True):
            _drop_stub(cell, width)
            cell.truncate(width, overflow="ellipsis", pad=True)
        joined = Text(" " * GAP).join(cells)
        joined.rstrip()
        return joined

    headings = [
        ruled([text(heading[at], "bold" if at == 0 or not heading[0] else "") for heading, _ in columns])
        for at in (0, 1)
    ]
    rule = text("─" * (sum(widths) + GAP * (len(widths) - 1)), "dim")
    body = [ruled(list(cells)) for cells in zip(*(cells for _, cells in columns), strict=True)]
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


def _show_item(out: "Console", sheet: Sheet, row: Row) -> None:
    def block(title: Text, value: Any) -> None:
        out.print(title, Padding(text(as_text(value, sort_keys=False)), (0, 0, 1, 2), expand=False))

    out.print(
        Text("  ").join([text(row.id, "bold"), text(" ".join([*row.signals, *["picked"] * row.picked]), "yellow")])
    )
    facts = [[name, as_text(value) + " (new)" * (name in row.new_fields)] for name, value in row.fields.items()]
    if facts := facts + ([["link", row.source]] if row.source else []):
        fields = table(["", ""], facts)
        fields.show_header = False
        out.print(fields)
    out.print()
    block(text("input", "bold"), row.body)
    for label in row.labels:
        block(text(f"label {label.set} ({label.source})", "bold cyan"), "\nor\n".join(map(as_text, label.accepts)))
    for letter, cell in zip(letters(), row.cells, strict=False):
        for attempt in cell.attempts:
            name = f"{letter} {cell.run}" + f", try {attempt.repeat + 1}" * (len(cell.attempts) > 1)
            marks = [_mark(scorer, mark) for scorer, mark in attempt.scores.items()]
            title = Text("  ").join([text(name + " (best)" * (cell.run in row.winners), "bold"), *marks])
            block(title, attempt.error or attempt.output)
            if attempt.tool_calls and attempt.tool_calls != attempt.output:
                calls = [as_text(call, sort_keys=False) for call in attempt.tool_calls]
                block(text(f"{name}: tool calls", "bold"), "\n".join(calls))


def _mark(scorer: str, mark: Mark) -> Text:
    sign, style = SIGNS["unscored" if mark.right is None else "right" if mark.right else "wrong"]
    score = "unscored" if mark.score is None else f"{mark.score:.4g}"
    why = [
        mark.answer is not None and f"answer {line(mark.answer)}",
        mark.reason or FAULTS.get(mark.fault or "", mark.fault),
    ]
    return text(f"{sign} {scorer} {score}" + "".join(f", {each}" for each in why if each), style)
