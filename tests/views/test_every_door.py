"""Every door gives the same figures, whatever other runs exist and in whatever order they were made."""

import json
import re
from contextlib import chdir
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.mcp.tools import GetSheet, ListRuns
from evh.views import open_sheet
from evh.views.public import open_catalog

from support.commands import write_jsonl
from support.pages import Visitor

ITEMS = 24
WORDS = ("bug", "noise", "a bug, thanks")
TRUTH = [WORDS[number % 2] for number in range(ITEMS)]
# Each scorer as a config names it, and what it should make of an answer and its label.
SCORERS = {
    "loose": ({"type": "contains"}, lambda answer, label: label in answer),
    "polite": ({"type": "regex", "pattern": "thanks"}, lambda answer, _: "thanks" in answer),
    "anything": ({"type": "regex", "pattern": "."}, lambda *_: True),
}
ORACLES = {"match": lambda answer, label: answer == label} | {name: each[1] for name, each in SCORERS.items()}
FIGURES = ("mean", "low", "high", "scored", "verdict", "difference", "difference_low", "difference_high", "p")

answers = st.lists(st.sampled_from(WORDS), min_size=ITEMS, max_size=ITEMS)
arms = st.tuples(answers, st.lists(st.sampled_from(list(SCORERS)), unique=True, max_size=2))


def make_project(evh, folder, production, configs):
    """Evaluate production, then run the configs in the order given."""
    rows = [{"id": n, "q": f"q{n}", "user": n // 2, "truth": TRUTH[n], "prod": production[n]} for n in range(ITEMS)]
    with chdir(folder):
        write_jsonl("d.jsonl", rows)
        flags = ("--id", "id", "--input", "q", "--expected", "truth", "--margin", 0.3, "--cluster-by", "user")
        evh("eval", "d.jsonl", *flags, "--output", "prod")
        Path("arm.py").write_text("def call(item, params): return params['answers'][int(item.id)]")
        for name, (said, scorers) in configs:
            config = {"provider": "python", "adapter": "arm.py", "params": {"answers": said}}
            config["scorers"] = {scorer: SCORERS[scorer][0] for scorer in scorers}
            Path(f"{name}.yaml").write_text(json.dumps(config))
            evh("run", "--config", f"{name}.yaml")


def figures(sheet, names):
    return [{name: [run["scores"][name][key] for key in FIGURES] for name in names} for run in sheet["runs"]]


@settings(max_examples=6)
@given(production=answers, candidate=arms, others=st.lists(arms, min_size=1, max_size=2), data=st.data())
def test_other_runs_and_their_order_change_no_figure_at_any_door(
    evh, tmp_path_factory, production, candidate, others, data
):
    alone, crowded, export = (tmp_path_factory.mktemp(name) for name in ("alone", "crowded", "export"))
    configs = [("candidate", candidate), *((f"other{number}", arm) for number, arm in enumerate(others))]
    make_project(evh, alone, production, configs[:1])
    make_project(evh, crowded, production, data.draw(st.permutations(configs)))
    evh("export", "--project", crowded, "--out", export / "copy")
    pair, names = ("prod", "candidate"), ["match", *candidate[1]]

    wanted = evh("inspect", "--project", alone, "--json").json
    for run, said in zip(wanted["runs"], (production, candidate[0]), strict=True):
        for name in names:
            assert run["scores"][name]["mean"] == pytest.approx(sum(map(ORACLES[name], said, TRUTH)) / ITEMS)
        assert [run[key] for key in FIGURES] == [run["scores"]["match"][key] for key in FIGURES]

    doors = {
        "terminal": evh("inspect", "--project", crowded, "--runs", *pair, "--json").json,
        "python": msgspec.to_builtins(open_sheet("d", pair, project=crowded).sheet()),
        "mcp": GetSheet(runs=pair).call(open_catalog(crowded)),
        "export": GetSheet(runs=pair).call(open_catalog(export / "copy")),
    }
    for door, sheet in doors.items():
        assert figures(sheet, names) == figures(wanted, names), door

    primary = {run["name"]: [run[key] for key in FIGURES[:4]] for run in wanted["runs"]}
    for listing in (evh("runs", "--project", crowded, "--json").json, ListRuns().call(open_catalog(crowded))["runs"]):
        listed = {run["arm"]: [run["score"][key] for key in FIGURES[:4]] for run in listing}
        assert {name: listed[name] for name in pair} == primary
    again = evh("rescore", "candidate", "--project", crowded, "--json").json
    assert [again[key] for key in FIGURES[:4]] == primary["candidate"]

    page = Visitor(crowded).get("/sheet", runs=list(pair)).text
    row = re.search(r'<tr data-run="candidate">.*?</tr>', page, re.DOTALL)[0]
    assert f"{wanted['runs'][1]['mean']:.1%}" in row
    assert wanted["runs"][1]["verdict"].replace("_", " ") in row

    with chdir(crowded):
        gate = evh("check", "--update", "--suite", "none", "--run", "candidate.yaml", "--reuse", "--json", code=None)
    means = {name: wanted["runs"][1]["scores"][name]["mean"] for name in names}
    if gate.json["updated"]:
        said = {line["id"]: line["message"] for line in gate.json["results"]}
        for name, mean in means.items():
            assert said["scores" if name == "match" else f"scores/{name}"].startswith(f"A mean of {mean:.4g} on")
    else:  # It takes no baseline that nothing could fall below.
        assert not any(means.values())
