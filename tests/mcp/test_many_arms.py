from evh.mcp.replies import finished
from evh.mcp.tools import GetSheet
from evh.views.public import open_catalog

from support.commands import write_jsonl


def test_a_sheet_of_forty_arms_with_costs_fits_in_a_reply(evh, project):
    arms = [f"arm{number}" for number in range(40)]
    rows = [{"q": f"q{n}", "a": "x", "team": f"t{n % 2}", "cost": 0.01, "arm0": "xy"[n % 2]} for n in range(120)]
    write_jsonl("d.jsonl", [dict.fromkeys(arms, "x") | row for row in rows])
    evh(
        "eval",
        "d.jsonl",
        "--input",
        "q",
        "--expected",
        "a",
        "--field",
        "team",
        "--output",
        *arms,
        "--cost",
        *["cost"] * 40,
    )
    reply, _ = finished(GetSheet().call(open_catalog(project.root)))
    assert [run["name"] for run in reply["runs"]] == arms
    assert reply["runs"][0]["scores"]["match"]["mean"] == 0.5
    assert reply["runs"][1]["scores"].keys() == {"match", "cost"}
    assert reply["rows"]
    assert reply["slices"]["slices"][0]["marked"]
