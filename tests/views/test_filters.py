"""Wins and losses, search, labels as groups, slices, and how scores and ids are written, at every door."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh import evaluate
from evh.datasets.dataset import matching_ids
from evh.importers import safe_id
from evh.mcp.tools import GetItem, GetSheet
from evh.project import Refused
from evh.project.ids import written_id
from evh.views import Selection, Subject, open_sheet, search, sheet_data
from evh.views.formatting import score_text
from evh.views.public import open_catalog

from support.commands import write_jsonl
from support.owner import read_csv, write_csv

ROWS = {  # input, label, then what old, new and other said
    "a/b": ("Where is my REFUND?", "billing", "billing", "bug", "billing"),
    "a%2Fb": ("The app crashes", "bug", "billing", "bug", "billing"),
    "cafe\u0301 1": ("Cafe\u0301 menu is slow", "bug", "bug", "bug", {"note": 'a "refund"\nplease'}),
    "none": ("退款 please", None, "bug", "billing", "bug"),
}
COLUMNS = ("--id", "id", "--input", "q", "--expected", "label")


@pytest.fixture
def four(evh):
    keys = ("q", "label", "old", "new", "other")
    write_jsonl("d.jsonl", [{"id": id, **dict(zip(keys, row, strict=True))} for id, row in ROWS.items()])
    evh("eval", "d.jsonl", *COLUMNS, "--output", "old", "new", "other")


def sliced(evh, said, *words, items=240):
    """Old is always right. `said` gives new's answer from an item's number and label."""
    rows = [
        {"id": n, "q": f"q{n:03}" + "x" * (n // 12), "label": "ab"[n // 4 % 2], "lang": "deenfrit"[n % 4 * 2 :][:2]}
        for n in range(items)
    ]
    write_jsonl(
        "d.jsonl",
        [row | {"user": row["id"] // 20, "old": row["label"], "new": said(row["id"], row["label"])} for row in rows],
    )
    return evh("eval", "d.jsonl", *COLUMNS, "--field", "lang", "--output", "old", "new", *words)


def test_a_files_other_answers_are_no_slices_of_the_arms_that_are_called():
    rows = [{"q": f"q{n:03}", "label": "ab"[n % 2], "tier": "ab"[n // 2 % 2]} for n in range(200)]
    rows = [row | {"earlier": row["label"] if n % 10 > 1 else "c"} for n, row in enumerate(rows)]
    right = {row["q"]: row["label"] for row in rows}
    broken = {row["q"]: "c" if row["tier"] == "a" or row["earlier"] == "c" else row["label"] for row in rows}
    arms = {"old": lambda input: right[input], "new": lambda input: broken[input]}
    found = evaluate(rows, input="q", expected="label", arms=arms).slices
    assert ({each.field for each in found.slices}, found.tested) == ({"tier"}, 4)


def test_the_keys_of_the_json_are_described():
    for shape in (sheet_data.Sheet, sheet_data.RunFigures, sheet_data.Row, sheet_data.Group):
        described = "".join(each.__doc__ or "" for each in shape.__mro__)
        assert [key for key in shape.__struct_fields__ if f"        {key}: " not in described] == []


def test_a_refusal_gives_an_id_as_it_was_written(evh):
    write_jsonl("twice.jsonl", [{"id": "a/b", "q": q, "label": "x", "old": "x"} for q in "12"])
    assert "'a/b'" in evh("eval", "twice.jsonl", *COLUMNS, "--output", "old", code=2).err
    write_jsonl("cost.jsonl", [{"id": "a/b", "q": "1", "label": "x", "old": "x", "cost": "a lot"}])
    assert "'a/b'" in evh("eval", "cost.jsonl", *COLUMNS, "--output", "old", "--cost", "cost", code=2).err


def marked(sheet):
    return [(each["where"], each["verdict"]) for each in sheet["slices"]["slices"] if each["marked"]]


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"worse": True}, ["a/b", "cafe\u0301 1"]),
        ({"worse": True, "arm": "new"}, ["a/b"]),
        ({"better": True}, ["a%2Fb"]),
        ({"better": True, "arm": "other"}, []),
        ({"search": "refund"}, ["a/b", "cafe\u0301 1"]),
        ({"search": "refund where"}, ["a/b"]),
        ({"search": '"refund where"'}, []),
        ({"search": '"is my"'}, ["a/b"]),
        ({"search": "CAF\u00c9"}, ["cafe\u0301 1"]),
        ({"search": "nplease"}, []),
        ({"search": "退款"}, ["none"]),
        ({"search": "output"}, []),
        ({"search": "refund", "worse": True, "arm": "other"}, ["cafe\u0301 1"]),
        ({"where": ("expected:bug",)}, ["a%2Fb", "cafe\u0301 1"]),
        ({"where": ("expected:",)}, ["none"]),
        ({"where": ("input_length:..15",)}, ["a%2Fb", "none"]),
        ({"outcome": "unscored"}, ["none"]),
        ({"truth": "Bug", "answer": "billing", "arm": "old"}, ["a%2Fb"]),
    ],
)
def test_every_door_gives_the_same_rows_with_their_ids_as_written(evh, project, filters, expected):
    words = []
    for name, value in filters.items():
        words += [f"--{name}"] if value is True else [f"--{name}", *([value] if isinstance(value, str) else value)]
    evh("inspect", *words, "--csv", "out.csv")
    assert [row["id"] for row in read_csv("out.csv")] == expected
    assert open_sheet().ids(Selection(**filters)) == expected
    assert [row["id"] for row in GetSheet(**filters).call(open_catalog(project.root))["rows"]] == expected
    picked = evh("pick", *words, "--json", code=0 if expected else 2)
    assert not expected or [written_id(each["id"]) for each in picked.json] == expected


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize("id", ROWS)
def test_an_id_is_shown_and_accepted_as_it_was_written(evh, project, id):
    shown = evh("inspect", "--item", id).out
    assert id in shown
    assert ROWS[id][0] in shown
    found = GetItem(id=id).call(open_catalog(project.root))
    assert (found["id"], found["body"]) == (id, ROWS[id][0])


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize("keeps_keys", [True, False])
def test_a_label_sheet_has_ids_as_written_and_reads_them_back(evh, owner, keeps_keys):
    evh("label-sheet", "--items", "all", "--out", "sheet.csv")
    rows = read_csv("sheet.csv")
    assert {row["id"] for row in rows} == set(ROWS)
    write_csv("sheet.csv", [(row if keeps_keys else {"id": row["id"]}) | {"label": row["id"]} for row in rows])
    evh("label-import", "sheet.csv", "--set", "mine", "--by", "model")
    assert owner.labels("d", "mine") == {safe_id(id): [id] for id in ROWS}


@given(st.lists(st.text("a/%2F5 é.", min_size=1, max_size=6), min_size=1, max_size=6))
def test_a_written_id_always_leads_back_to_its_own_item(ids):
    stored = set(map(safe_id, ids))
    for id in ids:
        assert written_id(safe_id(id)) == id
        assert matching_ids(id, stored) == [safe_id(id)]


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("inspect --worse --arm old", "old is the baseline"),
        ("inspect --worse --arm nwe", "new"),
        ("inspect --worse --scorer mtach", "match"),
        ("inspect --worse --runs old", "needs two runs"),
        ("inspect --arm new", "--arm goes with"),
        ("inspect --outcome broken", "failed"),
        ("pick --scorer match", "every row"),
        ("pick --search nothing-has-this", "No row passes"),
    ],
)
def test_a_filter_that_cannot_work_says_why(owner, words, said):
    assert said in owner.refusal(*words.split())


@pytest.mark.usefixtures("four")
def test_a_baseline_alone_reorders_all_the_arms(evh, project):
    for sheet in (
        evh("inspect", "--baseline", "new", "--json").json,
        GetSheet(baseline="new").call(open_catalog(project.root)),
    ):
        assert [run["name"] for run in sheet["runs"]] == ["new", "old", "other"]
    assert open_sheet(baseline="new").ids(Selection(worse=True, arm="old")) == ["a%2Fb"]


@pytest.mark.usefixtures("four")
def test_texts_too_large_to_keep_are_searched_all_the_same(monkeypatch):
    monkeypatch.setattr(search, "MOST_KEPT", 60)
    monkeypatch.setattr(search, "ROWS_AT_ONCE", 1)
    inspector = open_sheet()
    assert [inspector.ids(Selection(search=word)) for word in ("where", "退款", "where is")] == [
        ["a/b"],
        ["none"],
        ["a/b"],
    ]


def test_repeats_move_by_their_mean_and_show_as_counts(evh):
    tries = {"down": ("xxxxx", "xxxyy"), "level": ("xyxyx", "yxxxy"), "up": ("yyyyy", "yyzyx")}
    rows = [
        {"id": id, "q": id, "label": "x", "arm": arm, "try": n, "said": answer}
        for id, both in tries.items()
        for arm, answers in zip(("old", "new"), both, strict=True)
        for n, answer in enumerate(answers)
    ]
    evh("eval", write_jsonl("d.jsonl", rows), *COLUMNS, "--output", "said", "--arm-by", "arm", "--repeat-by", "try")
    inspector = open_sheet(baseline="old")
    (row,) = inspector.sheet(Selection(worse=True)).rows
    assert (row.id, row.cells[1].right, row.cells[1].scored) == ("down", 3, 5)
    assert inspector.ids(Selection(better=True)) == inspector.ids(Selection(search="z")) == ["up"]
    assert "✗ 3 of 5" in evh("inspect", "--worse").out


def test_where_lower_is_better_a_higher_figure_is_worse(evh):
    rows = [
        {"id": n, "q": n, "label": "x", "a": "x", "b": "x", "ca": 2, "cb": cost}
        for n, cost in enumerate([1, 2, 3, None])
    ]
    evh("eval", write_jsonl("d.jsonl", rows), *COLUMNS, "--output", "a", "b", "--cost", "ca", "cb")
    inspector = open_sheet()
    assert inspector.ids(Selection(worse=True, scorer="cost")) == ["2"]
    assert inspector.ids(Selection(better=True, scorer="cost")) == ["0"]
    assert inspector.ids(Selection(worse=True)) == []


@pytest.mark.parametrize(
    ("is_lost", "where"),
    [
        (lambda n, label: n % 4 == 0 and n % 3, "lang:de"),
        (lambda n, label: label == "b" and n % 3, "expected:b"),
        (lambda n, label: n >= 180 and n % 3, "input_length:19..23"),
    ],
)
def test_a_loss_is_traced_to_its_field_label_or_input_length(evh, is_lost, where):
    assert "where match changed" in sliced(evh, lambda n, label: "z" if is_lost(n, label) else label).out
    sheet = evh("inspect", "--json").json
    assert marked(sheet) == [(where, "worse")]
    assert sheet["slices"]["tested"] == 2 + 4 + 4
    alone = evh("inspect", "--where", where, "--json").json
    assert alone["runs"][1]["difference"] == sheet["slices"]["slices"][0]["difference"]
    assert "where match changed" in evh("inspect").out


def test_a_loss_that_one_test_would_show_is_listed_but_not_marked_among_many(evh):
    sliced(evh, lambda n, label: "z" if n in range(0, 216, 36) else label)
    assert evh("inspect", "--where", "lang:de", "--json").json["runs"][1]["verdict"] == "worse"
    sheet = evh("inspect", "--json").json
    assert "lang:de" in [each["where"] for each in sheet["slices"]["slices"]]
    assert marked(sheet) == []
    assert "where match changed" not in evh("inspect").out
    assert "lang: de" in evh("inspect", "--slices").out


def test_a_loss_that_comes_from_a_few_clusters_is_not_marked(evh):
    sliced(evh, lambda n, label: "z" if n % 4 == 0 and n < 60 else label, "--field", "user")
    assert ("lang:de", "worse") in marked(evh("inspect", "--json").json)
    assert marked(evh("inspect", "--cluster-by", "user", "--json").json) == []


def test_slices_of_right_and_wrong_answers_need_no_numpy(evh):
    sliced(evh, lambda n, label: "z" if n % 4 == 0 else label)
    code = "import sys, evh.views; first = evh.views.open_sheet().sheet().slices.slices[0]\n"
    code += "print(first.marked, 'numpy' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "True False\n"
    )


def test_a_field_named_expected_keeps_its_name(evh):
    rows = [{"id": n, "q": n, "label": "x", "expected": "y", "a": "x"} for n in range(2)]
    evh("eval", write_jsonl("d.jsonl", rows), *COLUMNS, "--field", "expected", "--output", "a")
    groups = [open_sheet().sheet(Selection(by=name)).groups[0].where for name in ("expected", "item.expected")]
    assert groups == ["expected:y", "item.expected:x"]


def test_search_groups_and_slices_see_nothing_of_a_hidden_dataset(evh, project):
    sliced(evh, lambda n, label: "zebra" if label == "b" else label)
    catalog, subject = open_catalog(project.root), Subject()
    filters = [{"search": "zebra"}, {"search": "q007"}, {"where": ("expected:b",)}, {"where": ("input_length:1..",)}]
    assert all(catalog.sheet(subject, Selection(**each))["matched"] for each in filters)
    evh("dataset-hide", "d")
    assert not any(catalog.sheet(subject, Selection(**each))["matched"] for each in filters)
    for by in ("expected", "input_length"):
        sheet = catalog.sheet(subject, Selection(by=by, worse=True))
        assert ([group["value"] for group in sheet["groups"]], sheet["matched"]) == ([""], 120)
        assert sheet["slices"] == {"scorer": "match", "tested": 0, "slices": []}
    with pytest.raises(Refused, match="labels are hidden"):
        catalog.sheet(subject, Selection(truth="b"))


@pytest.mark.parametrize(
    ("score", "written"),
    [
        (0.9996, "0.9996"), (0.999996, "0.999996"), (1234, "1,234"), (1234567.8, "1,234,568"), (1.0, "1"), (-0.0, "0"),
        (0.5, "0.5"), (2 / 3, "0.6667"), (-12.345678, "-12.35"), (0.00001234, "0.00001234"), (100.0, "100"),
        (0.1 + 0.2 + 0.7 - 1e-16, "1"), (1e-30, "1e-30"),
    ],
)  # fmt: skip
def test_a_score_is_written_plainly_and_never_passes_for_a_whole_number(score, written):
    assert score_text(score) == written


def test_the_terminal_writes_scores_that_way(evh):
    rows = [{"id": "one", "q": "a", "a": "x", "s": 0.9996}, {"id": "two", "q": "b", "a": "x", "s": 1234}]
    shown = evh(
        "eval", write_jsonl("d.jsonl", rows), "--id", "id", "--input", "q", "--output", "a", "--score-from", "s"
    ).out
    for out in (shown, evh("inspect", "--item", "one", "two").out):
        assert " 0.9996" in out
        assert " 1,234" in out


def test_a_text_that_quotes_a_hidden_one_is_neither_searched_nor_grouped(evh, project):
    secret = "the zebra account number is 4417 1234"
    evh("eval", write_jsonl("s.jsonl", [{"id": "s", "q": secret, "label": "x", "a": "x"}]), *COLUMNS, "--output", "a")
    rows = [{"id": "o1", "q": "open", "label": f"So {secret}", "a": f"I read: {secret}"}]
    rows.append({"id": "o2", "q": "a zebra", "label": "x", "a": "x"})
    evh("eval", write_jsonl("d.jsonl", rows), *COLUMNS, "--output", "a")
    catalog, selection = open_catalog(project.root), Selection(search="zebra", by="expected")
    assert catalog.sheet(Subject(dataset="d"), selection)["matched"] == 2
    evh("dataset-hide", "s")
    sheet = catalog.sheet(Subject(dataset="d"), selection)
    assert [row["id"] for row in sheet["rows"]] == ["o2"]
    assert [group["value"] for group in sheet["groups"]] == ["x", ""]


@pytest.mark.usefixtures("four")
def test_the_terminal_leaves_the_slices_of_a_huge_dataset_until_they_are_asked_for(evh, monkeypatch):
    monkeypatch.setattr("evh.cli.sheet.MOST_TO_SLICE", 3)
    assert "add --slices" in evh("inspect").err
    assert "add --slices" not in evh("inspect", "--slices").err
    assert evh("inspect", "--json").json["slices"] is not None
