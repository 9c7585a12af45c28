from pathlib import Path

import pytest

from support.owner import read_csv, record

ROWS = {  # truth, then what prod, a and b said; kind; size
    "right": ("x", "xxx", "old", 10),
    "wrong": ("x", "yyy", "old", "9,5"),
    "both": ("x", "yxx", "fresh", 100),
    "split": (["x", "y"], "xxy", "old", None),
    "unlabelled": (None, "yxx", "fresh", 2),
}
RUNS = ("--runs", "prod,a,b")


@pytest.fixture
def five(owner):
    owner.dataset("v1", [record(f"old{n}", kind="old") for n in range(3)])
    records = [
        record(id, outcome={"truth": truth}, prod=said[0], a=said[1], b=said[2], kind=kind, size=size)
        for id, (truth, said, kind, size) in ROWS.items()
    ]
    owner.dataset("d", records)
    owner.label("d")
    owner.arms("d", "prod", "a", "b")


@pytest.mark.usefixtures("five")
@pytest.mark.parametrize(
    ("words", "rows"),
    [
        ("--wrong-against truth", "wrong both"),
        ("--disagree", "both split unlabelled"),
        ("--split", "split"),
        ("--new-vs v1", "both unlabelled"),
        ("--unlabelled", "unlabelled"),
        ("--wrong --disagree --new-vs v1", "both"),
        ("--where kind:old --disagree", "split"),
        ("--where kind!=old", "both unlabelled"),
        ("--item split right", "right split"),
        ("--sort wrong", "wrong both right split unlabelled"),
        ("--sort signals", "both split unlabelled wrong right"),
        ("--sort size", "unlabelled wrong right both split"),
        ("--sort -size", "both right wrong unlabelled split"),
        ("--sort id", "both right split unlabelled wrong"),
        ("--sort a", "wrong right both split unlabelled"),
        ("--sort -a", "right both split wrong unlabelled"),
    ],
)
def test_filters_combine_and_every_signal_sorts(owner, words, rows):
    assert owner.rows("d", *RUNS, *words.split()) == rows.split()


@pytest.mark.usefixtures("five")
def test_the_json_has_its_keys_and_the_limit_cuts_only_the_rows(evh):
    sheet = evh("inspect", *RUNS, "--disagree", "--limit", 1, "--json").json
    assert (sheet["dataset"], sheet["items"], sheet["matched"]) == ("d", 5, 3)
    (row,) = sheet["rows"]
    assert (row["id"], row["signals"], row["winners"]) == ("both", ["wrong", "disagree"], ["a", "b"])
    assert [(label["set"], label["source"]) for label in row["labels"]] == [("d/truth", "rule")]
    keys = {"name", "mean", "low", "high", "scored", "total", "win_rate", "better", "worse", "p", "verdict", "pass_k"}
    assert keys < sheet["runs"][1].keys()
    assert sheet["runs"][1]["picked"].items() >= {"mean": None, "scored": 0}.items()


@pytest.mark.usefixtures("five")
def test_only_where_narrows_the_footer_and_by_repeats_it(owner):
    def means(runs):
        return [run["mean"] for run in runs]

    assert means(owner.sheet("d", *RUNS, "--wrong", "--disagree")["runs"]) == [0.5, 0.75, 0.75]
    assert means(owner.sheet("d", *RUNS, "--where", "kind:fresh")["runs"]) == [0, 1, 1]
    groups = owner.sheet("d", *RUNS, "--by", "kind")["groups"]
    assert [(each["value"], each["items"], each["runs"][0]["mean"]) for each in groups] == [
        ("fresh", 2, 0),
        ("old", 3, pytest.approx(2 / 3)),
    ]


@pytest.mark.usefixtures("five")
def test_scores_are_against_labels_else_wrong_against_else_the_reference_else_the_first_runs(evh, owner):
    for name in ("a", "b", "prod"):
        owner.label("d", name, name)
    assert owner.sheet("d", *RUNS)["labels"] == "d/truth"
    evh("reference-promote", "--dataset-id", "d", "--labels", "prod", "--reason", "r")
    assert owner.sheet("d", *RUNS)["labels"] == "d/prod"
    assert owner.sheet("d", *RUNS, "--wrong-against", "a")["labels"] == "d/a"
    sheet = owner.sheet("d", *RUNS, "--wrong-against", "truth", "--labels", "b")
    assert (sheet["labels"], sheet["matched"], sheet["runs"][2]["mean"]) == ("d/b", 2, 1)


@pytest.mark.usefixtures("five")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--where knid:old", "'kind'"),
        ("--by knid", "'kind'"),
        ("--sort wrnog", "'wrong'"),
        ("--sort new", "--new-vs"),
        ("--item rihgt", "'right'"),
        ("--limit -1", "negative"),
        ("--new-vs v9", "no dataset"),
        ("--csv absent/x.csv", "no folder"),
    ],
)
def test_a_mistaken_request_is_refused(owner, words, cause):
    assert cause in owner.refusal("inspect", *RUNS, *words.split())


@pytest.mark.usefixtures("five")
def test_the_csv_has_every_matching_row_whatever_the_limit(evh):
    evh("inspect", *RUNS, "--disagree", "--limit", 1, "--csv", "out.csv")
    both, split, unlabelled = read_csv("out.csv")
    assert (both["signals"], both["prod: output"], both["prod: match"]) == ("wrong disagree", "y", "0")
    assert (both["winners"], split["label: d/truth (rule)"], unlabelled["a: match"]) == ("a b", '["x","y"]', "")


def test_text_is_whole_and_stays_text_in_the_csv_and_the_terminal(evh, owner):
    said = "=cmd|'/c calc'!A1 \x1b[2J [bold]" + "long " * 5000
    owner.dataset("d", [record("-1+1", '@SUM(1)\n"two"', **{"said": said, "=f": "+1"})])
    owner.arms("d", "said")
    shown = evh("inspect", "--csv", "out.csv").out + evh("inspect", "--item=-1+1").out
    (row,) = read_csv("out.csv")
    assert (row["id"], row["input"], row["field: =f"]) == ("'-1+1", '\'@SUM(1)\n"two"', "'+1")
    assert row["said: output"] == f"'{said}"
    assert "\x1b" not in shown
    assert "[bold]" in shown
    assert max(map(len, shown.split("\n"))) <= 80


def test_new_looks_at_earlier_versions_and_only_at_fields_with_few_values(owner):
    def old(n, kind):
        return record(f"o{n}", kind=kind, host=f"h{n}", code=f"c{n}", urgent=False, tags=["a"])

    Path("f.yaml").write_text("code: choice")
    owner.dataset("v1", [old(0, "gone")], "--fieldset", "f.yaml")
    owner.dataset("v2", [old(n, "kept") for n in range(31)], "--from", "v1")
    changes = [
        {"kind": "Gone"},
        {"host": "h99"},
        {"kind": None},
        {"code": "c99"},
        {"urgent": True},
        {"tags": ["a", "b"]},
    ]
    owner.dataset("d", [record(f"n{n}", **old(0, "kept")["fields"] | each) for n, each in enumerate(changes)])
    rows = owner.sheet("d", "--new-vs", "v2")["rows"]
    assert {row["id"]: row["new_fields"] for row in rows} == {"n3": ["code"], "n4": ["urgent"], "n5": ["tags"]}


SAME = """
def recorded_output(record):
    return record.fields["prod"]

def same(a, b):
    return a["decision"] == b["decision"]
"""


@pytest.mark.parametrize("by", ["the adapter's same", "--decision"])
def test_one_decision_with_different_reasons_does_not_disagree(evh, owner, by):
    def said(decision, why):
        return {"decision": decision, "why": why}

    pairs = {"one": (said("file", "a"), said("file", "b")), "two": (said("file", "a"), said("drop", "a"))}
    owner.dataset("d", [record(id, prod=prod, other=other) for id, (prod, other) in pairs.items()])
    if by == "--decision":
        owner.arms("d", "prod", "other", words=("--decision", "decision"))
    else:
        owner.arms("d", "other")
        evh("arm-from-capture", "--as", "prod", "--like", owner.python_arm("like", SAME))
    for runs in ("prod,other", "other,prod"):
        (row,) = owner.sheet("d", "--runs", runs, "--disagree")["rows"]
        assert (row["id"], row["cells"][0]["attempts"][0]["output"]["why"]) == ("two", "a")
        evh("label-sheet", "--items", "disagree", "--runs", runs, "--out", "s.csv")
        assert [each["id"] for each in read_csv("s.csv")] == ["two"]


def test_the_scorecard_and_not_the_runs_shown_says_which_outputs_are_the_same(evh, owner):
    said = {arm: {"decision": "file", "why": arm} for arm in ("prod", "one", "two")}
    owner.dataset("d", [record("a", **said)])
    owner.arms("d", "one", "two")
    assert owner.rows("d", "--runs", "one,two", "--disagree") == ["a"]
    joined = evh("arm-from-capture", "--as", "prod", "--like", owner.python_arm("like", SAME))
    assert "says which outputs agree" in joined.err
    Path("kept.yaml").write_text(evh("scorecard", "--yaml").out)
    for runs in ("one,two", "one,two,prod"):
        assert owner.rows("d", "--runs", runs, "--disagree") == []
    Path("plain.yaml").write_text("same: null")
    evh("scorecard", "--file", "plain.yaml")
    assert owner.rows("d", "--runs", "prod,one", "--disagree") == ["a"]
    evh("scorecard", "--file", "kept.yaml")
    assert owner.rows("d", "--runs", "prod,one", "--disagree") == []


def test_a_failure_of_ours_is_neither_wrong_nor_a_disagreement(evh, owner):
    owner.dataset("d", [record(id, said="x", outcome={"truth": "x"}) for id in "ab"])
    owner.label("d")
    owner.arms("d", "said")
    evh(
        "run",
        "--config",
        owner.python_arm("shaky", "def call(item, params):\n    return {'a': 'y'}[item.id]"),
        code=None,
    )
    for signal in ("--wrong", "--disagree"):
        assert owner.rows("d", "--runs", "shaky,said", signal) == ["a"]


def test_both_refusals_of_a_recorded_arm_write_nothing(owner):
    owner.dataset("d", [record("a", said="x"), record("b", said="x")])
    owner.capture("partial", [record("a", said="x")])
    assert "--field" in owner.refusal("arm-from-capture", "--as", "prod")
    assert "no record" in owner.refusal("arm-from-capture", "--as", "prod", "--field", "said", "--capture", "partial")
