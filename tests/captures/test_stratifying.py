"""A stratified capture keeps so many of each value, and its weights reach the sheet. All data is synthetic."""

from collections import Counter
from hashlib import sha256
from pathlib import Path

import pytest

from evh.captures import Capture, capture
from evh.datasets import Dataset

from support.captures import ids, small_shards
from support.commands import snapshot, write_jsonl
from support.label_sheets import arms, label

STRATIFIED = ("capture", "--query", "path=log.jsonl", "--stratify", "kind", "--per", 20, "--capture", "c")


def log(count=1000, first=0, day=1, body=lambda n: f"question {n}"):
    """One record in 50 is fraud. The bot is right on all the others, and the candidate on fraud too."""
    rows = []
    for n in range(first, first + count):
        kind = "fraud" if n % 50 == 0 else "plain"
        fields = {
            "kind": kind,
            "bot": "no" if kind == "fraud" else "yes",
            "next": "yes",
            "cost": 5 if kind == "fraud" else 1,
        }
        rows.append({"id": str(n), "body": body(n), "created_at": f"2026-10-0{day}T00:00:00Z", "fields": fields})
    return rows


def total_weight(project, name):
    return sum(item.weight for item in project.load(Dataset, name) if not item.picked)


@pytest.fixture
def scored(evh):
    write_jsonl("log.jsonl", log())
    evh(*STRATIFIED)
    evh("dataset-from-capture", "c", "--dataset-id", "d")
    Path("bot.yaml").write_text("provider: recorded\ncapture: c\nfield: bot\ncost_field: cost")
    evh("run", "--config", "bot.yaml")
    evh("arm-from-capture", "--as", "next", "--field", "next")


def test_each_value_keeps_the_records_with_the_lowest_hashes_however_the_file_is_cut(evh, project):
    write_jsonl("log.jsonl", log(2000))
    evh(*STRATIFIED, "--seed", 7)
    made = project.load(Capture, "c")
    ranked = sorted(range(2000), key=lambda n: sha256(f"7:{n}".encode()).digest())
    lowest = [n for n in ranked if n % 50 == 0][:20] + [n for n in ranked if n % 50][:20]
    assert ids(made) == list(map(str, sorted(lowest)))
    assert [(each.population, each.drawn) for each in made.design.strata] == [(40, 20), (1960, 20)]
    with small_shards(20_000):
        assert ids(capture(None, {"path": "log.jsonl"}, "again", stratify="kind", per=20, seed=7)) == ids(made)
    evh("validate")


def test_the_sheet_estimates_productions_rate_and_says_so(evh, scored):
    label(evh, "truth")
    bot, candidate = arms(evh).values()
    assert (bot["mean"], candidate["difference"]) == pytest.approx((0.98, 0.02))
    assert (bot["scores"]["cost"]["mean"], bot["scores"]["cost"]["p95"]) == pytest.approx((1.08, 1))
    assert bot["basis"]["production"] == 1000
    assert "estimate production's rate" in evh("inspect").out
    assert [run["score"]["mean"] for run in evh("runs", "--json").json] == pytest.approx([0.98, 1])
    assert arms(evh, "--where", "kind:fraud")["bot"]["mean"] == 0


def test_one_failure_on_a_heavy_item_counts_for_all_that_it_stands_for(evh, project, scored):
    label(evh, "truth")
    heavy = max(project.load(Dataset, "d"), key=lambda item: item.weight)
    Path("arm.py").write_text(f"def call(item, params): return 1 / 0 if item.id == {heavy.id!r} else 'yes'")
    Path("arm.yaml").write_text("provider: python\nadapter: arm.py")
    assert "estimate production's rate" in evh("run", "--config", "arm.yaml").out
    assert arms(evh)["arm"]["scores"]["match"]["unscored_share"] == pytest.approx(0.049)


def test_a_budget_of_labels_keeps_the_captures_weights(evh, scored):
    label(evh, "truth", "--budget", 12)
    assert arms(evh)["bot"]["mean"] == pytest.approx(0.98)


def test_weights_follow_items_into_versions_and_splits_and_picks_have_none(evh, project, scored):
    write_jsonl("log.jsonl", log() + log(500, first=1000, day=2))
    evh("capture", "--since-capture", "c", "--query", "since=2026-10-02", "--capture", "later")
    evh("dataset-from-capture", "later", "--dataset-id", "d2", "--from", "d", "--add")
    evh("dataset-split", "d2", "--test", 0.5)
    assert total_weight(project, "d2") == pytest.approx(1500)
    assert total_weight(project, "d2_test") + total_weight(project, "d2_validation") == pytest.approx(1500)
    evh("pick", "--dataset-id", "d2", "--item", "1000", "--for", "d")
    evh("dataset-extend", "d", "--picks", "--dataset-id", "d3")
    evh("arm-from-capture", "--dataset-id", "d3", "--as", "bot", "--field", "bot")
    label(evh, "truth", "--dataset-id", "d3")
    bot = arms(evh, "--dataset-id", "d3")["bot"]
    assert (bot["mean"], bot["picked"]["total"]) == (pytest.approx(0.98), 1)


@pytest.mark.parametrize("flags", [("--dedup", "exact"), ("--one-per", "kind")])
def test_a_record_kept_in_place_of_others_takes_on_their_weight(evh, project, flags):
    write_jsonl("log.jsonl", log(body=lambda n: "the same" if n % 50 else f"question {n}"))
    evh(*STRATIFIED)
    evh("dataset-from-capture", "c", "--dataset-id", "d", *flags)
    assert total_weight(project, "d") == pytest.approx(1000)


def test_samples_at_two_rates_are_weighted_when_they_are_joined(evh, project):
    for name, rows, rate in (("a", log(), 0.1), ("b", log(first=1000), 0.5)):
        evh(
            "capture", "--query", f"path={write_jsonl(f'{name}.jsonl', rows)}", "--sample-rate", rate, "--capture", name
        )
    evh("dataset-from-capture", "a", "--dataset-id", "d")
    evh("dataset-from-capture", "b", "--dataset-id", "d2", "--from", "d", "--add")
    assert not project.load(Dataset, "d").weighted
    assert Counter(project.load(Dataset, "d2").item_weights()).keys() == {10, 2}


def test_the_ci_gate_fails_on_a_rare_kind_that_weighs_little(evh, scored):
    label(evh, "truth")
    Path("arm.py").write_text("def call(item, params): return 'yes'")
    Path("arm.yaml").write_text("provider: python\nadapter: arm.py")
    evh("check", "--update", "--suite", "none", "--run", "d:arm.yaml")
    Path("arm.py").write_text("def call(item, params): return 'yes' if int(item.id) % 50 else 'no'")
    assert "From 1 to 0.5" in evh("check", code=1).out


def test_the_ci_gate_fails_on_a_loss_in_production_that_gains_on_a_rare_kind_would_hide(evh, scored):
    label(evh, "truth")
    Path("arm.py").write_text("def call(item, params): return 'yes' if int(item.id) % 50 else 'no'")
    Path("arm.yaml").write_text("provider: python\nadapter: arm.py")
    evh("check", "--update", "--suite", "none", "--run", "d:arm.yaml")
    Path("arm.py").write_text("def call(item, params): return 'no' if int(item.id) % 50 else 'yes'")
    assert "From 0.98 to 0.02, weighted" in evh("check", code=1).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--stratify", "kind"), "go together"),
        (("--per", 5), "go together"),
        (("--stratify", "kind", "--per", 1), "at least 2"),
        (("--stratify", "knid", "--per", 5), "kind"),
        (("--stratify", "id", "--per", 5), "more than 1,000 values"),
        (("--since-capture", "c", "--late"), "already counted"),
    ],
)
def test_what_cannot_be_stratified_is_refused_and_writes_nothing(evh, project, flags, message):
    write_jsonl("log.jsonl", log(1200))
    evh(*STRATIFIED)
    before = snapshot(project.data)
    assert message in evh("capture", "--query", "path=log.jsonl", *flags, code=2).err
    assert snapshot(project.data) == before
