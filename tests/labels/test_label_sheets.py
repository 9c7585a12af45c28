import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.labels import LabelSet
from evh.tables import read_rows
from evh.tables.csv_writer import cell, csv_bytes, uncell
from evh.tables.workbook_writer import workbook_bytes

from support.commands import write_jsonl
from support.owner import fill_in, read_csv, record, write_csv

SHEET = ("label-sheet", "--dataset-id", "d", "--out", "s.csv")
IMPORT = ("label-import", "s.csv", "--dataset-id", "d", "--set", "people", "--by", "maya")


@pytest.fixture
def hundred(owner):
    records = [record(f"r{n}", p="x", q="xy"[n < 7], outcome={"truth": "x"} if n >= 10 else {}) for n in range(100)]
    owner.dataset("d", records)
    owner.label("d")
    owner.arms("d", "p", "q")


@pytest.mark.parametrize("saved_as", ["44,34,76", "59,34,1"], ids=["UTF-8 with commas", "Windows with semicolons"])
def test_a_sheet_survives_a_real_spreadsheet_program(evh, owner, program, tmp_path, saved_as):
    def office(*words):
        line = [program("soffice"), f"-env:UserInstallation={(tmp_path / 'office').as_uri()}", "--headless", *words]
        subprocess.run(line, check=True, capture_output=True, timeout=240)

    ids = ["007", "7", "1e5", "100000", "12345678901234567890", "2026-03-01", "true", "-x", "=1+1", "é"]
    bodies = ["=1+1", '=HYPERLINK("x")', "+1;=2+2", "Où est le café ?\nDéjà «fermé».", 'a,"b"\r\nc', "@SUM(1)"]
    owner.dataset("d", [record(id, f"{bodies[n % 6]} {n}" if n else "=1+1") for n, id in enumerate(ids)])
    labels = ["très bien", "=a", "one\ntwo", '["a;b", "c,d"]', "no", "-1", "x", "y", "z", ""]
    evh(*SHEET)
    rows = [row | {"label": cell(label)} for row, label in zip(read_csv("s.csv"), labels, strict=True)]
    write_csv("s.csv", rows)
    office("--infilter=CSV:44,34,76,1,,1033,false,true", "--convert-to", "ods", "s.csv")
    assert b"table:formula" not in zipfile.ZipFile("s.ods").read("content.xml")
    Path("s.csv").unlink()
    office("--convert-to", f"csv:Text - txt - csv (StarCalc):{saved_as}", "s.ods")

    saved = [row for _, row in read_rows("s.csv")]
    assert saved[0]["id"] == saved[1]["id"] == "7"
    assert uncell(saved[0]["input"]) == "=1+1"
    assert saved[3]["input"] == f"{bodies[3]} 3"
    evh(*IMPORT)
    expected = [["très bien"], ["=a"], ["one\ntwo"], ["a;b", "c,d"], ["no"], ["-1"], ["x"], ["y"], ["z"]]
    assert owner.labels("d", "people") == dict(zip(ids, expected, strict=False))


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from("=+-@'\"\t\r\n ,;")), min_size=1, max_size=4))
def test_any_text_reads_back_from_a_csv_and_never_starts_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    path.write_bytes(b"".join(csv_bytes([("n", ["1"]), ("text", [cell(text)])] for text in texts)))
    cells = [row["text"] for row in read_csv(path)]
    assert list(map(uncell, cells)) == texts
    assert not any(each.lstrip().startswith(("=", "+", "@")) for each in cells)


@pytest.mark.usefixtures("hundred")
def test_a_sheet_holds_the_items_asked_for_and_no_other_labels(evh):
    def ids(*words):
        evh(*SHEET, *words)
        return [row["id"] for row in read_csv("s.csv")]

    assert ids("--items", "unlabelled") == [f"r{n}" for n in range(10)]
    assert list(read_csv("s.csv")[0]) == ["id", "input", "field: p", "field: q", "label", "note", "evh_key"]
    assert ids("--items", "disagree") == [f"r{n}" for n in range(7)]
    assert read_csv("s.csv")[0]["q: output"] == "y"
    assert ids("--item", "r50", "r3") == ["r3", "r50"]
    small, large, other = (set(ids("--sample", size, "--seed", seed)) for size, seed in ((10, 1), (20, 1), (10, 2)))
    assert (len(small), small < large, small == other) == (10, True, False)


def test_a_workbook_holds_every_text_as_it_is_and_can_be_imported(evh, owner):
    bodies = {"007": "=1+1", "1e5": "<r><t>a</t> & b</r>", "-x": 'é,"b"\nc'}
    owner.dataset("d", [record(id, body) for id, body in bodies.items()])
    evh("label-sheet", "--out", "s.xlsx")
    rows = [row for _, row in read_rows("s.xlsx")]
    assert {row["id"]: row["input"] for row in rows} == bodies
    filled = [(name, [cell(row[name] or "1/2") for row in rows]) for name in rows[0]]
    Path("s.xlsx").write_bytes(b"".join(workbook_bytes([filled])))
    assert "--force" in owner.refusal("label-sheet", "--out", "s.xlsx")
    evh("label-import", "s.xlsx", *IMPORT[2:])
    assert owner.labels("d", "people") == {id: ["1/2"] for id in bodies}


def test_a_text_that_a_workbook_would_cut_is_refused(owner):
    owner.dataset("d", [record("a", "x" * 40_000)])
    assert "Row 2" in owner.refusal("label-sheet", "--out", "s.xlsx")
    assert not Path("s.xlsx").exists()


@pytest.mark.usefixtures("hundred")
def test_a_sheet_that_someone_wrote_in_is_not_overwritten(evh, owner):
    evh(*SHEET)
    fill_in("s.csv", lambda row: "x" * (row["id"] == "r99"))
    assert "--force" in owner.refusal(*SHEET)
    evh(*SHEET, "--force")
    assert "has no label" in owner.refusal(*IMPORT)


@pytest.mark.usefixtures("hundred")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--out", "s.ods"], ".csv"),
        (["--out", "absent/s.csv"], "no folder absent"),
        (["--out", "s.csv", "--sample", 0], "at least 1"),
        (["--out", "s.csv", "--items", "disagree", "--runs", "p"], "two runs"),
        (["--out", "s.csv", "--items", "unlabelled", "--item", "r50"], "nothing to label"),
    ],
)
def test_a_sheet_that_cannot_be_made_is_refused(owner, words, cause):
    assert cause in owner.refusal("label-sheet", *words)


@pytest.mark.usefixtures("hundred")
@pytest.mark.parametrize(
    ("words", "edit", "random"),
    [
        ([], list, True),
        (["--sample", 40, "--seed", -3], lambda rows: rows[::-1], True),
        (["--sample", 500], list, True),
        (["--sample", 40], lambda rows: rows[1:], True),
        (["--sample", 40], lambda rows: rows[5:], False),
        (["--sample", 40], lambda rows: [*rows[5:], *(row | {"label": " "} for row in rows[:5])], False),
        (["--sample", 4], lambda rows: [*rows, *({"id": f"r{n}", "label": "x"} for n in range(9))], False),
        (["--items", "disagree"], list, False),
        (["--items", "unlabelled", "--sample", 5], list, False),
        (["--item", "r1", "r2", "--sample", 1], list, False),
    ],
)
def test_a_set_is_a_random_sample_only_if_nearly_all_that_was_drawn_is_labelled(evh, words, edit, random):
    evh(*SHEET, *words)
    write_csv("s.csv", edit([row | {"label": "x"} for row in read_csv("s.csv")]))
    made = evh(*IMPORT, "--json").json
    assert (made["source"], made["by"], made["random_sample"]) == ("person", "maya", random)


def test_a_sample_never_holds_picked_items(evh, owner):
    owner.dataset("v1", "abc")
    owner.dataset("month", [f"m{n}" for n in range(30)])
    evh("pick", "--dataset-id", "month", "--item", *owner.ids("month"), "--for", "v1")
    evh("dataset-extend", "v1", "--dataset-id", "d", "--picks")
    evh(*SHEET, "--sample", 10)
    assert [row["id"] for row in read_csv(fill_in("s.csv", lambda _: "x"))] == ["a", "b", "c"]
    assert evh(*IMPORT, "--json").json["random_sample"]


@pytest.mark.usefixtures("hundred")
@pytest.mark.parametrize(
    ("shown", "said", "arm"), [("q", None, "q"), ("p,q", None, None), (None, None, None), ("p,q", "p", "p")]
)
def test_labels_are_tied_to_the_one_run_that_was_shown_or_named(evh, project, shown, said, arm):
    evh(*SHEET, *(["--runs", shown] if shown else []))
    fill_in("s.csv", lambda _: "pass")
    evh(*IMPORT, *(["--run", said] if said else []))
    link = project.load(LabelSet, "d/people").made_from.get("run")
    assert (link and link.name.partition("-")[0]) == arm
    evh("validate")


@pytest.mark.usefixtures("hundred")
def test_verdicts_on_one_run_cannot_be_claimed_for_another(evh, owner):
    evh(*SHEET, "--runs", "q")
    fill_in("s.csv", lambda _: "pass")
    assert "another run" in owner.refusal(*IMPORT, "--run", "p")


def test_several_answers_are_a_json_list_or_further_columns_and_never_a_delimited_text(evh, owner):
    owner.dataset("d", "abcdef")
    labels = {"a": "x|y; z, w", "b": '["x", 2]', "c": "[“x”, “y”]", "d": " x ", "e": "[REDACTED]", "f": ""}
    rows = [{"ID": id, "Label": label, "label 2": "y" * (id == "d"), "note": id} for id, label in labels.items()]
    write_csv("s.csv", rows, "utf-16", delimiter=";")
    assert evh(*IMPORT, "--json").json["counts"] == {"labelled": 5, "blank": 1}
    expected = {"a": ["x|y; z, w"], "b": ["x", 2], "c": ["x", "y"], "d": ["x", "y"], "e": ["[REDACTED]"]}
    assert owner.labels("d", "people") == expected


def test_a_file_of_ones_own_meets_items_by_id_even_as_a_spreadsheet_rewrote_it(evh, owner):
    owner.dataset("d", ["007", "1e5", "a/b", "8", "08"])
    rows = [{"n": id, "by": {"maya": n}} for n, id in enumerate([7, "1.00E+05", "a/b", "8", "08"])]
    evh("label-import", write_jsonl("own.jsonl", rows), "--set", "s", "--by", "m", "--id", "n", "--label", "by.maya")
    assert owner.labels("d", "s") == {"007": [0], "1e5": [1], "a%2Fb": [2], "8": [3], "08": [4]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\nnope,x", "line 2: 'd' has no item 'nope'"),
        ("id,label\n,x", "no id"),
        ("id,label\n7,x", "any of 7, 007"),
        ("id,label\na,x\nb,x\na,y", "lines 2 and 4"),
        ('id,label\na,"[x, y]"', "looks like a list"),
        ("id,lable\na,x", "Did you mean 'lable'"),
        ("name,label\na,x", "no column 'id'"),
        ("id,label,evh_key\na,x,k12", "damaged"),
        ("id,label", "has no label"),
        ("", "has no label"),
    ],
)
def test_a_file_that_cannot_be_read_one_way_is_refused(owner, text, cause):
    owner.dataset("d", ["a", "b", "7", "007"])
    Path("s.csv").write_text(text)
    assert cause in owner.refusal(*IMPORT)


def test_a_label_is_never_given_to_a_body_or_an_id_that_was_not_shown_beside_it(evh, owner):
    owner.dataset("d", "ab")
    owner.dataset("v2", ["a", record("b", "edited")])
    evh(*SHEET)
    first, second = read_csv(fill_in("s.csv", lambda _: "x"))
    assert "body that was shown" in owner.refusal("label-import", "s.csv", "--dataset-id=v2", "--set=s", "--by=m")
    write_csv("s.csv", [first | {"evh_key": second["evh_key"]}])
    assert "sorted" in owner.refusal(*IMPORT)


@pytest.mark.usefixtures("hundred")
@pytest.mark.parametrize("column", ["label 2", "Label", "my thoughts"])
def test_work_in_any_column_keeps_a_sheet_from_being_overwritten(evh, owner, column):
    evh(*SHEET, "--runs", "p")
    evh(*SHEET, "--runs", "p,q")
    write_csv("s.csv", [row | {column: "x"} for row in read_csv("s.csv")])
    assert "someone's work" in owner.refusal(*SHEET)


@pytest.mark.usefixtures("hundred")
class TestVerdicts:
    def review(self, evh, run, name, label=lambda row: "Pass" if len(row["id"]) > 2 else "fail"):
        evh(*SHEET, "--runs", run, "--force")
        fill_in("s.csv", label)
        return ("label-import", "s.csv", "--set", name, "--by", "maya")

    def test_they_are_compared_only_with_verdicts_on_the_same_run(self, evh):
        for run, name in (("p", "one"), ("q", "other"), ("p", "two")):
            evh(*self.review(evh, run, name))
        pairs = evh("labels", "--json").json["agreement"]
        assert [(each["first"], each["second"], each["agreed"]) for each in pairs] == [("d/one", "d/two", 1)]

    def test_nothing_is_scored_against_them(self, evh, owner):
        evh(*self.review(evh, "p", "seen"))
        assert evh("run", "--config", "q", "--json").json["scoring"]["labels"]["name"] == "d/truth"
        for words in (["inspect"], ["rescore", "p"], ["reference-promote", "--reason", "r"]):
            assert "holds verdicts" in owner.refusal(*words, "--labels", "truth,seen")
        assert [bool(each["verdicts_on"]) for each in owner.sheet("d")["sets"]] == [False, True]
        evh("pick", "--item", "r1")
        assert "none yet" in evh("picks").out

    def test_a_mistyped_one_is_refused_by_its_line(self, evh, owner):
        words = self.review(evh, "p", "seen", lambda row: "pas" if row["id"] == "r3" else "pass")
        assert "line 5: 'pas' is not a verdict" in owner.refusal(*words)

    def test_the_same_words_are_answers_if_the_run_answers_in_them(self, evh, owner):
        evh("run", "--config", owner.python_arm("grader", "def call(item, params): return 'PASS'"))
        evh(*self.review(evh, "grader", "seen"))
        assert evh("rescore", "grader", "--labels", "seen", "--json").json["mean"] == 0.9


@pytest.mark.usefixtures("hundred")
@pytest.mark.parametrize(("header", "flag"), [("Ticket,label", "--id"), ("id,Queue", "--label")])
def test_a_missing_column_names_the_flag_that_chooses_one(owner, header, flag):
    Path("s.csv").write_text(f"{header}\nr1,x\n")
    assert flag in owner.refusal(*IMPORT)
