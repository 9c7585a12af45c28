"""Each command's suggested next step runs as printed."""

import shlex
from pathlib import Path

import pytest

from support.owner import fill_in, record


def follow(evh, done):
    words = shlex.split(done.err.partition("Next: evh ")[2])
    return words[0], evh(*words)


def month(evh, owner, name, ids):
    owner.capture(name, [record(id, outcome={"truth": "x"}, area=name) for id in ids])
    return evh("dataset-from-capture", name, "--dataset-id", name)


def test_without_rules_a_new_dataset_leads_to_people_round_after_round(evh, owner):
    made = month(evh, owner, "march", "ab")
    for name in ("reviewed", "reviewed_2"):
        step, sheet = follow(evh, made)
        fill_in("labels.csv", lambda row: "x")
        assert (step, follow(evh, sheet)[0]) == ("label-sheet", "label-import")
        assert owner.labels("march", name) == {"a": ["x"], "b": ["x"]}
        fill_in("labels.csv", lambda row: "")


def test_last_months_rules_lead_on_to_a_version_and_a_split_with_references(evh, owner):
    month(evh, owner, "march", "abcdefgh")
    owner.label("march")
    step, labelled = follow(evh, month(evh, owner, "april", "z"))
    assert (step, follow(evh, labelled)[0]) == ("label-from-capture", "inspect")
    assert "z: report z" in evh("pick", "--suggest", 1, "--dataset-id", "april").out
    done = evh("inspect", "--dataset-id", "april", "--new-vs", "march")
    for wanted in ("pick", "picks", "dataset-extend", "reference-promote", "inspect"):
        step, done = follow(evh, done)
        assert step == wanted
    assert owner.sheet("march_v2")["labels"] == "april/truth,march/truth"
    arm = owner.python_arm("arm", "def call(item, params): return 'x'")
    shown = evh("run", "--config", arm, "--dataset-id", "march_v2").out
    assert "8/8 scored" in shown
    assert "1 picked item left out" in shown
    assert follow(evh, evh("dataset-split", "march_v2", "--test", 0.5))[0] == "reference-promote"


def test_the_proposed_reference_keeps_the_earlier_one_and_leaves_out_what_adds_nothing(evh, owner):
    month(evh, owner, "march", "abcdefgh")
    for name in ("chosen", "newer"):
        owner.label("march", name=name)
    evh("reference-promote", "--labels", "chosen", "--reason", "checked")
    assert "--labels march/chosen --reason" in evh("dataset-split", "--test", 0.5).err


@pytest.mark.parametrize("file", ["labels.json", "labels-*.jsonl"])
def test_an_unrelated_damaged_label_set_fails_neither_a_suggestion_nor_a_new_set(evh, owner, file):
    month(evh, owner, "other", "xyz")
    owner.label("other")
    month(evh, owner, "march", "abcdefgh")
    owner.label("march")
    owner.arms("march", "area")
    next(Path("data/labels/other/truth").glob(file)).write_text("{")
    assert follow(evh, month(evh, owner, "april", "i"))[0] == "label-from-capture"
    Path("ours.csv").write_text("id,body,label\na,report a,x\n")
    evh("dataset-create", "--dataset-id", "plain", "--source", "ours.csv")
    evh("dataset-create", "--dataset-id", "answered", "--source", "ours.csv", "--expected", "label")
    evh("label-import", "ours.csv", "--dataset-id", "march", "--set", "people", "--by", "maya")
    evh("label-from-run", "--run", "area", "--set", "model")
    evh("pick", "--dataset-id", "april", "--item", "i", "--for", "march")
    evh("dataset-extend", "march", "--dataset-id", "v2", "--picks")
    evh("dataset-split", "v2", "--test", 0.5)


def test_a_name_too_long_to_have_a_next_version_fails_no_listing(evh, owner):
    month(evh, owner, name := "n" * 120, "a")
    evh("pick", "--item", "a", "--for", name)
    assert "1 pick" in evh("picks").out


def test_a_second_batch_of_picks_is_led_to_the_newest_version(evh, owner):
    month(evh, owner, "march", "ab")
    month(evh, owner, "april", "xyz")
    for item in "xyz":
        evh("pick", "--dataset-id", "april", "--item", item, "--for", "march")
        follow(evh, evh("picks"))
    assert [row["id"] for row in owner.sheet("march_v4")["rows"]] == list("abxyz")
