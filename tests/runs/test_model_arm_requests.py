"""What a model arm sends for an item, and what it records of the reply."""

import json
import subprocess
import sys

import pytest
from msgspec.structs import replace

from evh.runs.plan import Plan

from support import model_servers as answers
from support.commands import write_jsonl
from support.model_calls import any_wire, no_vendor_variables  # noqa: F401
from support.model_servers import ModelServer
from support.runs import config, knows, outputs, tickets

RUN = ("run", "--config", "model", "--json")
PICTURE = "data:image/png;base64,iVBORw0KGgo="
IMAGE_PART = {"type": "image_url", "image_url": {"url": PICTURE}}
TOOL = {"name": "bug", "description": "Files one.", "parameters": {"type": "object"}}


def text_part(text):
    return {"type": "text", "text": text}


def content_sent(evh, body, **keys):
    write_jsonl("rows.jsonl", [{"id": "a", "body": body, "truth": "bug"}])
    evh("dataset-create", "--dataset-id", "pictures", "--source", "rows.jsonl", "--expected", "truth")
    with ModelServer("bug") as server:
        config("model", server.config(), **keys)
        evh(*RUN)
    return server.requests[0].body["messages"][-1]["content"]


def test_an_image_keeps_its_place_in_a_turn_that_a_prompt_wraps(evh):
    turn = {"role": "user", "content": [text_part("This:"), IMAGE_PART]}
    content = content_sent(evh, [turn], prompt="Look. {{ input }} Is it a bug?")
    assert content == [text_part("Look. This:"), IMAGE_PART, text_part(" Is it a bug?")]


def test_a_column_that_is_an_image_is_sent_as_one_and_text_that_quotes_one_stays_text(evh):
    body = {"screenshot": PICTURE, "report": '<img src="data:image/png;base64,AAAA">'}
    content = content_sent(evh, body, prompt="{{ input.screenshot }}{{ input.report }}")
    assert content == [IMAGE_PART, text_part(body["report"])]


def test_a_run_asks_for_the_configs_schema_and_stops_if_the_server_rejects_it(evh, any_wire):  # noqa: F811
    tickets(evh, 2)
    any_wire.script = answers.error(400, "This model does not support structured output.")
    config("model", any_wire.config(response_schema={"type": "string", "enum": ["bug", "noise"]}))
    assert "Change response_schema" in evh("run", "--config", "model", code=3).err
    any_wire.script = knows
    assert evh(*RUN).json["mean"] == 1
    assert '"enum": ["bug", "noise"]' in json.dumps(any_wire.requests[-1].body)


@pytest.mark.parametrize("generation", ["bug", '{"name": "bug", "arguments": {}}'])
def test_a_call_that_the_vendor_rejects_is_wrong_whatever_it_says(evh, generation):
    tickets(evh, 1, "--scorer", "contains")
    with ModelServer(
        answers.raw({"error": {"code": "tool_use_failed", "failed_generation": generation}}, 400)
    ) as server:
        config("model", server.config(), tools=[TOOL])
        assert evh(*RUN).json["mean"] == 0


@pytest.mark.parametrize(("tools", "recorded"), [([TOOL], []), ([], None)])
def test_a_reply_that_calls_none_of_the_tools_on_offer_is_recorded_so(evh, tools, recorded):
    tickets(evh, 1)
    with ModelServer("bug") as server:
        config("model", server.config(), tools=tools)
        assert outputs(evh(*RUN).json)[0].tool_calls == recorded


def test_a_run_reaches_gemini_through_pydantic_ai(evh):
    tickets(evh, 2)
    with ModelServer(answers.raw({"candidates": [{"content": {"parts": [{"text": "bug"}]}}]})) as server:
        config("model", server.config(provider="google"))
        assert evh(*RUN).json["mean"] == 0.5


@pytest.mark.parametrize(
    "body",
    [
        [{"role": "user", "content": [IMAGE_PART]}],
        PICTURE,
        {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]},
        [{"role": "user", "content": "Hello"}, {"role": "user", "content": "Again"}],
    ],
)
def test_an_answer_of_format_1_is_not_reused_for_an_item_that_is_now_sent_otherwise(evh, monkeypatch, body):
    rows = [{"id": "a", "body": body, "truth": "bug"}, {"id": "b", "body": "An image is missing", "truth": "bug"}]
    write_jsonl("rows.jsonl", rows)
    evh("dataset-create", "--dataset-id", "pictures", "--source", "rows.jsonl", "--expected", "truth")
    describe = Plan.describe
    with ModelServer("noise") as server:
        config("model", server.config())
        with monkeypatch.context() as format_1:
            format_1.setattr("evh.runs.call_arm._how_asked", lambda *_: [])
            format_1.setattr(Plan, "describe", lambda plan: replace(describe(plan), format=1))
            evh(*RUN)
        server.script = "bug"
        assert [each.output for each in outputs(evh(*RUN).json)] == ["bug", "noise"]
        sent = len(server.requests)
        evh(*RUN)
        assert len(server.requests) == sent


def test_running_an_arm_imports_no_importer():
    code = "import sys, evh.cli.runs, evh.runs.arms.model; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"evh.captures", "evh.importers", "evh.tables"} & set(imported)
