"""Whether a run still stands for its arm: what it rested on may have been edited since."""

from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from evh.project import Project, Refused
from evh.project.hashing import hash_file
from evh.runs.arms.function import FUNCTION
from evh.runs.config import Config, config_path, one_config
from evh.runs.run import Run, Scoring
from evh.runs.scorecard import Scorecard

Change = Literal["config", "prompt", "adapter", "labels", "readers"]


def changes_since(project: Project, run: Run, scorings: list[Scoring], scorecard: Scorecard) -> list[Change]:
    """What has changed since a run was made and scored. None of the user's code is run."""
    changes: list[Change] = []
    # What production answered stays so, whatever is edited. A function has no file to look at.
    if not run.config.recording and run.config.provider != FUNCTION:
        changes += _config_changes(project, run)
        if _adapter_changed(project, run):
            changes.append("adapter")
    scored_with = {scoring.labels.name for scoring in scorings if scoring.labels}
    if scored_with and scorecard.labels not in scored_with:
        changes.append("labels")
    return changes


def scored_by_old_readers(scorings_by_run: list[list[Scoring]]) -> list[bool]:
    """Which runs were last scored by evh 0.1 and stand beside one that was not. The same answers may differ there."""
    is_old = [bool(scorings) and scorings[-1].format == 1 for scorings in scorings_by_run]
    return [False] * len(is_old) if all(is_old) else is_old


def _config_changes(project: Project, run: Run) -> list[Change]:
    usual = config_path(project, run.arm)
    candidates = [project.root / run.config_file] if run.config_file else [usual, usual.with_suffix(".yml")]
    path = next((each for each in candidates if each.is_file()), None)
    if path is None:
        return []
    try:
        today = one_config(project, path, run.arm).config
    except (Refused, OSError):
        return ["config"]
    then = run.config
    if then.agent:  # An agent's run also records the model and instructions that its code gave.
        today = replace(today, params=then.params, system=today.system or then.system)
    changes: list[Change] = []
    if _settings(today) != _settings(then):
        changes.append("config")
    if (today.system, today.prompt) != (then.system, then.prompt):
        changes.append("prompt")
    return changes


def _settings(config: Config) -> Config:
    return replace(config, system=None, prompt=None, concurrency=None)


def _adapter_changed(project: Project, run: Run) -> bool:
    with suppress(OSError):
        return run.adapter is not None and hash_file(project.root / run.adapter.path) != run.adapter.sha256
    return False
