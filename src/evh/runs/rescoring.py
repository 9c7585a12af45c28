"""Scoring a run again. Its arm is never called."""

from collections.abc import Sequence

from msgspec.structs import replace

from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.values import as_list
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import CallSettings
from evh.runs.config import one_config, with_scorer
from evh.runs.cost_cap import Budget, one_budget
from evh.runs.cost_estimate import CostEstimate, estimate_judges
from evh.runs.run import Result, Run, current_scoring, find_run
from evh.runs.run_scores import RunScores, make_scorer
from evh.runs.scorecard import Scorecard, read_scorecard, update_scorecard
from evh.runs.scores import open_judges, rescore_free, score_run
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
        judge: str | Sequence[str] | None = None,
        scorer: str | None = None,
        extract: str | Sequence[str] | None = None,
        decision: str | None = None,
        settings: CallSettings,
        project: ProjectLike = None,
    ) -> None:
        self._project = project = Project.find(project)
        self._dataset, self._run = find_run(project, run, dataset)
        self._settings, self._primary_flags = settings, (scorer, extract, decision)
        self._config = one_config(project, config, self._run.arm).config if config else None
        self._adapter = Adapter.today(project, self._adapter_path())
        self._judges_of_like = _judges_of(find_run(project, like, self._dataset)[1], project) if like else []
        self._scorecard = self._change(read_scorecard(self._dataset, labels=labels, project=project))
        for spec in self._scorecard.scorers:
            if spec.name not in self._scorecard.code:
                make_scorer(spec, None)  # One that cannot work is refused before a judge is paid.
        named = [*(self._config or self._run.config).scorers, *self._judges_of_like]
        self._judges = {spec.name for spec in named if spec.model}
        self._judges.update(as_list(scorer), self._known_judges(as_list(judge)))

    def _adapter_path(self) -> str | None:
        if self._config:
            return self._config.adapter
        holder = current_scoring(self._project, self._run) or self._run
        return holder.adapter.path if holder.adapter else None

    def _known_judges(self, names: list[str]) -> list[str]:
        known = [spec.name for spec in self._scorecard.scorers if spec.model]
        for name in names:
            if name not in known:
                where = f"the scorecard of {self._dataset.name!r}"
                raise unknown("judge", name, known, where, "It has none. Add one with: evh scorecard --file FILE")
        return names

    def _change(self, scorecard: Scorecard) -> Scorecard:
        """What this rescore makes of the dataset's scorecard."""
        if self._config:
            scorecard = scorecard.joined_by(self._config.scorers, self._adapter)
        missing = [spec for spec in self._judges_of_like if scorecard.scorer(spec.name) is None]
        scorecard = scorecard.joined_by(missing, None)
        if adapter := self._adapter:  # An adapter that scores for every arm is taken as it is today.
            edited = [name for name, source in scorecard.code.items() if source.path == adapter.ref.path]
            scorecard = replace(scorecard, code=scorecard.code | dict.fromkeys(edited, adapter.source))
            if scorecard.same is None and adapter.has("same"):
                scorecard = replace(scorecard, same=adapter.ref.path)
        if any(self._primary_flags):
            scorecard = scorecard.with_primary(with_scorer(scorecard.scorers, *self._primary_flags)[0], self._adapter)
        return scorecard

    def forecast(self) -> CostEstimate:
        """What the judges would be asked, and what that could cost."""
        project, run, dataset = self._project, self._run, self._dataset
        scorers = RunScores(project, run, dataset, self._scorecard).scorers
        named = [spec for spec in scorers if spec.name in self._judges]
        labels = self._scorecard.load_labels(project, dataset)
        judges = open_judges(project, named, dataset, labels, run.arm, self._settings)
        outputs = list(run.lines("outputs", Output)) if judges else []
        return estimate_judges(CostEstimate(run.arm, run.dataset.name, run.items), judges.values(), outputs)

    def score(self) -> Result:
        """Score the run. Only then does the scorecard change, so that a refusal leaves it as it was."""
        project, run, dataset = self._project, self._run, self._dataset
        with self._settings.budget:
            scoring = score_run(
                project, run, dataset, self._scorecard, self._adapter, judges=self._judges, settings=self._settings
            )
        in_force = update_scorecard(project, dataset, self._change, f"rescore of {run.arm}")
        rescore_free(project, dataset, in_force)  # Even with no change, as a kill may have cut this short before.
        return Result(run, scoring)


def rescore(
    run: str,
    *,
    dataset: str | None = None,
    labels: str | None = None,
    config: StrPath | None = None,
    like: str | None = None,
    judge: str | Sequence[str] | None = None,
    scorer: str | None = None,
    extract: str | Sequence[str] | None = None,
    decision: str | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    budget: Budget | None = None,
    fresh: bool = False,
    project: ProjectLike = None,
) -> Result:
    """Score a run again by its dataset's scorecard, without calling its arm.

    A judge is asked only if the run's config or this call names it, and only for replies that the project lacks.

    Args:
        run: A run's id, or an arm for its latest run.
        dataset: The dataset. Default: the only one that has this run.
        labels: Another label set to score against, this once.
        config: A config, as it is today. Its scorers join the scorecard, and its adapter becomes the run's.
        like: A run whose judges are to be asked about this one too.
        judge: The scorecard's judges to ask, by name.
        scorer: The new primary scorer for every arm: a type, or the name of one on the scorecard.
        extract: Regular expressions that single out the answer for the primary scorer, tried in order.
        decision: The path to the part of a structured output that the primary scorer reads.
        concurrency: Calls to a judge at once.
        max_cost: The most that the judges may spend, in US dollars.
        budget: A cap that is shared with other work, in place of `max_cost`.
        fresh: Ask the judges again instead of reusing their replies.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The run, and its scoring.

    Raises:
        Refused: A name is unknown, or a scorer cannot work. Nothing is written.
        Stopped: The judges reached `max_cost` or could not go on. The same call resumes.

    Example:
        >>> rescore("candidate", scorer="number").scoring.means["number"].mean  # doctest: +SKIP
        0.9
    """
    return Rescoring(
        run,
        dataset=dataset,
        labels=labels,
        config=config,
        like=like,
        judge=judge,
        scorer=scorer,
        extract=extract,
        decision=decision,
        settings=CallSettings(one_budget(max_cost, budget), concurrency, fresh),
        project=project,
    ).score()


def _judges_of(run: Run, project: Project) -> list[ScorerSpec]:
    """Those that its config names, and those that its last scoring asked."""
    scoring = current_scoring(project, run)
    asked = [spec for spec in scoring.scorers if spec.name in scoring.judges] if scoring else []
    judges = {spec.name: spec for spec in (*asked, *run.config.scorers) if spec.model}
    if not judges:
        hint = "To take a config's scorers, give --config."
        raise Refused(f"The run {run.name} has no judge for --like to take.", hint)
    return list(judges.values())
