import random

from rich.console import Console
from rich.table import Table

from evh.cli.terminal import table, text

CELLS = ["", "A", "0.5", "two words", "語語", "e\u0301", "😀", "a much longer text than most"] * 9 + [
    " a ",
    "a\nb",
    "a\tb",
]


def shown(segments):
    """Each character, with its style if that can be seen."""
    return [(each, not each.isspace() and (s.style or None)) for s in segments for each in s.text]


def test_a_table_looks_as_rich_would_draw_it():
    rng = random.Random(1)
    for _ in range(400):
        names, console = rng.choices(CELLS, k=rng.randint(1, 5)), Console(width=rng.randint(10, 90))
        rows = [[text(rng.choice(CELLS), rng.choice(["", "red"])) for _ in names] for _ in range(rng.randrange(4))]
        made = table(names, rows, right=names[::2], whole=names[:1])
        made.show_header = rng.random() < 0.7
        quick, usual = console.render(made), Table.__rich_console__(made, console, console.options)
        assert shown(quick) == shown(usual), (names, rows)
