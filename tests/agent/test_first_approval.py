"""What someone meets between gating a first agent and deciding on its first call."""

import pytest
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.exceptions import UserError
from pydantic_ai.models.test import TestModel as CallsEveryTool

from evh.agent import TRACED, Gateway, approvals, approve, tool
from evh.agent.adapters.pydantic_ai import gate


@tool(effect="read")
def inbox() -> list[dict[str, str]]:
    return [{"from": "tom@corp.example"}]


@tool(effect="write", targets=["to"])
def send(to: str) -> str:
    return "sent"


def ask_to_send(store="journal.db"):
    with Gateway("mail", tools=[inbox, send], policy=TRACED, store=store).open("Answer Tom.", tenant="me") as session:
        session.call_sync("inbox", {})
        return session.call_sync("send", {"to": "tom@corp.example"})


def gated(**settings):
    def book() -> str:
        return "booked"

    return gate(Agent(CallsEveryTool(custom_output_text="Done."), tools=[book], **settings), store="journal.db")


def test_a_tool_without_a_capability_needs_a_grant_of_its_own_name(evh):
    gateway = Gateway("mail", tools=[inbox, send], policy="permit(principal, action, resource);", store="journal.db")
    with gateway.open("Go.", tenant="me", grant=gateway.grant(tenant="me", capabilities=["inbox"])) as session:
        assert session.call_sync("inbox", {}).status == "ok"
        assert session.call_sync("send", {"to": "tom"}).code == "capability"


def test_the_usual_journal_is_found_without_being_named(evh):
    call = ask_to_send()
    assert call.approval in evh("approvals").out
    assert "mail" in evh("traces").out
    evh("approvals", "--refuse", call.approval, "--by", "bo")
    assert approvals() == []


def test_a_journal_of_another_name_is_not_guessed_and_the_settings_come_first(evh, project):
    other = ask_to_send("other.db")
    assert "No journal is named" in evh("approvals", code=2).err
    ask_to_send()
    (project.root / "evh.toml").write_text('store = "other.db"\n')
    assert [each.id for each in approvals()] == [other.approval]


def test_an_approval_reads_as_a_sentence_and_says_how_to_refuse(evh):
    ask_to_send()
    shown = evh("approvals")
    said = " ".join(shown.out.split())
    assert 'No source for to="tom@corp.example", which came from the "from" field in the result of inbox' in said
    assert "--refuse" in shown.err


def test_an_agent_that_cannot_pause_is_told_how_to(evh):
    agent, gateway = gated()
    with pytest.raises(UserError) as raised, gateway.open("Book it.", tenant="me"):
        agent.run_sync("Book it.")
    assert "gateway.reopen" in raised.value.__notes__[0]
    assert len(approvals()) == 1


def test_a_pause_is_not_recorded_as_the_answer(evh):
    agent, gateway = gated(output_type=[str, DeferredToolRequests])
    with gateway.open("Book it.", tenant="me") as session:
        paused = agent.run_sync("Book it.")
        assert not session.finish(paused.output).accepted
    assert (session.run.status, session.run.answer) == ("waiting", None)
    approve(session.run.approval, by="bo")
    with gateway.reopen(session.trace_id, tenant="me") as session:
        granted = paused.output.build_results(approve_all=True)
        session.finish(agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=granted).output)
    assert (session.run.status, session.run.answer) == ("finished", "Done.")
