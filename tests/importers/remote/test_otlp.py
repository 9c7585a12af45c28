import gzip
import json
import time
import tracemalloc
from base64 import b64encode
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from evh.captures import Capture
from evh.execution.executor import LocalPool
from evh.importers import Record, Sample
from evh.importers.otlp import OtlpTraces
from evh.importers.otlp.wire import hex_id
from evh.project.errors import Refused

from support.commands import write_jsonl
from support.otlp_files import START, chat, export, pairs, span, turns, value

OTLP = ("--importer", "otlp", "--query")
ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi?"}]
LOOKUP = [{"name": "lookup", "arguments": {"order": "007"}}]
ARGUMENTS = '{"order": "007"}'


@pytest.fixture
def read(capture):
    def run(*spans, words=()):
        return capture(*OTLP, f"path={write_jsonl('traces.jsonl', map(export, spans))}", *words)

    return run


@pytest.mark.parametrize(
    ("folder", "traces", "kept", "spans", "input_tokens"),
    [
        ("official", 1, 0, 1, None),
        ("sideseat", 18, 12, 54, 1426),
        ("agent-prism", 1, 1, 18, 629),
        ("any-agent", 1, 1, 6, 1020),
    ],
)
def test_the_public_files_give_their_figures(public_data, capture, evh, folder, traces, kept, spans, input_tokens):
    query = f"path={public_data / 'otlp' / folder}"
    made = capture(*OTLP, query)
    assert (made.manifest["read"], made.manifest["kept"], made.manifest["details"]["spans"]) == (
        traces,
        kept,
        str(spans),
    )
    assert made.manifest["counts"].get("without_content", 0) == traces - kept
    if kept:
        assert made.records[0]["fields"]["input_tokens"] == input_tokens
        assert all(record["fields"]["output"] and len(record["id"]) == 32 for record in made.records)
        assert evh("importer-check", "otlp", "--query", query, "--json").json["passed"]


def test_the_public_traces_have_the_users_question_as_their_body(public_data, capture):
    prism, vercel = (
        capture(*OTLP, f"path={public_data / 'otlp' / name}").records[0] for name in ("agent-prism", "sideseat")
    )
    assert (prism["id"], prism["body"]) == ("b47d761fe79be88aee41342cdd527268", "what was meta's revenue in Q4 2023")
    assert (vercel["body"], vercel["fields"]["output"]) == ("What is 15% of 240?", "15% of 240 is **36**.")
    assert vercel["fields"]["tool_calls"] == [
        {"name": "calculator", "arguments": {"operation": "multiply", "a": 240, "b": 0.15}}
    ]


def event(name, attributes, second=0):
    return {"name": name, "timeUnixNano": str(START + second), "attributes": pairs(attributes)}


def flat(prefix, messages):
    return {f"{prefix.format(at)}.{key}": each for at, message in enumerate(messages) for key, each in message.items()}


USAGE = {"gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 2}
CONVENTIONS = {
    "GenAI": span(chat() | {"gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]'}),
    "GenAI, structured": span(
        chat() | {"gen_ai.input.messages": json.loads(turns("system", "Be brief.", "user", "Hi?"))}
    ),
    "GenAI, details event": span(
        USAGE,
        events=[
            event("gen_ai.client.inference.operation.details", chat() | {"gen_ai.input.messages": json.dumps(ASKED)})
        ],
    ),
    "GenAI, message events": span(
        USAGE,
        events=[
            event("gen_ai.user.message", {"content": "Hi?"}, 2),
            event("gen_ai.system.message", {"gen_ai.event.content": '{"content": "Be brief."}'}, 1),
            event("gen_ai.choice", {"message": '[{"text": "Hello."}]'}, 3),
        ],
    ),
    "GenAI, prompt": span(USAGE | {"gen_ai.prompt": json.dumps(ASKED), "gen_ai.completion": "Hello."}),
    "OpenLLMetry": span(
        flat("gen_ai.prompt.{}", ASKED)
        | {"gen_ai.completion.0.content": "Hello.", "gen_ai.request.model": "alias", "gen_ai.response.model": "small"}
        | {"gen_ai.usage.prompt_tokens": 10, "gen_ai.usage.completion_tokens": 2}
    ),
    "OpenInference": span(
        flat("llm.input_messages.{}.message", ASKED)
        | {"llm.output_messages.0.message.contents.0.message_content.text": "Hello.", "openinference.span.kind": "LLM"}
        | {"llm.model_name": "small", "llm.token_count.prompt": 10, "llm.token_count.completion": 2}
    ),
    "OpenInference, values": span(
        USAGE
        | {"input.value": json.dumps({"messages": ASKED, "model": "small"})}
        | {"output.value": json.dumps({"choices": [{"message": {"role": "assistant", "content": "Hello."}}]})}
    ),
    "Vercel": span(
        {"ai.operationId": "ai.streamText", "ai.prompt": '{"system": "Be brief.", "prompt": "Hi?"}'}
        | {"ai.response.text": "Hello.", "ai.model.id": "small", "ai.usage.inputTokens": 10, "ai.usage.outputTokens": 2}
    ),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_convention_gives_the_same_record(read, convention):
    record = read(CONVENTIONS[convention]).only
    record["fields"].pop("tool_calls", None)
    assert record == {
        "id": f"{1:032x}",
        "body": ASKED,
        "fields": {
            "output": "Hello.",
            "model": "small",
            "input_tokens": 10,
            "output_tokens": 2,
            "latency": 1,
            "name": "step",
        },
        "created_at": "2026-03-01T00:00:00Z",
    }


def test_content_and_scores_in_log_records_join_their_span(capture, project):
    def log(name, body, attributes):
        ids = {"traceId": f"{1:032x}", "spanId": f"{1:016x}", "timeUnixNano": str(START), "eventName": name}
        return ids | {"body": value(body), "attributes": pairs(attributes)}

    records = [
        log("gen_ai.user.message", {"content": "Hi?"}, {}),
        log("", {"message": {"content": "Hello."}}, {"event.name": "gen_ai.choice"}),
        log("gen_ai.evaluation.result", "", {"gen_ai.evaluation.name": "polite", "gen_ai.evaluation.score.value": 0.0}),
        {"body": value("A line that belongs to no trace")},
    ]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    write_jsonl("all.jsonl", [logs, {"resourceMetrics": []}, export(span(USAGE)), logs])
    record = capture(*OTLP, "path=all.jsonl").only
    assert (record["body"], record["fields"]["output"], record["outcome"]["polite"]) == (ASKED[1:], "Hello.", 0)


def tempo(*spans):
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": list(spans)}]}]}


def lines(*documents):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in documents)


LAYOUTS = {
    "indented": lambda a, b: json.dumps(export(a, b), indent=2).encode(),
    "array": lambda a, b: json.dumps([export(a), export(b)], indent=1).encode(),
    "one after another": lambda a, b: "\n".join(json.dumps(export(each), indent=1) for each in (a, b)).encode(),
    "children first, and sent twice": lambda a, b: lines(export(b), export(a), export(b)).encode(),
    "Tempo": lambda a, b: lines(tempo(a, b)).encode(),
    "Tempo v2": lambda a, b: lines({"trace": export(a, b)}).encode(),
    "Jaeger v3": lambda a, b: lines({"result": export(a, b)}).encode(),
    "gzip": lambda a, b: gzip.compress(lines(export(a), export(b)).encode()),
    "Windows": lambda a, b: lines(export(a), export(b)).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "UTF-16": lambda a, b: json.dumps(export(a, b), indent=2, ensure_ascii=False).encode("utf-16"),
    "numbers": lambda a, b: lines(export(a | {"startTimeUnixNano": START, "unknown": [1]}, b)).encode(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_file_gives_the_same_record(read, capture, layout):
    spans = span({"input.value": "Très\u2028bien", "output.value": "Oui"}), span(chat(), 2, 1)
    Path("saved.json").write_bytes(LAYOUTS[layout](*spans))
    assert capture(*OTLP, "path=saved.json").only == read(*spans).only


@given(st.integers(10**33, 2**128 - 1))
def test_every_spelling_of_an_id_is_one_id(number):
    plain = f"{number:032x}"
    spellings = [
        plain,
        plain.upper(),
        f"0x{plain}",
        f"{number:x}",
        str(number),
        number,
        b64encode(number.to_bytes(16)).decode(),
    ]
    assert {hex_id(each, 32) for each in spellings} == {plain}


def test_what_the_opentelemetry_sdk_writes_is_read(capture, project):
    provider, memory = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("request", attributes={"session.id": "s1", "tag.tags": ["web"]}) as root:
        tracer.start_span("chat", attributes=chat() | {"llm.cost.total": 0.25}).end()
    write_jsonl("sdk.jsonl", [MessageToDict(encode_spans(memory.get_finished_spans()))])
    record = capture(*OTLP, "path=sdk.jsonl").only
    assert record["id"] == f"{root.context.trace_id:032x}"
    assert (record["labels"], record["fields"]["session_id"], record["fields"]["cost"]) == (["web"], "s1", 0.25)


def test_nanoseconds_never_pass_through_a_float(read):
    times = {"startTimeUnixNano": str(START + 999), "endTimeUnixNano": str(START + 1000)}
    record = read(span(chat()) | times).only
    assert (record["created_at"], record["fields"]["latency"]) == ("2026-03-01T00:00:00Z", 1e-9)


AGENT, TOOL = {"gen_ai.operation.name": "invoke_agent"}, {"gen_ai.operation.name": "execute_tool"}


def used(tokens):
    return {"gen_ai.usage.input_tokens": tokens}


@pytest.mark.parametrize(
    ("spans", "tokens"),
    [
        ([span(AGENT | used(20)), span(chat(), 2, 1), span(chat(), 3, 1)], 20),
        ([span(AGENT | used(10)), span(chat(), 2, 1), span(chat(), 3, 1)], 20),
        ([span(AGENT | used(30)), span(chat(), 2, 1)], 10),
        ([span(AGENT | used(30)), span(chat(), 2, 1), span({"gen_ai.operation.name": "chat"}, 3, 1)], 30),
        ([span(chat(tokens=(99, 9))), span(chat(), 2, 1)], 10),
        ([span(chat()), span({}, 2, 1), span(chat(), 3, 2)], 10),
        ([span(chat()), span(TOOL, 2, 1), span(chat(tokens=(3, 1)), 3, 2)], 13),
    ],
    ids=[
        *("a total", "the last step's", "an agent's whole life", "a step has none", "an estimate around a count"),
        *("two instrumentations", "a tool's own call"),
    ],
)
def test_usage_repeated_on_nested_spans_counts_once(read, spans, tokens):
    assert read(*spans).only["fields"]["input_tokens"] == tokens


def test_a_cost_that_leaves_out_a_call_is_unknown(read):
    priced = chat() | {"llm.cost.total": 0.1}
    assert read(span(priced), span(priced, 2), span(priced, 3)).only["fields"]["cost"] == 0.3
    assert "cost" not in read(span(priced), span(chat(), 2)).only["fields"]


def test_what_is_unknown_is_absent(read):
    unfinished = span({"input.value": "Hi?", **used(0)}, name="", endTimeUnixNano="0")
    assert "fields" not in read(unfinished).only


@pytest.mark.parametrize(
    "spans",
    [
        [span(TOOL | {"gen_ai.tool.name": "lookup", "gen_ai.tool.call.arguments": ARGUMENTS}, 2, 1)],
        [span({"openinference.span.kind": "TOOL", "tool.name": "lookup", "input.value": ARGUMENTS}, 2, 1)],
        [span({"ai.toolCall.name": "lookup", "ai.toolCall.args": ARGUMENTS}, id, id - 1) for id in (2, 3)],
        [span(USAGE | {"ai.response.toolCalls": json.dumps([{"toolName": "lookup", "input": ARGUMENTS}])}, 2, 1)],
        [span(USAGE | flat("gen_ai.completion.0.tool_calls.{}", [{"name": "lookup", "arguments": ARGUMENTS}]), 2, 1)],
        [
            span(
                USAGE
                | flat(
                    "llm.output_messages.0.message.tool_calls.{}.tool_call.function",
                    [{"name": "lookup", "arguments": ARGUMENTS}],
                ),
                2,
                1,
            )
        ],
    ],
)
def test_tool_calls_are_those_that_ran_or_else_those_asked_for(read, spans):
    assert read(span({"input.value": "Hi?"}), *spans).only["fields"]["tool_calls"] == LOOKUP


def test_a_conversation_keeps_its_tool_turns_and_its_images(read):
    picture = [{"type": "text", "content": "This one"}, {"type": "uri", "uri": "file.png"}]
    messages = [
        {"role": "user", "parts": picture},
        {
            "role": "assistant",
            "parts": [{"type": "reasoning", "content": "Hm"}, {"type": "tool_call", "id": "c", **LOOKUP[0]}],
        },
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "response": "Shipped"}]},
    ]
    given = {"gen_ai.input.messages": json.dumps(messages)}
    assert read(span(AGENT | given), span(chat() | given, 2, 1)).only["body"] == [
        {"role": "user", "content": picture},
        {
            "role": "assistant",
            "content": "",
            "reasoning": "Hm",
            "tool_calls": [{"id": "c", "name": "lookup", "arguments": '{"order":"007"}'}],
        },
        {"role": "tool", "content": "Shipped", "tool_call_id": "c"},
    ]


@pytest.mark.parametrize(
    ("written", "body"),
    [
        ({"messages": [["user", "Hi?"]]}, ASKED[1:]),
        ({"messages": [{"type": "human", "data": {"content": "Hi?"}}]}, ASKED[1:]),
        ({"messages": [[{"lc": 1, "type": "constructor", "kwargs": {"type": "human", "content": "Hi?"}}]]}, ASKED[1:]),
        ({"messages": ASKED, "plan": "gold"}, {"messages": ASKED, "plan": "gold"}),
        ([{"role": "admin", "name": "Ada"}], [{"role": "admin", "name": "Ada"}]),
        (1.5, "1.5"),
    ],
)
def test_an_input_is_a_conversation_only_if_nothing_is_lost_by_it(read, written, body):
    assert read(span({"input.value": json.dumps(written)})).only["body"] == body


def test_the_answer_is_the_last_calls_and_never_a_guardrails_or_a_failed_runs(read):
    guard = {"openinference.span.kind": "GUARDRAIL", "input.value": "Check", "output.value": "Safe"}
    steps = [
        span(guard, 2, 1),
        span(chat("First?", "Draft"), 3, 1, start=1),
        span(chat("Next?", "Final"), 4, 1, start=2),
    ]
    steps += [span(guard, 5, 1, start=3), span({}, 6, 1, start=4, status={"code": 2})]
    record = read(span(seconds=9), *steps).only
    assert (record["body"][0]["content"], record["fields"]["output"]) == ("First?", "Final")
    fields = read(span({"input.value": "Hi?"}, status={"code": "STATUS_CODE_ERROR"}), *steps).only["fields"]
    assert (fields.get("output"), fields["failed"]) == (None, True)


@pytest.mark.parametrize(
    ("history", "replies", "kept"),
    [
        (("user", "Hi?", "assistant", "Hello."), ["Hello."], 1),
        (("user", "Hi?", "assistant", "Bad", "user", "Try again", "assistant", "Good"), ["Bad", "Good"], 1),
        (("user", "Hi?", "assistant", "OK", "user", "And?", "assistant", "OK"), ["OK"], 3),
        (("user", "Hi?", "assistant", "OK", "user", "And?"), ["OK"], 3),
        (("user", "Hi?", "assistant", "Hello."), ["A summary of that chat"], 2),
    ],
)
def test_only_the_turns_that_the_trace_itself_made_are_taken_off_its_input(read, history, replies, kept):
    calls = [span(chat(answer=reply), id, 1, start=id) for id, reply in enumerate(replies, 2)]
    body = read(span(AGENT | {"gen_ai.input.messages": turns(*history)}), *calls).only["body"]
    assert [turn["content"] for turn in body] == list(history[1::2][:kept])


def test_flattened_turns_are_in_the_order_of_their_numbers(read):
    messages = [{"role": "user", "content": str(number)} for number in range(12)]
    assert read(span(dict(sorted(flat("llm.input_messages.{}.message", messages).items())))).only["body"] == messages


def test_hidden_empty_and_cut_inputs_are_counted_and_never_made_into_items(read):
    listed = flat("llm.input_messages.{}.message", ASKED)
    made = read(
        span({"input.value": "__REDACTED__", "output.value": "Hello."}, trace=1),
        span(listed | {"llm.input_messages.1.message.content": "__REDACTED__"}, trace=2),
        span({"gen_ai.input.messages": turns("user", "")}, trace=3),
        span({"input.value": " "}, trace=4),
        span(listed, trace=5, droppedAttributesCount=3),
    )
    assert (made.records, made.manifest["counts"]) == ([], {"without_content": 4, "input_cut_short": 1})


def test_a_trace_belongs_whole_to_the_window_that_it_began_in_across_rotated_files(capture, project):
    Path("logs").mkdir()
    write_jsonl("logs/data.json", [export(span(trace=start, start=start, seconds=5)) for start in (9, 10, 19, 20)])
    children = [span(chat(), 2, 1, trace=start, start=start + 2) for start in (9, 10, 19, 20)]
    write_jsonl("logs/data-2026-03-01T00-00-00.000.json", [export(*children)])
    made = capture(*OTLP, "path=logs", "since=2026-03-01T00:00:10Z", "until=2026-03-01T00:00:20Z")
    assert [int(id, 16) for id in made.ids] == [10, 19]
    assert made.manifest["read"] == 2


def test_the_sample_is_drawn_by_the_id_in_hex(read):
    spans = [span(chat(), trace=number, start=number) for number in range(160, 200)]
    made = read(*(each | {"traceId": each["traceId"].upper()} for each in spans), words=("--sample-rate", 0.25))
    assert made.ids == [each["traceId"] for each in spans if Sample(0.25).keeps(each["traceId"])]
    assert made.manifest["read"] == 40


def test_a_last_line_still_being_written_is_counted(capture, project):
    Path("live.json").write_text(lines(export(span(chat())), export(span(chat(), trace=2)))[:-90])
    made = capture(*OTLP, "path=live.json")
    assert (len(made.records), made.manifest["counts"]) == (1, {"unfinished_lines": 1})


GOOD = lines(export(span(chat())))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GOOD + GOOD[:50] + "\n" + GOOD, "bad.json, line 2"),
        (GOOD + '{"question": "Hi?"}', "line 2: it has no resourceSpans"),
        (GOOD[:-50], "truncated"),
        ('{\n"resourceSpans": [\n,]}', "bad.json, line 3"),
        (lines(export(span(traceId=""))), "line 1: a span has no traceId"),
        (lines(export(span(startTimeUnixNano="noon"))), "line 1: a span is not valid"),
        (lines(export(span(events=7))), f"trace {1:032x} is not valid"),
        ("\n\x05\x12\x03abc", "format: json"),
        ('{"trace":' * 9999, "nested deeper"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(refusal, project, text, said):
    Path("bad.json").write_text(text)
    assert said in refusal(*OTLP, "path=bad.json")


def test_memory_does_not_grow_with_a_file_in_lines_even_when_every_trace_spans_all_of_it(tmp_path):
    spans = (span(chat("x" * 20_000), id, id - 1, trace=trace) for id in (2, 1) for trace in range(1, 1001))
    path = write_jsonl(tmp_path / "large.jsonl", map(export, spans))
    tracemalloc.start()
    try:
        assert sum(1 for _ in OtlpTraces(executor=LocalPool(1)).records({"path": str(path)})) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


def test_workers_give_the_same_records_and_the_same_refusal(tmp_path, monkeypatch):
    monkeypatch.setattr("evh.importers.traces.importer.JOB_TRACES", 2)
    spans = [span(chat(f"Question {number}") if number % 5 else {}, trace=number) for number in range(1, 21)]
    query = {"path": str(write_jsonl(tmp_path / "many.jsonl", map(export, spans)))}
    alone, pooled = (OtlpTraces(executor=LocalPool(workers)) for workers in (1, 2))
    assert list(pooled.records(query)) == list(alone.records(query))
    assert pooled.counts == {"read": 20, "without_content": 4}
    write_jsonl(query["path"], map(export, [*spans, span(trace=99, events=7)]))
    with pytest.raises(Refused, match=f"{99:032x}"):
        list(pooled.records(query))


@pytest.fixture(scope="module")
def records_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("otlp") / "traces.jsonl"
    return lambda documents: list(OtlpTraces().records({"path": str(write_jsonl(path, documents))}))


SCATTERED = [
    span(chat(f"Question {id}", f"Answer {id}") | {"session.id": f"s{id}"}, id, id // 3, trace=trace, start=id % 2)
    for trace in (1, 2)
    for id in range(1, 8)
]


@given(st.permutations(SCATTERED), st.integers(1, 14))
def test_records_do_not_depend_on_how_spans_are_ordered_or_batched(records_of, spans, size):
    batches = [export(*spans[at : at + size]) for at in range(0, len(spans), size)]
    assert records_of(batches) == records_of([export(*SCATTERED)])


WORDS = st.sampled_from(["user", "assistant", "text", "tool_call", "tool_result", "human", "constructor", "", "[1]"])
KEYS = st.sampled_from("role content parts type messages tool_calls function choices message id kwargs prompt".split())  # noqa: SIM905
ANYTHING = st.recursive(
    WORDS | st.integers(-2, 2) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
NAMES = sorted({pair["key"] for each in CONVENTIONS.values() for pair in each["attributes"]} | {"gen_ai.prompt.0.1"})


@given(
    st.lists(st.tuples(st.dictionaries(st.sampled_from(NAMES), ANYTHING), st.integers(0, 3)), min_size=1, max_size=3)
)
def test_odd_attributes_and_parents_never_crash_or_make_an_empty_item(records_of, drawn):
    spans = [span(attributes, id, parent) for id, (attributes, parent) in enumerate(drawn, 1)]
    assert all(record.body not in (None, "", [], {}) for record in records_of([export(*spans)]))


def test_a_trace_that_is_still_being_written_is_left_whole_for_the_next_capture(evh, project):
    now = int(time.time()) - START // 10**9
    finished = span(chat("First?"), trace=1, start=now - 90)
    half, root = span(chat("Inner?"), 2, 1, trace=2, start=now - 59), span(chat("Second?"), trace=2, start=now - 60)
    later = span(chat("Third?"), trace=3, start=now - 30)
    write_jsonl("traces.jsonl", map(export, [finished, half, later]))
    assert "still being written" in evh("capture", *OTLP, "path=traces.jsonl", "until=2999-01-01", code=2).err
    evh("capture", *OTLP, "path=traces.jsonl", "--capture", "one")
    write_jsonl("traces.jsonl", map(export, [finished, half, later, root]))
    evh("capture", "--since-capture", "one", "--capture", "two")
    records = [project.load(Capture, name).lines("records", Record) for name in ("one", "two")]
    bodies = [[record.body[0]["content"] for record in each] for each in records]
    assert bodies == [["First?"], ["Second?", "Third?"]]
