"""The cap against what a server really bills."""

import asyncio
import os
import random
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Stopped
from evh.runs import run_arm
from evh.runs.cost_cap import Budget, read_ledger

from support import model_servers as faults
from support.billing import CENT_A_CALL, Biller, kill_at_random
from support.model_servers import ModelServer, says
from support.runs import config, judge, number_in, squeezed, tickets

RUN = ("run", "--config", "model", "--json")
A_CENT = says("VERDICT: pass", usage=(10, 100))
KILLS = int(os.environ.get("EVH_KILLS", 4))  # The full trial is 100.


def finished():
    return any(Path("data/runs").glob("model-*/scores-*")) and not any(Path("data/runs").glob("*/ledger"))


def test_however_often_it_is_killed_the_bill_never_passes_the_cap(evh):
    tickets(evh, 10 * KILLS)
    biller, chance, cents, kills = Biller(seed=1), random.Random(2), 0, 0
    with ModelServer(biller) as server:
        model = CENT_A_CALL | {"timeout": 0.5, "retries": 1}
        config("model", server.config(**model), scorers=[judge(server, model)], concurrency=4)
        while kills < KILLS and not finished():
            cents += chance.randint(2, 8)  # It rises slowly, so that every start is close to it.
            kills += kill_at_random((*RUN, "--max-cost", cents / 100), server, chance)
            assert biller.dollars <= cents / 100
    print(f"{kills} kills; ${biller.dollars:.2f} billed for {len(server.requests)} requests, under ${cents / 100:.2f}")
    assert kills == KILLS
    assert biller.dollars > 0.4 * cents / 100


@pytest.mark.parametrize(
    ("fault", "left"),
    [
        (faults.hangs(), 0),
        (faults.dropped("during"), 0),
        (faults.server_error(500), 0),
        (faults.rate_limited(), 4),
        (faults.overloaded(), 4),
        (faults.error(400), 4),
    ],
    ids=["time-out", "dropped", "500", "429", "529", "400"],
)
def test_a_try_stays_spent_unless_it_was_turned_away(evh, fault, left):
    tickets(evh, 4)
    with ModelServer(fault) as server:
        config("model", server.config(**CENT_A_CALL, retries=0, timeout=0.3 if fault.delay else 60))
        evh(*RUN, "--max-cost", 0.04, code=3)
        config("model", server.config(**CENT_A_CALL, retries=0))
        server.script, server.requests = A_CENT, []
        evh(*RUN, "--max-cost", 0.04, code=0 if left else 3)
    assert len(server.requests) == left


def test_each_retry_is_reserved(evh):
    tickets(evh, 1)
    with ModelServer(faults.server_error(500)) as server:
        config("model", server.config(**CENT_A_CALL, retries=9))
        assert "$0.0300 is spent" in squeezed(evh(*RUN, "--max-cost", 0.03, code=3).err)
    assert len(server.requests) == 3


def test_trying_failed_calls_again_counts_what_the_arm_and_the_judge_have_spent(evh):
    tickets(evh, 10)
    with ModelServer(lambda seen: A_CENT if number_in(seen.prompt) else faults.server_error(500)) as server:
        config("model", server.config(**CENT_A_CALL, retries=0), scorers=[judge(server, CENT_A_CALL)])
        for code in (0, 0, 0, 3, 3):
            evh(*RUN, "--max-cost", 0.21, code=code)
    assert len(server.requests) == 21


def test_a_finished_run_leaves_no_ledger_and_the_next_has_the_whole_cap(evh):
    tickets(evh, 3)
    with ModelServer(A_CENT) as server:
        config("model", server.config(**CENT_A_CALL), scorers=[judge(server, CENT_A_CALL)])
        for _ in range(2):
            evh(*RUN, "--fresh", "--max-cost", 0.06)
    assert (len(server.requests), list(Path("data/runs").glob("*/ledger"))) == (12, [])


@pytest.mark.parametrize("fresh", [False, True])
def test_several_arms_share_one_cap_across_restarts(evh, fresh):
    tickets(evh, 3)

    def run_both(max_cost):
        with Budget(max_cost) as budget:
            return [run_arm(name, budget=budget, fresh=fresh).calls for name in ("old", "new")], budget.spent

    with ModelServer(A_CENT) as server:
        for name in ("old", "new"):
            config(name, server.config(**CENT_A_CALL), system=name)
        for _ in range(2):
            with pytest.raises(Stopped):
                run_both(0.05)
            assert len(server.requests) == 5
        assert run_both(0.06) == ([0, 1], 0.06)


CENTS = st.integers(0, 5).map(lambda cents: Decimal(cents) / 100)


@given(st.lists(st.lists(st.tuples(CENTS, st.none() | CENTS), max_size=6), max_size=3), st.integers(0, 20))
def test_the_ledger_counts_exactly_what_may_have_been_billed(tmp_path_factory, commands, cap):
    path, billed = tmp_path_factory.mktemp("run") / "ledger" / "arm.jsonl", []

    async def call(ledger, most, cost):
        await ledger.reserve(most)
        billed.append(most if cost is None else min(cost, most))
        await asyncio.sleep(0)
        ledger.settle(most, None if cost is None else min(cost, most))

    async def call_all(ledger, tries):
        ends = await asyncio.gather(*(call(ledger, *each) for each in tries), return_exceptions=True)
        assert all(end is None or isinstance(end, Stopped) for end in ends)

    for tries in commands:
        with Budget(cap / 100).ledger(path) as ledger:
            asyncio.run(call_all(ledger, tries))
    assert read_ledger(path) == sum(billed) <= Decimal(cap) / 100
