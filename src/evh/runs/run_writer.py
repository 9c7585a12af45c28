"""Storing a run's outputs as they come, so that they need not all be in memory."""

from collections import Counter
from math import fsum

from evh.project.folder import Draft
from evh.runs.adapters import Adapter
from evh.runs.run import Run
from evh.scoring import Output


class RunWriter:
    """Fills in a run's files and counts. Give it outputs in the dataset's order, with all of an item's together."""

    def __init__(self, draft: Draft, run: Run, adapter: Adapter | None) -> None:
        self._draft, self._run, self._adapter = draft, run, adapter
        self._outputs = draft.part("outputs")
        self._statuses, self._models = Counter[str](), Counter[str]()
        self._costs: list[float] | None = []  # None once an answer's cost is unknown
        run.repeats = 1

    def add(self, outputs: list[Output]) -> None:
        """Write the next outputs."""
        run = self._run
        self._outputs.write(outputs)
        run.outputs += len(outputs)
        repeats = 1 + max({output.repeat for output in outputs}, default=0)
        run.repeats = max(run.repeats, repeats)
        run.items += len({output.id for output in outputs}) if repeats > 1 else len(outputs)
        self._statuses.update([output.status for output in outputs])
        self._models.update([output.model for output in outputs if output.model])
        if self._costs is None:
            return
        costs = [output.cost for output in outputs if output.status != "failed"]
        if None in costs:
            self._costs = None
        else:
            self._costs += filter(None, costs)

    def commit(self, unless_like: Run | None = None) -> Run:
        """Finish the run, or return `unless_like` if that has the same outputs.

        The cost leaves failed calls out, and is unknown if they are all that the run has.
        """
        run = self._run
        run.files = {"outputs": [self._outputs.finish()]}
        if unless_like and unless_like.files["outputs"] == run.files["outputs"]:
            return unless_like
        run.statuses = dict(sorted(self._statuses.items()))
        run.models = dict(sorted(self._models.items()))
        run.cost = None if self._costs is None or self._statuses.keys() == {"failed"} else fsum(self._costs)
        if self._adapter:
            run.files |= self._adapter.keep(self._draft)
        return self._draft.commit(run)
