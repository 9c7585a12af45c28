"""Label sheets record how their rows were drawn, and the sheet's figures follow that. All data is synthetic."""

import json
import shutil
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from evh.mcp.tools import GetSheet, ListRuns
from evh.views import open_sheet
from evh.views.public import open_catalog

from support.commands import snapshot, write_jsonl
from support.label_sheets import arms, fill_sheet, label, number, two_arms
from support.pages import Visitor

RUNS = ("--runs", "old,new")
DISAGREEMENTS = (*RUNS, "--items", "disagree")
COMPARISON = ("difference", "difference_low", "difference_high", "p", "verdict", "better", "worse", "win_rate")
FIGURES = ("mean", "low", "high", "basis", *COMPARISON)


def said(evh, *words):
    return " ".join(evh(*words).out.split())


def label_everything(evh):
    write_jsonl("all.jsonl", [{"id": n, "label": "yes"} for n in range(500)])
    evh("label-import", "all.jsonl", "--set", "all", "--by", "maya")


class TestDisagreements:
    def test_they_give_the_very_comparison_that_labelling_everything_does_and_no_mean(self, evh):
        two_arms(evh)
        _, rows = label(evh, "some", *DISAGREEMENTS)
        label_everything(evh)
        some, everything = arms(evh, "--labels", "some")["new"], arms(evh, "--labels", "all")["new"]
        assert len(rows) == 40
        assert [some[key] for key in COMPARISON] == [everything[key] for key in COMPARISON]
        assert (some["difference"], some["verdict"], some["mean"], some["classes"]) == (0.04, "better", None, None)
        assert "No mean is shown" in said(evh, "inspect")
        assert "Classes are left out, as some kinds" in said(evh, "inspect", "--classes")

    def test_a_sample_of_them_estimates_the_difference_and_says_how_many_more_to_label(self, evh):
        two_arms(evh, gained=24, lost=16)
        made, _ = label(evh, "some", *DISAGREEMENTS, "--sample", 20)
        new = arms(evh)["new"]
        assert made["outlook"]["to_settle"] == 40
        assert new["difference"] == pytest.approx((new["better"] - new["worse"]) * 2 / 500)
        assert (new["verdict"], new["more_labels"]) == ("undecided", 20)
        assert "labels on about 20 more disagreements" in said(evh, "inspect")

    @pytest.mark.parametrize(("blank", "verdict"), [(1, "better"), (12, "undecided")])
    def test_blank_rows_are_counted_and_withhold_a_verdict_that_they_could_overturn(self, evh, blank, verdict):
        two_arms(evh, gained=34, lost=6)
        label(evh, "some", *DISAGREEMENTS, answer=lambda row: "" if number(row) < blank else "yes")
        new = arms(evh)["new"]
        assert (new["verdict"], new["basis"]["blank"]) == (verdict, blank)
        assert f"Drawn and left blank: {blank} row" in said(evh, "inspect")

    def test_an_arm_that_differs_elsewhere_gets_no_difference(self, evh):
        two_arms(evh)
        label(evh, "some", *DISAGREEMENTS)
        Path("arm.py").write_text("def call(item, params): return 'no' if int(item.id) > 300 else 'yes'")
        Path("third.yaml").write_text("provider: python\nadapter: arm.py")
        evh("run", "--config", "third.yaml")
        third = arms(evh)["third"]
        assert (third["difference"], third["verdict"], third["reason"]) == (None, "undecided", "unlabelled")

    def test_one_failed_call_among_the_rest_does_not_hide_the_difference(self, evh):
        two_arms(evh)
        Path("arm.py").write_text(
            "def call(item, params): return 1 / 0 if item.id == '400' else 'no' if 40 <= int(item.id) < 100 else 'yes'"
        )
        Path("third.yaml").write_text("provider: python\nadapter: arm.py")
        evh("run", "--config", "third.yaml")
        label(evh, "some", "--runs", "old,third", "--items", "disagree")
        third = arms(evh, "--runs", "old,third")["third"]
        assert (third["difference"], third["verdict"]) == (pytest.approx(30 / 499), "better")


class TestBudget:
    def test_it_goes_mostly_to_disagreements_and_both_means_get_intervals(self, evh):
        two_arms(evh)
        made, rows = label(evh, "some", *RUNS, "--budget", 30)
        found = arms(evh)
        assert Counter(number(row) < 40 for row in rows) == {True: 24, False: 6}
        assert found["old"]["low"] < 0.82 < found["old"]["high"]
        assert found["new"]["mean"] - found["old"]["mean"] == pytest.approx(found["new"]["difference"])
        assert made["outlook"]["disagreements"] == 40

    def test_the_budget_that_it_names_does_settle_the_difference(self, evh):
        two_arms(evh)
        needed = evh("label-sheet", *RUNS, "--budget", 10, "--out", "a.csv", "--json").json["outlook"]["to_settle"]
        assert f"With --budget {needed}, all are drawn" in said(
            evh, "label-sheet", *RUNS, "--budget", 10, "--out", "a.csv"
        )
        assert evh("label-sheet", *RUNS, "--budget", needed - 1, "--out", "a.csv", "--json").json["outlook"][
            "to_settle"
        ]
        label(evh, "enough", *RUNS, "--budget", needed)
        assert arms(evh)["new"]["difference"] == 0.04

    def test_a_second_sheet_asks_only_for_blanks_and_new_rows_and_holds_the_firsts_labels(self, evh):
        two_arms(evh)
        _, first = label(evh, "one", *RUNS, "--budget", 30, answer=lambda row: "" if number(row) < 5 else "yes")
        made, second = label(evh, "two", *RUNS, "--budget", 40)
        blank = {row["id"] for row in first if number(row) < 5}
        sheet = evh("inspect", "--json").json
        assert blank
        assert {row["id"] for row in first} & {row["id"] for row in second} == blank
        assert (made["outlook"]["builds_on"], sheet["labels"]) == (["d/one"], "d/two")
        assert (sheet["runs"][1]["scored"], sheet["runs"][1]["difference"]) == (70 - len(blank), 0.04)
        assert evh("labels", "--json").json["agreement"] == []
        evh("validate")

    def test_after_the_disagreements_it_buys_the_means(self, evh):
        two_arms(evh)
        label(evh, "one", *DISAGREEMENTS)
        _, rows = label(evh, "two", *RUNS, "--budget", 100)
        old = arms(evh)["old"]
        assert min(map(number, rows)) >= 40
        assert old["mean"] == pytest.approx((10 + 460 * sum(number(row) >= 100 for row in rows) / 100) / 500)

    def test_two_sets_that_are_joined_count_as_one_sample(self, evh):
        two_arms(evh)
        label(evh, "one", *DISAGREEMENTS)
        _, rows = label(evh, "two", "--sample", 100)
        rest = [number(row) >= 100 for row in rows if number(row) >= 40]
        old = arms(evh, "--labels", "one,two")["old"]
        assert old["mean"] == pytest.approx((10 + 460 * sum(rest) / len(rest)) / 500)

    def test_the_draw_follows_items_into_a_split(self, evh):
        two_arms(evh)
        label(evh, "some", *DISAGREEMENTS)
        evh("dataset-split", "d", "--test", 0.5)
        for arm, wrong in (("old", "n < 30"), ("new", "30 <= n < 40")):
            Path(f"{arm}.py").write_text(
                f"def call(item, params):\n n = int(item.id)\n return 'no' if {wrong} else 'yes'"
            )
            Path(f"{arm}.yaml").write_text(f"provider: python\nadapter: {arm}.py")
            evh("run", "--config", f"{arm}.yaml", "--dataset-id", "d_test")
        new = arms(evh, "--dataset-id", "d_test", *RUNS)["new"]
        assert (new["mean"], new["difference"]) == (None, (new["better"] - new["worse"]) / new["total"])

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            (("--budget", 0), "at least 1"),
            (("--budget", 5, "--sample", 5), "Give one"),
            (("--budget", 5, "--items", "disagree"), "Leave out --items"),
            (("--by", "team"), "Say how many"),
            (("--by", "taem", "--budget", 99), "team"),
            (("--by", "team", "--budget", 20), "at least 50 rows"),
        ],
    )
    def test_what_cannot_be_drawn_is_refused_and_writes_nothing(self, evh, project, flags, message):
        two_arms(evh)
        before = snapshot(project.root)
        assert message in evh("label-sheet", *RUNS, *flags, "--out", "a.csv", code=2).err
        assert snapshot(project.root) == before


@pytest.mark.parametrize("by", ["bot", "flagged"])
def test_drawing_by_an_arm_or_a_field_gives_a_rare_class_its_precision_and_recall(evh, by):
    answers = ["fraud" if n < 12 else "fine" for n in range(1000)]
    write_jsonl("d.jsonl", [{"id": n, "q": f"q{n}", "bot": each, "flagged": n < 12} for n, each in enumerate(answers)])
    evh("eval", "d.jsonl", "--id", "id", "--input", "q", "--output", "bot", "--field", "flagged")
    _, rows = label(evh, "some", "--by", by, "--budget", 60, answer=lambda row: "fraud" if number(row) < 9 else "fine")
    bot = arms(evh, "--classes")["bot"]
    fine, fraud = bot["classes"]["classes"]
    assert sum(number(row) < 12 for row in rows) == 12
    assert (bot["mean"], fine["support"]) == (pytest.approx(0.997), 991)
    assert (fraud["precision"], fraud["recall"], fraud["support"]) == (0.75, 1, 9)
    assert fraud["recall_interval"][0] < 0.5  # 48 labels cannot rule out that as much fraud was missed


@pytest.mark.parametrize("cause", ["own file", "added row", "draw lost"])
def test_labels_of_unknown_design_describe_only_their_own_items(evh, project, cause):
    two_arms(evh)
    evh("label-sheet", *DISAGREEMENTS, "--out", "a.csv")
    rows = [row | {"label": "yes"} for row in fill_sheet("a.csv")]
    if cause == "draw lost":
        shutil.rmtree(project.data / "draws")
    elif cause == "added row":
        rows.append({"id": "300", "label": "yes"})
    else:
        rows = [{"id": row["id"], "label": "yes"} for row in rows]
    evh("label-import", write_jsonl("back.jsonl", rows), "--set", "some", "--by", "maya")
    assert arms(evh)["old"]["basis"]["labels"] == "unknown"
    assert f"describe only the {len(rows)} labelled of 500 items" in said(evh, "inspect")
    assert "labelled items only" in said(evh, "runs")


@pytest.mark.parametrize("hidden", [False, True])
def test_every_door_shows_the_weighted_figures(evh, project, tmp_path_factory, hidden):
    two_arms(evh, "--cluster-by", "team")
    label(evh, "some", *RUNS, "--budget", 45)
    if hidden:
        evh("dataset-hide", "d")
    expected = evh("inspect", "--json").json["runs"]
    export = tmp_path_factory.mktemp("export") / "out"
    evh("export", "--out", export)
    doors = [msgspec.to_builtins(open_sheet().sheet())]
    doors += [GetSheet(dataset="d").call(open_catalog(root)) for root in (project.root, export)]
    for sheet in doors:
        assert [[run[key] for key in FIGURES] for run in sheet["runs"]] == [
            [run[k] for k in FIGURES] for run in expected
        ]
    listed = ListRuns().call(open_catalog(project.root))["runs"]
    assert sorted(run["score"]["mean"] for run in listed) == sorted(run["mean"] for run in expected)
    assert json.dumps(expected[0]["mean"]) in evh("rescore", "old", "--json").out
    visitor = Visitor(project.root)
    assert "estimate all 500 items from 45 labels" in visitor.get("/sheet", dataset="d").text
    assert "from a sample of labels" in visitor.get("/runs").text


def test_a_margin_is_not_met_by_an_arm_whose_difference_the_labels_cannot_show(evh):
    rows = [
        {"id": n, "q": n, "old": "yes", "new": "no" if n < 2 else "yes", "third": "yes" if n < 20 else "no"}
        for n in range(100)
    ]
    evh("eval", write_jsonl("d.jsonl", rows), "--id", "id", "--input", "q", "--output", "old", "new", "third")
    label(evh, "contested", "--runs", "old,new", "--items", "disagree")
    with pytest.raises(AssertionError, match="third may be worse than old on match: some kinds of item"):
        open_sheet("d", ["old", "third"]).sheet().assert_no_worse(margin=0.05)
