"""Real processes, killed with SIGKILL at each boundary of a run and of its resume, and racing one another."""

import itertools
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from evh.agent import Agent, Busy, Verdict, approvals, approve, replay, resolve, runs, tool, trace
from evh.agent.journal.chain import TenantStore, keys_of
from evh.project import Refused
from evh.testing import ScriptedModel, call, say

from support import stores
from support.agents import ASK, CAP, DONE, PERMIT, codes
from support.forks import FORK, Effects, die, race, was_killed

opener = stores.store_fixture(stores.SHARED)

POLICY = ASK + "forbid(principal, action, resource) when { context.totals.spent.month > 2000 };"
SCRIPT = [
    call("look"),
    [call("order", name="a", cents=400), call("order", name="b", cents=400)],
    call("order", name="approved", cents=1000),
    say("Wrong."),
    call("order", name="over-the-cap", cents=400),
    call("order", name="c", cents=200),
    call("order", name="past-the-last-step", cents=0),
    DONE,
]


class World:
    """An agent on the shared store whose process dies at the boundary numbered `fatal`."""

    def __init__(self, opener, effects, fatal=None, *, checked=False, max_steps=6):
        self.passed, self.fatal = itertools.count(), fatal

        @tool(capability="look", effect="read")
        def look() -> str:
            self.boundary()
            return "seen"

        def check(key):
            self.boundary()
            return any(line.endswith(key) for line in effects.lines)

        @tool(capability="order", effect="write", totals={"spent": "cents"}, check=check if checked else None)
        def order(name: str, cents: int, idempotency_key: str) -> str:
            self.boundary()
            effects.add(f"{name}:{idempotency_key}")
            self.boundary()
            return "placed"

        store = opener()
        store.transaction = self.around(store.transaction)
        model = ScriptedModel([lambda _, turn=turn: self.boundary() or turn for turn in SCRIPT])
        self.agent = Agent(
            "trader", model=model, tools=[look, order], policy=POLICY, store=store, verifier=self, max_steps=max_steps
        )

    def boundary(self):
        if next(self.passed) == self.fatal:
            die()

    def verify(self, attempt):
        self.boundary()
        return Verdict(False, "Try again.")

    def around(self, transaction):
        @contextmanager
        def fragile(tenant):
            with transaction(tenant):
                yield
                self.boundary()  # Written, and not yet committed.
            self.boundary()

        return fragile


def carry_on(agent, tenant, effects, read_only):
    """Do as an operator would until the run is over. Whoever resumes it has laxer limits than it began with."""
    place = {"tenant": tenant, "store": agent.store}
    begun = next(runs(**place), None)
    if begun is None:
        run = agent.copy(max_steps=6).run_sync("Trade.", tenant=tenant, read_only=read_only)
    else:
        run = agent.resume_sync(begun.trace_id, tenant=tenant)
    while run.status in ("waiting", "unknown"):
        if run.status == "unknown":
            [doubtful] = [each for each in run.calls if each.status == "unknown"]
            happened = any(line.endswith(f"-{doubtful.number}") for line in effects.lines)
            resolve(run.trace_id, happened=happened, by="bob", **place)
        else:
            approve(run.approval, by="bob", **place)
        run = agent.resume_sync(run.trace_id, tenant=tenant)
    return run


def survive(opener, tmp_path, tenant, fatals, *, checked=False, read_only=False):
    """Kill a run at each of these boundaries in turn, finish it, check it, and count the kills."""
    effects = Effects(tmp_path / "effects")

    def work(fatal):
        agent = World(opener, effects, fatal, checked=checked, max_steps=99).agent
        return carry_on(agent, tenant, effects, read_only)

    kills = 0
    for fatal in fatals:
        kills += was_killed(lambda fatal=fatal: work(fatal))
        for begun in runs(tenant=tenant, store=opener()):  # Whatever has happened is on record as done, or in doubt.
            calls = trace(begun.trace_id, tenant=tenant, store=opener()).run.calls
            for line in effects.lines:
                assert calls[int(line.rpartition("-")[2]) - 1].status in ("ok", "running", "unknown")
    run, store = work(None), opener()
    assert [line.partition(":")[0] for line in effects.lines] == ([] if read_only else ["a", "b", "approved", "c"])
    assert codes(run) == ["ok", *(["read_only"] * 5 if read_only else ["ok", "ok", "ok", "policy", "ok"])]
    assert (run.reason, run.steps) == ("max_steps", 6)
    tenant_store = TenantStore(store, tenant, keys_of(store))
    assert sum(map(int, tenant_store.scan("total", str))) == (0 if read_only else 2 * 2000)  # the day's and the month's
    assert replay(run.trace_id, tenant=tenant, store=store).identical
    return kills


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 80), ({"checked": True}, 80), ({"read_only": True}, 40)],
    ids=["settled by a person", "settled by the tool", "read-only"],
)
def test_a_run_survives_a_kill_at_every_boundary_and_another_as_it_resumes(opener, tmp_path, options, least):
    kills = 0
    for first in itertools.count():
        made = survive(opener, tmp_path, f"tenant-{first}", [first, first % 7], **options)
        if not made:
            break
        kills += made
    assert kills >= least


def test_a_resume_returns_unknown_until_a_killed_write_is_settled(opener, tmp_path):
    effects = Effects(tmp_path / "effects")

    @tool(capability="send", effect="write")
    def send() -> None:
        effects.add("sent")
        die()

    def agent():
        return Agent("a", model=ScriptedModel([call("send"), DONE]), tools=[send], policy=PERMIT, store=opener())

    assert was_killed(lambda: agent().run_sync("Send.", tenant="acme"))
    [begun] = runs(tenant="acme", store=opener())
    for _ in range(2):
        assert not was_killed(lambda: agent().resume_sync(begun.trace_id, tenant="acme"))
    assert ([each.status for each in runs(tenant="acme", store=opener())], effects.lines) == (["unknown"], ["sent"])


def trader(opener, effects, script, policy, pause=0.0):
    @tool(capability="order", effect="write", totals={"spent": "cents"})
    def order(cents: int) -> None:
        effects.add(cents)
        time.sleep(pause)

    return Agent("trader", model=ScriptedModel([*script, DONE]), tools=[order], policy=policy, store=opener())


def test_eight_processes_cannot_overspend_one_cap(opener, tmp_path):
    effects = Effects(tmp_path / "effects")

    def spend(_):
        agent = trader(opener, effects, [[call("order", cents=900)] * 30], CAP)
        return codes(agent.run_sync("Buy.", tenant="acme"))

    assert Counter(itertools.chain(*race(spend))) == {"ok": 111, "policy": 129}
    assert len(effects.lines) == 111


def test_eight_processes_cannot_grant_or_use_one_approval_twice(opener, tmp_path):
    effects, script = Effects(tmp_path / "effects"), [call("order", cents=5000)]
    run = trader(opener, effects, script, ASK).run_sync("Buy.", tenant="acme")
    granted = race(lambda number: approve(run.approval, by=f"p{number}", tenant="acme", store=opener()).status)
    assert Counter(each if isinstance(each, str) else type(each) for each in granted) == {"granted": 1, Refused: 7}
    resumed = race(lambda _: trader(opener, effects, script, ASK, 0.1).resume_sync(run.trace_id, tenant="acme").status)
    assert all(each == "finished" or isinstance(each, Busy) for each in resumed)
    assert effects.lines == ["5000"]
    assert [each.status for each in approvals(decided=True, store=opener())] == ["used"]


def test_eight_processes_cannot_drive_one_run_at_once(opener, tmp_path):
    effects, turned_away = Effects(tmp_path / "effects"), FORK.Semaphore(0)
    run = trader(opener, effects, [OSError()], PERMIT).run_sync("Buy.", tenant="acme")

    def once_the_rest_have_tried(request):
        assert all(turned_away.acquire(timeout=30) for _ in range(7))
        return call("order", cents=5)

    def resume(_):
        try:
            agent = trader(opener, effects, [once_the_rest_have_tried], PERMIT)
            return agent.resume_sync(run.trace_id, tenant="acme").status
        except Busy:
            turned_away.release()
            return "busy"

    assert (Counter(race(resume)), effects.lines) == ({"finished": 1, "busy": 7}, ["5"])
