import asyncio
import hashlib
import json
import os
import random
import re
import socket
import subprocess
import sys
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanLimits, TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from evh.agent import Document, Gateway, ToolError, Verdict, approve, runs, tool
from evh.models.interface import Request
from evh.project import Refused
from evh.telemetry import InstrumentedLLM, RedactingSpanProcessor, Spend, Telemetry, names
from evh.telemetry.redaction import Redactor
from evh.testing import ScriptedModel, call, raw_call, say

from support.agents import ASK, CAP, DONE, PERMIT, Desk, buy
from support.forks import die, was_killed

KEY = "sk-" + "a1b2c3d4" * 4


@pytest.fixture(autouse=True)
def no_otel_variables(monkeypatch):
    for name in [each for each in os.environ if each.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def wire_spans(collector):
    batches = [ExportTraceServiceRequest.FromString(body) for _, _, body in collector.received]
    return [
        span for batch in batches for each in batch.resource_spans for scope in each.scope_spans for span in scope.spans
    ]


def provider_for(processor, **options):
    provider = TracerProvider(shutdown_on_exit=False, **options)
    provider.add_span_processor(processor)
    return provider


def go(agent, goal="Trade.", **options):
    return agent.run_sync(goal, tenant="acme", **options)


def named(exporter, start):
    return [each for each in exporter.get_finished_spans() if each.name.startswith(start)]


def test_our_names_are_those_of_the_conventions():
    theirs = {
        value for module in (gen_ai_attributes, gen_ai_metrics) for value in vars(module).values() if type(value) is str
    }
    ours = {value for name, value in vars(names).items() if name.isupper() and value.startswith("gen_ai.")}
    assert ours - theirs <= {names.CACHE_WRITE_TOKENS}  # It is newer than the package.
    assert {names.INVOKE_AGENT, names.EXECUTE_TOOL, names.CHAT} <= {
        each.value for each in gen_ai_attributes.GenAiOperationNameValues
    }


def test_a_run_is_one_new_trace_linked_to_the_span_around_it(exporter):
    provider = provider_for(SimpleSpanProcessor(exporter))
    agent = Desk().agent(buy(), DONE, telemetry=Telemetry(tracer_provider=provider))
    with provider.get_tracer("app").start_as_current_span("request") as request:
        made = [go(agent), go(agent)]
    roots = named(exporter, "invoke_agent trader")
    assert [f"{root.context.trace_id:032x}" for root in roots] == [run.trace_id for run in made]
    assert len({request.context.trace_id, *(root.context.trace_id for root in roots)}) == 3
    assert {(root.parent, root.links[0].context.span_id) for root in roots} == {(None, request.context.span_id)}
    children = [each.name for each in exporter.get_finished_spans() if each.parent == roots[0].context]
    assert children == ["chat scripted", "execute_tool order", "chat scripted"]
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@pytest.mark.parametrize("provider", [None, TracerProvider(sampling.ALWAYS_OFF, shutdown_on_exit=False)])
def test_runs_that_are_not_traced_still_have_ids_of_their_own(provider):
    agent = Desk().agent(buy(), DONE, telemetry=Telemetry(tracer_provider=provider))
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(5, 6, True))):
        ids = {go(agent).trace_id for _ in range(5)}
    assert [len(each) for each in ids] == [32] * 5


def test_a_resume_hangs_under_the_original_root_which_is_sent_once(exporter):
    desk = Desk()
    agent = desk.agent(buy(5000), DONE, policy=ASK, telemetry=Telemetry(exporter=exporter))
    run = go(agent)
    approve(run.approval, by="bob", clock=desk.clock, **desk.place)
    agent.copy(telemetry=Telemetry(exporter=exporter)).resume_sync(run.trace_id, tenant="acme")
    root, resumed = named(exporter, "invoke_agent")
    assert (resumed.parent.span_id, resumed.context.trace_id) == (root.context.span_id, root.context.trace_id)
    assert [each.attributes[names.RUN_STATUS] for each in (root, resumed)] == ["waiting", "finished"]


def test_the_root_that_a_killed_process_never_sent_is_sent_by_the_resume(exporter, tmp_path):
    def agent(turn):
        return Desk(tmp_path / "j.db").agent(turn, telemetry=Telemetry(exporter=exporter))

    assert was_killed(lambda: go(agent(lambda _: die())))
    [run] = runs(tenant="acme", store=tmp_path / "j.db")
    for turn in (OSError(), DONE):
        agent(turn).resume_sync(run.trace_id, tenant="acme")
    root, *resumes = named(exporter, "invoke_agent")
    assert (root.parent, root.attributes[names.ERROR_TYPE]) == (None, "interrupted")
    assert [each.parent.span_id for each in resumes] == [root.context.span_id] * 2


def test_a_tool_span_says_how_the_call_ended_with_a_keyed_hash(exporter):
    telemetry = Telemetry(exporter=exporter)
    go(Desk().agent(buy(60_000), buy(60_000), DONE, policy=CAP, telemetry=telemetry))
    go(Desk().agent(buy(60_000), DONE, telemetry=telemetry))
    allowed, denied, elsewhere = (dict(each.attributes) for each in named(exporter, "execute_tool"))
    digest = denied.pop(names.ARGUMENTS_HASH)
    assert denied == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "order",
        "gen_ai.tool.call.id": "call-2",
        "error.type": "policy",
        "evh.tenant": "acme",
        "evh.tool.effect": "write",
        "evh.tool.capability": "orders:write",
        "evh.tool.status": "denied",
        "evh.tool.verdict": "deny",
        "evh.policy.decision": "deny",
        "evh.policy.rule": "cap",
    }
    assert allowed[names.ARGUMENTS_HASH] == digest != elsewhere[names.ARGUMENTS_HASH]
    assert len(digest) == len(hashlib.sha256().hexdigest())


def plant(marker, telemetry):
    """Runs that have the marker in every place that text can come from."""

    @tool(capability="c", effect="read")
    def echo(text: str, how: str = "return") -> object:
        if how != "return":
            raise {"refuse": ToolError, "fail": ValueError}[how](text)
        return [Document(text, source=text)]

    class Quoting:
        def verify(self, attempt):
            return Verdict(attempt.answer == "Done.", marker)

    script = [call("echo", text=marker, how=how) for how in ("return", "refuse", "fail")]
    script += [raw_call(marker, marker, id=marker), call("echo", **{marker: marker}), say(marker), RuntimeError(marker)]
    agent = Desk().agent(*script, tools=[echo], telemetry=telemetry, verifier=Quoting(), instructions=marker)
    run = go(agent, marker, documents=[marker], user=marker)
    assert (run.status, len(run.calls)) == ("failed", 5)
    gateway = Gateway("alone", tools=[echo], store=":memory:", policy=PERMIT, telemetry=telemetry)
    with pytest.raises(KeyError), gateway.open(marker, tenant="acme"):
        raise KeyError(marker)
    assert telemetry.flush(60)
    return run


def test_no_content_is_in_the_exported_bytes_by_default(collector, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    plant("CANARY", Telemetry.otlp(collector.url))
    sent = b"".join(body for _, _, body in collector.received)
    assert len(wire_spans(collector)) == 14
    assert all(word in sent for word in (b"ValueError", b"RuntimeError", b"KeyError", b"execute_tool (unknown)"))
    assert b"CANARY" not in sent


def test_captured_content_is_masked_and_the_trace_still_joins(collector):
    run = plant(f"CANARY {KEY} ann@example.com", Telemetry.otlp(collector.url, capture_content=True))
    sent = b"".join(body for _, _, body in collector.received)
    assert (b"CANARY [redacted] [redacted]" in sent, KEY.encode() in sent, b"ann@" in sent) == (True, False, False)
    spans = [each for each in wire_spans(collector) if each.trace_id.hex() == run.trace_id]
    [root] = [each for each in spans if not each.parent_span_id]
    assert [each.parent_span_id for each in spans if each is not root] == [root.span_id] * 12
    messages = next(each.value.string_value for each in spans[0].attributes if each.key == names.INPUT_MESSAGES)
    assert [each["role"] for each in json.loads(messages)] == ["system", "user"]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {}.", KEY),
        ('{{"note": "key:\\n{}"}}', KEY),
        ('{{"password": "{}", "n": 1}}', "two words"),
        ('"{{\\"api_key\\": \\"{}\\"}}"', "two words"),
        ("DB_PASSWORD={} ok", "hunter2"),
        ("my password is {}", "hunter2"),
        ("Authorization: Bearer {}", "abcdef123456"),
        ("postgresql://app:{}@localhost/db", "hunter2"),
        ("card {} thanks", "4242 4242 4242 4242"),
        ("card {}.", "4242424242424242"),
        ("ssn {}", "078-05-1120"),
        ("{}", "AKIA" + "ABCD1234" * 2),
        ("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "MIIEow"),
    ],
)
def test_common_secrets_are_masked(text, secret):
    masked = Redactor().text(text.format(secret))
    assert "[redacted]" in masked
    assert not any(word in masked for word in secret.split())


def test_ordinary_text_and_ids_are_left_alone():
    plain = 'A task-specific-instruction-set costs 1234567890123 cents: {"input_tokens": 5}, ' + "4bf92f35" * 4
    assert Redactor().text(plain) == plain
    assert Redactor([r"ACC-\d+"]).text("to ACC-12") == "to [redacted]"


@pytest.mark.parametrize(
    "piece", ["a", "a@", '\\"', '"\\n', "eyJ", "sk-", "1 ", "://a:", "token=\\", 'token="', "-----BEGIN ", "a."]
)
def test_hostile_text_of_a_megabyte_is_masked_without_hanging(piece):
    assert Redactor().text(f"{KEY} " + piece * (1_000_000 // len(piece))).startswith("[redacted]")


@given(st.text())
def test_a_key_is_masked_whatever_stands_around_it(text):
    assert KEY not in Redactor().text(f"{text} {KEY} {text}")


def test_the_processor_passes_on_a_masked_copy_and_leaves_the_live_span(exporter):
    provider, untouched = provider_for(RedactingSpanProcessor(SimpleSpanProcessor(exporter))), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(untouched))
    tracer = provider.get_tracer("app")
    attributes = {"text": KEY, "list": [KEY], "nested": {"a": [KEY]}, "db.password": "hunter2", "count": 3}
    with tracer.start_as_current_span("outer") as outer, pytest.raises(ValueError, match=KEY):  # noqa: SIM117
        with tracer.start_as_current_span(KEY, attributes=attributes, links=[trace.Link(outer.context, {"a": KEY})]):
            raise ValueError(KEY)
    copy, live = exporter.get_finished_spans()[0], untouched.get_finished_spans()[0]
    assert (KEY in copy.to_json(), "hunter2" in copy.to_json(), copy.attributes["count"]) == (False, False, 3)
    assert (live.name, live.attributes["text"], KEY in live.status.description) == (KEY, KEY, True)
    for part in ("context", "parent", "start_time", "end_time", "kind", "resource", "instrumentation_scope"):
        assert getattr(copy, part) == getattr(live, part)
    assert (copy.status.status_code, copy.events[0].name) == (trace.StatusCode.ERROR, "exception")


def test_the_processor_keeps_the_counts_of_what_a_span_dropped(exporter):
    limits = SpanLimits(max_attributes=1, max_events=1, max_links=1)
    provider = TracerProvider(span_limits=limits, shutdown_on_exit=False)
    provider.add_span_processor(RedactingSpanProcessor(SimpleSpanProcessor(exporter)))
    tracer, three = provider.get_tracer("app"), dict.fromkeys("abc", KEY)
    links = [trace.Link(tracer.start_span("other").context, three) for _ in range(4)]
    with tracer.start_as_current_span("long chat", attributes=three, links=links) as span:
        span.add_event("first", three)
        span.add_event("second", three)
    (copy,) = exporter.get_finished_spans()
    assert (copy.dropped_attributes, copy.dropped_events, copy.dropped_links) == (2, 1, 3)
    assert (copy.events[0].dropped_attributes, copy.links[0].dropped_attributes) == (2, 2)
    assert KEY not in copy.to_json()


def test_usage_is_booked_to_the_tenant_and_agent_of_each_of_many_runs():
    reader = InMemoryMetricReader()
    telemetry = Telemetry(meter_provider=MeterProvider([reader], shutdown_on_exit=False))
    helper = InstrumentedLLM(ScriptedModel([DONE], price_per_token="0.1"), telemetry)

    @tool(capability="c", effect="read")
    async def summarise() -> str:
        await asyncio.sleep(0)
        return (await helper.complete(Request([]))).text

    model = ScriptedModel([call("summarise"), DONE], price_per_token="0.01")
    priced = Desk().agent(model=model, tools=[summarise], telemetry=telemetry)
    unpriced = priced.copy(name="local", model=ScriptedModel([DONE]))

    async def many():
        work = [(priced, "a"), (priced, "b"), (unpriced, "a"), (priced, "b")] * 10
        await asyncio.gather(*(agent.run("Go.", tenant=tenant) for agent, tenant in work))

    asyncio.run(many())
    assert telemetry.spend == {
        ("a", "trader"): Spend(30, 300, 150, Decimal(18)),
        ("b", "trader"): Spend(60, 600, 300, Decimal(36)),
        ("a", "local"): Spend(10, 100, 50, None),
    }
    metrics = {
        each.name: each.data.data_points
        for each in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }
    assert sum(each.sum for each in metrics[names.TOKEN_METRIC]) == 1500
    assert sum(
        each.value for each in metrics[names.COST_METRIC] if each.attributes[names.TENANT] == "b"
    ) == pytest.approx(36)
    assert {each.attributes[names.AGENT] for each in metrics[names.COST_METRIC]} == {"trader"}


def script(body, **variables):
    code = f"from support.agents import *; from evh.telemetry import Telemetry\n{body}"
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-c", code], timeout=60, **options)


def test_the_standard_variables_and_the_global_provider_are_used_and_spans_are_sent_at_exit(collector):
    done = script(
        "agent = Desk().agent(buy(), DONE); Telemetry.otlp(set_global=True); agent.run_sync('Go.', tenant='a')",
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_EXPORTER_OTLP_HEADERS="x-team=desk",
        OTEL_SERVICE_NAME="the-service",
    )
    [(path, headers, body)] = collector.received
    assert (done.stderr, path, headers["x-team"], b"the-service" in body) == ("", "/v1/traces", "desk", True)
    assert len(wire_spans(collector)) == 4


def test_asking_for_grpc_is_an_error(monkeypatch):
    for options in ({"protocol": "grpc"}, {"endpoint": "grpc://127.0.0.1:4317"}):
        with pytest.raises(Refused, match=r"(?i)grpc"):
            Telemetry.otlp(**options)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    with pytest.raises(Refused, match="grpc"):
        Telemetry.otlp()


@pytest.mark.parametrize("listening", [True, False], ids=["silent", "closed"])
def test_a_dead_collector_neither_fails_nor_stalls_a_run_or_its_exit(listening):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        done = script(
            "print(Desk().agent(buy(), DONE, telemetry=Telemetry.otlp()).run_sync('Go.', tenant='a').status)",
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{dead.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="3600",  # The script's own time-out would strike first, if it waited.
            OTEL_BSP_SCHEDULE_DELAY="1",
        )
    assert (done.returncode, done.stdout) == (0, "finished\n")


@pytest.mark.parametrize("own", [True, False], ids=["evh's provider", "the application's"])
def test_an_application_that_seeds_random_still_gets_new_ids(exporter, own):
    provider = provider_for(SimpleSpanProcessor(exporter))
    agent = Desk().agent(DONE, telemetry=Telemetry(exporter=exporter) if own else Telemetry(tracer_provider=provider))
    before, ids = random.getstate(), set()
    for _ in range(3):
        random.setstate(before)
        ids.add(agent.run_sync("Go.", tenant="acme").trace_id)
    assert (len(ids), len({each.context.span_id for each in exporter.get_finished_spans()})) == (3, 6)


@pytest.mark.parametrize("secret", ["4111 1111 1111 1111", "123-45-6789", "Bearer abcdefghijklmnopqrs", "Müller"])
@pytest.mark.parametrize("depth", [1, 2])
def test_json_escapes_hide_no_secret(secret, depth):
    text = f"On file:\n{secret}\tthanks"
    for _ in range(depth):
        text = json.dumps({"note": text})
    masked = Redactor([r"\bMüller"]).text(text)
    for _ in range(depth):
        masked = json.loads(masked)["note"]
    assert masked.replace("Bearer ", "") == "On file:\n[redacted]\tthanks"


def test_spans_name_the_approval_and_the_conversation_and_count_the_run(exporter):
    model = ScriptedModel([buy(5000)], price_per_token="0.5")
    agent = Desk().agent(model=model, policy=ASK, telemetry=Telemetry(exporter=exporter))
    run = agent.run_sync("Buy.", tenant="acme", conversation="c")
    *_, order, root = (each.attributes for each in exporter.get_finished_spans())
    assert order["evh.approval.id"] == run.approval
    keys = ("gen_ai.conversation.id", "evh.run.steps", "evh.run.tokens", "evh.run.cost.usd")
    assert [root[key] for key in keys] == ["c", 1, 15, 7.5]


@pytest.mark.parametrize(("setting", "sent"), [("none", False), ("otlp", True)])
def test_the_standard_variable_switches_export_off(collector, monkeypatch, setting, sent):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", setting)
    telemetry = Telemetry.otlp(collector.url)
    Desk().agent(DONE, telemetry=telemetry).run_sync("Go.", tenant="acme")
    assert (telemetry.flush(), bool(collector.received)) == (True, sent)


def test_asking_for_json_names_the_one_protocol_that_works():
    with pytest.raises(Refused, match="only as http/protobuf, and 'http/json'"):
        Telemetry.otlp(protocol="http/json")


def test_a_pattern_to_mask_keeps_its_flags_and_masks_all_of_a_text_that_it_cannot_finish(monkeypatch):
    monkeypatch.setattr("evh.project.patterns.TIME_LIMIT", 0.01)
    assert Redactor([re.compile(r"acc-\d+", re.IGNORECASE)]).text("to ACC-12") == "to [redacted]"
    assert Redactor(["^(a|aa)+$"]).text("a" * 60 + "!") == "[redacted]"
