"""How a sheet shows itself in Python: as text, and in a notebook as a table with its plot."""

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from evh.views.formatting import Numbers, count, shown_measures, verdict
from evh.views.remarks import remarks, sheet_remarks, slice_name
from evh.views.sheet_data import Measure, ScoreFigures, Sheet

PLOT_WIDTH, PLOT_HEIGHT, PLOT_EDGE = 220, 18, 6

_HEADINGS = ("arm", "mean", "95% interval", "change", "verdict")
# Each can be read on a light page and on a dark one.
_COLOURS = {"better": "#1a9850", "better_on_most": "#1a9850", "worse": "#e0443e", "worse_on_most": "#e0443e"}
_SIDES = ("left", "right", "right", "left", "right", "left")
_CELL = "padding:2px 10px;white-space:nowrap;background:none;text-align:"


class _Line(NamedTuple):
    """One arm on one measure."""

    cells: list[str]
    figures: ScoreFigures


def as_text(sheet: Sheet) -> str:
    """The figures and the remarks, without the rows."""
    table = []
    for measure in _measures(sheet):
        table += [[measure.name, *_HEADINGS[1:]], *([f"  {arm}", *rest] for (arm, *rest), _ in _lines(sheet, measure))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([_title(sheet), *lines, *_notes(sheet)])


def as_html(sheet: Sheet) -> str:
    """The same with a plot of each interval. It has no script and no style sheet, which notebooks strip."""
    rows = []
    for measure in _measures(sheet):
        lines = _lines(sheet, measure)
        rows.append(_row("th", [measure.name, *_HEADINGS[1:]], ""))
        for cells, figures in lines:
            rows.append(_row("td", cells, _plot(figures, lines, measure), _COLOURS.get(figures.verdict)))
    notes = "".join(f"<div>{escape(note)}</div>" for note in _notes(sheet))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><div><b>{escape(_title(sheet))}</b></div>'
        f'<table style="border-collapse:collapse;margin:6px 0">{"".join(rows)}</table>'
        f'<div style="font-size:90%;opacity:.8">{notes}</div></div>'
    )


def _title(sheet: Sheet) -> str:
    return f"{sheet.dataset} · {count(sheet.in_subset, 'item')}"


def _measures(sheet: Sheet) -> list[Measure]:
    return shown_measures(sheet.measures, sheet.runs) if sheet.runs else []


def _lines(sheet: Sheet, measure: Measure) -> list[_Line]:
    numbers, lines = Numbers.of(measure), []
    for run in sheet.runs:
        figures = run.scores[measure.name]
        change = "" if figures.difference is None else numbers.plain(figures.difference, "+")
        if interval := numbers.span(figures.difference_low, figures.difference_high, "+"):
            change += f" ({interval})"
        outcome = verdict(figures.verdict) if len(sheet.runs) > 1 else ""
        cells = [run.name, numbers.mean(figures.mean), numbers.span(figures.low, figures.high), change, outcome]
        lines.append(_Line(cells, figures))
    return lines


def _notes(sheet: Sheet) -> Iterator[str]:
    if not sheet.runs:
        return
    for run, said in zip(sheet.runs, remarks(sheet.runs, sheet.measures, labelled=bool(sheet.labels)), strict=True):
        for remark in said:
            yield f"{run.name}: {remark}"
    yield from _marked_slices(sheet)
    yield from sheet_remarks(sheet.runs, sheet.measures, None)


def _marked_slices(sheet: Sheet) -> Iterator[str]:
    found = sheet.slices
    if found is None:
        return
    numbers = Numbers.of(next(measure for measure in sheet.measures if measure.name == found.scorer))
    for each in found.slices:
        if each.marked:
            change, overall = numbers.plain(each.difference, "+"), numbers.plain(each.overall, "+")
            yield f"{each.arm}: {found.scorer} changed by {change} on {slice_name(each)}, and by {overall} overall"


def _row(tag: str, cells: list[str], plot: str, colour: str | None = None) -> str:
    arm, mean, interval, change, outcome = map(escape, cells)
    if colour:
        outcome = f'<b style="color:{colour}">{outcome}</b>'
    aligned = zip((arm, mean, interval, plot, change, outcome), _SIDES, strict=True)
    return "<tr>" + "".join(f'<{tag} style="{_CELL}{side}">{cell}</{tag}>' for cell, side in aligned) + "</tr>"


def _plot(figures: ScoreFigures, lines: list[_Line], measure: Measure) -> str:
    """An arm's mean and interval, on an axis that it shares with the other arms. A dashed line is the baseline's."""
    if figures.mean is None:
        return ""
    values = [value for _, each in lines for value in (each.low, each.mean, each.high) if value is not None]
    start, end = min(0.0, *values), max(float(measure.is_share), *values)

    def x(value: float) -> str:
        return f"{PLOT_EDGE + (value - start) / ((end - start) or 1) * (PLOT_WIDTH - 2 * PLOT_EDGE):.1f}"

    middle, colour = PLOT_HEIGHT / 2, _COLOURS.get(figures.verdict, "currentColor")
    across = f'y1="{middle}" y2="{middle}"'
    shapes = [f'<line x1="{x(start)}" x2="{x(end)}" {across} stroke="currentColor" opacity=".15"/>']
    if len(lines) > 1 and (baseline := lines[0].figures.mean) is not None:
        upright = f'x1="{x(baseline)}" x2="{x(baseline)}" y1="0" y2="{PLOT_HEIGHT}"'
        shapes.append(f'<line {upright} stroke="currentColor" stroke-dasharray="2" opacity=".5"/>')
    if figures.low is not None and figures.high is not None:
        shapes.append(
            f'<line x1="{x(figures.low)}" x2="{x(figures.high)}" {across} stroke="{colour}" stroke-width="2"/>'
        )
    shapes.append(f'<circle cx="{x(figures.mean)}" cy="{middle}" r="4" fill="{colour}"/>')
    size = f'width="{PLOT_WIDTH}" height="{PLOT_HEIGHT}"'
    return f'<svg {size} style="display:block;max-width:none" aria-hidden="true">{"".join(shapes)}</svg>'
