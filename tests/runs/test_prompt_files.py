"""Comparing prompts: configs that name files, and what a run says along the way."""

import shlex
from hashlib import sha256
from pathlib import Path
from textwrap import dedent

import pytest

from evh.runs.config import load_config

from support.model_servers import ModelServer
from support.runs import config, knows, tickets

MODEL = {"provider": "openai", "model": "m", "base_url": "http://127.0.0.1:9/v1"}


def test_a_prompt_is_read_from_its_file_and_the_run_and_deploy_sheet_follow_the_text(evh):
    tickets(evh, 2)
    with ModelServer(knows) as server:
        config("model", server.config(), system="old.md", prompt="ask.txt")
        Path("data/configs/ask.txt").write_text("Classify {{ input }}")
        for calls, text in ((2, "Be brief.\n"), (4, "Be right.\n")):
            Path("data/configs/old.md").write_text(text, encoding="utf-8-sig", newline="\r\n")
            shown = evh("run", "--config", "model", "--dry-run").out
            assert f"system: {text}  user: Classify ticket 0" in shown
            run = evh("run", "--config", "model", "--json").json
            assert run["prompt_hash"] == sha256(f"{text}\nClassify {{{{ input }}}}".encode()).hexdigest()
            assert len(server.requests) == calls
            assert server.requests[-1].body["messages"][0]["content"] == text
    evh("run-promote", "--run", "model", "--reason", "better")
    Path("data/configs/old.md").unlink()
    assert run["prompt_hash"] in evh("deploy-sheet", "--json", code=1).out


@pytest.mark.parametrize("key", ["system", "prompt", "rubric"])
def test_a_file_that_is_absent_or_empty_is_refused_and_a_sentence_stays_text(evh, project, key):
    def read(value):
        keys = {"scorers": [{"model": "openai:m", key: value}]} if key == "rubric" else {key: value}
        config("model", MODEL, **keys)
        found = load_config(project, "model")[1]
        return getattr(found.scorers[0] if key == "rubric" else found, key)

    for text in ("Follow README.md", "{{input}}.txt", "Terse."):
        assert read(text) == text
    for name in ("a.MD", "my prompt.txt"):
        Path("data/configs", name).write_text("The text")
        assert read(name) == "The text"
    read("a.MD")
    Path("data/configs/a.MD").write_text(" \n")
    assert f"{key} names the file a.MD, which is empty" in evh("run", "--config", "model", code=2).err
    Path("data/configs/a.MD").unlink()
    assert f"{key} names the file a.MD, which does not exist" in evh("run", "--config", "model", code=2).err


def test_the_config_in_the_help_works_and_a_wrong_key_lists_every_right_one(evh):
    tickets(evh, 2)
    written = dedent(next(each for each in evh("run", "--help").out.split("\n\n") if "provider:" in each))
    Path("old.yaml").write_text(written)
    Path("old.md").write_text("Be brief.")
    request = evh("run", "--config", "old.yaml", "--dry-run", "--json").json["first_request"]
    assert request == [["system", "Be brief."], ["user", "Classify this ticket: ticket 0"]]
    Path("old.yaml").write_text(f"{written}\nnonsense: 1")
    known = evh("run", "--config", "old.yaml", code=2).err
    assert "price" in known
    assert " more." not in known


def test_answers_wrong_only_by_a_full_stop_are_pointed_out_and_stay_wrong(evh):
    tickets(evh, 4)
    config("stops", adapter="def call(item, params): return 'Bug.'")
    done = evh("run", "--config", "stops")
    assert "match: 0.0%" in done.out
    assert "Wrong only by a final full stop: 2 answers" in done.err
    again = evh(*shlex.split(done.err.partition("\n  evh ")[2].partition("\n")[0]))
    assert "match: 50.0%" in again.out
    assert "full stop" not in again.err
    assert [run["mean"] for run in evh("inspect", "--json").json["runs"]] == [0.5, 0.5]
