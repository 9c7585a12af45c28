import shutil

import pytest

from support.commands import write_jsonl
from support.owner import record


def numbered(count, start=0):
    return [record(f"r{n}", team=f"t{n % 20}") for n in range(start, count)]


def test_the_sides_are_ordinary_datasets_that_share_out_every_item(evh, owner):
    owner.dataset("d", numbered(500), "--tag", "team=ops")
    owner.label("d", "team")
    evh("dataset-split", "d", "--test", 0.2)
    validation, test = owner.items("d_validation"), owner.items("d_test")
    assert validation | test == owner.items("d")
    assert len(validation) + len(test) == 500
    assert 70 < len(test) < 130
    assert owner.labels("d_test", "truth").keys() == test.keys()
    assert owner.load("d_test").tags == {"team": "ops"}
    owner.capture("unrelated", [record("x")])
    owner.arms("d_test", "team")
    evh("validate")


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("key", [(), ("--key", "id")])
def test_a_sample_and_a_split_with_one_seed_are_independent(evh, owner, seed, key):
    write_jsonl("all.jsonl", [record(f"r{n}", f"r{n}") for n in range(4000)])
    evh("capture", "--query", "path=all.jsonl", "--sample-rate", 0.25, "--seed", seed)
    evh("dataset-from-capture", "--dataset-id", "d")
    evh("dataset-split", "d", "--test", 0.25, "--seed", seed, *key)
    assert len(owner.ids("d_test")) / len(owner.ids("d")) == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("first", [(), ("--seed", 7), ("--seed", 7, "--key", "team")])
def test_no_item_changes_sides_between_versions_even_if_the_flags_are_forgotten(evh, owner, first):
    owner.dataset("v1", numbered(200))
    owner.dataset("v2", numbered(300, 50)[::-1], "--from", "v1")
    evh("dataset-split", "v1", "--test", 0.3, *first)
    made = evh("dataset-split", "v2", "--test", 0.3, "--json").json
    for one, other in (("test", "validation"), ("validation", "test")):
        assert set(owner.ids(f"v1_{one}")).isdisjoint(owner.ids(f"v2_{other}"))
    assert (made["changed_sides"], made["test"]["lineage"]["parent"]["name"]) == ([], "v1_test")


def test_items_that_another_seed_moves_are_reported(evh, owner):
    owner.dataset("v1", numbered(50))
    owner.dataset("v2", numbered(50), "--from", "v1")
    evh("dataset-split", "v1", "--test", 0.5)
    shown = evh("dataset-split", "v2", "--test", 0.5, "--seed", 1).out
    assert f"{len(set(owner.ids('v1_test')) ^ set(owner.ids('v2_test')))} items changed sides" in shown


def test_a_key_keeps_groups_together_and_equal_bodies_on_both_sides_are_reported(evh, owner):
    owner.dataset("d", [*numbered(100), *(record(f"twin{n}", "the same", team=f"t{n}") for n in range(20))])
    made = evh("dataset-split", "d", "--test", 0.5, "--key", "team", "--json").json
    teams = [{item.fields["team"] for item in owner.items(f"d_{side}").values()} for side in ("validation", "test")]
    assert teams[0].isdisjoint(teams[1])
    assert [sorted(ids) for ids in made["on_both_sides"]] == [sorted(f"twin{n}" for n in range(20))]


def test_without_a_key_equal_bodies_share_a_side(evh, owner):
    owner.dataset("d", [record(f"r{n}", f"body {n % 10}") for n in range(100)])
    assert evh("dataset-split", "--test", 0.5, "--json").json["on_both_sides"] == []
    assert len(owner.ids("d_test")) % 10 == 0


def test_by_time_the_newest_are_the_test_and_no_moment_or_group_is_cut(evh, owner):
    days = {"a": 5, "b": 1, "c": 4, "d": 4, "e": 2}
    records = [record(id, at=f"2026-01-0{day}", case="x" if id in "ab" else id) for id, day in days.items()]
    owner.dataset("d", records)
    owner.dataset("e", records)
    evh("dataset-split", "d", "--test", 0.4, "--by", "time")
    evh("dataset-split", "e", "--test", 0.4, "--by", "time", "--key", "case")
    assert (owner.ids("d_test"), owner.ids("e_test")) == (["a", "c", "d"], ["c", "d"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--test", 20], "between 0 and 1"),
        (["--test", "nan"], "between 0 and 1"),
        (["--test", 1e-9], "Every item"),
        (["--test", 0.5, "--key", "taem"], "Did you mean 'team'"),
        (["--test", 0.5, "--by", "time"], "has no time"),
        (["--test", 0.5, "--by", "time", "--seed", 1], "no --seed"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(owner, words, cause):
    owner.dataset("d", numbered(20))
    assert cause in owner.refusal("dataset-split", "d", *words)


def test_neither_side_is_written_if_one_name_is_taken(owner):
    owner.dataset("d", numbered(20))
    owner.dataset("d_test", "a")
    assert "already exists" in owner.refusal("dataset-split", "d", "--test", 0.5)


def test_the_same_command_adds_the_side_that_a_kill_left_out(evh, owner, project):
    owner.dataset("d", numbered(20))
    evh("dataset-split", "d", "--test", 0.5)
    whole = owner.load("d_test").hash
    shutil.rmtree(project.data / "datasets" / "d_test")
    assert "already exists" in owner.refusal("dataset-split", "d", "--test", 0.3)
    evh("dataset-split", "d", "--test", 0.5)
    assert owner.load("d_test").hash == whole
