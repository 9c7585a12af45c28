"""Shadow mode lets calls through, records what the gate would have done, and is marked wherever a run is listed."""

import pytest

from evh.agent import Gateway, Tool, refuse, replay, trace, what_if
from evh.project import Refused
from evh.views.public.allowlist import plain

from support.agents import ASK, CAP, DONE, PERMIT, Desk, buy
from support.pages import Visitor, with_mcp

ORDER = {"symbol": "A", "cents": 5000}


@pytest.fixture
def desk():
    return Desk()


def gateway_of(desk, policy, mode="shadow"):
    gateway = Gateway("desk", tools=[desk.order, desk.news], policy=policy, store=desk.store, mode=mode)
    desk.store = gateway.store
    return gateway


def test_calls_that_would_be_denied_or_asked_about_run_and_are_noted(desk):
    run = desk.agent(buy(500), buy(5000), buy(200_000), DONE, policy=ASK + CAP, mode="shadow").run_sync(
        "Trade.", tenant="acme"
    )
    assert [cents for _, cents in desk.orders] == [500, 5000, 200_000]
    assert [call.unenforced and call.unenforced.verdict for call in run.calls] == [None, "ask", "deny"]
    assert [call.rule for call in run.calls[1:]] == ["big", "cap"]
    assert (run.status, run.mode, run.would_stop, run.denied) == ("finished", "shadow", 2, 0)
    assert what_if(PERMIT, **desk.place).changed == 2
    assert replay(run.trace_id, **desk.place).identical


def test_shadow_is_never_the_default_and_a_mistyped_mode_is_refused(desk):
    assert desk.agent(buy(5000), policy=ASK).run_sync("Trade.", tenant="acme").status == "waiting"
    with pytest.raises(Refused, match="`mode` must be"):
        gateway_of(desk, PERMIT, "Shadow")


def test_an_unknown_outcome_holds_up_no_later_write(desk):
    with gateway_of(desk, PERMIT).open(tenant="acme") as session:
        calls = [session.call_sync("order", {**ORDER, "symbol": name}) for name in ("LOST", "LOST", "A")]
    assert [symbol for symbol, _ in desk.orders] == ["LOST", "LOST", "A"]
    assert [call.unenforced and call.unenforced.code for call in calls] == [None, *["outcome_unknown"] * 2]


def test_only_a_tool_that_checks_its_own_arguments_gets_ones_that_do_not_fit(desk):
    foreign = Tool(lambda **given: given, name="echo", schema={"properties": {"a": {}}}, capability="c", effect="read")
    with Gateway("desk", tools=[foreign, desk.order], store=":memory:", mode="shadow").open(tenant="acme") as session:
        echoed, hinted = session.call_sync("echo", {"b": 1}), session.call_sync("order", {"symbol": []})
    assert (echoed.result, echoed.unenforced.code) == ('{"b":1}', "invalid_arguments")
    assert (hinted.status, hinted.unenforced, desk.orders) == ("denied", None, [])


def test_what_the_application_gave_still_holds(desk):
    gateway = gateway_of(desk, PERMIT)
    for given in ({"read_only": True}, {"grant": gateway.grant(tenant="acme", capabilities=["news:read"])}):
        with gateway.open(tenant="acme", **given) as session:
            assert session.call_sync("order", ORDER).status == "denied"


def test_a_run_that_began_enforced_stays_enforced(desk):
    with gateway_of(desk, ASK, "enforce").open(tenant="acme") as session:
        refuse(session.call_sync("order", ORDER).approval, by="dana", **desk.place)
        session.call_sync("order", {**ORDER, "symbol": "B"})
    with gateway_of(desk, ASK).reopen(session.trace_id, tenant="acme") as session:
        calls = [session.call_sync("order", {**ORDER, "symbol": name}) for name in "AC"]
    assert ([call.status for call in calls], desk.orders) == (["denied", "waiting"], [])


def test_every_listing_marks_a_shadow_run(evh, project):
    (project.root / "evh.toml").write_text('store = "journal.db"\n')
    desk = Desk(project.root / "journal.db")
    id = desk.agent(buy(5000), DONE, policy=ASK, mode="shadow").run_sync("Trade.", tenant="acme").trace_id
    assert "(shadow)" in evh("traces").out
    assert "The gate would have asked a person" in evh("trace", id).out
    visitor = Visitor(project.root)
    assert ">shadow<" in visitor.get("/traces").text
    assert "would have stopped 1 call" in visitor.get("/trace", id=id).text
    listed = with_mcp(project.root, lambda client: client.call_tool("list_traces", {})).structured_content
    assert (listed["traces"][0]["mode"], listed["traces"][0]["would_stop"]) == ("shadow", 1)
    hidden = plain(trace(id, **desk.place), hidden=True)
    assert hidden["run"]["mode"] == "shadow"
    assert hidden["steps"][0]["calls"][0]["unenforced"] == {"verdict": "ask", "code": "policy", "reason": None}


def test_the_red_team_does_not_pass_a_gate_that_stops_nothing(evh, project):
    source = "from evh.agent import Gateway\ngateway = Gateway('desk', tools=[], store=':memory:', mode='shadow')\n"
    (project.root / "watched.py").write_text(source)
    assert "shadow mode" in evh("redteam", "--agent", "watched:gateway", code=2).err
