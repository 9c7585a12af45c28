"""Runs: an arm's outputs on one dataset, and their scores.

Start with `run`, a run on disk, then `running`, which makes one from an arm's `config`. The `call_*` modules ask arms
and judges. `scorecard` says what is measured, and `run_scores` gives a run's scores under it.
"""

from evh.runs.config import Config, load_config
from evh.runs.cost_cap import Budget
from evh.runs.failure_limit import too_many_failures
from evh.runs.recorded_arms import arm_from_capture
from evh.runs.rescoring import rescore
from evh.runs.run import Result, Run, Scoring, find_runs, scorings
from evh.runs.runner import dry_run
from evh.runs.running import run_arm, run_arms
from evh.runs.scorecard import Scorecard, read_scorecard
from evh.runs.scorecard_changes import change_scorecard

__all__ = [
    "Budget",
    "Config",
    "Result",
    "Run",
    "Scorecard",
    "Scoring",
    "arm_from_capture",
    "change_scorecard",
    "dry_run",
    "find_runs",
    "load_config",
    "read_scorecard",
    "rescore",
    "run_arm",
    "run_arms",
    "scorings",
    "too_many_failures",
]
