"""People's verdicts belong to one judge and one output."""

from pathlib import Path

import pytest

from support.commands import snapshot
from support.model_servers import ModelServer
from support.owner import fill_in, read_csv, write_csv
from support.runs import answering, config, footers, judge, likes_good, squeezed, tickets

IMPORT = ("label-import", "s.csv", "--set", "seen", "--by", "maya")


@pytest.fixture
def server():
    with ModelServer(likes_good) as server:
        yield server


@pytest.fixture
def judged(evh, server):
    """Two judges with the same words, which both pass every answer of `code`."""
    tickets(evh, 8)
    config("code", adapter=answering("'good'"), scorers=[judge(server), judge(server, name="kind", rubric="Kind?")])
    return evh("run", "--config", "code", "--json").json["run"]


def agreement(evh, arm="code"):
    notes = footers(evh)[arm]["judges"]
    return {note["scorer"]: note["calibration"] and note["calibration"]["agreed"] for note in notes}


def fill(**by_heading):
    write_csv("s.csv", [row | by_heading for row in read_csv("s.csv")])


def test_each_judges_column_checks_that_judge_alone(evh, judged):
    assert "In `verdict: kind`, write pass or fail." in squeezed(
        evh("label-sheet", "--runs", "code", "--out", "s.csv").out
    )
    fill(**{"verdict: kind": "fail"})
    evh(*IMPORT)
    assert agreement(evh) == {"fair": None, "kind": 0}


def test_a_sheet_with_several_columns_filled_gives_a_set_for_each(evh, judged):
    evh("label-sheet", "--runs", "code", "--out", "s.csv")
    fill(**{"verdict: fair": "Pass", "verdict: kind": "fail", "label": "bug"})
    made = evh(*IMPORT, "--json").json
    assert [(each["name"], each["judge"]) for each in (made, *made["further"])] == [
        ("tickets/seen", None),
        ("tickets/seen.fair", "fair"),
        ("tickets/seen.kind", "kind"),
    ]
    assert agreement(evh) == {"fair": 1, "kind": 0}
    assert [each["second"] for each in evh("labels", "--json").json["agreement"]] == ["tickets/seen"]


def test_a_sheet_of_two_runs_has_a_column_for_each_run_and_judge(evh, judged):
    evh("label-sheet", "--runs", "production,code", "--out", "s.csv")
    assert sum(heading.startswith("verdict: ") for heading in read_csv("s.csv")[0]) == 4
    fill(**{f"verdict: fair on {judged}": "pass"})
    assert evh(*IMPORT, "--json").json["verdicts_on"] == judged
    assert agreement(evh) == {"fair": 1, "kind": None}


def test_verdicts_that_could_be_for_either_judge_must_say_which(evh, judged):
    evh("label-sheet", "--runs", "code", "--out", "s.csv")
    fill_in("s.csv", lambda _: "pass")
    assert "any of the judges" in evh(*IMPORT, code=2).err
    evh(*IMPORT, "--judge", "fair")
    assert agreement(evh) == {"fair": 1, "kind": None}


def test_one_bad_column_keeps_every_set_from_being_written(evh, judged):
    evh("label-sheet", "--runs", "code", "--out", "s.csv")
    fill(**{"verdict: fair": "pass", "verdict: kind": "nice"})
    before = snapshot("data")
    assert "line 2: 'nice' is not a verdict" in evh(*IMPORT, code=2).err
    assert snapshot("data") == before


def test_labels_imported_for_a_run_are_verdicts_or_are_refused(evh, server):
    tickets(evh, 2, production=lambda n: "pass")
    Path("s.csv").write_text("id,label\nt0,pass\nt1,fail\n")
    assert evh(*IMPORT, "--run", "production", "--json").json["verdicts_on"].startswith("production")
    config("code", adapter=answering("'good'"), scorers=[judge(server)])
    evh("run", "--config", "code")
    Path("s.csv").write_text("id,label\nt0,yes\nt1,no\n")
    assert "Write pass or fail" in evh(*IMPORT[:3], "other", "--by", "maya", "--run", "code", code=2).err


def test_of_several_tries_a_verdict_is_on_the_first_which_is_the_one_shown(evh, server):
    tickets(evh, 3)
    tries = "seen = set()\ndef call(item, params):\n    again = item.id in seen\n    seen.add(item.id)\n"
    config("code", adapter=tries + "    return 'poor' if again else 'good'", scorers=[judge(server)], concurrency=1)
    evh("run", "--config", "code", "--repeat", 2)
    evh("label-sheet", "--runs", "code", "--out", "s.csv")
    assert {row["code: output"] for row in read_csv("s.csv")} == {"good"}
    fill(**{"verdict: fair": "pass"})
    evh(*IMPORT)
    assert agreement(evh) == {"fair": 1}


def test_the_first_answers_become_the_labels_though_the_sheet_showed_a_run(evh):
    Path("d.csv").write_text("q,out\nx,bug\ny,bug\n")
    evh("eval", "d.csv", "--input", "q", "--output", "out")
    evh("label-sheet", "--runs", "out", "--out", "s.csv")
    fill_in("s.csv", lambda row: "bug" if row["input"] == "x" else "noise")
    evh(*IMPORT)
    assert footers(evh)["out"]["mean"] == 0.5
