"""pydantic-evals scores recorded outputs and saves its report: pydantic_evals_recorded.py ITEMS REPORT.

These are its fastest settings: an async task, 64 at once, no progress bar.
"""

import json
import os
import sys
from pathlib import Path

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter


async def what_was_recorded(row):
    return row["output"]


def as_case(line):
    row = json.loads(line)
    expected = row.pop("expected")
    return Case(name=row["id"], inputs=row, expected_output=expected)


with open(sys.argv[1]) as lines:
    dataset = Dataset(name="recorded", cases=[as_case(line) for line in lines], evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(what_was_recorded, max_concurrency=64, progress=False)
Path(sys.argv[2]).write_bytes(EvaluationReportAdapter.dump_json(report))
print(report.averages().assertions)
