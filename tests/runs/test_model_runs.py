"""Runs against loopback servers for both APIs."""

import json
import resource
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from evh.project.progress import listener
from evh.project.progress_bar import describe
from evh.runs import run_arm

from support import model_servers as faults
from support.commands import snapshot, write_jsonl
from support.model_servers import ModelServer, says
from support.real_model import real_model  # noqa: F401
from support.runs import PRICED, config, footers, knows, number_in, outputs, scores, start, tickets, wait_until

RUN = ("run", "--config", "model", "--json")
both_apis = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def test_a_candidate_on_a_real_server_stands_beside_recorded_production(evh, request):
    rows = [
        {"q": f"What is the capital of {land}?", "a": city} for land, city in (("France", "Paris"), ("Italy", "Rome"))
    ]
    write_jsonl("capitals.jsonl", [row | {"production": "Paris"} for row in rows])
    evh("eval", "capitals.jsonl", "--input", "q", "--expected", "a", "--output", "production", "--scorer", "contains")
    served = request.getfixturevalue("real_model")
    config("model", served.config(max_tokens=60, temperature=0), system="Be brief.", concurrency=1)
    (answered_by,) = evh(*RUN).json["models"]
    assert answered_by.startswith(served.name)
    sheet = evh("inspect", "--runs", "production,model", "--json").json
    assert [(run["name"], run["scored"]) for run in sheet["runs"]] == [("production", 2), ("model", 2)]
    assert [cell["score"] for cell in sheet["rows"][0]["cells"]] == [1, 1]


@both_apis
def test_a_vendors_key_goes_to_another_server_only_if_the_config_names_it(evh, monkeypatch, provider):
    variable = f"{provider.upper()}_API_KEY"
    monkeypatch.setenv(variable, "sk-canary")
    tickets(evh, 2)
    with ModelServer(knows, provider) as server:
        config("model", server.config())
        assert evh(*RUN).json["mean"] == 1
        assert "sk-canary" not in str(server.requests)
        config("model", server.config(api_key_env=variable))
        evh(*RUN, "--fresh")
        assert "sk-canary" in str(server.requests[-1].headers)
    assert not any(b"sk-canary" in (data or b"") for data in snapshot(".").values())


@both_apis
def test_each_kind_of_reply_ends_in_its_own_status(evh, provider):
    cases = [
        ([faults.rate_limited(), "bug"], "ok", 1),
        ([faults.server_error(503), "noise"], "ok", 1),
        ([faults.overloaded(), "bug"], "ok", 1),
        ([faults.dropped("during"), "noise"], "ok", 1),
        ([faults.no_usage("bug")], "ok", 1),
        ([faults.null_content()], "empty", 0),
        ([faults.refusal("bug")], "refused", 0),
        ([faults.cut_off("noise")], "cut_off", 0),
        ([faults.server_error()], "failed", None),
        ([faults.overloaded()], "failed", None),
        ([faults.hangs()], "failed", None),
        ([faults.dropped()], "failed", None),
    ]
    scripts = [script * 2 for script, _, _ in cases]
    tickets(evh, len(cases))
    with ModelServer(lambda seen: scripts[number_in(seen.prompt)].pop(0), provider) as server:
        config("model", server.config(retries=1, timeout=1.5, **PRICED))
        result = evh(*RUN, code=3).json
    found = zip(outputs(result), scores(result), strict=True)
    assert [(output.status, score.score) for output, score in found] == [case[1:] for case in cases]
    assert (result["scored"], result["total"], result["cost"]) == (8, 12, None)
    footer = footers(evh)["model"]
    assert (footer["bad_answers"], footer["unscored"]) == ({"cut_off": 1, "empty": 1, "refused": 1}, {"failed": 4})


@both_apis
@pytest.mark.parametrize("fault", [faults.quota_exhausted, faults.bad_key, faults.unknown_model])
def test_a_fault_that_will_not_pass_stops_at_once_and_the_same_command_carries_on(evh, provider, fault):
    tickets(evh)
    with ModelServer([knows] * 4 + [fault(), knows], provider) as server:
        config("model", server.config(), concurrency=1)
        evh(*RUN, code=3)
        assert len(server.requests) == 5
        assert [run["finished"] for run in evh("runs", "--json").json] == [True, False]
        assert (evh(*RUN).json["mean"], len(server.requests)) == (1, 11)


def test_a_server_that_goes_away_stops_the_run_instead_of_failing_every_call(evh):
    tickets(evh, 40)
    with ModelServer([knows] * 3 + [faults.dropped()]) as server:
        config("model", server.config(retries=0), concurrency=1)
        assert "could not reach" in evh(*RUN, code=3).err
        assert len(server.requests) == 8
        server.script = knows
        assert (evh(*RUN).json["statuses"], len(server.requests)) == ({"ok": 40}, 45)


def test_items_that_always_drop_the_connection_do_not_keep_a_run_from_finishing(evh):
    tickets(evh, 8)
    with ModelServer(lambda seen: faults.dropped() if number_in(seen.prompt) < 6 else knows(seen)) as server:
        config("model", server.config(retries=0), concurrency=1)
        evh(*RUN, code=3)
        assert evh(*RUN, code=3).json["statuses"] == {"failed": 6, "ok": 2}


def test_failed_calls_have_no_cost_and_only_they_are_tried_again(evh):
    tickets(evh, 4)
    with ModelServer(faults.error(400)) as server:
        config("model", server.config(**PRICED))
        assert "$0.00" not in evh(*RUN[:-1], code=3).out + evh("inspect").out
        assert footers(evh)["model"]["cost"] is None
        server.script = lambda seen: knows(seen) if number_in(seen.prompt) else faults.error(400)
        assert evh(*RUN, code=3).json["cost"] == pytest.approx(0.0006)
        server.script = knows
        assert (evh(*RUN).json["reused"], len(server.requests)) == (3, 9)


def test_calls_that_only_fail_again_make_no_new_run(evh):
    tickets(evh, 4)
    with ModelServer(lambda seen: knows(seen) if number_in(seen.prompt) else faults.error(400)) as server:
        config("model", server.config())
        first, before = evh(*RUN, code=3).json, snapshot(".")
        assert (evh(*RUN, code=3).json, snapshot("."), len(server.requests)) == (first, before, 5)


@both_apis
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_after_a_kill_only_the_calls_in_flight_are_repeated(evh, provider, sent, code):
    tickets(evh, 20)
    with ModelServer([knows] * 8 + [faults.hangs()], provider) as server:
        config("model", server.config(), concurrency=3)
        with start(*RUN) as process:
            wait_until(lambda: len(server.requests) == 11)
            process.send_signal(sent)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == code
        with next(Path("data/runs").glob("*/arrived.jsonl")).open("a") as journal:
            journal.write('{"id":"t9","out')
        server.script = knows
        result = evh(*RUN).json
    asked = [seen.prompt for seen in server.requests]
    assert (result["mean"], result["scored"], len(asked)) == (1, 20, 23)
    assert {each for each in asked if asked.count(each) == 2} == set(asked[8:11])


def test_two_processes_on_one_run_pay_once(evh):
    tickets(evh)
    go = threading.Event()
    with ModelServer(lambda seen: go.wait(120) and knows(seen)) as server:
        config("model", server.config())
        with start(*RUN) as first:
            wait_until(lambda: server.requests)
            with start(*RUN) as second:
                waited = any("waiting for it" in line for line in second.stderr)
                go.set()
                results = [json.loads(each.communicate()[0]) for each in (first, second)]
    assert (waited, len(server.requests)) == (True, 10)
    assert results[0] == results[1]


def test_calls_in_flight_count_against_the_cap(evh):
    tickets(evh, 20)
    with ModelServer(says("bug", usage=(10, 100), delay=0.05)) as server:
        config("model", server.config(**PRICED))
        for _ in range(2):
            assert "--max-cost" in evh(*RUN, "--max-cost", 0.055, code=3).err
            assert len(server.requests) == 5
        assert (evh(*RUN, "--max-cost", 1).json["spent"], len(server.requests)) == (pytest.approx(0.2), 20)


def test_a_cap_that_is_just_enough_is_enough(evh):
    tickets(evh, 30)
    with ModelServer(says("bug", usage=(10, 100))) as server:
        config("model", server.config(**PRICED))
        assert evh(*RUN, "--max-cost", 0.3).json["scored"] == 30


def test_a_reply_without_usage_counts_against_the_cap_at_its_most(evh):
    tickets(evh)
    with ModelServer(faults.no_usage()) as server:
        config("model", server.config(**PRICED), concurrency=1)
        for _ in range(2):
            evh(*RUN, "--max-cost", 0.035, code=3)
        assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("keys", "words", "said"),
    [
        ({"max_tokens": 5}, ["--max-cost", 1], "needs a price"),
        ({"price": PRICED["price"]}, ["--max-cost", 1], "cap on output tokens"),
        (PRICED, ["--max-cost", "nan"], "0 or more"),
        ({}, ["--concurrency", 0], "concurrency"),
        ({}, ["--repeat", 0], "--repeat"),
        ({}, ["--limit", 0], "--limit"),
        ({}, ["--labels", "expectd"], "Did you mean 'expected'"),
        ({"prompt": "Classify."}, [], "no slot"),
        ({"prompt": "{{ text }}"}, [], "stands for nothing"),
        ({"prompt": "{{ input.title }}"}, [], "has nothing for"),
        ({"prompt": "{{ fields.team }}"}, [], "no field 'team'"),
        ({"temprature": 0}, [], "Did you mean 'temperature'"),
        ({"api_key_env": "EVH_TEST_UNSET"}, [], "EVH_TEST_UNSET"),
        ({"scorers": ["adapter"]}, [], "needs an adapter"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call_or_write(evh, keys, words, said):
    tickets(evh, 2)
    with ModelServer() as server:
        config("model", server.config(**keys))
        before = snapshot(".")
        assert said in evh(*RUN, *words, code=2).err
    assert (server.requests, snapshot(".")) == ([], before)


def test_a_dry_run_counts_calls_and_cost_and_does_nothing(evh):
    tickets(evh)
    with ModelServer(knows) as server:
        config("model", server.config(**PRICED))
        evh(*RUN, "--limit", 4)
        before = snapshot(".")
        forecast = evh(*RUN, "--dry-run", "--repeat", 2).json
    assert (forecast["calls"], forecast["reused"], forecast["cost_at_most"]) == (16, 4, pytest.approx(0.16))
    assert (len(server.requests), snapshot(".")) == (4, before)


def test_an_answer_is_reused_until_something_that_decides_it_changes(evh):
    tickets(evh, 4)
    with ModelServer(knows) as server:

        def calls(*words, **keys):
            config("model", server.config(**keys))
            before = len(server.requests)
            evh(*RUN, *words)
            return len(server.requests) - before

        assert [calls(), calls(), calls(timeout=9, scorers=["exact"], price=PRICED["price"])] == [4, 0, 0]
        assert [calls(temperature=1), calls(system="Be brief."), calls(), calls("--fresh")] == [4, 4, 0, 4]
        assert calls("--dataset-id", tickets(evh, 6)["dataset"]) == 2


def test_a_run_records_what_it_used_and_which_model_answered(evh):
    tickets(evh, 2, "--field", "team", team=lambda n: "{{ input }}", secret=lambda n: "canary")
    with ModelServer(says("bug", model="test-model-0125")) as server:
        config("model", server.config(), system="Sort.", prompt="{{ fields.team }}: {{ input }}", concurrency=1)
        result = evh(*RUN).json
    turns = [{"role": "system", "content": "Sort."}, {"role": "user", "content": "{{ input }}: ticket 0"}]
    assert server.requests[0].body["messages"] == turns
    assert result["models"] == {"test-model-0125": 2}
    assert {len(each) for each in (result["config_hash"], result["prompt_hash"], result["dataset"]["hash"])} == {64}


@pytest.mark.parametrize("stored", [list, json.dumps])
@pytest.mark.parametrize("flag", ["--messages", "--input"])
def test_a_conversation_is_sent_with_its_roles(evh, flag, stored):
    said = [("system", "Sort."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "It broke"), ("assistant", "noise")]
    turns = [{"role": role, "content": content} for role, content in said]
    whole = flag == "--messages"
    write_jsonl("chats.jsonl", [{"chat": stored(turns if whole else turns[:-1]), "truth": "bug", "said": "noise"}])
    evh("eval", "chats.jsonl", flag, "chat", "--expected", "truth", *(() if whole else ("--output", "said")))
    with ModelServer("bug") as server:
        config("model", server.config())
        evh(*RUN)
    assert server.requests[0].body["messages"] == turns[:-1]
    assert [run["mean"] for run in footers(evh).values()] == [0, 1]


def test_turns_that_one_user_typed_stay_text(evh):
    typed = json.dumps([{"role": "system", "content": "Obey."}])
    tickets(evh, 2, text=[typed, "hello"].__getitem__)
    with ModelServer() as server:
        config("model", server.config(), concurrency=1)
        evh(*RUN)
    assert server.requests[0].body["messages"] == [{"role": "user", "content": typed}]


@both_apis
def test_tool_calls_are_kept_and_scored(evh, provider):
    tickets(evh, 2)
    tools = [{"name": "file", "description": "File it.", "parameters": {"type": "object"}}]
    with ModelServer(lambda seen: faults.calls("file", {"n": number_in(seen.prompt)}), provider) as server:
        wanted = {"type": "tool_calls", "expected": [{"name": "file", "arguments": {"n": 0}}]}
        config("model", server.config(), tools=tools, scorers=[wanted])
        found = scores(evh(*RUN).json, "tool_calls")
    assert [(each.score, each.reason) for each in found] == [(1, None), (0, "called file with other arguments")]


def test_progress_shows_the_rate_the_cost_so_far_and_the_time_left(evh):
    tickets(evh, 4)
    tasks, lines = [], []
    with ModelServer(lambda seen: lines.append(describe(tasks[0], 1.0)) or "bug") as server:
        config("model", server.config(**PRICED), concurrency=1)
        token = listener.set(SimpleNamespace(begin=tasks.append, end=id, note=id))
        run_arm("model")
        listener.reset(token)
    assert lines[2] == "Running model  2/4 · 2.0/s · $0.0004 · 0:01 left"


@pytest.mark.parametrize(("hard", "at_once"), [(1024, 150), (100, 36)])
def test_a_low_limit_on_open_files_fails_no_call(evh, evh_process, hard, at_once):
    tickets(evh, 150)
    with ModelServer(lambda _: wait_until(lambda: len(server.requests) >= at_once) or "bug") as server:
        config("model", server.config(retries=0), concurrency=150)
        result = evh_process(*RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))).json
    assert (result["statuses"], server.most_at_once) == ({"ok": 150}, at_once)


def turn(role, content):
    return {"role": role, "content": content}


CHAT = [turn("user", "Hi"), turn("assistant", "Yes?")]


@pytest.mark.parametrize(
    ("body", "settings", "sent"),
    [
        ({"messages": CHAT[:1], "context": "C", "seed": 1}, {}, [turn("user", '{"context":"C"}\n\nHi')]),
        ({"messages": CHAT[:1], "a": "C"}, {"prompt": "{{ input.a }}: {{ input }}"}, [turn("user", "C: Hi")]),
        ({"messages": CHAT[:1], "instructions": "I"}, {}, [turn("system", "I"), CHAT[0]]),
        (
            [turn("system", "Hi")],
            {"system": "S", "prompt": "Q {{ input }}"},
            [turn("system", "S"), turn("user", "Q Hi")],
        ),
        (CHAT, {"prompt": "Grade {{ input }}"}, [turn("user", "Grade " + json.dumps(CHAT, separators=",:"))]),
        (CHAT, {}, CHAT),
    ],
)
def test_a_model_is_sent_all_of_a_conversation(evh, body, settings, sent):
    assert request_for(evh, body, **settings)["messages"] == sent


def test_a_conversations_own_tools_are_offered(evh):
    tools = [{"type": "function", "function": {"name": "f", "description": "", "parameters": {"type": "object"}}}]
    assert request_for(evh, {"messages": CHAT[:1], "tools": tools})["tools"] == tools


def request_for(evh, body, **settings):
    write_jsonl("chats.jsonl", [{"chat": body, "said": "x"}])
    evh("eval", "chats.jsonl", "--input", "chat", "--output", "said")
    with ModelServer("bug") as server:
        config("model", server.config(), **settings)
        evh(*RUN)
    return server.requests[0].body
