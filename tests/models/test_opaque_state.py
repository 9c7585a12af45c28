"""What a reasoning model needs back: through an agent, its journal, a resume, a replay and its spans."""

# ruff: noqa: F811
import json

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from evh.agent import Agent, approve, replay, tool
from evh.models import Message, Request, open_model
from evh.telemetry import Telemetry

from support import model_servers as answers
from support.model_calls import QUESTION, any_wire, ask, no_vendor_variables  # noqa: F401
from support.model_servers import ModelServer

THOUGHT = "Look at the sky."
THINKS_THEN_ANSWERS = [
    answers.calls("weather", {"city": "Oslo"}, thought=THOUGHT),
    answers.says("Rain.", thought="Done."),
]


@tool(capability="weather:read", effect="read", trusted=True)
def weather(city: str) -> str:
    """Today's weather."""
    return "rain"


def assert_returned(seen):
    sent = json.dumps(seen.body)
    assert sent.count(THOUGHT) == 1
    assert sent.count(answers.signed(THOUGHT)) == (0 if "chat" in seen.path else 1)


def answer_after_a_resume(model, store):
    """Runs an agent that waits for approval, finishes the run with a new one, and replays it."""

    def agent():
        asks = "@ask permit(principal, action, resource);"
        return Agent("desk", model=open_model(model), tools=[weather], policy=asks, store=store)

    waiting = agent().run_sync("Oslo?", tenant="acme")
    approve(waiting.approval, by="bob", tenant="acme", store=store)
    assert agent().resume_sync(waiting.trace_id, tenant="acme").answer == "Rain."
    assert replay(waiting.trace_id, tenant="acme", store=store).identical


def test_state_survives_a_resume_and_the_run_replays(any_wire, tmp_path):
    any_wire.script = THINKS_THEN_ANSWERS
    answer_after_a_resume(any_wire.spec(), tmp_path / "journal.db")
    assert_returned(any_wire.requests[1])


def test_state_reaches_no_span_even_when_content_is_captured(any_wire):
    any_wire.script = THINKS_THEN_ANSWERS
    exporter = InMemorySpanExporter()
    telemetry = Telemetry(exporter=exporter, capture_content=True)
    agent = Agent("desk", model=open_model(any_wire.spec()), tools=[weather], store=":memory:", telemetry=telemetry)
    agent.run_sync("Oslo?", tenant="acme")
    assert_returned(any_wire.requests[1])
    exported = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert "Rain." in exported
    assert not any(text in exported for text in (THOUGHT, answers.signed(THOUGHT), "Done."))


def next_turn(reply):
    return Request([*QUESTION.messages, reply.as_message(), Message("tool", "rain", tool_call_id="call_0")])


def test_state_goes_to_no_other_host_or_api(any_wire):
    any_wire.script = THINKS_THEN_ANSWERS
    request = next_turn(ask(any_wire.spec()))
    other_api = "openai" if any_wire.provider == "anthropic" else "anthropic"
    for spec in (any_wire.spec(base_url="https://example.org/v1"), f"{other_api}:m@{any_wire.url}"):
        body = open_model(spec).wire.encode(request).body.decode()
        assert (THOUGHT in body, "Oslo" in body) == (False, True)


def test_a_reply_that_was_cut_off_keeps_no_state_that_would_return_its_unanswered_call(any_wire):
    any_wire.script = answers.calls("weather", {"city": "Oslo"}, thought=THOUGHT, ending="cut_off")
    assert ask(any_wire.spec()).state is None


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_malformed_arguments_are_mended_beside_the_state(api):
    with ModelServer(answers.calls("weather", '{"city": "Os', thought=THOUGHT)) as server:
        ask(server.spec(api=api), next_turn(ask(server.spec(api=api))))
    assert_returned(server.requests[1])
    body = server.requests[1].body
    call = body["input"][2] if api == "responses" else body["messages"][1]["tool_calls"][0]["function"]
    assert json.loads(call["arguments"]) == {"arguments": '{"city": "Os'}


def test_each_of_geminis_signatures_goes_back_with_its_own_call():
    signed = {"google": {"thought_signature": "c2lnbmVk"}}
    calls = [{"id": name, "function": {"name": "weather", "arguments": "{}"}} for name in "ab"]
    calls[1]["extra_content"] = signed
    with ModelServer(answers.raw({"choices": [{"message": {"tool_calls": calls}}]})) as server:
        ask(server.spec(), next_turn(ask(server.spec())))
    returned = server.requests[1].body["messages"][1]["tool_calls"]
    assert [call.get("extra_content") for call in returned] == [None, signed]


def test_geminis_signature_survives_an_agents_journal_through_pydantic_ai(tmp_path):
    def gemini(part):
        return answers.raw({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})

    signed_call = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}, "thoughtSignature": "c2lnbmVk"}
    with ModelServer([gemini(signed_call), gemini({"text": "Rain."})]) as server:
        answer_after_a_resume(f"google:gemini-3-flash-preview@{server.url}", tmp_path / "journal.db")
    _, called, answered = server.requests[1].body["contents"]
    assert called["parts"][0]["thoughtSignature"] == "c2lnbmVk"
    assert answered["parts"][0]["functionResponse"]["name"] == "weather"
