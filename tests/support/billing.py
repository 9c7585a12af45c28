"""A model that bills every request that it takes, and a command that is killed at random under a cap."""

import random
import signal
import time

from support import model_servers as faults
from support.runs import start

CENT_A_CALL = {"max_tokens": 100, "price": {"input": 0, "output": 100}}


class Biller:
    """A script for `ModelServer`. It sometimes refuses for nothing, and sometimes bills in full and never answers."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.tokens = []  # billed, for each request

    @property
    def dollars(self):
        return sum(self.tokens) / 10_000

    def __call__(self, seen):
        luck = self._random.random()
        if luck < 0.1:
            return faults.rate_limited()
        if luck < 0.2:
            self.tokens.append(100)
            return faults.hangs(2) if luck < 0.15 else faults.dropped()
        self.tokens.append(tokens := self._random.choice([100, 100, 60]))
        return faults.says("VERDICT: pass", usage=(10, tokens), delay=self._random.uniform(0, 0.05))


def kill_at_random(words, server, chance):
    """Start a command, and kill it a moment after one of its first requests. False if it ended first."""
    wanted = len(server.requests) + chance.randint(1, 12)
    with start(*words) as process:
        while len(server.requests) < wanted and process.poll() is None:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.03))
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        _, errors = process.communicate()
    assert process.returncode in (0, 3, 130, -signal.SIGINT, -signal.SIGKILL), errors
    return process.returncode not in (0, 3)
