"""Reading a baseline of format 1, which held one try under one scorer. The file itself is left as it is."""

from contextlib import suppress
from typing import Any

import msgspec

from evh.project import Project, Refused
from evh.runs.adapters import Adapter
from evh.runs.scorecard import Scorecard
from evh.scoring import ScorerSpec
from evh.suites.ci.run_names import arm_of


class _Run(msgspec.Struct):
    scorer: ScorerSpec
    fingerprint: str
    metrics: dict[str, Any]
    items: dict[str, float]
    labels: str | None = None


def upgraded(document: dict[str, Any], project: Project) -> dict[str, Any]:
    """The same baseline, as a file of format 2 would hold it."""
    runs = {}
    for name, run in msgspec.convert(document.get("runs"), dict[str, _Run]).items():
        runs[name] = {
            "scorecard": _scorecard(name, run, project),
            "tries": 1,
            "fingerprint": run.fingerprint,
            "metrics": run.metrics,
            "scores": {run.scorer.name: run.items},
        }
    return document | {"format": 2, "runs": runs}


def _scorecard(name: str, run: _Run, project: Project) -> Scorecard:
    """Format 1 kept no copy of an adapter's `score`, and used the config's of the day."""
    code = {}
    if run.scorer.type == "adapter":
        with suppress(Refused):  # The check names a missing config when it comes to run it.
            config = arm_of(project, name).config
            if adapter := Adapter.today(project, config.adapter):
                code[run.scorer.name] = adapter.source
    return Scorecard(labels=run.labels, named_scorers=[run.scorer], code=code)
