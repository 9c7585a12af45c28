"""What a person reads in the terminal, and the file that --csv writes."""

from pathlib import Path

import pytest

from support.commands import snapshot, write_jsonl


def words(done):
    return " ".join(done.out.split())


@pytest.fixture
def scored(evh, project):
    answers = [("bug", "bug"), ("bug", "idea"), ("idea", "idea"), ("idea", "")]
    write_jsonl("d.jsonl", [{"id": n, "q": f"q{n}", "g": g, "a": g, "b": b} for n, (g, b) in enumerate(answers * 5)])
    return evh("eval", "d.jsonl", "--id", "id", "--input", "q", "--expected", "g", "--output", "a", "b")


def test_a_cell_has_the_decision_and_the_whole_output(evh, project):
    write_jsonl("d.jsonl", [{"q": "1", "g": "18", "o": "so A: 18"}, {"q": "2", "g": "3", "o": "no idea"}])
    shown = words(evh("eval", "d.jsonl", "--input", "q", "--expected", "g", "--output", "o", "--extract", r"A: (\d+)"))
    assert "✓ 18 ‹ so A: 18" in shown
    assert "✗ (no answer) ‹ no idea" in shown
    evh("catalog", "--out", "site")
    assert any("so A: 18" in page.read_text() for page in Path("site").glob("sheet*.html"))


def test_a_narrow_cell_keeps_to_the_decision(evh, project):
    write_jsonl("d.jsonl", [{"q": "why " * 9, "g": "18", **dict.fromkeys("abcde", "so " * 20 + "A: 18")}])
    shown = words(
        evh("eval", "d.jsonl", "--input", "q", "--expected", "g", "--output", *"abcde", "--extract", "A: (.*)")
    )
    assert " ".join(["✓ 18"] * 5) in shown


@pytest.mark.parametrize("command", [("inspect", "--csv"), ("label-sheet", "--out")])
def test_a_csv_is_the_same_however_few_rows_are_read_at_once(evh, scored, monkeypatch, command):
    evh(*command, "whole.csv")
    monkeypatch.setattr("evh.views.run_table.READ_AT_ONCE", 1)
    evh(*command, "pieces.csv")
    assert Path("pieces.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert Path("whole.csv").read_bytes().count(b"\r\n") == 21


def test_an_object_that_fails_to_match_does_not_look_like_its_label(evh, project):
    write_jsonl("d.jsonl", [{"q": "1", "g": "bug", "o": {"label": "bug"}}])
    assert '✗ {"label":"bug"}' in words(evh("eval", "d.jsonl", "--input", "q", "--expected", "g", "--output", "o"))


def test_bad_answers_are_counted_by_kind_and_classes_have_a_table(evh, scored):
    assert "counted as wrong: 5 empty" in words(scored)
    assert "bug 10 1.000 0.500 0.667 idea 5" in words(evh("inspect", "--classes"))


def test_an_undecided_arm_says_how_small_a_difference_could_show(evh, project):
    write_jsonl("d.jsonl", [{"q": f"q{n}", "g": "x", "a": "xy"[n % 2], "b": "xy"[n % 3 > 0]} for n in range(60)])
    done = evh("eval", "d.jsonl", "--input", "q", "--expected", "g", "--output", "a", "b", "--limit", 0)
    assert "undecided: 60 items can show a difference of about 2" in words(done)


def test_repeats_show_pass_k(evh, project):
    write_jsonl("d.jsonl", [{"id": i, "try": t, "s": int(i == "a" or t)} for i in "ab" for t in (0, 1)])
    shown = words(evh("eval", "d.jsonl", "--id", "id", "--repeat-by", "try", "--score-from", "s"))
    assert "pass^1 0.750 pass^2 0.500" in shown


def test_picked_items_have_a_line_of_their_own(evh, scored):
    write_jsonl("first.jsonl", [{"id": "x", "body": "other"}])
    evh("dataset-create", "--dataset-id", "v1", "--source", "first.jsonl")
    evh("pick", "--dataset-id", "d", "--item", 0, 1, 2, "--for", "v1")
    evh("dataset-extend", "v1", "--dataset-id", "v2", "--picks")
    Path("arm.py").write_text("def call(item, params): return 'bug'\n")
    Path("bugs.yaml").write_text("provider: python\nadapter: arm.py\n")
    evh("run", "--config", "bugs.yaml", "--dataset-id", "v2")
    done = evh("inspect", "--runs", "bugs")
    assert "picked cases: 2 of 3 right" in words(done)
    assert "Using the dataset v2." in done.err


def test_csv_replaces_an_earlier_sheet_and_nothing_else(evh, project, scored):
    evh("inspect", "--csv", "sheet.csv")
    evh("inspect", "--csv", "sheet.csv", "--item", 1)
    assert len(Path("sheet.csv").read_bytes().splitlines()) == 2
    evh("label-sheet", "--out", "labels.csv")
    Path("saved.csv").write_text(Path("sheet.csv").read_text().replace('"', ""))
    before = snapshot(".")
    for path in ("labels.csv", "saved.csv", "d.jsonl", "evh.toml", "data/datasets/d/dataset.json"):
        assert "may hold someone's work" in evh("inspect", "--csv", path, code=2).err
    assert snapshot(".") == before
