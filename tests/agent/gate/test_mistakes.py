"""A mistake in using the library is refused by name, before anything has happened."""

import asyncio
import getpass
import json
import time
from collections import deque
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated
from uuid import UUID

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, HttpUrl, PlainSerializer, SecretStr, create_model

from evh.agent import Gateway, approve, replay, resolve, runs, tool, trace
from evh.project import Refused, Stopped
from evh.telemetry import Telemetry

from support.agents import ASK, DONE, Desk, buy, codes


@pytest.fixture
def desk():
    return Desk()


@pytest.mark.parametrize(
    "setting",
    [
        {"capability": ["a", "b"]},
        {"timeout": "5"},
        {"timeout": 0},
        {"timeout": timedelta(seconds=5)},
        {"trusted": "no"},
        {"timeless": 1},
        {"check": True},
        {"totals": ["cents"]},
        {"totals": {"spent": ["cents"]}},
    ],
    ids=str,
)
def test_a_tools_setting_of_the_wrong_kind_is_named(setting):
    def order(cents: int) -> None: ...

    with pytest.raises(Refused, match=next(iter(setting))):
        tool(**{"capability": "c", "effect": "write", **setting})(order)


@pytest.mark.parametrize(
    "setting",
    [
        {"store": None},
        {"policy": ["permit(principal, action, resource);", 5]},
        {"tools": Desk().order},
        {"verifier": lambda attempt: True},
        {"telemetry": True},
        {"approval_seconds": float("inf")},
        {"approval_seconds": None},
        {"approval_seconds": timedelta(hours=1)},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_an_agents_setting_of_the_wrong_kind_is_named(desk, setting):
    with pytest.raises(Refused, match=next(iter(setting))):
        desk.agent(**setting)


def test_a_pattern_that_cannot_mask_is_refused_before_any_run():
    with pytest.raises(Refused, match="regular expression"):
        Telemetry(capture_content=True, redact=["ACC-(\\d+"])


def test_an_agent_with_an_outside_issuer_never_grants_itself(desk):
    agent = desk.agent(buy(), DONE, grant_key=Ed25519PrivateKey.generate().public_key())
    with pytest.raises(Refused, match="outside issuer"):
        agent.run_sync("Buy.", tenant="acme", grant={}.get("X-Grant"))
    assert (desk.orders, list(runs(**desk.place))) == ([], [])


@pytest.mark.parametrize("form", ["Bearer {}", " {}", '"{}"'])
def test_a_token_with_something_around_it_is_not_taken_for_an_id_and_left_good(desk, form):
    gateway = desk.agent().gateway
    with pytest.raises(Refused, match="nothing to revoke"):
        gateway.revoke(form.format(gateway.grant(tenant="acme", capabilities=[])), tenant="acme")


@pytest.mark.parametrize("happened", [None, "false", ""])
def test_only_true_or_false_settles_a_write(desk, happened):
    run = desk.run(buy(symbol="LOST"))
    with pytest.raises(Refused, match="True or False"):
        resolve(run.trace_id, happened=happened, by="bob", **desk.place)


def test_a_run_is_resumed_by_the_short_id_that_listings_show_and_not_by_anything_else(desk):
    run = desk.run(OSError())
    assert desk.agent(DONE).resume_sync(run.trace_id[:12], tenant="acme").answer == "Done."
    for read in (trace, replay):
        with pytest.raises(Refused, match="cannot name a run"):
            read(run, **desk.place)


def test_another_secret_is_refused_before_it_seals_anything(tmp_path, monkeypatch):
    Desk(tmp_path / "journal.db").run()
    monkeypatch.setenv("EVH_SECRET", "set later, on one host")
    with pytest.raises(Refused, match="another secret"):
        Desk(tmp_path / "journal.db").run(buy())
    monkeypatch.delenv("EVH_SECRET")
    assert codes(Desk(tmp_path / "journal.db").run(buy())) == ["ok"]


@pytest.mark.parametrize("error", [KeyError, OSError])
def test_a_user_with_no_login_name_is_asked_for_one(evh, monkeypatch, error):
    def nameless():
        raise error

    desk = Desk("journal.db")
    desk.clock = time.time
    run = desk.agent(buy(5000), policy=ASK).run_sync("Buy.", tenant="acme")
    monkeypatch.setattr(getpass, "getuser", nameless)
    assert "--by" in evh("approvals", "--grant", run.approval, "--store", "journal.db", code=2).err


def taking(hint):
    def send(order) -> None: ...

    send.__annotations__["order"] = list[create_model("Order", field=(hint, ...))]
    return tool(capability="c", effect="write")(send)


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        (Annotated[str, Field(exclude=True)], "excluded"),
        (Annotated[str, Field(exclude_if=bool)], "excluded"),
        (Annotated[int, Field(serialization_alias="other")], "aliases"),
        (Annotated[int, Field(validation_alias="other")], "aliases"),
        (Annotated[int, PlainSerializer(lambda cents: cents // 100)], "serializer"),
        (SecretStr, "Secret"),
        (Iterable[int], "Iterable"),
    ],
)
def test_a_hint_that_would_disguise_an_argument_is_refused_only_if_a_rule_reads_it(desk, hint, message):
    desk.agent(tools=[taking(hint)])
    with pytest.raises(Refused, match=message):
        desk.agent(tools=[taking(hint)], policy="permit(principal, action, resource) when { context.args has order };")


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (Annotated[int, Field(alias="field")], "5"),
        (Sequence[int], "[1]"),
        (deque[int], "[1]"),
        (Path, '"a/b"'),
        (HttpUrl, '"https://example.com/"'),
        (IPv4Address, '"127.0.0.1"'),
        (UUID, f'"{UUID(int=1)}"'),
    ],
)
def test_other_hints_show_an_argument_as_it_was_given(hint, given):
    text = f'{{"order": [{{"field": {given}}}]}}'
    assert taking(hint).validate(text)[1] == json.loads(text)


def test_a_journal_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Stopped, match=r"journal\.db cannot be used"):
        Desk(tmp_path / "file" / "journal.db").run()


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        *(
            ("amount", wrong, 'X.lessThanOrEqual(decimal("100.0"))')
            for wrong in ("X <= 100", "X <= 99.5", "X == 1", 'X <= decimal("1.0")', 'X.lessThan(decimal("1"))')
        ),
        ("day", 'X < "2026-03-01"', 'X < datetime("2026-03-01")'),
        ("day", 'X == "2026-03-01"', 'X < datetime("2026-03-01T09:00:00Z")'),
        ("day", 'X < datetime("1/3/2026")', 'X < datetime("2026-03-01")'),
        ("day", "X - context.now < 30", 'X < context.now.offset(duration("30d"))'),
        ("count", "X == 1", "context.args has X && context.args.X == 1"),
        ("count", "X != null", "context.args has X && context.args.X == 1"),
        ("kind", 'X in ["a", "b"]', '["a", "b"].contains(X)'),
    ],
)
def test_a_rule_that_cedar_refuses_is_shown_a_way_to_write_it_that_works(name, wrong, right):
    @tool(capability="c", effect="write")
    def refund(amount: Decimal, day: date, kind: str, count: int | None = None) -> None: ...

    def gate(condition):
        condition = condition.replace("X", name if "context.args" in condition else f"context.args.{name}")
        policy = f"permit(principal, action, resource) when {{ {condition} }};"
        return Gateway("desk", tools=[refund], policy=policy, store=":memory:")

    with pytest.raises(Refused) as refusal:
        gate(wrong)
    (advice,) = [line for line in refusal.value.hint.splitlines() if not line.startswith("Rules can read")]
    assert right in advice
    gate(right)


def waiting(desk, **settings):
    agent = desk.agent(buy(5000), DONE, policy=ASK, **settings)
    run = agent.run_sync("Buy.", tenant="acme")
    approve(run.approval, by="bob", clock=desk.clock, **desk.place)
    return agent, run.trace_id


def test_a_run_is_revoked_by_its_short_id_and_not_under_a_mistyped_tenant(desk):
    agent, id = waiting(desk)
    with pytest.raises(Refused, match="has no runs"):
        agent.gateway.revoke(id, tenant="acmee")
    agent.gateway.revoke(id[:12], tenant="acme")
    assert codes(agent.resume_sync(id, tenant="acme")) == ["grant_revoked"]


def test_an_async_resume_is_held_to_the_grant_that_it_is_given(desk):
    agent, id = waiting(desk)
    grant = agent.gateway.grant(tenant="acme", capabilities=[])
    assert codes(asyncio.run(agent.resume(id, tenant="acme", grant=grant))) == ["capability"]


def test_an_approval_lasts_as_long_as_the_agent_says(desk):
    agent, id = waiting(desk, approval_seconds=60)
    desk.clock.advance(60)
    assert codes(agent.resume_sync(id, tenant="acme")) == ["approval_expired"]


def test_a_conversation_passes_to_no_other_agent_and_its_user_still_cannot_approve(desk):
    agent, turn = desk.agent(DONE, buy(5000), policy=ASK), {"tenant": "acme", "conversation": "c"}
    agent.run_sync("Hello.", user="alice", **turn)
    with pytest.raises(Refused, match="belongs to the agent 'trader'"):
        agent.copy(name="public").run_sync("What was said?", user="alice", **turn)
    asked = agent.run_sync("Yes.", **turn).approval
    with pytest.raises(Refused, match="cannot approve"):
        approve(asked, by="alice", clock=desk.clock, **desk.place)
