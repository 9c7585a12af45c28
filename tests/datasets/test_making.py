import json
from hashlib import sha256
from pathlib import Path

import pytest

from evh.datasets import create_dataset, find_dataset

from support.commands import write_jsonl
from support.owner import record, write_csv


def test_selection_is_where_then_the_newest_of_each_then_the_first_of_equal_bodies(owner):
    records = [
        record("old", "disk full", at="2026-01-01", env="prod", host="a"),
        record("new", "Disk  FULL", at="2026-01-03", env="prod", host="a"),
        record("newest", "cpu", at="2026-01-09", env="test", host="a"),
        record("twin", "disk full", at="2026-01-02", env="prod", host="b"),
        record("alone", "no host", env="prod"),
    ]
    words = ("--where", "env:prod", "--one-per", "host", "--dedup")
    made = owner.dataset("text", records, *words, "text")
    owner.dataset("exact", records, *words, "exact")
    assert (owner.ids("text"), owner.ids("exact")) == (["new", "alone"], ["new", "twin", "alone"])
    assert made["made_from"]["capture"]["name"] == "text"
    assert made["made_from"]["selection"] == {"where": ["env:prod"], "one_per": "host", "dedup": "text"}


def test_filters_combine_and_reach_outcomes(owner):
    records = [record(id, env=env, outcome={"state": s}) for id, env, s in ("apo", "bpc", "ctc")]
    owner.dataset("d", records, "--where", "env!=t", "outcome.state:c")
    assert owner.ids("d") == ["b"]


def test_only_the_body_is_the_text_and_is_hashed(owner):
    owner.dataset("d", [record("a", "très", answer="x", outcome={"truth": "secret"})], "--tag", "team=ops")
    item = owner.items("d")["a"]
    assert (item.body, item.fields, item.sha256) == ("très", {"answer": "x"}, sha256("très".encode()).hexdigest())
    assert owner.load("d").tags == {"team": "ops"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--where", "evn:prod"], "Did you mean 'env'"),
        (["--one-per", "evn"], "Did you mean 'env'"),
        (["--where", "env"], "FIELD:VALUE"),
        (["--where", "env:none"], "no items"),
        (["--from", "nothing"], "no dataset 'nothing'"),
        (["--fieldset", "absent.yaml"], "no file"),
    ],
)
def test_a_mistaken_selection_is_refused(owner, words, cause):
    owner.capture("c", [record("a", env="prod")])
    assert cause in owner.refusal("dataset-from-capture", "c", "--dataset-id", "d", *words)


@pytest.mark.parametrize(("name", "cause"), [("d", "already exists"), ("a:b", "cannot be"), ("../up", "cannot be")])
def test_a_name_that_is_taken_or_unsafe_is_refused(owner, name, cause):
    owner.dataset("d", "a")
    assert cause in owner.refusal("dataset-from-capture", "d", "--dataset-id", name)
    assert cause in owner.refusal("dataset-create", "--source", "d.jsonl", "--dataset-id", name)


def test_a_version_records_what_was_added_removed_and_changed(owner):
    owner.dataset("v1", "abc")
    lineage = owner.dataset("v2", ["a", record("b", "edited"), "d"], "--from", "v1")["lineage"]
    assert lineage["parent"]["name"] == "v1"
    assert (lineage["added"], lineage["removed"], lineage["changed"]) == (["d"], ["c"], ["b"])


def test_types_are_inferred_but_never_choice(owner):
    fields = {"n": "3.5", "yes": True, "on": "2026-01-02", "link": "https://example.com/1", "kind": "a", "code": "007"}
    made = owner.dataset("d", [record("a", **fields), record("b", **fields | {"n": None})])
    types = {name: field["type"] for name, field in made["fields"].items()}
    assert types == {"n": "number", "yes": "boolean", "on": "time", "link": "url", "kind": "text", "code": "text"}


def test_a_field_set_declares_types_checks_values_and_carries_over(owner):
    Path("fields.yaml").write_text("kind: [a, no]\nn: Text\n")
    owner.dataset("v1", [record("a", kind="no", n=3)], "--fieldset", "fields.yaml")
    fields = owner.dataset("v2", [record("a", kind="a", n=4)], "--from", "v1")["fields"]
    assert (fields["kind"]["values"], fields["n"]["type"]) == (["a", "no"], "text")
    owner.capture("c", [record("a", kind="a"), record("z", kind="other")])
    assert "Item 'z' has 'other'" in owner.refusal("dataset-from-capture", "c", "--dataset-id", "v3", "--from", "v2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("kind: choise", "'choice'"), ("knid: text", "'kind'"), ("kind: number", "must be a number"), ("- a", "must map")],
)
def test_a_mistaken_field_set_is_refused(owner, text, cause):
    owner.capture("c", [record("a", kind="x")])
    Path("f.yaml").write_text(text)
    assert cause in owner.refusal("dataset-from-capture", "c", "--dataset-id", "d", "--fieldset", "f.yaml")


def test_versions_and_splits_inherit_hidden_text_and_it_does_not_reach_back(evh, owner):
    owner.dataset("open", "ab")
    owner.dataset("v1", "abcdefgh", "--from", "open")
    owner.label("v1", "id")
    evh("dataset-hide", "v1")
    owner.dataset("v2", "abcdefgh", "--from", "v1")
    evh("dataset-split", "v2", "--test", 0.5)
    hidden = [each["name"] for each in evh("datasets", "--json").json if each["text"] == "hidden"]
    assert hidden == ["v1", "v2", "v2_validation", "v2_test"]
    assert len(owner.labels("v1", "truth")) == 8
    evh("validate")


def test_ready_rows_make_the_items_that_a_capture_would(evh, owner):
    owner.dataset("captured", [record("a/b", n=1, at="2026-01-01"), record("007", {"q": [1]})])
    evh("dataset-create", "--dataset-id", "ready", "--source", "captured.jsonl")
    assert owner.items("ready") == owner.items("captured")


def test_flags_map_columns(evh, owner):
    write_csv("q.csv", [{"n": "007", "q": "Où?", "topic": "geo", "answer": "x", "day": "03/04/2026"}], delimiter=";")
    words = ("dataset-create", "--dataset-id", "d", "--source", "q.csv")
    assert "Add --body COLUMN." in owner.refusal(*words)
    words += ("--id", "n", "--body", "q", "--field", "topic", "--created-at", "day")
    assert "--date-order dmy" in owner.refusal(*words)
    evh(*words, "--date-order", "dmy")
    item = owner.items("d")["007"]
    assert (item.body, item.fields, item.created_at) == ("Où?", {"topic": "geo"}, "2026-04-03T00:00:00Z")


def test_an_id_that_comes_twice_is_kept_once_if_identical_and_else_refused(evh, owner):
    write_jsonl("same.jsonl", [record("a"), record("b"), record("a")])
    assert "Left out 1" in evh("dataset-create", "--dataset-id", "d", "--source", "same.jsonl").err
    assert owner.ids("d") == ["a", "b"]
    write_jsonl("other.jsonl", [record("a"), record("a", "another")])
    assert "two different items" in owner.refusal("dataset-create", "--dataset-id", "e", "--source", "other.jsonl")


def test_a_folder_has_an_item_for_each_text_file_however_it_was_saved(evh, owner):
    Path("in/deep").mkdir(parents=True)
    text = "Une phrase très courte.\nDéjà finie.\n"
    Path("in/a.txt").write_text(text)
    Path("in/deep/b.md").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    Path("in/.DS_Store").write_bytes(b"\0\1")
    Path("in/logo.png").write_bytes(b"\x89PNG")
    assert "logo.png" in evh("dataset-create", "--dataset-id", "d", "--source", "in").err
    assert {id: item.body for id, item in owner.items("d").items()} == {"a": text, "deep%2Fb": text}


@pytest.mark.parametrize(
    ("files", "cause"),
    [({}, "holds no"), ({"a.txt": " "}, "is empty"), ({"a.txt": "x", "b.csv": "body\nx"}, "several kinds")],
)
def test_a_folder_that_cannot_be_read_one_way_is_refused(owner, files, cause):
    Path("in").mkdir()
    for name, text in files.items():
        Path("in", name).write_text(text)
    assert cause in owner.refusal("dataset-create", "--dataset-id", "d", "--source", "in")


def test_a_picked_item_stays_picked_in_every_kind_of_version(evh, owner):
    owner.dataset("v1", "a")
    owner.dataset("month", "abc")
    evh("pick", "--dataset-id", "month", "--item", "b", "--for", "v1")
    evh("dataset-extend", "v1", "--dataset-id", "v2", "--picks")
    evh("dataset-create", "--dataset-id", "v3", "--source", "month.jsonl", "--from", "v2")
    evh("dataset-from-capture", "month", "--dataset-id", "v4", "--from", "v3")
    assert [owner.load(name).keys.picked for name in ("v3", "v4")] == [[False, True, False]] * 2


def test_the_listing_gives_origin_lineage_labels_and_picks(evh, owner):
    assert "no datasets yet" in evh("datasets").out
    owner.dataset("v1", "ab")
    owner.label("v1", "id")
    evh("reference-promote", "--labels", "truth", "--reason", "checked")
    evh("dataset-create", "--dataset-id", "v2", "--source", write_jsonl("n.jsonl", [record("c")]), "--from", "v1")
    evh("pick", "--dataset-id", "v2", "--item", "c", "--for", "v1")
    first, second = evh("datasets", "--json").json
    assert first["origin"] == {"kind": "capture", "name": "v1"}
    assert (first["label_sets"], first["reference"], first["picks_waiting"]) == (["v1/truth"], ["v1/truth"], 1)
    assert (second["origin"]["name"], second["lineage"]["removed"]) == ("n.jsonl", 2)
    assert "1 pick waiting" in evh("datasets").out


def test_a_dataset_is_made_from_a_table_at_a_url(evh, project):
    Path("t.csv").write_text("q\nhello\n")
    evh("dataset-create", "--dataset-id", "d", "--source", url := Path("t.csv").absolute().as_uri(), "--body", "q")
    made = find_dataset(project, "d")
    assert ([item.body for item in made], made.made_from.source) == (["hello"], url)


def test_long_fields_beside_short_bodies_are_read_a_few_at_a_time(project):
    rows = [{"body": f"q{at}", "fields": {"page": f"{at} " + "x" * 100_000}} for at in range(100)]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    batches = list(create_dataset("t.jsonl", "d").item_batches())
    assert [{"body": item.body, "fields": item.fields} for batch in batches for item in batch] == rows
    assert max(map(len, batches)) < 50
