"""A drafted policy passes every call that it was drafted from, and little else."""

from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.agent import TRACED, FreeText, Gateway, MemoryStore, Tool, suggest_policy, tool
from evh.project import Refused
from evh.testing import ManualClock

from support.agents import PERMIT, Desk, buy


@tool(capability="pay", effect="write", trusted=True, totals={"paid": "amount"})
def pay(account: str, amount: Decimal, note: FreeText = "", urgent: bool | None = None) -> None: ...


@tool(capability="mail", effect="write", trusted=True)
def send(to: list[str], path: str) -> None: ...


@tool(capability="admin", effect="write")
def wipe() -> None: ...


def statuses(calls, tools=(pay, send, wipe), store=":memory:", **settings):
    with Gateway("desk", tools=tools, store=store, **settings).open(tenant="acme") as session:
        return [session.call_sync(*each).status for each in calls]


def drafted(calls, tools=(pay, send, wipe)):
    store = MemoryStore()
    statuses(calls, tools, store, mode="shadow")
    return suggest_policy(store=store)


def payment(amount, account="A-1", **more):
    return ("pay", {"account": account, "amount": amount, "note": "as we agreed on the phone", **more})


def test_the_draft_denies_other_tools_values_and_ranges_even_beside_a_policy_that_permits_all():
    found = drafted([payment("10.50"), payment("80", "A-2")])
    assert found.unrestricted == ["pay.note"]
    outside = [("wipe",), payment("20", "A-3"), payment("80.01"), payment("10.49"), payment("20", urgent=True)]
    for policy in (found.policy, [TRACED, found.policy]):
        assert statuses([*outside, payment("20")], policy=policy) == [*["denied"] * 5, "ok"]


def test_a_daily_cap_is_the_busiest_day_with_headroom():
    store, clock = MemoryStore(), ManualClock()
    for payments in (4, 2):
        statuses([payment("10")] * payments, store=store, mode="shadow", clock=clock)
        clock.advance(86_400)
    assert statuses([payment("10")] * 9, policy=suggest_policy(store=store).policy).count("ok") == 6
    assert statuses([payment("10")] * 9, policy=suggest_policy(store=store, headroom=2).policy).count("ok") == 8


def test_many_addresses_or_paths_are_held_to_their_domains_and_folder():
    found = drafted([("send", {"to": [f"p{n}@corp.example"], "path": f"/data/out/{n}/a.txt"}) for n in range(30)])
    tries = [("new@corp.example", "/data/out/b"), ("new@else.example", "/data/out/b"), ("p1@corp.example", "/data/b")]
    calls = [("send", {"to": [to], "path": path}) for to, path in tries]
    assert statuses(calls, policy=found.policy) == ["ok", "denied", "denied"]


def test_a_call_that_was_stopped_does_not_widen_the_draft():
    store = MemoryStore()
    policy = PERMIT + 'forbid(principal, action == Action::"wipe", resource);'
    statuses([payment("1"), ("wipe",)], store=store, policy=policy)
    found = suggest_policy(store=store)
    assert (found.calls, found.what_if.changed, statuses([("wipe",)], policy=found.policy)) == (1, 0, ["denied"])


TEXTS = st.text(max_size=6) | st.sampled_from(['"]; permit', "a\\", "/a/*/b", "/a/../b", "/a/b", "x@y.example"])
FIELDS = {
    "text": ({"type": "string"}, TEXTS),
    "in": ({"type": "integer"}, st.integers(-(2**64), 2**64) | st.integers(-3, 3)),
    'a "b"\n': ({"type": "number"}, st.floats(allow_nan=False, allow_infinity=False) | st.floats(-9, 9)),
    "list": ({"type": "array", "items": {"type": "string"}}, st.lists(TEXTS, max_size=30)),
    "nested": ({"properties": {"on": {"type": "boolean"}}}, st.fixed_dictionaries({}, optional={"on": st.booleans()})),
    "when": ({"type": "string", "format": "date"}, st.dates().map(str)),
    "any": ({}, st.none() | TEXTS | st.integers()),
}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({}, optional={name: each[1] for name, each in FIELDS.items()}), min_size=1))
def test_every_call_that_ran_passes_the_draft(all_arguments):
    schema = {"properties": {name: each[0] for name, each in FIELDS.items()}}
    tools = [Tool(lambda **_: None, name="do", schema=schema, capability="c", effect="write")]
    calls = [("do", each) for each in all_arguments]
    assert set(statuses(calls, tools, policy=drafted(calls, tools).policy)) == {"ok"}


def test_the_command_writes_the_draft_shows_its_what_if_and_says_what_it_trusts(evh):
    desk = Desk("journal.db")
    desk.agent(buy(500), buy(900), policy=None, mode="shadow").run_sync("Trade.", tenant="acme")
    words = ["policy-suggest", "--store", "journal.db", "--out", "policy.cedar"]
    shown = evh(*words).out
    assert shown.startswith(Path("policy.cedar").read_text())
    assert "2 of 2 decisions in 1 run would change" in shown
    assert "trusts whatever these runs did" in shown
    assert "--force" in evh(*words, code=2).err
    assert "day > 2800" in evh(*words, "--force", "--headroom", 2, "--json").json["policy"]


def test_an_unclear_agent_or_one_that_made_no_call_is_refused():
    desk = Desk()
    desk.run()
    with pytest.raises(Refused, match="No call"):
        suggest_policy(**desk.place)
    statuses([], store=desk.store)
    with pytest.raises(Refused, match="one of: desk, trader"):
        suggest_policy(**desk.place)
