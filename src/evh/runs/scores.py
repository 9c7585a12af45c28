"""Scoring a run. Scores are kept apart from outputs, so scoring again calls no arm."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import msgspec

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project, Refused
from evh.project.folder import Draft
from evh.project.manifests import Link
from evh.project.progress import note, progress
from evh.project.versions import next_version
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import Budget, run_lock
from evh.runs.item_index import ItemIndex
from evh.runs.run import Run, Scoring, current_scoring, find_runs
from evh.scoring import Output, Score, Scorer, ScorerSpec, parse_scorer
from evh.scoring.built_in import MEASURES
from evh.stats import Estimate, estimate

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls


def default_scorer(adapter: Adapter | None) -> ScorerSpec:
    return parse_scorer("adapter" if adapter and adapter.has("score") else "match", "the default scorer")


def borrowed_scorer(project: Project, dataset: Dataset, arm: str, adapter: Adapter | None) -> ScorerSpec:
    """For an arm that names none: the scorer that the sheet will compare it under, so that a run has one mean."""
    default = default_scorer(adapter)
    others = (current_scoring(project, run) for run in find_runs(project, [], dataset)[1] if run.arm != arm)
    lead = None if default.type == "adapter" else next((each for each in others if each and each.chosen), None)
    if lead is None or (spec := lead.scorers[0]).type not in MEASURES or spec == default:
        return default
    if not spec.needs_labels:  # A check of form would pass an arm that is wrong on every item.
        return default
    note(f"Scoring as {lead.run.name} is scored, since {arm} names no scorer.")
    return spec.lent()


def make_scorer(spec: ScorerSpec, adapter: Adapter | None, *, run: Run | None = None) -> Scorer:
    if spec.type != "adapter":
        return Scorer(spec, is_rival=bool(run and run.is_rival(spec)))
    if adapter is None:
        raise Refused("The scorer `adapter` needs an adapter with a function `score`.", "Name one in the config.")
    return Scorer(spec, adapter.function("score"))


def score_batches(run: Run, dataset: Dataset, scorer: Scorer, labels: Labels | None) -> Iterator[list[Score]]:
    """A score for each of a run's outputs. Nothing is written."""
    batches = _score_batches(run, dataset, scorer, labels)
    if scorer.spec.bounds:
        return batches
    scores = list(chain.from_iterable(batches))
    if not all(0 <= each.score <= 1 for each in scores if each.score is not None):
        for each in scores:  # On a scale whose ends no one gave, no score is known to be the best.
            each.right = each.right if each.fault else None
    return iter([scores])


def _score_batches(run: Run, dataset: Dataset, scorer: Scorer, labels: Labels | None) -> Iterator[list[Score]]:
    positions, column, line = ItemIndex.of(run, dataset).positions, labels.column if labels else None, 0
    with progress(f"Scoring {run.arm}", run.outputs) as task:
        for outputs in run.batches("outputs", Output):
            these = positions[line : line + len(outputs)]
            items = dataset.items_at(these) if scorer.spec.type == "adapter" else None
            yield scorer.score(outputs, column and [column[at] for at in these], items)
            task.done = line = line + len(outputs)


def open_judges(
    project: Project,
    scorers: Sequence[ScorerSpec],
    dataset: Dataset,
    labels: Labels | None,
    arm: str,
    allowed: Budget,
) -> dict[str, "JudgeCalls"]:
    if not (specs := [spec for spec in scorers if spec.model]):
        return {}
    from evh.runs.call_judge import JudgeCalls

    return {spec.name: JudgeCalls(project, spec, dataset, labels, arm, allowed) for spec in specs}


def score_run(
    project: Project,
    run: Run,
    dataset: Dataset,
    scorers: Sequence[ScorerSpec],
    labels: Labels | None,
    adapter: Adapter | None,
    *,
    allowed: Budget | None = None,
    chosen: bool,
) -> Scoring:
    """Score a run and keep the scores, unless those in force are the same. Without `allowed`, no judge is asked."""
    judges = open_judges(project, scorers, dataset, labels, run.arm, allowed) if allowed else {}
    with run_lock(run.folder):
        version = next_version(project, Scoring, f"{run.name}/scores-")
        scoring = Scoring(
            name=version.name,
            parents=version.parents,
            run=run.link(),
            dataset=dataset.link(),
            labels=Link(labels.name, labels.hash) if labels else None,
            scorers=list(scorers),
            chosen=chosen,
            adapter=adapter.ref if adapter else None,
        )
        plain = {spec.name: make_scorer(spec, adapter, run=run) for spec in scoring.scorers}
        with project.draft(Scoring, scoring.name) as draft:
            scoring.files = adapter.keep(draft) if adapter else {}
            for name, scorer in plain.items():
                judge = judges.get(name)
                batches = [_judge(draft, scoring, run, judge)] if judge else score_batches(run, dataset, scorer, labels)
                scoring.means[name] = _headline(run, dataset, scorer.spec, _keep(draft, scoring, name, batches))
            current, same = current_scoring(project, run), ("labels", "scorers", "chosen", "files")
            unchanged = current and all(getattr(current, key) == getattr(scoring, key) for key in same)
            scoring = current if current and unchanged else draft.commit(scoring)
    if judges:
        from evh.runs.call_judge import clear_journals

        clear_journals(project, scoring)
    return scoring


def _judge(draft: Draft, scoring: Scoring, run: Run, judge: "JudgeCalls") -> list[Score]:
    """Keep a judge's replies, and pin its `against` to the run that the name stood for."""
    scores, replies, judged = judge.judge(run)
    spec, role = judge.spec, f"replies-{judge.spec.name}"
    scoring.files[role], scoring.judges[spec.name] = draft.write(role, replies), judged
    if judged.against:
        scoring.scorers[scoring.scorers.index(spec)] = msgspec.structs.replace(spec, against=judged.against.name)
    return scores


def _keep(draft: Draft, scoring: Scoring, name: str, batches: Iterable[list[Score]]) -> list[float | None]:
    part, values = draft.part(f"scores-{name}"), list[float | None]()
    for batch in batches:
        part.write(batch)
        values += [each.score for each in batch]
    scoring.files[f"scores-{name}"] = [part.finish()]
    return values


def _headline(run: Run, dataset: Dataset, spec: ScorerSpec, values: list[float | None]) -> Estimate:
    layout = ItemIndex.of(run, dataset)
    means = layout.means(values)
    if dataset.picked or run.partial:
        positions = dict.fromkeys(layout.positions) if run.partial else range(dataset.items)
        means = [means[at] for at in positions if not dataset.keys.picked[at]]
    return mean_score(run, spec, means)


def mean_score(
    run: Run, spec: ScorerSpec, scores: Sequence[float | None], clusters: Sequence[Hashable] | None = None
) -> Estimate:
    """A run's ties with itself under a pairwise judge are certain, so they have no interval."""
    mean = estimate(scores, clusters=clusters, bounds=spec.bounds)
    return msgspec.structs.replace(mean, low=None, high=None) if run.is_rival(spec) else mean
