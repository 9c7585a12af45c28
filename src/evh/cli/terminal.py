"""Printing for people. Text from records passes through here, so that it stays text."""

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from evh.project.terminal_text import safe as safe

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text


def say(value: object = "", *, wrap: bool = False) -> None:
    """Print a value safely to stdout, wrapped to the terminal's width if asked."""
    line = safe(value)
    if wrap:
        from shutil import get_terminal_size
        from textwrap import fill

        indent = " " * (len(line) - len(line.lstrip()) + 2)
        line = fill(line, get_terminal_size().columns, subsequent_indent=indent, break_on_hyphens=False)
    print(line)


def warn(value: object) -> None:
    """Print a value safely to stderr."""
    print(safe(value), file=sys.stderr)


def console() -> "Console":
    """A Rich console that reads no markup in users' text, and raises when its pipe is closed."""
    from rich.console import Console

    class QuietOnClosedPipe(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return QuietOnClosedPipe(markup=False, emoji=False, highlight=False)


def text(value: object, style: str = "") -> "Text":
    """A value as Rich text that is safe to print."""
    from rich.text import Text

    return value if isinstance(value, Text) else Text(safe(value), style)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    whole: Collection[str] = (),
) -> "Table":
    """A table in the house style. The columns named in `right` hold numbers, and those in `whole` never wrap."""
    from rich import box
    from rich.table import Table

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, border_style="dim")
    for name in columns:
        made.add_column(
            text(name), justify="right" if name in right else "left", overflow="fold", no_wrap=name in whole
        )
    for row in rows:
        made.add_row(*(text("" if cell is None else cell) for cell in row))
    return made


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> None:
    """Print a table, with the columns named in `right` aligned to the right."""
    console().print(table(columns, rows, right=right))
