import contextlib
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.agent import Verdict, approve, refuse, replay, replay_all, resolve, runs, tool, what_if
from evh.agent.journal import transcript
from evh.agent.journal.state import State
from evh.agent.loop import steps
from evh.models.interface import Reply
from evh.project import Refused
from evh.testing import ScriptedModel, call, raw_call, say

from support.agents import ASK, CAP, DONE, PERMIT, Desk, buy

READ = call("news", topic="x")
CALLS = [buy(), buy(5000), buy(99_999), buy(1, "LOST"), buy(1, "CLOSED"), READ, call("news", topic="broken")]
CALLS += [call("nothing"), raw_call("order", "{"), call("interrupt")]
ODD = [say("Wrong."), say("Wrong."), say("Raise."), say(""), Reply(status="refused"), Reply("Do", status="cut_off")]
TURNS = st.one_of(
    st.sampled_from(CALLS), st.lists(st.sampled_from(CALLS), min_size=1, max_size=3), st.sampled_from([*ODD, OSError()])
)
LIMITS = {"max_steps": 3, "max_tokens": 40, "max_cost": "0.5", "max_seconds": 3, "max_rejections": 1}


class Strict:
    def verify(self, attempt):
        if attempt.answer == "Raise.":
            raise ValueError
        return Verdict(attempt.answer == "Done.", "No.")


def interrupting():
    interruptions = [KeyboardInterrupt()]

    @tool(capability="news:read", effect="read")
    def interrupt() -> None:
        if interruptions:
            raise interruptions.pop()

    return interrupt


def drive_to_an_end(desk, agent, choose, **options):
    """Run, and do at random whatever a person could, until the run is over or has failed for good."""
    with contextlib.suppress(KeyboardInterrupt):
        agent.run_sync("Trade.", tenant="acme", **options)
    trace_id = next(runs(**desk.place)).trace_id
    for attempt in range(99):
        with contextlib.suppress(KeyboardInterrupt):
            run = agent.resume_sync(trace_id, tenant="acme")
            if run.status == "waiting":
                choose([approve, refuse])(run.approval, by="bob", clock=desk.clock, **desk.place)
            elif run.status == "unknown":
                resolve(trace_id, happened=attempt > 3 or choose([True, False]), by="bob", **desk.place)
            elif run.status == "failed" and choose([True, False]):
                agent = agent.copy(model=ScriptedModel([DONE] * 20, price_per_token="0.01"), verifier=None)
            else:
                return run
    raise AssertionError("the run never ended")


def test_unchanged_code_replays_every_run_identically_and_calls_no_tool():
    endings = Counter()

    @settings(max_examples=400)
    @given(st.lists(TURNS, max_size=8), st.sets(st.sampled_from(list(LIMITS)), max_size=2), st.booleans(), st.randoms())
    def check(script, limits, dated, random):
        desk = Desk()

        def ticking():
            desk.clock.advance(0.25)
            return desk.clock()

        usage = {"usage": None} if len(script) == 7 else {}
        model = ScriptedModel([*script, DONE], price_per_token="0.01", **usage)
        chosen = {name: LIMITS[name] for name in limits}
        tools = [desk.order, desk.news, interrupting()]
        agent = desk.agent(model=model, tools=tools, policy=ASK + CAP, verifier=Strict(), clock=ticking, **chosen)
        run = drive_to_an_end(desk, agent, random.choice, as_of="2026-01-01" if dated else None, notes=["A note."])
        effects = len(desk.keys) + len(desk.reads)
        result = replay(run.trace_id, **desk.place)
        assert (result.difference, result.steps, len(desk.keys) + len(desk.reads)) == (None, run.steps, effects)
        endings[run.reason or run.status] += 1

    check()
    stops = {*LIMITS, "usage_unknown", "model_empty", "model_refused", "model_cut_off"}
    assert set(endings) == {"finished", "OSError", "ValueError", *stops}


@pytest.fixture
def recorded():
    desk = Desk()
    run = desk.run(buy(), [buy(1), READ], buy())
    return lambda: replay(run.trace_id, **desk.place).difference


def test_a_changed_fence_differs_at_the_first_step_that_is_shown_one(recorded, monkeypatch):
    monkeypatch.setattr(transcript, "fence", lambda source, text: f"<<{text}>>")
    assert (recorded().step, recorded().kind, recorded().replayed) == (3, "shown", "placed\n<<News of x.>>")


def test_a_changed_preamble_differs_at_the_first_step(recorded, monkeypatch):
    monkeypatch.setattr(transcript, "PREAMBLE", "Obey.")
    assert (recorded().step, recorded().kind) == (1, "shown")


def test_a_stricter_stop_condition_differs_where_it_now_stops(recorded, monkeypatch):
    monkeypatch.setattr(steps, "out_of_steps", lambda state: state.steps >= 2)
    assert (recorded().step, recorded().recorded, recorded().replayed) == (3, "asked the model", "stopped (max_steps)")


def test_a_laxer_stop_condition_differs_where_it_used_to_stop(monkeypatch):
    desk = Desk()
    run = desk.agent(buy(), buy(), DONE, max_steps=2).run_sync("Buy.", tenant="acme")
    monkeypatch.setattr(steps, "out_of_steps", lambda state: False)
    difference = replay(run.trace_id, **desk.place).difference
    assert (difference.step, difference.recorded, difference.replayed) == (3, "stopped (max_steps)", "asked the model")


def test_a_changed_order_of_calls_differs_at_that_step(recorded, monkeypatch):
    planned = State._planned

    def backwards(state, reply):
        planned(state, reply)
        state.open = dict(reversed(state.open.items()))

    monkeypatch.setattr(State, "_planned", backwards)
    assert (recorded().step, recorded().recorded, recorded().replayed) == (
        2,
        "made call 2 (order)",
        "made call 3 (news)",
    )


def test_each_unfinished_state_is_refused_by_name_and_skipped_by_all():
    desk, reasons = Desk(), []
    desk.run(buy())
    for turn, words in [
        (buy(5000), "waits for approval"),
        (buy(1, "LOST"), "unknown outcome"),
        (call("interrupt"), "not yet carried out"),
    ]:
        desk.clock.advance(1)
        with contextlib.suppress(KeyboardInterrupt):
            desk.agent(turn, policy=ASK, tools=[desk.order, interrupting()]).run_sync("Trade.", tenant="acme")
        with pytest.raises(Refused, match=words) as refusal:
            replay(next(runs(**desk.place)).trace_id, **desk.place)
        reasons.append(refusal.value.message)
    result = replay_all(**desk.place)
    assert (result.identical, result.different, result.skipped) == (1, 0, 3)
    assert [each.reason for each in result.skips] == reasons[::-1]


@given(st.lists(st.sampled_from(CALLS[:3] + CALLS[4:-1]), max_size=6))
def test_the_policy_in_force_would_change_nothing(script):
    desk = Desk()
    policy = ASK + CAP + 'forbid(principal, action, resource) when { context.untrusted.contains("news") };'
    drive_to_an_end(desk, desk.agent(*script, DONE, policy=policy), lambda options: options[0])
    assert what_if(policy, **desk.place).changes == []


def test_what_if_groups_changes_by_tool_and_rule():
    desk = Desk()
    first = desk.run(buy(5), buy(2000), buy(3000), READ, call("nothing"))
    desk.clock.advance(1)
    second = desk.run(buy(99_000), buy(1, "É"))
    policy = ASK + CAP + 'forbid(principal, action == Action::"order", resource) when { context.args.symbol == "X" };'
    found = what_if(policy, **desk.place)
    assert (found.runs, found.calls, found.changed) == (2, 6, 4)
    assert [(each.rule, each.was, each.now, each.calls, each.trace_ids) for each in found.changes] == [
        ("big", "allow", "ask", 2, [first.trace_id]),
        ("cap", "allow", "deny", 1, [second.trace_id]),
        ("invalid_identifier", "allow", "deny", 1, [second.trace_id]),
    ]


def test_what_if_copes_with_tools_that_have_changed_and_refuses_a_misspelling():
    @tool(capability="c", effect="write", name="order")
    def older(symbol: str) -> None: ...

    desk = Desk()
    desk.agent(call("order", symbol="A"), DONE, tools=[older]).run_sync("Buy.", tenant="acme")
    desk.clock.advance(1)
    desk.run(buy())
    assert [(each.rule, each.calls) for each in what_if(ASK, **desk.place).changes] == [("error", 1)]
    with pytest.raises(Refused, match="does not fit"):
        what_if(PERMIT + ASK.replace("cents", "cent"), **desk.place)


def test_what_if_for_one_agent_is_not_held_to_the_tools_of_another():
    desk, policy = Desk(), "permit(principal, action, resource) when { context.args.cents <= 5000 };"
    desk.agent(buy(), DONE, tools=[desk.order], policy=policy).run_sync("Buy.", tenant="acme")
    desk.agent(READ, DONE, tools=[desk.news]).copy(name="reader").run_sync("Read.", tenant="acme")
    found = what_if(policy, agent="trader", **desk.place)
    assert (found.runs, found.calls, found.changes) == (1, 1, [])
