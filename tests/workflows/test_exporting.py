"""An export shows what its project shows, and grows in step with it."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from evh.project.hashing import hash_value
from evh.views import Selection, Subject
from evh.views.public import WITHHELD, open_catalog

from support.commands import snapshot, write_jsonl

COLUMNS = ("--id", "id", "--input", "q", "--expected", "truth", "--output", "old", "new")
WORDS = ("bug", "noise", "a bug, thanks")
ADAPTER = """
def call(item, params): return ["bug", "noise"][int(item.id) % 2]
def score(output, label, item): return 3.0 if label == "a bug, thanks" else float(output == label)
"""
SCORERS = {
    "loose": {"type": "contains"},
    "polite": {"type": "regex", "pattern": "thanks"},
    "price": {"type": "cost", "costs": {"bug": {"noise": 5}, "noise": {"bug": 1}}},
    "coded": {"type": "adapter"},
}


def tickets(count, **changes):
    rows = [{"id": n, "q": f"What became of the order numbered {n}?", "truth": WORDS[n % 2]} for n in range(count)]
    return [row | {"old": WORDS[row["id"] % 3], "new": "bug"} | changes for row in rows]


def evaluate(evh, rows, name="d"):
    evh("eval", write_jsonl(f"{name}.jsonl", rows), *COLUMNS)


def sheet(root, **subject):
    return open_catalog(root).sheet(Subject(**subject), Selection())


edits = st.lists(st.tuples(st.integers(0, 7), st.sampled_from(["q", "truth"]), st.sampled_from(WORDS)), max_size=3)


@settings(max_examples=3, phases=[Phase.generate])
@given(versions=st.lists(edits, min_size=1, max_size=2), is_hidden=st.booleans())
@pytest.mark.parametrize("primary", ["match", "polite"])
def test_any_choice_of_labels_gives_the_projects_figures(evh, tmp_path_factory, primary, versions, is_hidden):
    root, rows = tmp_path_factory.mktemp("project"), tickets(8)
    with chdir(root):
        evaluate(evh, rows)
        for changes in versions:
            for number, column, value in changes:
                rows[number][column] = value if column == "truth" else f"{rows[number]['q']} {value}"
            rows.append(tickets(len(rows) + 1)[-1])
            evaluate(evh, rows)
        newest = f"d_v{len(versions) + 1}"
        Path("arm.py").write_text(ADAPTER)
        Path("own.yaml").write_text(json.dumps({"provider": "python", "adapter": "arm.py", "scorers": SCORERS}))
        evh("run", "--config", "own.yaml", "--dataset-id", newest, "--repeat", 2)
        evh("scorecard", "--dataset-id", newest, "--primary", primary)
        if is_hidden:
            evh("dataset-hide", "d")
        evh("export", "--out", export := tmp_path_factory.mktemp("export"))

    for labels in ("d/expected", f"d/expected,{newest}/expected", f"{newest}/expected,d/expected"):
        for subject in ({"labels": labels}, {"labels": "expected", "wrong_against": labels}):
            assert sheet(export, dataset=newest, **subject) == sheet(root, dataset=newest, **subject)
    assert sheet(export, dataset="d", labels=labels) == sheet(root, dataset="d", labels=labels)


def every_byte(folder):
    return b"".join(filter(None, snapshot(folder).values()))


@pytest.mark.parametrize("command", ["export", "catalog"])
def test_each_version_of_a_file_adds_as_much_as_the_one_before(evh, tmp_path_factory, command):
    rows, sizes = tickets(40), []
    for version in range(1, 10):
        rows[version]["q"] += " Again."
        evaluate(evh, rows)
        if version in (1, 3, 9):
            evh(command, "--out", out := tmp_path_factory.mktemp(command))
            sizes.append(len(every_byte(out)))
    early, late = (sizes[1] - sizes[0]) / 2, (sizes[2] - sizes[1]) / 6
    assert late < 1.15 * early


def test_a_withheld_label_or_output_changes_no_score(evh, project, tmp_path_factory):
    secrets = [row["q"] for row in tickets(2)]
    evaluate(evh, tickets(2), "private")
    evh("dataset-hide", "private")
    for truth in secrets:
        evaluate(evh, [{"id": 1, "q": "Repeat it.", "truth": truth, "old": secrets[0], "new": secrets[1]}])
    evh("export", "--out", export := tmp_path_factory.mktemp("export"))

    assert b"became of" not in every_byte(export).lower()
    for labels, means in (("d/expected", [1, 0]), ("d_v2/expected", [0, 1])):
        shown = sheet(export, dataset="d_v2", labels=labels)
        assert [run["mean"] for run in shown["runs"]] == means
        assert shown["rows"][0]["cells"][0]["attempts"][0]["output"] == WITHHELD
        assert "disagree" in shown["rows"][0]["signals"]


def test_no_hash_confirms_a_guess_at_a_short_body_that_is_hidden_or_withheld(evh, tmp_path_factory):
    evaluate(evh, tickets(1, q="pin 4417"), "private")
    evh("dataset-hide", "private")
    evaluate(evh, tickets(1, q="PIN 4417 "))
    evh("export", "--out", export := tmp_path_factory.mktemp("export"))

    written = every_byte(export).decode().lower()
    assert "pin 4417" not in written
    assert not [body for body in ("pin 4417", "PIN 4417 ") if hash_value(body)[:16] in written]


def test_the_promoted_run_stays_on_the_sheet_beside_a_later_one(evh, project, tmp_path_factory):
    evaluate(evh, tickets(4))
    Path("arm.py").write_text(ADAPTER)
    Path("own.yaml").write_text(json.dumps({"provider": "python", "adapter": "arm.py"}))
    evh("run-promote", "--run", evh("run", "--config", "own.yaml", "--json").json["run"], "--reason", "It is right")
    evh("run", "--config", "own.yaml", "--repeat", 2)
    evh("export", "--out", export := tmp_path_factory.mktemp("export"))

    assert len(sheet(export, dataset="d")["runs"]) == 4
    assert sheet(export, dataset="d") == sheet(project.root, dataset="d")


def test_it_opens_without_its_project_and_holds_no_pattern_or_code(evh, project, tmp_path_factory):
    evaluate(evh, tickets(4))
    Path("arm.py").write_text(f"{ADAPTER}# zqcode")
    scorers = SCORERS | {"polite": {"type": "regex", "pattern": "zqpattern"}}
    Path("own.yaml").write_text(json.dumps({"provider": "python", "adapter": "arm.py", "scorers": scorers}))
    evh("run", "--config", "own.yaml")
    evh("export", "--out", export := tmp_path_factory.mktemp("export"))
    wanted = sheet(project.root, dataset="d")
    shutil.rmtree(project.data)

    assert sheet(export, dataset="d") == wanted
    assert b"zqcode" not in every_byte(export)
    assert b"zqpattern" not in every_byte(export)
