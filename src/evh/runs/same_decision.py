"""The function that says whether two outputs are one decision, where a dataset's scorecard names one."""

from collections.abc import Callable
from typing import Any

from evh.datasets import Dataset
from evh.project import Project
from evh.runs.adapters import Adapter
from evh.runs.run import Run, Scoring, current_scoring
from evh.runs.scorecard import Scorecard

Same = Callable[[Any, Any], Any]


def same_function(project: Project, dataset: Dataset, scorecard: Scorecard) -> Same | None:
    """The `same` of the scorecard's adapter, from the newest copy of that file that a run on the dataset has kept."""
    if scorecard.same is None:
        return None
    runs = [run for run in project.load_all(Run) if run.dataset.name == dataset.name]
    holders: list[Run | Scoring] = [current_scoring(project, run) or run for run in runs]
    copies = [each for each in holders if each.adapter and each.adapter.path == scorecard.same]
    newest = max(copies, key=lambda each: each.created_at, default=None)
    adapter = Adapter.kept(project, newest, newest.adapter) if newest else None
    return adapter.function("same") if adapter and adapter.has("same") else None
