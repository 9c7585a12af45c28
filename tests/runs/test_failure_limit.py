"""More than a tenth of the calls or scorings failed."""

import pytest

from support import model_servers as faults
from support.commands import write_jsonl
from support.model_servers import ModelServer
from support.runs import answering, config, judge, squeezed, tickets

RUN = ("run", "--config", "code")
PROMOTE = ("run-promote", "--run", "code", "--reason", "It scores well.")


@pytest.mark.parametrize(("failures", "code"), [(2, 0), (3, 3)])
def test_a_tenth_of_the_calls_may_fail_and_no_more(evh, failures, code):
    tickets(evh, 20)
    config("code", adapter=answering(f"'bug' if n >= {failures} else 1 / 0"))
    done = evh(*RUN, code=code)
    assert "ZeroDivisionError" in done.out
    assert ("3 of 20 calls of code failed" in squeezed(done.err)) == bool(code)
    evh(*PROMOTE, code=2 if code else 0)


def test_the_json_is_one_document_with_the_run_and_the_reason(evh):
    tickets(evh, 4)
    config("code", adapter=answering("1 / n"))
    document = evh(*RUN, "--json", code=3).json
    assert (document["statuses"], document["exit_code"]) == ({"failed": 1, "ok": 3}, 3)
    assert "more than a tenth" in document["error"]


def test_such_a_run_is_promoted_only_by_force_and_may_be_rescored(evh):
    tickets(evh, 4)
    config("code", adapter=answering("1 / n"))
    evh(*RUN, code=3)
    evh("rescore", "code")
    assert "--force" in evh(*PROMOTE, code=2).err
    assert "Promoted" in evh(*PROMOTE, "--force").out


@pytest.mark.parametrize("command", [RUN, ("rescore", "code", "--config", "code")])
@pytest.mark.parametrize("scorer", ["crashes", "is a judge that fails"])
def test_failed_scorings_count(evh, command, scorer):
    tickets(evh, 4)
    config("code", adapter=answering("'good'"))
    evh(*RUN)
    with ModelServer(faults.error(400)) as server:
        if scorer == "crashes":
            config("code", adapter=answering("'good'") + "def score(output, label, item): return 1 / 0")
        else:
            config("code", adapter=answering("'good'"), scorers=[judge(server)])
        assert "4 of 4 scorings by" in squeezed(evh(*command, code=3).err)
    evh(*PROMOTE, code=2)


def test_items_that_are_unlabelled_unreadable_or_left_out_do_not_count(evh):
    tickets(evh, 20, truth=lambda n: None if n % 2 else "bug")
    with ModelServer("Hard to say.") as server:
        config("code", adapter=answering("'bug'"), scorers=["match", judge(server)])
        evh(*RUN, "--limit", 5)
        assert evh(*RUN, "--json").json["scored"] == 10
    evh(*PROMOTE)


def test_eval_exits_3_when_its_pattern_runs_out_of_time(evh):
    write_jsonl("rows.jsonl", [{"q": "?", "a": "x", "said": "a" * 60 + "!"}])
    words = ("--input", "q", "--expected", "a", "--output", "said", "--extract", r"^((a|aa)+)$")
    assert "1 of 1 scorings" in squeezed(evh("eval", "rows.jsonl", *words, code=3).err)
