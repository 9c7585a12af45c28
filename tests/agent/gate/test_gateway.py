import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from evh.agent import FreeText, Gateway, approvals, approve, refuse, resolve, sign_grant, tool
from evh.agent.gate.policy.evaluation import Policy
from evh.project import Refused
from evh.testing import call, raw_call

from support.agents import ASK, CAP, DONE, PERMIT, Desk, buy, codes


@pytest.fixture
def desk():
    return Desk()


def go(agent, **options):
    return agent.run_sync("Trade.", **{"tenant": "acme", **options})


def again(agent, run, **options):
    return agent.resume_sync(run.trace_id, tenant="acme", **options)


# Grants


def test_a_grant_allows_exactly_its_capabilities(desk):
    agent = desk.agent(call("news", topic="x"), buy(), DONE)
    grant = agent.gateway.grant(tenant="acme", capabilities=["news:read", "orders", "orders:*", "*"])
    assert codes(go(agent, grant=grant)) == ["ok", "capability"]
    assert desk.orders == []


def test_a_grant_serves_one_tenant_and_one_agent(desk):
    agent = desk.agent(buy(), DONE)
    wanted = {"capabilities": ["orders:write"]}
    assert codes(go(agent, grant=agent.gateway.grant(tenant="other", **wanted))) == ["grant_tenant"]
    assert codes(go(agent, grant=agent.copy(name="clerk").gateway.grant(tenant="acme", **wanted))) == ["grant_agent"]


def test_a_token_that_is_not_genuine_grants_nothing_even_after_a_resume(desk):
    agent = desk.agent(RuntimeError("down"))
    foreign = Desk().agent().gateway.grant(tenant="acme", capabilities=["orders:write"])
    unsigned = jwt.encode(jwt.decode(foreign, options={"verify_signature": False}), None, "none")
    for token in (foreign, unsigned, "", "nonsense"):
        run = again(desk.agent(buy(), DONE), go(agent, grant=token))
        assert codes(run) == ["grant_invalid"]


def test_a_grant_can_expire_or_be_revoked_in_the_middle_of_a_run(desk):
    def after(action):
        return lambda request: (action(), buy())[1]

    grant = desk.agent().gateway.grant(tenant="acme", capabilities=["orders:write"], seconds=60)
    assert codes(desk.run(buy(), after(lambda: desk.clock.advance(60)), grant=grant)) == ["ok", "grant_expired"]
    gateway = desk.agent().gateway
    grant = gateway.grant(tenant="acme", capabilities=["orders:write"])
    revoking = after(lambda: gateway.revoke(grant, tenant="acme"))
    assert codes(desk.run(buy(), revoking, grant=grant)) == ["ok", "grant_revoked"]


def test_a_resume_renews_a_default_grant_without_widening_it(desk):
    run = go(desk.agent(RuntimeError("down"), tools=[desk.news]))
    desk.clock.advance(86_400)
    assert codes(again(desk.agent(call("news", topic="x"), buy(), DONE), run)) == ["ok", "capability"]


def test_a_resume_never_trades_a_given_grant_for_a_default_one(desk):
    agent, working = desk.agent(RuntimeError("down")), desk.agent(buy(), DONE)
    grant = agent.gateway.grant(tenant="acme", capabilities=["orders:write"], seconds=5)
    first, second = go(agent, grant=grant), go(agent, grant=grant)
    desk.clock.advance(10)
    assert codes(again(working, first)) == ["grant_expired"]
    fresh = agent.gateway.grant(tenant="acme", capabilities=["orders:write"])
    assert codes(again(working, second, grant=fresh)) == ["ok"]


def test_a_default_grant_is_revoked_by_its_trace_id(desk):
    run = go(desk.agent(RuntimeError("down")))
    agent = desk.agent(buy(), DONE)
    agent.gateway.revoke(run.trace_id, tenant="acme")
    assert codes(again(agent, run)) == ["grant_revoked"]


def test_an_outside_issuer_signs_grants(desk):
    key = Ed25519PrivateKey.generate()
    agent = desk.agent(buy(), DONE, grant_key=key.public_key())
    token = sign_grant(key, tenant="acme", agent="trader", capabilities=["orders:write"])
    assert codes(go(agent, grant=token)) == ["ok"]
    with pytest.raises(Refused, match="outside issuer"):
        agent.gateway.grant(tenant="acme", capabilities=[])
    with pytest.raises(Refused, match="not an Ed25519"):
        go(agent.copy(grant_key="nonsense"), grant=token)


def test_a_read_only_run_cannot_write(desk):
    assert codes(desk.run(buy(), call("news", topic="x"), read_only=True)) == ["read_only", "ok"]
    assert desk.orders == []


# Arguments


@pytest.mark.parametrize(
    "arguments",
    [
        '{"symbol": "A", "cents": 5, "admin": true}',
        '{"symbol": "A", "cents": 5, "idempotency_key": "mine"}',
        '{"field_0": "A", "field_1": 5}',
        '{"symbol": "A", "cents": 5, "field_1": 9}',
        '{"symbol": "A"}',
        '{"symbol": "A", "cents": "5"}',
        '{"symbol": "A", "cents": 5.5}',
        '{"symbol": "A", "cents": true}',
        '{"symbol": "A", "cents": NaN}',
        '{"symbol": "A", "cents": -5}',
        '{"symbol": "A", "cents": 1000000000000000000000000000000}',
        '{"symbol": "\\ud800", "cents": 5}',
        "[]",
        "{",
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_bad_arguments_are_denied(desk, arguments):
    assert codes(desk.run(raw_call("order", arguments))) == ["invalid_arguments"]
    assert desk.orders == []


def test_a_made_up_tool_is_denied_and_the_model_is_told(desk):
    agent = desk.agent([call("Order"), call("order "), buy()], DONE)
    assert codes(go(agent)) == ["unknown_tool", "unknown_tool", "ok"]
    assert [each.role for each in agent.model.shown].count("tool") == 3


class Address(BaseModel):
    country: Literal["FR", "DE"]
    street: str


def test_tools_get_typed_values_and_policy_sees_the_same(desk):
    got = []

    @tool(capability="pay", effect="write", totals={"paid": "amount"})
    def pay(amount: Decimal, to: Address, on: date, json: list[str], memo: str | None = None) -> None:
        got.append((amount, to, on, json, memo))

    policy = """permit(principal, action, resource) when {
        context.totals.paid.run.lessThanOrEqual(decimal("0.3")) && context.args.to.country == "FR"
        && context.args.on < datetime("2026-02-01") && !context.args.json.contains("x")
        && !(context.args has memo) };"""
    usual = {"amount": 0.1, "to": {"country": "FR", "street": "Rue de l'Été"}, "on": "2026-01-31", "json": ["a"]}
    changes = [{}, {"amount": "0.2"}, {"amount": 0, "on": "2026-02-01"}, {"amount": 0, "memo": "m"}, {}]
    changes += [{"amount": "0.00001"}, {"amount": "1e999999"}, {"to": {**usual["to"], "extra": 1}}]
    run = go(desk.agent(*(call("pay", **usual | each) for each in changes), DONE, tools=[pay], policy=policy))
    assert codes(run) == ["ok", "ok", *["policy"] * 3, *["invalid_arguments"] * 3]
    assert got[0] == (Decimal("0.1"), Address(**usual["to"]), date(2026, 1, 31), ["a"], None)


def test_a_decimal_keeps_digits_that_a_float_would_lose(desk):
    @tool(capability="pay", effect="write", trusted=True)
    def pay(amount: Decimal) -> Decimal:
        return amount

    run = go(desk.agent(raw_call("pay", '{"amount": 1234567890123456789.01}'), DONE, tools=[pay]))
    assert json.loads(run.calls[0].result) == "1234567890123456789.01"


def test_constraints_in_hints_are_kept(desk):
    @tool(capability="pay", effect="write")
    def pay(cents: Annotated[int, Field(gt=0)], tip: int = Field(default=3, le=5)) -> int:
        return cents + tip

    run = go(desk.agent(call("pay", cents=0), call("pay", cents=1, tip=9), call("pay", cents=1), DONE, tools=[pay]))
    assert (codes(run), run.calls[2].result) == (["invalid_arguments", "invalid_arguments", "ok"], "4")


def test_a_tool_that_cannot_be_checked_is_refused_when_it_is_made():
    def untyped(x): ...
    def starred(**more: int): ...
    def floating(dollars: float): ...

    def lazy():
        yield

    for function, extra, words in [
        (lazy, {}, "generator"),
        (untyped, {}, "type hint"),
        (starred, {}, "type hint"),
        (floating, {"totals": {"spent": "dollars"}}, "never a float"),
        (floating, {"effect": "Write"}, "'read' or 'write'"),
    ]:
        with pytest.raises(Refused, match=words):
            tool(**{"capability": "c", "effect": "write", **extra})(function)


@given(st.text(), st.text(max_size=5))
def test_whatever_a_model_proposes_is_answered(arguments, name):
    desk = Desk()
    run = desk.run([raw_call("order", arguments), raw_call(name, arguments)])
    assert (run.status, [each.status for each in run.calls], desk.orders) == ("finished", ["denied"] * 2, [])


# Policy


def test_with_no_policy_reads_pass_and_writes_ask(desk):
    run = go(desk.agent(call("news", topic="x"), buy(), DONE, policy=None))
    assert (run.status, codes(run), desk.orders) == ("waiting", ["ok", "waiting"], [])


def test_a_rule_for_a_group_that_has_no_tools_is_no_mistake(desk):
    policy = PERMIT + 'forbid(principal, action in Action::"reads", resource);'
    assert codes(go(desk.agent(buy(), DONE, tools=[desk.order], policy=policy))) == ["ok"]
    assert go(desk.agent(DONE, tools=[], policy=policy)).status == "finished"


def test_an_empty_policy_denies_everything(desk):
    assert codes(go(desk.agent(call("news", topic="x"), DONE, policy=""))) == ["policy"]


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ('permit(principal, action == Action::"order", resource) when { context.args.cent < 5 };', "cent"),
        ('permit(principal, action == Action::"ordr", resource);', "ordr"),
        ("permit(principal, action, resource) when { context.totals.spend.day < 5 };", "spend"),
        ("forbid(principal, action, resource) when { context.args has cent };", "none of its tools has"),
        ('forbid(principal, action == Action::"writes", resource);', "applicable action"),
        ('forbid(principal, action in [Action::"write"], resource);', "write"),
        ("@aks permit(principal, action, resource);", "@aks"),
        ("@ask forbid(principal, action, resource);", "on a permit"),
        ("forbid(principal == ?principal, action, resource);", "template"),
        ("permit(principal", "not valid Cedar"),
        ("policy.cedar", "Path"),
    ],
)
def test_a_mistaken_policy_is_refused_at_the_start(desk, policy, words):
    with pytest.raises(Refused, match=words):
        desk.agent(policy=policy)


def test_a_rule_on_an_argument_that_cedar_cannot_see_is_refused_even_behind_has(desk):
    @tool(capability="pay", effect="write")
    def pay(cents: float, city: Literal["Zürich", "Bern"]) -> None: ...

    rule = "forbid(principal, action, resource) when { context.args has cents && context.args.cents > 5 };"
    with pytest.raises(Refused, match="a float"):
        desk.agent(tools=[pay, desk.order], policy=PERMIT + rule)
    policy = 'permit(principal, action, resource) when { context.args.city == "Zürich" };'
    assert codes(go(desk.agent(call("pay", cents=0.5, city="Zürich"), DONE, tools=[pay], policy=policy))) == ["ok"]


def test_a_forbid_that_overflows_denies(desk):
    policy = PERMIT + 'forbid(principal, action == Action::"order", resource) when { context.args.cents * 100 > 9999 };'
    run = go(desk.agent(buy(2**62), buy(2**63), buy(5), DONE, policy=policy))
    assert (codes(run), desk.orders) == (["policy_error", "invalid_arguments", "ok"], [("ACME", 5)])


def test_an_error_inside_the_gateway_denies(desk, monkeypatch):
    monkeypatch.setattr(Policy, "decide", lambda *_: 1 / 0)
    assert (codes(desk.run(buy())), desk.orders) == (["gateway_error"], [])


@pytest.mark.parametrize("symbol", ["EVIL ", " EVIL", "ЕVIL", "EVIL\u200b", "EVIL\n", "ＥVIL"])
def test_look_alikes_cannot_pass_a_denylist(desk, symbol):
    policy = PERMIT + 'forbid(principal, action == Action::"order", resource) when { context.args.symbol == "EVIL" };'
    assert codes(go(desk.agent(buy(symbol=symbol), DONE, policy=policy))) == ["invalid_identifier"]


def test_only_what_the_policy_compares_is_held_to_ascii(desk):
    @tool(capability="mail", effect="write")
    def mail(to: str, subject: str, body: FreeText) -> None: ...

    policy = """permit(principal, action, resource)
        when { context.args.to like "*@acme.test" } unless { context.args.body like "*password*" };"""
    script = [call("mail", to="a@acme.test", subject="Été", body=body) for body in ("très\nbien ", "é password")]
    assert codes(go(desk.agent(*script, DONE, tools=[mail], policy=policy))) == ["ok", "policy"]


def test_policy_sees_the_untrusted_sources_that_were_read(desk):
    policy = PERMIT + 'forbid(principal, action in Action::"writes", resource) unless { context.untrusted.isEmpty() };'
    agent = desk.agent(buy(), buy(), call("news", topic="broken"), buy(), DONE, policy=policy)
    assert codes(go(agent)) == ["ok", "ok", "ValueError", "policy"]
    assert codes(go(agent, documents=["Hello."]))[0] == codes(go(agent, notes=["Hello."]))[0] == "policy"


def test_policy_sees_the_real_time_and_not_as_of(desk):
    policy = """permit(principal, action, resource) when { context.now >= datetime("2026-01-01") && context.hour == 12
        && context.weekday == 4 && context.tenant == "acme" && context.user == "zoë" && resource == Tenant::"acme" };"""
    agent = desk.agent(buy(), DONE, policy=policy)
    assert codes(go(agent, as_of="2020-01-01", user="zoë")) == ["ok"]
    desk.clock.advance(3600)
    assert codes(go(agent, user="zoë")) == ["policy"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_file_reads_the_same_however_it_was_saved(desk, tmp_path, encoding):
    text = f'// Règles du marché\r\n{PERMIT}\r\n@reason("Fermé.") forbid(principal, action, resource);'
    (tmp_path / "p.cedar").write_bytes(text.encode(encoding))
    assert go(desk.agent(buy(), DONE, policy=tmp_path / "p.cedar")).calls[0].message == "Fermé."


# Totals


def test_twenty_orders_of_9000_cannot_pass_a_cap_of_100000(desk):
    run = go(desk.agent([buy(9000)] * 20, DONE, policy=CAP))
    assert codes(run) == ["ok"] * 11 + ["policy"] * 9
    assert run.calls[-1].rule == "cap"


def test_a_daily_total_spans_runs_but_not_tenants_or_days(desk):
    agent = desk.agent(buy(60_000), DONE, policy=CAP)
    assert [codes(go(agent, tenant=each)) for each in ("acme", "acme", "other")] == [["ok"], ["policy"], ["ok"]]
    desk.clock.advance(12 * 3600)
    assert codes(go(agent)) == ["ok"]


def test_what_a_tool_says_it_did_not_spend_is_given_back(desk):
    run = go(desk.agent(buy(100_000, "CLOSED"), buy(100_000), buy(1), DONE, policy=CAP))
    assert codes(run) == ["tool_error", "ok", "policy"]
    assert "The market is closed." in run.calls[0].shown


def test_a_total_can_count_calls_or_be_worked_out(desk):
    @tool(capability="buy", effect="write", totals={"orders": 1, "spent": lambda args: args["units"] * args["cents"]})
    def bulk(units: int, cents: int) -> None: ...

    policy = CAP + "forbid(principal, action, resource) when { context.totals.orders.month > 2 };"
    script = [call("bulk", units=units, cents=1000) for units in (101, 50, 1, 1)]
    assert codes(go(desk.agent(*script, DONE, tools=[bulk], policy=policy))) == ["policy", "ok", "ok", "policy"]


# Approvals


@pytest.fixture
def waiting(desk):
    agent = desk.agent(buy(5000), buy(5000), DONE, policy=ASK)
    run = go(agent, user="alice")
    assert (run.status, desk.orders) == ("waiting", [])
    return agent, run, {**desk.place, "clock": desk.clock}


def test_an_approval_serves_its_own_call_once(desk, waiting):
    agent, run, place = waiting
    assert again(agent, run).approval == run.approval
    approve(run.approval, by="bob", **place)
    assert go(agent).status == "waiting"
    later = again(agent, run)
    assert (codes(later), desk.orders) == (["ok", "waiting"], [("ACME", 5000)])
    assert {each.id: each.status for each in approvals(decided=True, **place)}[run.approval] == "used"
    with pytest.raises(Refused, match="is used"):
        approve(run.approval, by="bob", **place)


@pytest.mark.parametrize("by", ["alice", "ALICE", "ａlice", "trader", "alice "])
def test_the_requester_cannot_approve(waiting, by):
    _, run, place = waiting
    with pytest.raises(Refused, match="cannot"):
        approve(run.approval, by=by, **place)


def test_another_tenant_cannot_see_an_approval(desk, waiting):
    agent, run, place = waiting
    go(agent, tenant="other")
    with pytest.raises(Refused, match="no approval"):
        approve(run.approval, by="bob", **place | {"tenant": "other"})


def test_a_refusal_reaches_the_model_even_if_the_policy_has_since_relaxed(desk, waiting):
    _, run, place = waiting
    approve(run.approval, by="bob", **place)
    refuse(run.approval, by="bob", note="Too large.", **place)
    first = again(desk.agent(buy(5000), DONE), run).calls[0]
    assert (first.code, "Too large." in first.shown, desk.orders) == ("approval_refused", True, [])


def test_an_approval_expires_before_or_after_it_is_granted(desk, waiting):
    agent, run, place = waiting
    other = go(agent)
    approve(run.approval, by="bob", **place)
    desk.clock.advance(24 * 3600)
    with pytest.raises(Refused, match="expired"):
        approve(other.approval, by="bob", **place)
    assert codes(again(agent, run))[0] == codes(again(agent, other))[0] == "approval_expired"


def test_policy_is_checked_again_when_an_approved_call_runs(desk, waiting):
    agent, run, place = waiting
    approve(run.approval, by="bob", **place)
    desk.run(buy(99_000))
    assert codes(again(agent.copy(policy=ASK + CAP), run))[0] == "policy"
    assert desk.orders == [("ACME", 99_000)]


def test_an_approval_does_not_cover_a_default_that_has_changed(desk):
    def paying(default):
        @tool(capability="pay", effect="write")
        def pay(cents: int = default) -> None: ...

        return desk.agent(call("pay"), DONE, tools=[pay], policy=None)

    run = go(paying(5))
    approve(run.approval, by="bob", clock=desk.clock, **desk.place)
    assert codes(again(paying(5000), run)) == ["approval_mismatch"]


def test_an_approval_holds_when_another_process_lists_a_set_in_another_order(tmp_path):
    code = """
from evh.agent import *; from evh.testing import *
@tool(capability="c", effect="write")
def tag(names: set[str]) -> None: ...
agent = Agent("a", model=ScriptedModel([call("tag", names=list("abcdefgh")), say("Done.")]), tools=[tag], store="j.db")
if agent.store.tenants():
    [asked] = approvals(store="j.db")
    approve(asked.id, by="bob", store="j.db")
    print(agent.resume_sync(asked.trace_id, tenant="t").calls[0].status)
else:
    agent.run_sync("Tag.", tenant="t")"""
    printed = [
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert printed == [b"", b"ok\n"]


# Execution


def test_a_write_that_raised_is_unknown_and_is_not_repeated(desk):
    agent = desk.agent([buy(symbol="LOST"), buy()], DONE)
    run = go(agent)
    assert (run.status, again(agent, run).status, len(desk.orders)) == ("unknown", "unknown", 1)
    resolve(run.trace_id, happened=True, by="bob", result="order 81", **desk.place)
    run = again(agent, run)
    assert (run.status, run.calls[0].shown, desk.orders) == ("finished", "order 81", [("LOST", 500), ("ACME", 500)])


def test_a_write_that_did_not_happen_is_made_again_with_the_same_key_and_counted_once(desk):
    agent = desk.agent(buy(100_000, "LOST"), DONE, policy=CAP)
    run = go(agent)
    assert codes(go(agent)) == ["policy"]
    resolve(run.trace_id, happened=False, by="bob", **desk.place)
    assert again(agent, run).status == "unknown"
    assert desk.keys == [f"{run.trace_id}-1"] * 2


@pytest.mark.parametrize("style", ["sync", "async"])
def test_a_time_out_fails_a_read_and_leaves_a_write_unknown(desk, style):
    over = threading.Event()

    async def sleeping() -> None:
        await asyncio.sleep(30)

    def stuck() -> None:
        over.wait(30)

    function = stuck if style == "sync" else sleeping
    tools = [tool(capability="c", effect=each, name=each, timeout=0.02)(function) for each in ("read", "write")]
    run = go(desk.agent(call("read"), call("write"), DONE, tools=tools))
    over.set()
    assert [(each.status, each.code) for each in run.calls] == [("error", "timeout"), ("unknown", "timeout")]


@pytest.mark.parametrize(
    ("answer", "statuses", "tries"),
    [(True, ["finished"] * 2, 1), (False, ["unknown", "finished"], 2), (None, ["unknown"] * 2, 1)],
)
def test_a_tools_own_check_settles_an_unknown_outcome(desk, answer, statuses, tries):
    keys, checked = [], []

    @tool(capability="c", effect="write", check=lambda key: checked.append(key) or answer)
    def send(idempotency_key: str) -> None:
        keys.append(idempotency_key)
        if len(keys) == 1:
            raise OSError

    agent = desk.agent(call("send"), DONE, tools=[send])
    run = go(agent)
    assert ([run.status, again(agent, run).status], len(keys), set(checked)) == (statuses, tries, set(keys))


def test_a_check_is_not_believed_while_the_timed_out_write_still_runs(desk):
    release, sent = threading.Event(), []

    @tool(capability="c", effect="write", timeout=0.2, check=lambda key: bool(sent))
    def send() -> None:
        release.wait(30)
        sent.append(1)

    agent = desk.agent(call("send"), DONE, tools=[send])
    run = go(agent)
    assert again(agent, run).status == "unknown"
    with pytest.raises(Refused, match="still running"):
        resolve(run.trace_id, happened=False, by="bob", **desk.place)
    release.set()
    while not sent:
        time.sleep(0.01)
    assert (again(agent, run).status, sent) == ("finished", [1])


def test_the_text_of_an_unexpected_error_is_kept_from_the_model(desk):
    failed = desk.run(call("news", topic="broken")).calls[0]
    assert failed.message == "the feed is down"
    assert "feed" not in failed.shown


@pytest.mark.parametrize("value", [None, "\ud800", {"a": {1, 2}}, b"\xff", object(), float("nan"), {"k": "\udfff"}])
def test_any_result_of_a_write_is_recorded(desk, value):
    @tool(capability="c", effect="write")
    def act() -> object:
        return value

    assert codes(go(desk.agent(call("act"), DONE, tools=[act]))) == ["ok"]


def test_two_tools_cannot_share_a_name_and_a_bare_function_is_no_tool(desk):
    for tools, words in [([desk.order, desk.order], "Two tools"), ([print], "not a tool")]:
        with pytest.raises(Refused, match=words):
            Gateway("g", tools=tools, store=":memory:")
