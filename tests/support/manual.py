"""Tables in the manual that are worked out by tests. Set EVH_UPDATE_DOCS=1 to write them in."""

import os
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def assert_table_is_current(page, name, rows):
    """The table follows the line `<!-- table: NAME -->`. The first row is its header."""
    path, rows = DOCS / page, [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)
    text = path.read_text()
    shown = re.search(rf"<!-- table: {name} -->\n((?:\|.*\n)*)", text)
    if os.environ.get("EVH_UPDATE_DOCS"):
        path.write_text(text[: shown.start(1)] + table + text[shown.end(1) :])
    else:
        assert shown[1] == table, f"docs/{page} is stale: run this test with EVH_UPDATE_DOCS=1"
