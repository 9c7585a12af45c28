"""One row of the sheet in full: its input, its labels, and each run's output with its scores."""

from typing import TYPE_CHECKING, Any

from rich.padding import Padding
from rich.text import Text

from evh.cli.rows_text import SIGNS
from evh.cli.scores_text import letters
from evh.cli.terminal import table, text
from evh.project.ids import written_id
from evh.project.values import as_text
from evh.views.formatting import FAULTS, line, score_text
from evh.views.sheet_data import AttemptScore, Cell, Row

if TYPE_CHECKING:
    from rich.console import Console


def show_item(out: "Console", row: Row) -> None:
    """Print a row with every text whole."""
    flags = [*row.signals, "picked"] if row.picked else row.signals
    out.print(Text("  ").join([text(written_id(row.id), "bold"), text(" ".join(flags), "yellow")]))
    _show_fields(out, row)
    out.print()
    _show_block(out, text("input", "bold"), row.body)
    for label in row.labels:
        title = text(f"label {label.set} ({label.source})", "bold cyan")
        _show_block(out, title, "\nor\n".join(map(as_text, label.accepts)))
    for letter, cell in zip(letters(), row.cells, strict=False):
        _show_attempts(out, letter, cell, is_best=cell.run in row.winners)


def _show_fields(out: "Console", row: Row) -> None:
    lines = []
    for name, value in row.fields.items():
        lines.append([name, f"{as_text(value)} (new)" if name in row.new_fields else as_text(value)])
    if row.source:
        lines.append(["link", row.source])
    if lines:
        fields = table(["", ""], lines)
        fields.show_header = False
        out.print(fields)


def _show_attempts(out: "Console", letter: str, cell: Cell, *, is_best: bool) -> None:
    for attempt in cell.attempts:
        name = f"{letter} {cell.run}"
        if len(cell.attempts) > 1:
            name += f", try {attempt.repeat + 1}"
        scores = [_score(scorer, score) for scorer, score in attempt.scores.items()]
        title = Text("  ").join([text(f"{name} (best)" if is_best else name, "bold"), *scores])
        _show_block(out, title, attempt.error or attempt.output)
        for scorer, score in attempt.scores.items():
            if _has_long_reason(score):
                _show_block(out, text(f"{name}: the reason of {scorer}", "bold"), score.reason)
        if attempt.history:
            turns = [f"{turn['role']}: {as_text(turn['content'])}" for turn in attempt.history]
            _show_block(out, text(f"{name}: the turns before that", "bold"), "\n".join(turns))
        if attempt.reasoning:
            _show_block(out, text(f"{name}: reasoning", "bold"), attempt.reasoning)
        if attempt.context is not None:
            _show_block(out, text(f"{name}: context", "bold"), attempt.context)
        if attempt.tool_calls and attempt.tool_calls != attempt.output:
            calls = [as_text(call, sort_keys=False) for call in attempt.tool_calls]
            _show_block(out, text(f"{name}: tool calls", "bold"), "\n".join(calls))


def _show_block(out: "Console", title: Text, value: Any) -> None:
    out.print(title, Padding(text(as_text(value, sort_keys=False)), (0, 0, 1, 2), expand=False))


def _has_long_reason(score: AttemptScore) -> bool:
    """One of several lines would break out of the title."""
    return "\n" in (score.reason or "").strip()


def _score(scorer: str, score: AttemptScore) -> Text:
    sign, style = SIGNS[{None: "unscored", True: "right", False: "wrong"}[score.right]]
    parts = [f"{sign} {scorer} " + ("unscored" if score.score is None else score_text(score.score))]
    if score.answer is not None:
        parts.append(f"answer {line(score.answer)}")
    why = score.reason or FAULTS.get(score.fault or "", score.fault)
    if why and not _has_long_reason(score):
        parts.append(why.strip())
    return text(", ".join(parts), style)
