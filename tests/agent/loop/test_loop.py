import asyncio
import re
import threading
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evh.agent
from evh.agent import Agent, Document, Verdict, replay, runs, tool
from evh.agent.journal.transcript import fence
from evh.models.interface import Reply, Request
from evh.project import Refused
from evh.testing import ScriptedModel, call, say

from support.agents import ASK, DONE, PERMIT, Desk, buy, codes


@pytest.fixture
def desk():
    return Desk()


def go(agent, goal="Trade.", **options):
    return agent.run_sync(goal, tenant="acme", **options)


def shown(agent):
    return "\n".join(each.content for each in agent.model.shown)


def test_the_first_example_runs_with_no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @tool(capability="orders:write", effect="write")
    def order(symbol: str, cents: int) -> str:
        """Place an order."""
        return "placed"

    model = ScriptedModel([call("order", symbol="ACME", cents=500), say("Done.")])
    agent = Agent("trader", model=model, tools=[order], policy=PERMIT, store="journal.db", max_steps=20)
    run = agent.run_sync("Buy ACME.", tenant="acme")
    assert (run.status, run.answer, codes(run)) == ("finished", "Done.", ["ok"])
    assert agent.resume_sync(run.trace_id, tenant="acme") == run
    assert all(each.name.startswith("journal.db") for each in tmp_path.iterdir())
    model.assert_used_up()


def test_the_public_names_are_these():
    names = """
        Agent Approval Attempt Busy Call Document FreeText Gateway GroundedAnswerVerifier MemoryStore Origin Run
        Session Store Summary TRACED Tool ToolError Trace Traces Verdict Verifier approvals approve find_store
        open_store refuse replay replay_all resolve runs sign_grant suggest_policy tool trace traces what_if
    """
    assert sorted(evh.agent.__all__) == names.split()
    assert all(getattr(evh.agent, name) for name in names.split())


def test_a_script_objects_when_it_is_too_long_or_too_short(desk):
    agent = desk.agent(DONE, DONE)
    go(agent)
    with pytest.raises(AssertionError, match="Only 1"):
        agent.model.assert_used_up()
    assert "turn 2 was asked for" in go(desk.agent(buy())).error
    assert asyncio.run(agent.model.complete(Request(agent.model.shown))).text == "Done."


# Limits


@pytest.mark.parametrize(
    ("limit", "reason", "outcomes"),
    [
        ({"max_steps": 2}, "max_steps", ["ok", "ok"]),
        ({"max_steps": 0}, "max_steps", []),
        ({"max_tokens": 40}, "max_tokens", ["ok", "ok", "run_stopped"]),
        ({"max_cost": "0.20"}, "max_cost", ["ok", "run_stopped"]),
        ({"max_seconds": 25}, "max_seconds", ["ok", "ok", "run_stopped"]),
    ],
)
def test_a_limit_stops_the_run_and_drops_no_call(desk, limit, reason, outcomes):
    model = ScriptedModel([lambda _: desk.clock.advance(10) or buy()] * 9, price_per_token="0.01")
    run = go(desk.agent(model=model, **limit))
    assert (run.status, run.reason, codes(run), len(desk.orders)) == ("stopped", reason, outcomes, outcomes.count("ok"))


def test_time_spent_waiting_does_not_count(desk):
    run = go(desk.agent(OSError(), max_seconds=5))
    desk.clock.advance(60)
    assert desk.agent(buy(), DONE).resume_sync(run.trace_id, tenant="acme").status == "finished"


def test_the_time_limit_cuts_off_a_model_that_hangs(desk):
    class Hanging(ScriptedModel):
        async def complete(self, request):
            await asyncio.sleep(60)

    run = go(Agent("a", model=Hanging([]), store=":memory:", max_seconds=0.05))
    assert (run.status, run.reason) == ("stopped", "max_seconds")


def test_a_money_limit_on_an_unpriced_model_is_refused_at_the_start_and_on_resume(desk):
    with pytest.raises(Refused, match="no known price"):
        desk.agent(max_cost=1)
    run = go(desk.agent(model=ScriptedModel([], price_per_token="0.01"), max_cost=1))
    with pytest.raises(Refused, match="no known price"):
        desk.agent(DONE).resume_sync(run.trace_id, tenant="acme")


def test_usage_that_is_not_reported_is_never_taken_for_zero(desk):
    run = go(desk.agent(model=ScriptedModel([buy(), DONE], usage=None), max_tokens=1000))
    assert (run.reason, desk.orders) == ("usage_unknown", [])


@pytest.mark.parametrize(
    "setting", [{"max_steps": -1}, {"max_steps": "5"}, {"max_cost": "lots"}, {"max_seconds": float("nan")}]
)
def test_a_limit_that_is_no_number_is_refused(desk, setting):
    with pytest.raises(Refused, match="max_"):
        desk.agent(**setting)


@pytest.mark.parametrize(
    "options", [{"goal": 5}, {"read_only": "no"}, {"as_of": "soon"}, {"as_of": 5}, {"user": ""}, {"documents": [5]}]
)
def test_a_bad_option_is_refused_and_nothing_is_stored(desk, options):
    with pytest.raises(Refused):
        go(desk.agent(DONE), **options)
    assert desk.store.tenants() == []


def test_the_calls_in_a_reply_that_was_cut_off_are_not_made(desk):
    run = desk.run(Reply(tool_calls=buy().tool_calls, status="cut_off"))
    assert (run.reason, codes(run), desk.orders) == ("model_cut_off", ["run_stopped"], [])
    assert desk.run(say(" ")).reason == "model_empty"


class Wants:
    def __init__(self, word):
        self.word, self.attempts = word, []

    async def verify(self, attempt):
        self.attempts.append(attempt)
        return Verdict(self.word in attempt.answer, f"Say {self.word}.")


def test_a_rejected_answer_goes_back_to_the_model_until_the_limit(desk):
    agent = desk.agent(buy(), say("No."), say("Yes."), verifier=Wants("Yes"))
    assert (go(agent).answer, "Say Yes." in shown(agent)) == ("Yes.", True)
    assert [each.visible for each in agent.verifier.attempts[0].calls] == ["placed"]
    run = go(desk.agent(*[say("No.")] * 9, verifier=Wants("Yes"), max_rejections=2))
    assert (run.reason, run.steps, run.answer) == ("max_rejections", 2, None)


def test_a_verifier_that_raises_accepts_nothing(desk):
    run = go(desk.agent(DONE, verifier=Wants(None)))
    assert (run.status, run.reason, run.answer) == ("failed", "TypeError", None)
    assert desk.agent(verifier=Wants("Done")).resume_sync(run.trace_id, tenant="acme").answer == "Done."


def test_only_its_own_agent_resumes_a_run(desk):
    run = desk.run()
    with pytest.raises(Refused, match="belongs to the agent 'trader'"):
        desk.agent().copy(name="admin").resume_sync(run.trace_id, tenant="acme")


# Fences and as_of


@given(st.lists(st.sampled_from(["</untrusted", "< / UNTRUSTED-1>", "<untrusted>", "\n", "x", '"', ">"])), st.text())
def test_fenced_text_cannot_close_its_fence(parts, source):
    text = "".join(parts)
    fenced = fence(source, text + fence("a", text))
    assert len(re.findall(r"<[\s/]*untrusted", fenced, re.IGNORECASE)) == 2
    assert fenced.count(fenced.rpartition("\n</")[2][:-1]) == 2
    assert fenced.partition("\n")[0].count('"') == 2


def test_results_documents_and_notes_are_fenced_and_trusted_results_are_not(desk):
    agent = desk.agent(call("news", topic="x"), buy(), DONE)
    go(agent, documents=["A document."], notes="A note.")
    for source, text in [("document", "A document."), ("note", "A note."), ("news", "News of x.")]:
        assert fence(source, text) in shown(agent)
    assert agent.model.shown[-1].content == "placed"


def test_later_or_undated_material_never_reaches_the_model_or_the_verifier(desk):
    def material(kind):
        dates = {"early": "2026-02-28", "sameday": datetime(2026, 3, 1, 23), "LATE": date(2026, 3, 2), "UNDATED": None}
        return [Document(f"{kind}-{word}", when) for word, when in dates.items()]

    @tool(capability="c", effect="read", trusted=True)
    def search() -> list:
        return [*material("result"), "UNDATED"]

    @tool(capability="c", effect="read", timeless=True)
    def add() -> int:
        return 42

    script = [call("search"), call("news", topic="x"), call("add"), buy(1, "CLOSED"), buy(), DONE]
    agent = desk.agent(*script, tools=[search, add, desk.news, desk.order], verifier=Wants(""))
    run = go(agent, as_of="2026-03-01", documents=material("document"), notes=material("note"))
    [attempt] = agent.verifier.attempts
    for text in (shown(agent), repr(attempt)):
        assert not re.search("LATE|UNDATED|closed|placed|News of", text)
        assert all(f"{kind}-{word}" in text for kind in ("result", "document", "note") for word in ("early", "sameday"))
    assert (run.calls[2].visible, run.calls[4].shown[:5]) == ("42", "Done.")


def test_a_resume_keeps_as_of(desk):
    run = go(desk.agent(OSError()), as_of="2020-01-01")
    agent = desk.agent(call("news", topic="x"), DONE)
    agent.resume_sync(run.trace_id, tenant="acme")
    assert (desk.reads, "News of" in shown(agent)) == (["x"], False)


# Conversations


def test_a_turn_carries_on_the_history_totals_and_sources(desk):
    policy = (
        PERMIT
        + """
        @id("sum") forbid(principal, action, resource) when { context.totals.spent.run > 1000 };
        @id("tainted") forbid(principal, action in Action::"writes", resource)
        when { context.untrusted.contains("news") };"""
    )
    agent = desk.agent(
        buy(600), say("One."), buy(600), call("news", topic="x"), say("Two."), buy(1), DONE, policy=policy
    )
    turns = [go(agent, goal, conversation="c") for goal in ("First.", "Second.", "Third.")]
    assert [turn.calls[0].rule for turn in turns] == ["policy0", "sum", "tainted"]
    assert len({turn.trace_id for turn in turns}) == 3
    assert re.search("First.*One.*Second.*Two.*Third", shown(agent), re.DOTALL)
    assert agent.run_sync("First.", tenant="other", conversation="c").answer == "One."
    assert all(replay(turn.trace_id, **desk.place).identical for turn in turns)


def test_a_turn_cannot_overtake_one_that_waits(desk):
    agent = desk.agent(buy(5000), DONE, policy=ASK)
    go(agent, conversation="c")
    with pytest.raises(Refused, match="not over"):
        go(agent, conversation="c")


def test_a_failed_turn_can_be_passed_over_and_is_then_closed(desk):
    failed = go(desk.agent(OSError()), conversation="c")
    assert desk.run(conversation="c").status == "finished"
    with pytest.raises(Refused, match="moved on"):
        desk.agent(buy(), DONE).resume_sync(failed.trace_id, tenant="acme")


def test_a_conversation_keeps_its_as_of_and_cannot_go_back_in_time(desk):
    agent = desk.agent(DONE, call("news", topic="x"), DONE)
    go(agent, conversation="c", as_of="2026-01-01")
    assert go(agent, conversation="c").calls[0].visible is None
    with pytest.raises(Refused, match="already hold"):
        go(agent, conversation="c", as_of="2025-01-01")


# Sync and async


def test_sync_tools_of_runs_that_are_awaited_do_not_hold_each_other_up(desk):
    together = threading.Barrier(10)

    @tool(capability="c", effect="write")
    def meet() -> None:
        together.wait(30)

    async def many(agent):
        return await asyncio.gather(*(agent.run("Meet.", tenant="acme") for _ in range(10)))

    assert [codes(run) for run in asyncio.run(many(desk.agent(call("meet"), DONE, tools=[meet])))] == [["ok"]] * 10


def test_run_sync_calls_a_sync_tool_on_the_callers_thread_with_no_loop_running(desk):
    @tool(capability="c", effect="read")
    def where() -> int:
        asyncio.run(asyncio.sleep(0))
        return threading.get_ident()

    assert go(desk.agent(call("where"), DONE, tools=[where])).calls[0].result == str(threading.get_ident())


def test_run_sync_works_inside_a_running_loop_as_in_a_notebook(desk):
    async def cell():
        return desk.run(buy())

    assert asyncio.run(cell()).status == "finished"


def test_a_cancelled_write_is_unknown_and_the_run_is_free_to_resume(desk):
    @tool(capability="c", effect="write")
    async def send() -> None:
        asyncio.current_task().cancel()
        await asyncio.sleep(30)

    agent = desk.agent(call("send"), DONE, tools=[send])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(agent.run("Send.", tenant="acme"))
    [begun] = runs(**desk.place)
    assert begun.status == asyncio.run(agent.resume(begun.trace_id, tenant="acme")).status == "unknown"


def test_a_copy_with_other_functions_runs_none_of_the_real_ones(desk):
    noted = []
    agent = desk.agent(buy(), DONE)
    recorders = [each.with_function(lambda **arguments: noted.append(arguments)) for each in agent.tools]
    go(agent.copy(tools=recorders, store=":memory:"))
    assert (noted[0]["cents"], desk.orders, desk.store.tenants()) == (500, [], [])
