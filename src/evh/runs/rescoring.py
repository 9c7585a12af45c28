"""Scoring a run again. Its arm is never called."""

from evh.project import Project, ProjectLike, Refused, StrPath
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import Budget
from evh.runs.config import load_config, with_scorer
from evh.runs.cost_estimate import CostEstimate, estimate_judges
from evh.runs.default_labels import labels_to_score_by
from evh.runs.run import Result, Run, current_scoring, find_run
from evh.runs.scores import borrowed_scorer, default_scorer, open_judges, score_run
from evh.scoring import Output, ScorerSpec


class Rescoring:
    """A rescore that is planned: `forecast` says what its judges would cost, and `score` does it."""

    def __init__(
        self,
        run: str,
        *,
        dataset: str | None = None,
        labels: str | None = None,
        config: StrPath | None = None,
        like: str | None = None,
        scorer: str | None = None,
        extract: str | None = None,
        decision: str | None = None,
        allowed: Budget,
        project: ProjectLike = None,
    ) -> None:
        self._project = project = Project.find(project)
        self._dataset, self._run = find_run(project, run, dataset)
        self._allowed, current = allowed, current_scoring(project, self._run)
        source = load_config(project, config)[1] if config else self._run.config
        scorers, adapter_path, chosen = source.scorers, source.adapter, bool(source.scorers)
        if current and not config:
            scorers, chosen = current.scorers[not current.chosen :], current.chosen
            adapter_path = current.adapter.path if current.adapter else None
        self._adapter = Adapter.today(project, adapter_path)
        default = default_scorer(self._adapter)
        if not chosen:
            default = borrowed_scorer(project, self._dataset, self._run.arm, self._adapter)
        scorers = scorers if chosen else [default, *scorers]
        if like:
            scorers = _with_judges(scorers, _judges_of(project, find_run(project, like, self._dataset)[1]))
        self._scorers = with_scorer(scorers, scorer, extract, decision)
        if not chosen and self._scorers[0].name != default.name:
            self._scorers.remove(default)
        self._chosen = chosen or bool(scorer or extract or decision) or default.type == "adapter"
        labels = labels or (current.labels.name if current and current.labels else None)
        self._labels = labels_to_score_by(project, self._dataset, labels)

    def forecast(self) -> CostEstimate:
        run = self._run
        judges = open_judges(self._project, self._scorers, self._dataset, self._labels, run.arm, self._allowed)
        outputs = list(run.lines("outputs", Output)) if judges else []
        return estimate_judges(CostEstimate(run.arm, run.dataset.name, run.items), judges.values(), outputs)

    def score(self) -> Result:
        given = (self._project, self._run, self._dataset, self._scorers, self._labels, self._adapter)
        return Result(self._run, score_run(*given, allowed=self._allowed, chosen=self._chosen))


def rescore(
    run: str,
    *,
    dataset: str | None = None,
    labels: str | None = None,
    config: StrPath | None = None,
    like: str | None = None,
    scorer: str | None = None,
    extract: str | None = None,
    decision: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    fresh: bool = False,
    project: ProjectLike = None,
) -> Result:
    """Score a run again: on other labels, with a config's scorers, the judges of the run `like`, or today's adapter.

    Only judges are called, and only for replies that the project does not have.
    """
    return Rescoring(
        run,
        dataset=dataset,
        labels=labels,
        config=config,
        like=like,
        scorer=scorer,
        extract=extract,
        decision=decision,
        allowed=Budget(concurrency, max_cost, fresh),
        project=project,
    ).score()


def _judges_of(project: Project, run: Run) -> list[ScorerSpec]:
    if judges := [each for each in (current_scoring(project, run) or run.config).scorers if each.model]:
        return judges
    raise Refused(f"The run {run.name} has no judge for --like to take.", "To take a config's scorers, give --config.")


def _with_judges(scorers: list[ScorerSpec], judges: list[ScorerSpec]) -> list[ScorerSpec]:
    """Where this arm puts its answer stays its own affair: a judge that reads a part reads this run's."""
    taken = [each.reading_as(scorers[0]) if each.reads_a_part else each for each in judges]
    return list({each.name: each for each in (*scorers, *taken)}.values())
