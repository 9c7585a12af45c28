"""One evaluation of rows in memory, by either tool: in_memory.py evh|pydantic-evals ITEMS COUNT ARMS [again]

Both sides call the same async functions, 64 at once, with no progress bar, and save nothing. With one arm the only
scorer is a match; with two, a function scores each answer as well. It prints the last arm's share of right answers, the
seconds of the call alone, and with `again` those of a second call.
"""

import json
import os
import sys
import time
from itertools import islice

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

tool, items, count, arm_count = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
with open(items) as lines:
    rows = [json.loads(line) for line in islice(lines, count)]
answers = {row["input"]: row.pop("output") for row in rows}


async def old(text):
    return "bug"


async def new(text):
    return answers[text]


def short(output):
    return len(output) < 6


arms = [old, new][-arm_count:]

if tool == "evh":
    from evh import evaluate

    def run():
        scorers = ["match", short][:arm_count]
        options = {"concurrency": 64, "progress": False}
        return evaluate(rows, input="input", expected="expected", arms=arms, scorers=scorers, **options).runs[-1].mean

else:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected, Evaluator

    class Short(Evaluator):
        async def evaluate(self, ctx):
            return short(ctx.output)

    def run():
        cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]) for row in rows]
        dataset = Dataset(name="rows", cases=cases, evaluators=[EqualsExpected(), Short()][:arm_count])
        for arm in arms:
            report = dataset.evaluate_sync(arm, max_concurrency=64, progress=False)
            report.averages()
        return sum(case.assertions["EqualsExpected"].value for case in report.cases) / len(report.cases)


def timed_run():
    start = time.perf_counter()
    return run(), time.perf_counter() - start


share, seconds = timed_run()
print(share, seconds, timed_run()[1] if "again" in sys.argv else "")
