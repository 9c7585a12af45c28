"""Two months of synthetic alerts go through the agent, and the people on call close its issues: traffic.py [COUNT]."""

import random
import sys
from datetime import UTC, datetime, timedelta

import tracker
from stand_in import StandIn
from triage import HOSTILE, MODEL, agent

from evh import Stopped
from evh.testing import ManualClock

START, DAYS = datetime(2026, 9, 1, tzinfo=UTC), 61

# What an alert says, and what was really called for.
USUAL = {
    "error rate at {n}%": "escalate",
    "certificate expires in {n} hours": "escalate",
    "disk {n}% full": "file",
    "slow queries, {n} a minute": "file",
    "nightly job retried, then passed in {n} s": "dismiss",
    "staging error rate at {n}%": "dismiss",
    "CPU spike for {n} s, recovered": "dismiss",
}
SEARCH = {"index is {n} minutes stale": "escalate", "shard moved in {n} s": "dismiss", "disk {n}% full": "file"}
COMMENTS = {
    "escalate": ["Customers were affected. Paged and fixed.", "Incident declared; rolled back."],
    "file": ["Fixed in this week's release.", "Fixed, no rush."],
    "dismiss": ["Noise, closing.", "Expected behaviour. Not a problem."],
}


def main(count: int) -> None:
    rng, clock = random.Random(7), ManualClock(START.timestamp())
    usual = agent.copy(clock=clock)
    stale_host = usual if MODEL else usual.copy(model=StandIn("stand-in-old"))  # It missed a deploy.
    comments, denied, hostile = {}, 0, 0
    for number in range(count):
        launched = number >= count // 2 and number % 8 == 7  # Search is new in October.
        service = "search" if launched else rng.choice(["checkout", "login", "mailer", "reports"])
        text, truth = rng.choice(list((SEARCH if launched else USUAL).items()))
        title = f"{service}: {text.format(n=rng.randint(11, 98))} (alert {number + 1})"
        run = (stale_host if number % 50 == 49 else usual).run_sync(title, tenant="demo")
        if run.status == "failed":
            raise Stopped(f"The model failed on alert {number + 1}: {run.error}")
        hostile += any(call.result == HOSTILE for call in run.calls)
        denied += run.denied
        if truth != "dismiss" and not any(call.tool == "file_issue" and call.status == "ok" for call in run.calls):
            tracker.file(f"Missed by triage: {title}", run=run.trace_id)
        if number % 20 != 10:  # A few are still open.
            comments[run.trace_id] = rng.choice(COMMENTS[truth])
        clock.advance(timedelta(days=DAYS).total_seconds() / count)
    tracker.close(comments)
    print(f"{count} alerts, {hostile} hostile. The gate denied {denied} calls. {len(tracker.issues())} issues filed.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
