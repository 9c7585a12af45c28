"""Versions whose items come from several captures."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from evh.datasets import made_from_capture
from evh.views.public import open_catalog

from support.commands import snapshot, write_jsonl
from support.owner import record


def month(name, ids, **bodies):
    return [record(id, bodies.get(id), outcome={"truth": name}, said=f"{name} said") for id in ids]


def add(evh, capture, name, parent, *words):
    return evh("dataset-from-capture", capture, "--dataset-id", name, "--from", parent, "--add", *words, "--json").json


def printed(done, start):
    return [shlex.split(each.removeprefix(start)) for each in done.err.splitlines() if each.startswith(start)]


@pytest.fixture
def grown(evh, owner):
    """v2 has a from nov, and b, c and d from dec. Each capture also has a record under an id of the other's."""
    owner.capture("nov", [*month("nov", "abc"), record("d", "another", outcome={"truth": "no"}, said="no")])
    evh("dataset-from-capture", "nov", "--dataset-id", "v1", "--where", "id!=d")
    owner.capture("dec", month("dec", "abcd", a="left out", b="edited"))
    return add(evh, "dec", "v2", "v1", "--where", "id!=a")


def test_adding_keeps_the_parents_items_and_takes_the_captures_under_the_same_id(owner, grown):
    assert {key: grown["lineage"][key] for key in ("added", "removed", "changed")} == {
        "added": ["d"],
        "removed": [],
        "changed": ["b"],
    }
    assert [item.body for item in owner.load("v2")] == ["report a", "edited", "report c", "report d"]
    assert "needs --from" in owner.refusal("dataset-from-capture", "dec", "--dataset-id", "x", "--add")


def test_dedup_leaves_out_what_the_parent_holds(evh, owner):
    owner.dataset("v1", "a")
    owner.capture("dec", [record("b", "Report  A"), record("c")])
    add(evh, "dec", "v2", "v1", "--dedup", "text")
    assert owner.ids("v2") == ["a", "c"]


def test_each_item_meets_the_capture_that_it_came_from_through_any_later_version(evh, owner, grown):
    owner.dataset("jan", month("jan", "e"))
    evh("pick", "--dataset-id", "jan", "--item", "e", "--for", "v2")
    evh("dataset-extend", "v2", "--dataset-id", "v3", "--picks")
    owner.capture("feb", month("feb", "cf"))
    add(evh, "feb", "v4", "v3")
    evh("dataset-split", "v4", "--test", 0.5)
    later = {"a": "nov", "b": "dec", "c": "feb", "d": "dec", "e": "jan", "f": "feb"}
    for name in ("v2", "v3", "v4", "v4_test"):
        origins = {id: "dec" if id == "c" and name < "v4" else later[id] for id in owner.ids(name)}
        owner.label(name)
        assert owner.labels(name, "truth") == {id: [each] for id, each in origins.items()}
        owner.arms(name, "said", words=("--labels", "truth"))
        cells = {row["id"]: row["cells"][0]["attempts"][0]["output"] for row in owner.sheet(name)["rows"]}
        assert cells == {id: f"{each} said" for id, each in origins.items()}
        picks = evh("pick", "--dataset-id", name, "--item", *origins, "--json").json
        assert {each["id"]: each["capture"] for each in picks} == origins
    assert made_from_capture(owner.project, "nov")[:4] == ["v1", "v2", "v3", "v4"]
    assert evh("run", "--config", "said", "--dataset-id", "v4_test", "--json").json["outputs"] == len(origins)
    evh("validate")


def test_an_item_from_a_file_meets_no_record_that_merely_has_its_id(evh, owner):
    evh("dataset-create", "--dataset-id", "v1", "--source", write_jsonl("rows.jsonl", [record("a", "ours")]))
    owner.capture("dec", month("dec", "ab"))
    add(evh, "dec", "v2", "v1", "--where", "id:b")
    owner.label("v2")
    assert owner.labels("v2", "truth") == {"b": ["dec"]}
    assert "from no capture" in owner.refusal("arm-from-capture", "--dataset-id", "v2", "--as", "p", "--field", "said")


def test_validate_follows_the_links_to_every_capture(evh, owner, grown):
    owner.label("v2")
    owner.arms("v2", "said")
    shutil.rmtree("data/captures/dec")
    assert {each["kind"] for each in evh("validate", "--json", code=1).json["faults"]} == {
        "dataset",
        "label set",
        "run",
    }


def test_hiding_a_version_hides_its_records_in_every_capture_and_its_sources_tags(evh, owner):
    owner.dataset(
        "v1", [record("a", "canary one") | {"labels": ["canary-tag"]}, record("t", "CANARY  one")], "--dedup", "text"
    )
    owner.capture("dec", [record("b", "canary two", outcome={"truth": "canary"}) | {"labels": ["canary-tag"]}])
    add(evh, "dec", "v2", "v1")
    owner.label("v2")
    evh("dataset-hide", "v2")
    for command in ("export", "catalog"):
        evh(command, "--out", f"out-{command}")
        assert not any(b"canary" in (data or b"").lower() for data in snapshot(f"out-{command}").values())
    assert "canary" not in json.dumps(open_catalog().listing("datasets"))


def log(closed):
    days = {"a": "2026-11-01", "b": "2026-11-02", "s": "2026-11-03", "c": "2026-12-01"}
    rows = [record(id, at=at, outcome={"truth": "x" * (id in closed)}, staging=id == "s") for id, at in days.items()]
    write_jsonl("log.jsonl", rows)


@pytest.fixture
def continued(evh):
    log(closed="ac")
    evh("capture", "--query", "path=log.jsonl", "until=2026-12-01", "--capture", "nov")
    evh("dataset-from-capture", "nov", "--dataset-id", "issues_v1", "--where", "staging:false")
    evh("dataset-split", "issues_v1", "--test", 0.5, "--by", "time")
    return evh("capture", "--since-capture", "nov", "--capture", "dec")


def test_a_continued_capture_leads_to_the_next_version_and_to_outcomes_that_changed_since(evh, owner, continued):
    (words,) = printed(continued, "Next: evh ")
    assert (
        shlex.join(words)
        == "dataset-from-capture dec --dataset-id issues_v2 --from issues_v1 --add --where staging:false"
    )
    assert "keeps none" not in evh(*words).err
    Path("rules.yaml").write_text("- label_from: outcome.truth")
    labelled = evh("label-from-capture", "--dataset-id", "issues_v2", "--map", "rules.yaml", "--set", "s")
    assert list(owner.labels("issues_v2", "s")) == ["a", "c"]
    log(closed="abc")
    for words in printed(labelled, "  evh "):
        assert "pick up" not in evh(*words).err
    assert list(owner.labels("issues_v2", "s_2")) == ["a", "b", "c"]


def test_a_version_that_drops_all_its_parents_items_says_so(evh, owner, continued):
    done = evh("dataset-from-capture", "dec", "--dataset-id", "issues_v2", "--from", "issues_v1")
    assert "issues_v2 keeps none of the items of issues_v1" in done.err
    evh(*printed(done, "To keep them and add these: evh ")[0])
    assert (owner.ids("issues_v2"), owner.ids("issues_v3")) == (["c"], ["a", "b", "c"])
