"""The pace against kinds of rate limit, on a clock that jumps instead of waiting."""

import asyncio
import math
import random
import selectors
from collections import Counter, deque

import pytest

from evh.models.pacing import PATIENCE_SECONDS, Pacer


class JumpingClock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += (timeout or 0) + 1e-6
        return []


def token_bucket(rate, size):
    tokens, filled_at = size, 0.0

    def allows(now):
        nonlocal tokens, filled_at
        tokens, filled_at = min(size, tokens + (now - filled_at) * rate), now
        allowed = tokens >= 1
        tokens -= allowed
        return allowed

    return allows


def fixed_window(limit, seconds):
    seen = Counter()

    def allows(now):
        seen[now // seconds] += 1
        return seen[now // seconds] <= limit

    return allows


def sliding_window(limit):
    taken = deque()

    def allows(now):
        while taken and taken[0] < now - 1:
            taken.popleft()
        return len(taken) < limit and not taken.append(now)

    return allows


def simulate(allows, calls, concurrency, latency=0.05, most_in_flight=math.inf):
    """The seconds and the tries that the calls took. Raises TimeoutError if the pacer gives up."""
    clock, chance, jobs, tries = JumpingClock(), random.Random(1), iter(range(calls)), []

    at_work = 0

    async def work(pacer):
        nonlocal at_work
        for _ in jobs:
            while True:
                began = await pacer.begin()
                tries.append(began)
                refused = at_work >= most_in_flight or not allows(clock.now)
                if not refused:
                    at_work += 1
                    await asyncio.sleep(latency * chance.uniform(0.5, 1.5))
                    at_work -= 1
                await asyncio.sleep(0.004 if refused else 0.001)
                pacer.end(began, refused=refused)
                if not refused:
                    break
                if pacer.out_of_patience:
                    raise TimeoutError(clock.now)
                await asyncio.sleep(chance.uniform(1, 1.1))

    async def main():
        pacer = Pacer()
        await asyncio.gather(*(work(pacer) for _ in range(concurrency)))

    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(main())
    return clock.now, len(tries)


@pytest.mark.parametrize("concurrency", [16, 256])
@pytest.mark.parametrize(
    ("limit", "rate"),
    [
        (lambda: token_bucket(50, 50), 50),
        (lambda: token_bucket(50, 5), 50),
        (lambda: token_bucket(3, 10), 3),
        (lambda: token_bucket(150, 150), 150),
        (lambda: fixed_window(50, 1), 50),
        (lambda: fixed_window(500, 60), 500 / 60),
        (lambda: sliding_window(50), 50),
    ],
)
def test_calls_come_close_to_the_limit_without_hammering_it(limit, rate, concurrency):
    seconds, tries = simulate(limit(), 2000, concurrency)
    assert 2000 / seconds > 0.9 * rate
    assert tries < 1.6 * 2000


@pytest.mark.parametrize("concurrency", [16, 256])
@pytest.mark.parametrize("latency", [0.05, 2])
@pytest.mark.parametrize("most", [1, 4, 10])
def test_calls_come_close_to_a_limit_on_the_number_in_flight(most, latency, concurrency):
    calls = 400 * most
    seconds, tries = simulate(lambda now: True, calls, concurrency, latency, most_in_flight=most)
    assert calls / seconds > 0.9 * most / latency
    assert tries < 1.6 * calls + concurrency


def test_the_pace_climbs_back_when_the_limit_lifts():
    limited = token_bucket(5, 5)
    seconds, _ = simulate(lambda now: now > 20 or limited(now), 5000, 64)
    assert seconds < 60


def test_a_server_that_refuses_everything_is_given_up_on_after_the_stated_time():
    with pytest.raises(TimeoutError) as raised:
        simulate(lambda now: False, 100, 16)
    assert raised.value.args[0] == pytest.approx(PATIENCE_SECONDS, abs=2)


def test_a_server_at_work_on_one_slow_call_is_waited_for():
    free_at = [0.0]

    def one_at_a_time(now):
        return now >= free_at[-1] and not free_at.append(now + 200)

    assert simulate(one_at_a_time, 2, 2, latency=400)[0] > 200
