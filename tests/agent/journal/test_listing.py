"""Filtering and searching runs, alike in every store."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.agent import Gateway, approve, refuse, trace, traces
from evh.agent.journal import listing, search
from evh.project import Refused
from evh.testing import call, say

from support import stores
from support.agents import ASK, DONE, PERMIT, Desk, buy

opener = stores.store_fixture(stores.EVERY)

NO_LARGE = PERMIT + '@id("large") forbid(principal, action == Action::"order", resource) when {context.args.cents>999};'
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1" / "journal.sqlite"


def ids(found):
    return [run.trace_id for run in found.runs]


def record(desk, goal, *script, tenant="acme", policy=NO_LARGE, **settings):
    """Runs a minute apart, with tools that keep no totals, so that every store takes them."""
    desk.clock.advance(60)
    order = type(desk.order)(desk.order.function, capability="orders:write", effect="write")
    agent = desk.agent(*script, DONE, policy=policy, tools=[order, desk.news], **settings)
    return agent.run_sync(goal, tenant=tenant).trace_id


def test_every_store_filters_and_searches_alike(opener, monkeypatch):
    monkeypatch.setattr(search, "RUNS_AT_ONCE", 1)  # so that the store's own scan is used too
    desk = Desk(opener())
    small = record(desk, "Buy a little 買い物🙂. Привет.", buy(5, "Straße"), call("news", topic="注文 100%"))
    large = record(desk, "Buy a LOT.", buy(5000), call("news", topic="rates"))
    made_up = record(desk, "Invent.", call("teleport"), tenant="globex")
    shadow = record(desk, "Watch.", buy(5000), mode="shadow")
    began = trace(large, **desk.place).run.started_at
    for wanted, expected in [
        ({}, [shadow, made_up, large, small]),
        ({"verdict": "denied"}, [made_up, large]),
        ({"verdict": "denied", "tenant": "acme"}, [large]),
        ({"verdict": "would-deny"}, [shadow]),
        ({"rule": "large"}, [shadow, large]),
        ({"rule": "unknown_tool"}, [made_up]),
        ({"tool": "teleport"}, []),
        ({"tool": "news"}, [large, small]),
        ({"tool": "news", "verdict": "denied"}, []),
        ({"since": began}, [shadow, made_up, large]),
        ({"until": began.isoformat()}, [small]),
        ({"search": "lot BUY"}, [large]),
        ({"search": "STRAßE"}, [small]),
        ({"search": "注文"}, [small]),
        ({"search": "文"}, [small]),
        ({"search": "買い物🙂"}, [small]),
        ({"search": "ПРИВЕТ"}, [small]),
        ({"search": "100%"}, [small]),
        ({"search": "of rates"}, [large]),
        ({"search": "buy", "verdict": "denied"}, [large]),
        ({"search": small[:12]}, [small]),
        ({"search": "toolset"}, []),
        ({"search": "l_t"}, []),
    ]:
        assert ids(traces(**wanted, store=opener())) == expected, wanted
    found = traces(store=opener())
    assert (found.denied, found.names.tools) == (2, ["news", "order"])


def test_a_call_that_was_asked_about_is_found_so_whatever_became_of_it():
    desk = Desk()
    agent = desk.agent(buy(5000), DONE, policy=ASK)
    granted, refused, waiting = (agent.run_sync("Buy.", tenant="acme") for _ in range(3))
    for decide, run in ((approve, granted), (refuse, refused)):
        decide(run.approval, by="bob", clock=desk.clock, **desk.place)
        agent.resume_sync(run.trace_id, tenant="acme")
    assert set(ids(traces(verdict="asked", rule="big", **desk.place))) == {
        run.trace_id for run in (granted, refused, waiting)
    }
    assert ids(traces(verdict="denied", rule="approval_refused", **desk.place)) == [refused.trace_id]
    assert ids(traces(verdict="allowed", **desk.place)) == [granted.trace_id]


def test_a_journal_of_the_first_release_is_filtered_by_its_events_and_left_as_it_was(tmp_path):
    path = Path(shutil.copy(FORMAT_1, tmp_path))
    every = [trace(each, store=path) for each in ids(traces(store=path))]
    for wanted, is_wanted in [
        ({"verdict": "denied"}, lambda call: call.status == "denied"),
        ({"tool": "file_issue"}, lambda call: call.tool == "file_issue"),
        ({"rule": "reads"}, lambda call: call.rule == "reads"),
    ]:
        expected = [each.run.trace_id for each in every if any(map(is_wanted, each.run.calls))]
        assert expected
        assert ids(traces(**wanted, store=path)) == expected
    assert [each.name for each in tmp_path.iterdir()] == [path.name]
    assert path.read_bytes() == FORMAT_1.read_bytes()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), max_size=14), st.integers(0, 6), st.integers(0, 4))
def test_a_page_is_a_slice_of_the_whole_list_even_among_runs_that_began_together(pauses, offset, limit):
    desk = Desk()
    gateway = Gateway("g", tools=[], store=":memory:", clock=desk.clock)
    for pause in pauses:
        desk.clock.advance(pause // 2)
        with gateway.open(tenant=f"tenant {pause % 2}"):
            pass
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(listing, "SORTED_AT_ONCE", 2)
        page = traces(store=gateway.store, offset=offset, limit=limit)
    assert ids(page) == ids(traces(store=gateway.store, limit=None))[offset : offset + limit]
    assert page.total == len(pauses)


def test_a_search_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(listing, "SEARCH_STOPS_AT", 3)
    desk = Desk()
    newest = [record(desk, "Hello.", say("Hi.")) for _ in range(6)][::-1]
    first, last = (traces(search="hello", limit=2, offset=offset, **desk.place) for offset in (0, 4))
    assert (ids(first), first.total, first.complete) == (newest[:2], 3, False)
    assert (ids(last), last.total, last.complete) == (newest[4:], 6, True)


def test_a_run_whose_head_is_damaged_is_named_and_the_others_are_listed(tmp_path, evh):
    desk = Desk(tmp_path / "journal.db")
    whole, damaged = record(desk, "One."), record(desk, "Two.")
    desk.store.close()
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database, database:
        database.execute("UPDATE evh_runs SET summary = '{' WHERE trace_id = ?", (damaged,))
    found = traces(store=tmp_path / "journal.db")
    assert (ids(found), found.damaged) == ([whole], [damaged])
    assert damaged in evh("traces", "--store", tmp_path / "journal.db", "--search", "nothing").out


@pytest.mark.parametrize(("wanted", "hint"), [({"verdict": "deny"}, "denied"), ({"since": "yesterday"}, "24h")])
def test_a_verdict_or_time_that_cannot_be_is_refused_with_what_to_type(wanted, hint):
    with pytest.raises(Refused, match=hint):
        traces(**wanted, store=":memory:")


def test_the_command_shows_the_calls_that_matched_and_takes_a_time_ago(tmp_path, evh):
    desk, store = Desk(tmp_path / "journal.db"), ("--store", tmp_path / "journal.db")
    desk.agent(buy(5000), DONE, policy=NO_LARGE, clock=time.time).run_sync("Buy.", tenant="acme")
    assert "order denied: large" in evh("traces", "--verdict", "denied", "--since", "1h", *store).out
    assert evh("traces", "--until", "1h", *store).out == "No run matches.\n"
    assert "Known tools: order." in evh("traces", "--tool", "ordr", *store).out
