"""Items with several user turns."""

import json
from pathlib import Path

import pytest

from support import model_servers as faults
from support.commands import write_jsonl
from support.model_servers import ModelServer
from support.runs import PRICED, config, judge, outputs, pieces, scores, verdict

TURNS = [{"role": "system", "content": "Be brief."}, *({"role": "user", "content": text} for text in "abc")]


def chats(evh, body=TURNS):
    write_jsonl("chats.jsonl", [{"id": "one", "chat": body, "last": "C"}])
    evh("dataset-create", "--dataset-id", "chats", "--source", "chats.jsonl", "--input", "chat", "--expected", "last")


def shouts(seen):
    return seen.prompt.upper()


def said(turns):
    return "".join(turn["content"] for turn in turns if turn["role"] != "system")


@pytest.mark.parametrize("body", [TURNS, {"messages": TURNS}, json.dumps(TURNS)], ids=["list", "request", "text"])
def test_a_model_answers_each_turn_and_sees_its_own_earlier_replies(evh, body):
    chats(evh, body)
    with ModelServer(shouts) as server:
        config("model", server.config(**PRICED))
        estimate = evh("run", "--config", "model", "--dry-run", "--json").json
        run = evh("run", "--config", "model", "--json").json
    assert [said(seen.body["messages"]) for seen in server.requests] == ["a", "aAb", "aAbBc"]
    assert (estimate["calls"], estimate["cost_at_most"]) == (3, pytest.approx(0.03))
    (output,) = outputs(run)
    assert (output.output, said(output.history), run["mean"]) == ("C", "aAbBc", 1)
    assert (output.cost, output.output_tokens) == (pytest.approx(0.0006), 6)


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_is_played_too_and_its_scorer_and_judge_see_the_whole_conversation(evh, kind):
    chats(evh)
    adapter = (
        f"{kind} call(item, params): return item.body[-1]['content'].upper()\n"
        "def score(output, label, item): return True, ''.join(turn['content'] for turn in item.body[1:]) + output"
    )
    with ModelServer(lambda seen: verdict(seen, "pass")) as server:
        config("code", adapter=adapter, scorers=["adapter", judge(server)])
        run = evh("run", "--config", "code", "--json").json
    assert scores(run, "adapter")[0].reason == "aAbBcC"
    shown = pieces(server.requests[0])
    assert (said(json.loads(shown["INPUT"])), shown["ANSWER"]) == ("aAbBc", "C")


def test_a_pairwise_judge_is_asked_when_only_the_earlier_replies_differ(evh):
    chats(evh)
    with ModelServer(lambda seen: verdict(seen, "A" if "kind" in pieces(seen)["ANSWER A"] else "B")) as server:
        for name in ("rude", "kind"):
            adapter = f"def call(item, params): return 'Bye' if len(item.body) == 6 else {name!r}"
            config(name, adapter=adapter, scorers=[judge(server, against="rude")])
        runs = evh("run", "--config", "rude", "kind", "--json").json["runs"]
    assert runs[1]["scoring"]["means"]["fair"]["mean"] == 1


def test_a_failed_turn_fails_the_item_and_no_later_turn_is_paid_for(evh):
    chats(evh)
    with ModelServer(["A", faults.error(400), "C"]) as server:
        config("model", server.config(**PRICED))
        run = evh("run", "--config", "model", "--json", code=3).json
    assert (len(server.requests), run["statuses"], run["scored"]) == (2, {"failed": 1}, 0)


def test_a_conversation_that_has_its_replies_is_sent_once(evh):
    chats(evh, [TURNS[1], {"role": "assistant", "content": "x"}, *TURNS[2:]])
    with ModelServer(shouts) as server:
        config("model", server.config())
        evh("run", "--config", "model")
    assert [said(seen.body["messages"]) for seen in server.requests] == ["axbc"]


def test_play_turns_false_sends_the_turns_together_and_reuses_no_played_answer(evh):
    chats(evh)
    with ModelServer(shouts) as server:
        for play in (None, False):
            config("model", server.config(), play_turns=play)
            evh("run", "--config", "model")
    assert [said(seen.body["messages"]) for seen in server.requests[3:]] == ["abc"]


@pytest.mark.parametrize("body", [["a", "c"], '["a", "c"]'])
def test_play_turns_true_also_plays_a_list_of_texts(evh, body):
    chats(evh, body)
    with ModelServer(shouts) as server:
        config("model", server.config(), play_turns=True)
        assert evh("run", "--config", "model", "--json").json["mean"] == 1
    assert [said(seen.body["messages"]) for seen in server.requests] == ["a", "aAc"]


@pytest.mark.parametrize("command", ["catalog", "export"])
def test_played_turns_and_recorded_contexts_stay_hidden_with_their_dataset(evh, command):
    chats(evh)
    config("code", adapter="def call(item, params): return 'zebra' if len(item.body) == 2 else 'C'")
    evh("run", "--config", "code")
    for name in ("old", "new"):
        write_jsonl(f"{name}.jsonl", [{"q": "Why?", "answer": "So", "docs": ["okapi"]}])
    with ModelServer(lambda seen: verdict(seen, "pass")) as server:
        flags = ("--context", "docs", "--judge", "faithful", "--judge-model", server.flag, "--dataset-id", "rag")
        evh("eval", "old.jsonl", "new.jsonl", "--input", "q", "--output", "answer", *flags)

    def shown():
        evh(command, "--out", "out")
        written = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
        return [word in written for word in (b"zebra", b"okapi")]

    assert shown() == [True, True]
    evh("dataset-hide", "chats")
    evh("dataset-hide", "rag")
    assert shown() == [False, False]
