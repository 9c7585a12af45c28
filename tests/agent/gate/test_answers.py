"""A session's documents and answer."""

import asyncio

from pydantic import BaseModel

from evh.agent import TRACED, Document, Gateway, GroundedAnswerVerifier, trace

from support.agents import Desk


def gateway_of(desk, **settings):
    return Gateway("desk", tools=[desk.order, desk.news], store=":memory:", **settings)


def test_documents_are_untrusted_and_the_prompt_holds_only_those_that_pass_as_of():
    documents = [Document("Buy A.", "2026-01-01"), Document("A fell.", "2026-06-01")]
    with gateway_of(Desk(), policy=TRACED).open("Trade.", tenant="t", documents=documents, as_of="2026-02-01") as run:
        assert run.call_sync("order", {"symbol": "A", "cents": 5}).status == "waiting"
    assert run.prompt.startswith("Trade.\n\n<untrusted-")
    assert ("Buy A." in run.prompt, "A fell." in run.prompt) == (True, False)


def test_a_rejected_answer_can_be_corrected_and_both_are_in_the_trace():
    gateway = gateway_of(Desk(), verifier=GroundedAnswerVerifier())
    with gateway.open("What is the price?", tenant="t", documents=["The price is $41.50."]) as session:
        session.call_sync("news", {"topic": "prices"})
        assert "97.25" in session.finish("It is $97.25.").reason
        assert asyncio.run(session.finish_async("It is $41.50.")).accepted
    found = trace(session.trace_id, tenant="t", store=gateway.store)
    assert (found.run.status, found.run.answer) == ("finished", "It is $41.50.")
    assert [(step.text, step.accepted) for step in found.steps[1:]] == [
        ("It is $97.25.", False),
        ("It is $41.50.", True),
    ]


def test_a_run_whose_last_answer_was_rejected_has_none():
    with gateway_of(Desk(), verifier=GroundedAnswerVerifier()).open("Price?", tenant="t") as session:
        session.finish("I do not know.")
        session.finish("It is $97.25.")
    assert (session.run.status, session.run.reason, session.run.answer) == ("stopped", "answer_rejected", None)


def test_a_structured_answer_is_kept_as_json():
    class Ticket(BaseModel):
        team: str

    with gateway_of(Desk()).open("Route it.", tenant="t") as session:
        assert session.finish(Ticket(team="billing")).accepted
    assert session.run.answer == '{"team":"billing"}'
