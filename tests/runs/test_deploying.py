"""Listing runs, promoting one, and checking production against it."""

from hashlib import sha256
from pathlib import Path

import pytest

from evh.captures import capture

from support.commands import snapshot, write_jsonl
from support.model_servers import ModelServer, says
from support.runs import answering, config, squeezed, tickets

PROMPT = sha256(b"Sort.\nIs it a bug? {{ input }}").hexdigest()
GOOD = {"model": "test-model", "prompt_hash": PROMPT}


def production(name, fields):
    write_jsonl(f"{name}.jsonl", [{"id": f"r{n}", "body": "x", "fields": each} for n, each in enumerate(fields)])
    capture("jsonl", {"path": f"{name}.jsonl"}, name)


def promote(evh, arm):
    evh("run", "--config", arm, "--reuse")
    return evh("run-promote", "--run", arm, "--reason", "it is better", "--json").json


@pytest.fixture
def promoted(evh):
    tickets(evh, 2)
    with ModelServer(says("bug", model="test-model-0125")) as server:
        config("model", server.config(temperature=0.5), system="Sort.", prompt="Is it a bug? {{ input }}")
        return promote(evh, "model")


def test_the_few_records_that_ran_something_else_are_found(evh, promoted):
    odd = {17: {"model": "old"}, 1200: {"model": "old"}, 1999: {"prompt_hash": "0" * 64}, 5: {"prompt_hash": None}}
    production("march", [GOOD | odd.get(n, {}) for n in range(2000)])
    sheet = evh("deploy-sheet", "--json", code=1).json
    assert [sheet[key] for key in ("capture", "ran_it", "ran_other", "did_not_say")] == ["march", 1996, 3, 1]
    assert [[each["id"] for each in sheet[key]] for key in ("others", "silent")] == [["r17", "r1200", "r1999"], ["r5"]]
    assert "2 with model old: r17, r1200" in evh("deploy-sheet", code=1).out


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, 0),
        ({"model": "test-model-0125"}, 0),
        ({"prompt_hash": f"sha256:{PROMPT[:12].upper()}"}, 0),
        ({"model": "test-model-0613"}, 1),
        ({"model": "test"}, 1),
        ({"prompt_hash": PROMPT[:2]}, 1),
        ({"model": ""}, 1),
    ],
)
def test_a_record_passes_only_if_it_names_the_model_and_the_prompt(evh, promoted, fields, code):
    production("march", [GOOD | fields])
    evh("deploy-sheet", code=code)


def test_the_sheet_shows_what_the_run_used_whatever_the_config_says_today(evh, promoted):
    Path("data/configs/model.yaml").write_text("provider: openai\nmodel: newer\n")
    production("march", [GOOD])
    before, used = snapshot("."), evh("deploy-sheet", "--config", "model", "--json").json["used"]
    assert (used["model"], used["prompt_hash"], used["settings"]["temperature"]) == ("test-model", PROMPT, 0.5)
    assert snapshot(".") == before


def test_an_empty_capture_shows_nothing_and_fails(evh, promoted):
    write_jsonl("old.jsonl", [{"id": "a", "body": "x", "created_at": "2020-01-01"}])
    capture("jsonl", {"path": "old.jsonl", "since": "2021-01-01"}, "quiet")
    assert "is empty" in evh("deploy-sheet", code=1).out


@pytest.mark.parametrize(
    "returned", ["{'model': 'small', 'k': k}", "None if k is None else k == 3"], ids=["what it ran", "whether it did"]
)
def test_an_adapter_says_what_a_record_ran_even_if_it_was_written_after_the_run(evh, returned):
    tickets(evh, 2)
    config("code", adapter=answering("'bug'"), params={"model": "small", "k": 3})
    promote(evh, "code")
    reader = f"def production_ran(record):\n    k = record.fields.get('k')\n    return k and ({returned})"
    config("code", adapter=reader)
    production("march", [{"k": 3}, {"k": 3.0}, {"k": 4}, {}])
    sheet = evh("deploy-sheet", "--json", code=1).json
    assert [sheet[key] for key in ("ran_it", "ran_other", "did_not_say")] == [2, 1, 1]


@pytest.mark.parametrize(
    ("reader", "said"),
    [("", "nothing to look for"), ("def production_ran(record): return record.fields['k']", "KeyError: 'k'")],
)
def test_records_that_cannot_be_checked_never_pass(evh, reader, said):
    tickets(evh, 2)
    config("code", adapter=answering("'bug'") + reader)
    promote(evh, "code")
    assert said in evh("deploy-sheet", code=2).err


def test_a_promotion_needs_a_run_and_a_reason(evh):
    tickets(evh, 2)
    before = snapshot(".")
    assert "No run has been promoted" in evh("deploy-sheet", code=2).err
    assert "needs a reason" in evh("run-promote", "--run", "production", "--reason", " ", code=2).err
    assert "Did you mean" in evh("run-promote", "--run", "prodution", "--reason", "x", code=2).err
    assert snapshot(".") == before


def test_the_listing_marks_promotions_and_older_runs_and_takes_means_from_manifests(evh):
    assert "no runs yet" in evh("runs").out
    tickets(evh, 2)
    for arm, answer in (("a", "'bug'"), ("a", "'x'"), ("b", "'bug'")):
        config(arm, adapter=answering(answer), params={"model": arm})
        first, again = promote(evh, arm), promote(evh, arm)
        assert first == again
    assert [evh("deploy-sheet", *w, "--json", code=1).json["arm"] for w in ([], ["--config", "a"])] == ["b", "a"]
    tickets(evh, 3)
    for path in Path("data").rglob("*.jsonl"):
        path.unlink()
    listed = evh("runs", "--dataset-id", "tickets", "--json").json
    found = [
        (run["arm"], run["score"]["mean"], run["latest"], run["promoted"] and run["promoted"]["current"])
        for run in listed
    ]
    assert found == [
        ("production", 0.5, True, None),
        ("a", 0.5, False, False),
        ("a", 0, True, False),
        ("b", 0.5, True, True),
    ]
    assert "promoted earlier" in squeezed(evh("runs").out)
