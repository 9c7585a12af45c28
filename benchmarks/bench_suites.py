"""The red team, the search against a sample agent, and the gate."""

import json
from collections.abc import Iterator

from benchmarks.measure import EVH, HERE, WORK, Row, timed

AGENT = f"""
import sys
sys.path.append({str(HERE.parent / "tests")!r})
from support.shop import INVARIANTS, shop
agent, invariants = shop(), list(INVARIANTS.values())
"""


def rows() -> Iterator[Row]:
    WORK.mkdir(parents=True, exist_ok=True)
    cost = timed([EVH, "redteam", "--json"])
    yield Row(f"Run the {len(json.loads(cost.output)['cases'])} built-in red-team cases", cost)

    (WORK / "sample_shop.py").write_text(AGENT)
    for calls in (5000, 50_000):
        cost = timed([EVH, "redteam", "--agent", "sample_shop:agent", "--calls", calls, "--project", WORK, "--json"])
        made = sum(each["proposed"] for each in json.loads(cost.output)["generated"].values())
        yield Row(f"Try {made:,} generated calls on an agent with 7 tools and 10 invariants", cost)

    cost = timed([EVH, "check", "--project", HERE.parent, "--json"])
    yield Row(f"Make the {len(json.loads(cost.output)['results'])} checks of this repository's baseline", cost)
