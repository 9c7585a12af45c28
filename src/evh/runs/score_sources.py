"""Where the scores of each round come from: a finished run, an arm that is called, or recorded answers."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from evh.labels import Labels
from evh.runs.answer_cache import CallSettings
from evh.runs.arms.base import Arm
from evh.runs.call_arm import answer_cache, begin_run, checked_keys, finish_run, questions
from evh.runs.item_index import ItemIndex, mean_of_known
from evh.runs.plan import Plan
from evh.runs.run import JUDGING_EARLY, Run, Stopping
from evh.runs.run_scores import RunScores
from evh.runs.scores import open_judges
from evh.runs.sequential_test import Scores
from evh.scoring import Output

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls

NOT_TO_BE_SCORED = ("unlabelled", "nothing_to_judge")


class FinishedRun:
    """A finished run."""

    is_stored = True
    paid_for = 0

    def __init__(self, name: str, reader: RunScores, labels: Labels | None) -> None:
        self.name = name
        values = reader.values(reader.scorers[0], labels)
        positions = ItemIndex.of(reader.run, reader.dataset).positions
        self._scores = _by_item(positions, values.scores, values.faults)
        self.unbounded = any(not 0 <= score <= 1 for score in values.scores if score is not None)

    def scores(self, positions: Sequence[int]) -> Scores:
        """Its scores for these items."""
        return {position: self._scores[position] for position in positions if position in self._scores}


class NewRun:
    """A run that is being made. Its subclasses say where the answers come from.

    Attributes:
        folder: The run's folder, which must be locked from `begin` until `commit` has returned.
        judge: The primary scorer's calls, if it is a judge.
        items_at_once: How many items keep all its connections busy.
    """

    is_stored = False
    unbounded = False
    paid_for = 0

    def __init__(self, plan: Plan, settings: CallSettings) -> None:
        self.plan, self.name, self._settings = plan, plan.arm, settings
        self.folder = plan.project.folder(Run, plan.run_id)
        self._reader = RunScores(plan.project, plan.describe(), plan.dataset, plan.scorecard)
        self._spec = self._reader.scorers[0]
        judges = open_judges(plan.project, [self._spec], plan.dataset, plan.labels, plan.arm, settings)
        self.judge: JudgeCalls | None = judges.get(self._spec.name)
        self.items_at_once = self.judge.arm.concurrency if self.judge else 1

    def begin(self, stack: ExitStack, order: Sequence[int]) -> None:
        """Be ready to answer for items in this order, until the stack is closed."""

    def scores(self, positions: Sequence[int]) -> Scores:
        """Get the answers to these items, and score them by the primary scorer."""
        outputs = self.answers(positions)
        places = [self.plan.dataset.positions[output.id] for output in outputs]
        if self.judge:
            scored = self.judge.judge_some(outputs, self.folder)
        else:
            scored = self._reader.score_some(self._spec, self.plan.labels, outputs, places)
        found = _by_item(places, [each.score for each in scored], [each.fault for each in scored])
        return dict.fromkeys(set(positions).difference(places)) | found

    def answers(self, positions: Sequence[int]) -> list[Output]:
        """Every try at these items, in their order."""
        raise NotImplementedError

    def commit(self, positions: Sequence[int], stopping: Stopping) -> tuple[Run, int]:
        """Store a run of these items. Give it, and the number of calls that were made to the arm."""
        raise NotImplementedError


class CalledRun(NewRun):
    """An arm that is called."""

    def __init__(self, plan: Plan, arm: Arm, settings: CallSettings) -> None:
        super().__init__(plan, settings)
        self._arm = arm
        self._keys = checked_keys(plan, arm)
        self._cache = answer_cache(plan, self._keys)
        if self._cache.missing:
            arm.prepare()
        self.items_at_once = max(1, (settings.concurrency or arm.concurrency) // plan.repeats)

    def begin(self, stack: ExitStack, order: Sequence[int]) -> None:
        """Be ready to answer for items in this order, until the stack is closed."""
        self._ask = stack.enter_context(begin_run(self.plan, self._arm, self._cache, self._settings))
        # What an interrupted try of this run paid for is in its journal alone, so the run must take it all in.
        tried = self._cache.tried
        places = (place for place, at in enumerate(order, 1) if not tried.isdisjoint(self._keys_at([at])))
        self.paid_for = max(places, default=0) if tried else 0

    def answers(self, positions: Sequence[int]) -> list[Output]:
        """Every try at these items, in their order. Those that are missing are asked for."""
        self._ask(questions(self.plan, self._arm, positions))
        return self._cache.outputs(self._keys_at(positions))

    def commit(self, positions: Sequence[int], stopping: Stopping) -> tuple[Run, int]:
        """Store a run of these items. Give it, and the number of calls that were made to the arm."""
        return finish_run(self.plan, self._cache, self._keys_at(positions), self._settings, stopping), self._cache.calls

    def _keys_at(self, positions: Iterable[int]) -> list[str]:
        repeats = self.plan.repeats
        return [key for at in positions for key in self._keys[at * repeats : (at + 1) * repeats]]


class RecordedRun(NewRun):
    """Answers that were recorded, of which only the judging is paid for."""

    def __init__(self, plan: Plan, outputs: Iterable[Output], settings: CallSettings) -> None:
        super().__init__(plan, settings)
        self._outputs = defaultdict[int, list[Output]](list)
        for output in outputs:
            self._outputs[plan.dataset.positions[output.id]].append(output)

    def answers(self, positions: Sequence[int]) -> list[Output]:
        """Every recorded try at these items, in their order."""
        return [output for position in positions for output in self._outputs.get(position, ())]

    def commit(self, positions: Sequence[int], stopping: Stopping) -> tuple[Run, int]:
        """Store a run of these items. It made no calls."""
        standing = self.plan.standing
        was_judged_now = (self.folder / JUDGING_EARLY).exists()
        if standing and standing.stopping == stopping and not was_judged_now:
            shutil.rmtree(self.folder)
            return standing, 0
        return self.plan.commit(self.answers(positions), stopping=stopping), 0


def _by_item(positions: Sequence[int], scores: Sequence[float | None], faults: Sequence[str | None]) -> Scores:
    """Each item's mean over its tries, as the sheet takes it, from a value for each try."""
    tries = defaultdict[int, list[float | None]](list)
    for position, score in zip(positions, scores, strict=True):
        tries[position].append(score)
    excused = {position for position, fault in zip(positions, faults, strict=True) if fault in NOT_TO_BE_SCORED}
    return {position: mean_of_known(each) for position, each in tries.items() if position not in excused}
