"""What someone meets who brings a spreadsheet of their own and follows each hint."""

import shlex
from pathlib import Path

import pytest

from support.label_sheets import fill_sheet, number, two_arms
from support.owner import read_csv, write_csv


def hinted(done, after):
    """The words of the first evh command that follows some text."""
    assert after in done.err
    return shlex.split(done.err.partition(after)[2].partition("evh ")[2].partition("\n")[0])


def free_text(evh, agreeing=0):
    rows = [
        {
            "id": n,
            "Question": f"How do I fix {n}?",
            "System A": f"Try to restart {n}",
            "gpt-4.1": f"Please reset {n} now",
        }
        for n in range(200)
    ]
    for row in rows[:agreeing]:
        row["gpt-4.1"] = row["System A"]
    write_csv("chat.csv", rows)
    evh("eval", "chat.csv", "--input", "Question", "--output", "System A", "gpt-4.1")


@pytest.mark.parametrize("size", ["--budget", "--sample"])
def test_free_text_answers_are_compared_by_grades(evh, size):
    free_text(evh)
    done = evh("label-sheet", "--runs", "System A,gpt-4.1", size, 60, "--out", "s.csv")
    rows = fill_sheet("s.csv", lambda row: "Pass" if number(row) % 2 else "fail", "grade: System-A")
    fill_sheet("s.csv", lambda _: "pass", "grade: gpt-4.1")
    old, new = evh(*hinted(done, "Next:"), "--json").json["runs"]
    assert old["mean"] == pytest.approx(sum(number(row) % 2 for row in rows) / 60)
    assert (new["name"], new["mean"], new["verdict"]) == ("gpt-4.1", 1, "better")


def test_an_uneven_draw_has_no_grades_as_they_would_not_be_weighted(evh):
    free_text(evh, agreeing=80)
    done = evh("label-sheet", "--runs", "System-A,gpt-4.1", "--budget", 60, "--out", "s.csv")
    assert "grade: System-A" not in read_csv("s.csv")[0]
    evh(*hinted(done, "To grade them:"))
    assert "grade: System-A" in read_csv("s.csv")[0]


def test_classes_are_labelled_and_not_graded(evh):
    two_arms(evh)
    done = evh("label-sheet", "--runs", "old,new", "--sample", 20, "--out", "s.csv")
    assert hinted(done, "Next:")[0] == "label-import"
    assert "grade: old" not in read_csv("s.csv")[0]


def test_eval_points_out_answers_that_are_wrong_only_by_a_full_stop(evh):
    write_csv("t.csv", [{"q": n, "truth": "bug", "old": "bug", "new": "Bug." if n < 3 else "bug"} for n in range(9)])
    words = ("eval", "t.csv", "--input", "q", "--expected", "truth", "--output", "old", "new")
    said = evh(*words).err
    assert "full stop: 3 answers of new." in said
    remedy = shlex.split(said.partition("the command with ")[2].partition("\n")[0])
    assert [run["mean"] for run in evh(*words, *remedy, "--json").json["runs"]] == [1, 1]
    assert "full stop" not in evh(*words, *remedy).err


@pytest.mark.parametrize(("heading", "is_hinted"), [("Ticket #", True), ("ticket_id", True), ("ID", 0), ("paid", 0)])
def test_eval_points_out_a_column_of_ids_that_it_did_not_use(evh, heading, is_hinted):
    write_csv("t.csv", [{heading: f"T-{n}", "q": n, "out": "a"} for n in range(3)])
    words = ("eval", "t.csv", "--input", "q", "--output", "out")
    assert (f"--id {shlex.quote(heading)}" in evh(*words).err) == is_hinted
    assert "--id" not in evh(*words, "--id", heading).err


def month(name):
    rows = [
        {"who": "clinic" if n < 2 else "shop", "text": f"{name}-{'secret' if n < 2 else 'open'}-{n}", "final": "a" * n}
        for n in range(5)
    ]
    write_csv(f"{name}.csv", rows)


def october(evh):
    month("oct")
    month("nov")
    evh("capture", "--capture", "oct", "--query", "path=oct.csv", "body=text", "outcome=final")
    evh("dataset-from-capture", "oct", "--dataset-id", "all_v1")


def test_an_empty_continuation_says_how_to_read_another_file(evh):
    october(evh)
    words = hinted(evh("capture", "--since-capture", "oct", "--capture", "nov"), "another file:")
    assert evh(*[word.replace("FILE", "nov.csv") for word in words], "--json").json["kept"] == 5


def test_months_in_files_of_their_own_get_no_advice_to_read_only_the_last_again(evh):
    october(evh)
    evh(*hinted(evh("capture", "--since-capture", "oct", "--capture", "nov", "--query", "path=nov.csv"), "Next:"))
    Path("rules.yaml").write_text("- label_from: outcome.final")
    done = evh("label-from-capture", "--dataset-id", "all_v2", "--map", "rules.yaml", "--set", "final")
    assert "2 unmatched" in done.out
    assert "original query" not in done.err


def test_a_new_month_comes_with_the_command_that_hides_its_private_rows(evh):
    october(evh)
    evh("dataset-from-capture", "oct", "--dataset-id", "private_v1", "--where", "who:clinic", "--hide-text")
    captured = evh("capture", "--since-capture", "oct", "--capture", "nov", "--query", "path=nov.csv")
    grown = evh(*hinted(captured, "Next:"))
    assert "since all_v1: 5 added" in grown.out
    assert hinted(captured, "To hide those too:") == hinted(grown, "To hide those too:")
    evh(*hinted(grown, "To hide those too:"))
    evh("catalog", "--out", "site")
    pages = "".join(path.read_text() for path in Path("site").rglob("*.html"))
    assert "nov-open-3" in pages
    assert "-secret-" not in pages
    assert "To hide" not in evh("dataset-from-capture", "nov", "--dataset-id", "nov").err
