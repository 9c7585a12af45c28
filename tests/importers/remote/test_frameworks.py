"""Traces as frameworks write them, and as Langfuse's and Jaeger's pages download them."""

import csv
import json
from pathlib import Path

import pytest

from support.commands import write_jsonl
from support.message_shapes import REPLIES, chat_completion
from support.otlp_files import START, chat, export, pairs, span

LANGFUSE = ("--importer", "langfuse", "--query")
OTLP = ("--importer", "otlp", "--query")
JOKE_TOOLS = ["get_pun_suggestion", "get_dad_joke_suggestion", "get_one_liner_suggestion"]
ADD = {"name": "add", "arguments": {"a": 1}}
ROOT = span({"input.value": "Hi?"}, seconds=9)


@pytest.mark.parametrize(
    ("name", "question", "opening", "tools"),
    [
        ("agno", "What is currently trending", "To find out what's currently trending", ["duckduckgo_search"]),
        ("crewai", "Current Task: Define the HTML", "```html", []),
        ("google-adk", "hi", "Hello Langfuse", ["say_hello"]),
        ("langgraph-python", "Search the web", 'The search for "example"', ["Web-Search"]),
        ("openai-agents", "What's the weather", "The weather in Tokyo is currently sunny", ["get_weather"]),
        ("pydantic-ai-tools", None, "Why do programmers hate nature?", JOKE_TOOLS),
        ("vertex-ai", "What is Langfuse?", "**Langfuse** is an", []),
    ],
)
def test_the_public_traces_give_their_output_and_their_tools(public_data, capture, name, question, opening, tools):
    record = capture(*LANGFUSE, f"path={public_data / 'langfuse-frameworks' / name}.json").only
    assert record["fields"]["output"].startswith(opening)
    assert [call["name"] for call in record["fields"]["tool_calls"]] == tools
    assert all(isinstance(call["arguments"], dict) for call in record["fields"]["tool_calls"])
    assert question is None or record["body"][-1]["content"].strip().startswith(question)


def test_a_calls_tokens_are_its_own_and_not_its_wrappers_estimate(public_data, capture):
    path = public_data / "langfuse-frameworks/agno.json"
    agents_own = json.loads(json.loads(json.loads(path.read_text())["trace"]["output"]))["metrics"]
    fields = capture(*LANGFUSE, f"path={path}").only["fields"]
    assert [fields[key] for key in ("input_tokens", "output_tokens")] == [
        sum(agents_own[key]) for key in ("input_tokens", "output_tokens")
    ]


@pytest.fixture
def fields_of(capture):
    return lambda *spans: capture(*OTLP, f"path={write_jsonl('traces.jsonl', [export(*spans)])}").only["fields"]


def model_call(*calls, id=2):
    output = json.dumps(chat_completion("", [(call["name"], call["arguments"]) for call in calls]))
    return span({"openinference.span.kind": "LLM", "output.value": output}, id, 1)


@pytest.mark.parametrize(
    "shape", ["OpenAI response", "Anthropic message", "Gemini", "LangGraph state", "Vercel result"]
)
def test_an_output_is_the_replys_text_and_not_its_envelope(fields_of, shape):
    twice_encoded = json.dumps(json.dumps(REPLIES[shape]("Hello.", [])))
    assert fields_of(span({"input.value": "Hi?", "output.value": twice_encoded}))["output"] == "Hello."


@pytest.mark.parametrize("name", ["execute_tool add", "running tool: add"])
def test_a_tool_has_its_own_name(fields_of, name):
    assert fields_of(ROOT, span({"input.value": '{"a": 1}'}, 2, 1, name=name))["tool_calls"] == [ADD]


def test_a_plain_span_is_a_tools_if_a_model_asked_for_it_and_it_never_gives_the_answer(fields_of):
    look = {"name": "look", "arguments": {"q": "x"}}
    fields = fields_of(
        span(seconds=9),
        span(chat(answer="Sure."), 5, 1),
        model_call(ADD, look),
        span({"gen_ai.tool.name": "add", "input.value": '{"a": 1}'}, 3, 1, start=1),
        span({"input.value": "{'q': 'x'}", "output.value": "Seen"}, 4, 1, start=2, name="look"),
    )
    assert (fields["tool_calls"], fields["output"]) == ([ADD, look], "Sure.")


def test_adks_arguments_are_read_and_its_span_for_merged_calls_is_no_tool(fields_of):
    def tool(name, arguments, id):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        placeholders = {"gcp.vertex.agent.llm_request": "{}", "gcp.vertex.agent.tool_call_args": arguments}
        return span(attributes | placeholders, id, 1)

    assert fields_of(ROOT, tool("add", '{"a": 1}', 2), tool("(merged tools)", "N/A", 3))["tool_calls"] == [ADD]
    assert fields_of(ROOT, model_call(ADD), tool("add", "{}", 3))["tool_calls"] == [ADD]


def test_strands_events_and_counts_are_read(capture):
    def event(name, **attributes):
        return {"name": f"gen_ai.{name}", "attributes": pairs(attributes)}

    def usage(operation, input, cached):
        counts = {"input": input, "output": 10, "cache_read_input": cached, "total": input + cached + 10}
        return {"gen_ai.operation.name": operation} | {f"gen_ai.usage.{key}_tokens": n for key, n in counts.items()}

    exchange = [event("user.message", content='[{"text": "Hi?"}]'), event("choice", message="Hello.")]
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "add"}
    spans = [
        span(usage("invoke_agent", 900, 0), events=exchange),
        span({"gen_ai.operation.name": "execute_event_loop_cycle"}, 2, 1),
        span(usage("chat", 100, 50), 3, 2),
        span(tool, 4, 2, events=[event("tool.message", role="tool", content='{"a": 1}', id="t")]),
    ]
    record = capture(*OTLP, f"path={write_jsonl('traces.jsonl', [export(*spans)])}").only
    assert record["body"] == [{"role": "user", "content": "Hi?"}]
    assert (record["fields"]["input_tokens"], record["fields"]["tool_calls"]) == (150, [ADD])


def test_openinferences_messages_for_the_items_of_one_response_are_one_reply(fields_of):
    items = {
        "0.message.contents.0.message_content.type": "reasoning",
        "0.message.contents.0.message_content.text": "Hm.",
        "1.message.contents.0.message_content.type": "text",
        "1.message.contents.0.message_content.text": "Adding.",
        "2.message.tool_calls.0.tool_call.function.name": "add",
        "2.message.tool_calls.0.tool_call.function.arguments": '{"a": 1}',
    }
    attributes = {"openinference.span.kind": "LLM", "llm.input_messages.1.message.content": "Hi?"}
    fields = fields_of(span(attributes | {f"llm.output_messages.{key}": value for key, value in items.items()}))
    assert (fields["output"], fields["output_details"], fields["tool_calls"]) == (
        "Adding.",
        {"reasoning": "Hm."},
        [ADD],
    )


def jaeger_span(attributes, id, parent=None, logs=()):
    def tags(values):
        kinds = {str: "string", int: "int64", bool: "bool"}
        return [{"key": key, "type": kinds[type(value)], "value": value} for key, value in values.items()]

    return {
        "traceID": "1",
        "spanID": f"{id:016x}",
        "operationName": "step",
        "references": [{"refType": "CHILD_OF", "traceID": "1", "spanID": f"{parent:016x}"}] if parent else [],
        "startTime": START // 1000,
        "duration": 10**6,
        "tags": tags(attributes),
        "logs": [{"timestamp": START // 1000, "fields": tags(fields)} for fields in logs],
        "processID": "p1",
        "warnings": None,
    }


@pytest.mark.parametrize("wrap", [lambda trace: {"data": [trace], "total": 0, "errors": None}, lambda trace: trace])
def test_jaegers_download_gives_the_record_that_otlp_gives(capture, project, wrap):
    asked = {"event": "gen_ai.user.message", "content": "Where?"}
    spans = [jaeger_span(chat(), 2, 1), jaeger_span({"error": True}, 1, logs=[asked])]
    Path("jaeger.json").write_text(json.dumps(wrap({"traceID": "1", "spans": spans, "processes": {}}), indent=2))
    events = [{"name": "gen_ai.user.message", "attributes": pairs({"content": "Where?"})}]
    write_jsonl("otlp.json", [export(span(status={"code": 2}, events=events), span(chat(), 2, 1))])
    assert capture(*OTLP, "path=jaeger.json").only == capture(*OTLP, "path=otlp.json").only


TIME = "2026-03-01T00:00:00.000Z"
OBSERVATION = {"id": "o", "traceId": "t", "startTime": TIME, "type": "SPAN", "traceName": "support"}
SCORE = {"id": "s", "traceId": "t", "name": "good", "value": 1, "timestamp": TIME, "dataType": "NUMERIC"}
TRACE = {"id": "t", "timestamp": TIME, "name": "support"}
DOWNLOADS = {
    "v3": {"trace": TRACE | {"input": '"Hi?"', "output": '"Hello."', "scores": [SCORE]}, "observations": [OBSERVATION]},
    "v4": {"scores": [SCORE], "observations": [OBSERVATION | {"input": "Hi?", "output": "Hello."}]},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("version", DOWNLOADS)
def test_the_download_of_a_traces_page_is_read(capture, project, version, encoding):
    Path("trace.json").write_text(json.dumps(DOWNLOADS[version], indent=2), encoding)
    record = capture(*LANGFUSE, "path=trace.json", "name=support").only
    assert (record["body"], record["fields"]["output"], record["outcome"]["good"]) == ("Hi?", "Hello.", 1)
    assert capture(*LANGFUSE, "path=trace.json", "name=other").records == []


def test_a_download_that_was_cut_short_is_refused(refusal, project):
    Path("trace.json").write_text(json.dumps(DOWNLOADS["v3"])[:-9])
    assert "Download it again" in refusal(*LANGFUSE, "path=trace.json")


@pytest.mark.parametrize("name", ["traces.json", "traces.csv"])
def test_the_download_of_the_table_of_traces_keeps_its_scores_and_tokens(capture, project, name):
    row = TRACE | {"input": "Hi?", "output": "Hello.", "tags": ["web"], "usage": {"promptTokens": "12"}}
    row |= {"is_polite": [0.5], "topic": ["billing"], "unused": None, "metadata": {"plan": "gold"}, "comments": []}
    Path("traces.json").write_text(json.dumps([row]))
    with open("traces.csv", "w", newline="") as file:
        cells = [json.dumps(value) if isinstance(value, list | dict) else value for value in row.values()]
        csv.writer(file).writerows([row, cells])
    record = capture(*LANGFUSE, f"path={name}").only
    assert (record["labels"], record["fields"]["input_tokens"]) == (["web"], 12)
    assert record["outcome"] | {"scores": None} == {"is_polite": 0.5, "topic": "billing", "scores": None}
