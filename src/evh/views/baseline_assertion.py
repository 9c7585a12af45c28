"""A sheet's arms against a baseline file, by the rule of `evh check`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from evh.execution.source_hash import source_hash
from evh.project import Project, Refused
from evh.project.errors import command
from evh.runs import Scorecard
from evh.runs.failure_limit import MOST_FAILED
from evh.scoring import ScorerSpec
from evh.stats.tries import BASELINE_TRIES
from evh.suites.ci.baseline import AcceptedRun, Baseline, Settings, read_baseline, write_baseline
from evh.suites.ci.compare import Line
from evh.suites.ci.compare_scores import ITEMS_SCORED, compare_scores
from evh.suites.ci.try_scores import TryScores, Weighting, accept_tries, gated_measures, items_fingerprint, try_scores
from evh.views.assertions import describe_items
from evh.views.tries import Tries

_ACCEPT = "If that is meant, accept it with update=True."


@dataclass(frozen=True)
class BaselineAssertion:
    """What a sheet knows of its arms, and a baseline file.

    Attributes:
        path: The file. It holds each arm as DATASET:ARM.
        dataset: The dataset's name.
        first: The tries that the sheet shows.
        retries: By arm, a function that asks it afresh. A recorded arm has none.
        functions: The scorers that are functions, by name.
        margins: Those that outrank the baseline's own.
    """

    path: Path
    dataset: str
    first: Tries
    retries: Mapping[str, Callable[[], Tries]]
    functions: Mapping[str, object]
    margins: Mapping[str, float]

    def __post_init__(self) -> None:
        for arm, tried in self.first.arms.items():
            if tried.is_partial:
                raise Refused(f"A baseline file is about every item, and {arm} has only some.", "Run it in full.")
            if not tried.is_recorded and arm not in self.retries:
                hint = f"Use the sheet that `evaluate` returns, or: {command('check')}"
                raise Refused(f"The rule may need to ask {arm} again, and this sheet cannot.", hint)

    def losses(self) -> Iterator[str]:
        """A paragraph for each loss. An arm that shows one is asked again, until noise is no explanation."""
        if not self.path.is_file():
            raise Refused(f"There is no baseline at {self.path}.", "Write one with update=True, and commit it.")
        baseline = self._read()
        for arm in self.first.arms:
            before = baseline.runs.get(f"{self.dataset}:{arm}")
            if before is None:
                yield f"{self.path} has no arm {arm} on {self.dataset}. {_ACCEPT}"
            elif problem := self._why_not_comparable(before):
                yield f"{arm} cannot be compared with its baseline: {problem}. {_ACCEPT}"
            else:
                yield from self._losses_of(arm, before, baseline.settings)

    def _losses_of(self, arm: str, before: AcceptedRun, settings: Settings) -> Iterator[str]:
        scorecard = before.scorecard.with_margins({**self.first.scorecard.margins, **self.margins})
        measures = gated_measures(scorecard, settings.margin)
        weighting = Weighting(self.first.keys, self.first.item_design, self.first.label_design)
        most_tries = weighting.most_tries(before) if arm in self.retries else 1
        tries = [_scores(self.first, arm, scorecard)]
        while True:
            lines = compare_scores(arm, before, tries, measures, weighting, primary="")
            failed = [line for line in lines if line.status == "failed"]
            if not failed or len(tries) == most_tries:
                break
            tries.append(_scores(self.retries[arm](), arm, scorecard))
        for line in failed:
            yield self._describe(arm, line)

    def _describe(self, arm: str, line: Line) -> str:
        name = line.id.removeprefix("scores/")
        if line.id == ITEMS_SCORED:
            name, heading = self.first.scorecard.primary.name, f"{arm} has fewer scores than its baseline."
        else:
            heading = f"{arm} is worse than its baseline on {name}."
        position_of = {id: position for position, id in enumerate(self.first.keys.ids)}
        worst = [position_of[item.id] for item in line.items] if name in self.first.arms[arm].scores else []
        return "\n".join([f"{heading} {line.message}", *describe_items(self.first, worst, [arm], name)])

    def _why_not_comparable(self, before: AcceptedRun) -> str | None:
        if before.fingerprint != items_fingerprint(before.ids, self.first.keys, self.first.labels):
            return "items or their right answers have changed"
        today = self._scorecard()
        for spec in before.scorecard.scorers:
            now = today.scorer(spec.name)
            if spec.name in before.scores and (now is None or _settings(now) != _settings(spec)):
                return f"the scorer {spec.name} {'has changed' if now else 'is gone'}"
        return None

    def update(self) -> None:
        """Accept today's scores. Each arm that can be asked is tried five times, to measure how much it varies."""
        baseline = self._read() if self.path.exists() else Baseline(settings=Settings(suites=()), cases={}, runs={})
        if baseline.settings.suites or baseline.settings.agents or baseline.settings.runs:
            raise Refused(f"{self.path} belongs to `evh check`.", "Update it with that, or name another file.")
        scorecard = self._scorecard().with_margins(self.margins)
        for arm in self.first.arms:
            tries = [_scores(self.first, arm, scorecard)]
            self._check_can_guard(arm, tries[0])
            for _ in range(BASELINE_TRIES - 1 if arm in self.retries else 0):
                tries.append(_scores(self.retries[arm](), arm, scorecard))
            baseline.runs[f"{self.dataset}:{arm}"] = accept_tries(tries, self.first.keys, self.first.labels, scorecard)
        write_baseline(self.path, baseline)

    def _check_can_guard(self, arm: str, scores: TryScores) -> None:
        hint = "A baseline made of that would guard nothing."
        for name, by_output in self.first.arms[arm].scores.items():
            failures = sum(score.fault in ("failed", "scorer_failed") for score in by_output)
            if failures > MOST_FAILED * len(by_output) or not scores[name]:
                raise Refused(f"Too few of the answers of {arm} have a score on {name}.", hint)
        can_fall = [
            spec.lower_wins or set(scores[spec.name].values()) != {(spec.bounds or (0, 1))[0]}
            for spec in self.first.scorecard.scorers
        ]
        if not any(can_fall):
            raise Refused(f"Every answer of {arm} has the worst score.", hint)

    def _read(self) -> Baseline:
        return read_baseline(self.path, Project(self.path.parent))

    def _scorecard(self) -> Scorecard:
        """Today's, with each function named by its source, which is the same on every machine."""
        scorecard = self.first.scorecard
        scorers = [
            replace(spec, code=source_hash(self.functions.get(spec.name))) if spec.code else spec
            for spec in scorecard.named_scorers
        ]
        return replace(scorecard, named_scorers=scorers, version=None, baseline=None, cluster_by=None)


def _scores(tries: Tries, arm: str, scorecard: Scorecard) -> TryScores:
    tried = tries.arms[arm]
    return try_scores(tried.scores, tried.outputs, tried.index, tries.keys, scorecard)


def _settings(spec: ScorerSpec) -> tuple[object, ...]:
    return spec.measure, spec.path, spec.extract
