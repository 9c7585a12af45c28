"""Scoring a run. Scores are kept apart from outputs, so scoring again calls no arm."""

from collections.abc import Iterator, Sequence
from os import PathLike

from evh.datasets import Dataset
from evh.labels import Labels, find_labels, reference_labels, sets_on
from evh.project import Project, Refused
from evh.project.errors import listed
from evh.project.manifests import Link
from evh.project.progress import note, progress
from evh.runs.adapters import Adapter
from evh.runs.config import load_config, with_scorer
from evh.runs.layout import Layout
from evh.runs.run import Result, Run, Scoring, find_runs, scorings
from evh.scoring import Output, Score, Scorer, ScorerSpec, parse_scorer
from evh.stats import Estimate, estimate


def default_scorer(adapter: Adapter | None) -> ScorerSpec:
    return parse_scorer("adapter" if adapter and adapter.has("score") else "match", "the default scorer")


def make_scorer(spec: ScorerSpec, adapter: Adapter | None, *, or_whole: bool = False) -> Scorer:
    if spec.type != "adapter":
        return Scorer(spec, or_whole=or_whole)
    if adapter is None:
        raise Refused("The scorer `adapter` needs an adapter with a function `score`.", "Name one in the config.")
    return Scorer(spec, adapter.function("score"), or_whole=or_whole)


def default_labels(project: Project, dataset: Dataset) -> Labels | None:
    """The dataset's reference set, else its only set."""
    if reference := reference_labels(project, dataset):
        note(f"Scoring against the reference set, {reference.name}.")
        return reference
    sets = sets_on(project, dataset)
    sets = [each for each in sets if each.dataset.name == dataset.name] or sets
    if len(sets) == 1:
        note(f"Scoring against the only label set, {sets[0].name}.")
        return Labels(sets, dataset)
    if sets:
        note(f"Several sets label this dataset; choose with --labels: {listed([each.name for each in sets])}.")
    return None


def score_batches(run: Run, dataset: Dataset, scorer: Scorer, labels: Labels | None) -> Iterator[list[Score]]:
    """A score for each of a run's outputs. Nothing is written."""
    positions, column, line = Layout.of(run, dataset).positions, labels.column if labels else None, 0
    with progress(f"Scoring {run.arm}", run.outputs) as task:
        for outputs in run.batches("outputs", Output):
            these = positions[line : line + len(outputs)]
            items = dataset.items_at(these) if scorer.spec.type == "adapter" else None
            yield scorer.score(outputs, column and [column[at] for at in these], items)
            task.done = line = line + len(outputs)


def score_run(
    project: Project,
    run: Run,
    dataset: Dataset,
    scorers: Sequence[ScorerSpec],
    labels: Labels | None,
    adapter: Adapter | None,
) -> Scoring:
    """Score a run and keep the scores, unless those in force are the same."""
    scoring = Scoring(
        name=project.next_name(Scoring, f"{run.name}/scores-"),
        run=run.link(),
        dataset=dataset.link(),
        labels=Link(labels.name, labels.hash) if labels else None,
        scorers=list(scorers) or [default_scorer(adapter)],
        chosen=bool(scorers) or bool(adapter and adapter.has("score")),
        adapter=adapter.ref if adapter else None,
    )
    current = next(reversed(scorings(project, run)), None)
    with project.draft(Scoring, scoring.name) as draft:
        scoring.files = adapter.keep(draft) if adapter else {}
        for spec in scoring.scorers:
            part, values = draft.part(f"scores-{spec.name}"), list[float | None]()
            for batch in score_batches(run, dataset, make_scorer(spec, adapter), labels):
                part.write(batch)
                values += [each.score for each in batch]
            scoring.files[f"scores-{spec.name}"] = [part.finish()]
            scoring.means[spec.name] = _headline(run, dataset, spec, values)
        same = ("labels", "scorers", "chosen", "files")
        if current and all(getattr(current, key) == getattr(scoring, key) for key in same):
            return current
        return draft.commit(scoring)


def _headline(run: Run, dataset: Dataset, spec: ScorerSpec, values: list[float | None]) -> Estimate:
    layout = Layout.of(run, dataset)
    means = layout.means(values)
    if dataset.picked or not layout.whole:
        means = [means[at] for at in dict.fromkeys(layout.positions) if not dataset.keys.picked[at]]
    return estimate(means, bounds=spec.bounds)


def rescore(
    run: str,
    *,
    dataset: str | None = None,
    labels: str | None = None,
    config: str | PathLike[str] | None = None,
    scorer: str | None = None,
    extract: str | None = None,
    decision: str | None = None,
    project: Project | str | PathLike[str] | None = None,
) -> Result:
    """Score a run's outputs again: against other labels, with a config's scorers, or with today's adapter."""
    project = Project.find(project)
    items, (found, *others) = find_runs(project, [run], dataset)
    if others:
        raise Refused("Name one run at a time.")
    current = next(reversed(scorings(project, found)), None)
    scorers, adapter_path = found.config.scorers, found.config.adapter
    if config:
        _, other = load_config(project, config)
        scorers, adapter_path = other.scorers, other.adapter
    elif current:
        scorers = current.scorers if current.chosen else []
        adapter_path = current.adapter.path if current.adapter else None
    adapter = Adapter.today(project, adapter_path)
    labels = labels or (current.labels.name if current and current.labels else None)
    truth = find_labels(project, items, labels) if labels else default_labels(project, items)
    scorers = with_scorer(scorers, scorer, extract, decision, default_scorer(adapter).type)
    return Result(found, score_run(project, found, items, scorers, truth, adapter))
