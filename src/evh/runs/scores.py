"""Scoring a run by a scorecard, and keeping the result. Scores lie apart from outputs, so this calls no arm."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from evh.datasets import Dataset
from evh.labels import Labels
from evh.project import Project
from evh.project.folder import Draft
from evh.project.manifests import Link
from evh.project.versions import next_version
from evh.runs.adapters import Adapter
from evh.runs.answer_cache import CallSettings, run_lock
from evh.runs.clusters import item_clusters
from evh.runs.output_columns import write_chunks
from evh.runs.run import Run, Scoring, current_scoring, latest_runs
from evh.runs.run_scores import RunScores
from evh.runs.scorecard import Scorecard
from evh.runs.stored_scores import scores_role, write_scores
from evh.scoring import Output, Score, ScorerSpec
from evh.scoring.functions import is_out_of_reach

if TYPE_CHECKING:
    from evh.runs.call_judge import JudgeCalls

_SAME_SCORING = ("labels", "scorers", "code", "cluster_by", "files")


def open_judges(
    project: Project,
    scorers: Sequence[ScorerSpec],
    dataset: Dataset,
    labels: Labels | None,
    arm: str,
    settings: CallSettings,
) -> dict[str, "JudgeCalls"]:
    """The judges among these scorers, by name. One that could not work is refused, and nothing is called."""
    specs = [spec for spec in scorers if spec.model]
    if not specs:
        return {}
    from evh.runs.call_judge import JudgeCalls

    return {spec.name: JudgeCalls(project, spec, dataset, labels, arm, settings) for spec in specs}


def score_run(
    project: Project,
    run: Run,
    dataset: Dataset,
    scorecard: Scorecard,
    adapter: Adapter | None,
    *,
    judges: Collection[str] = (),
    settings: CallSettings | None = None,
    keep_stored: bool = False,
) -> Scoring:
    """Score a run by every scorer of a scorecard, and keep the scores unless its last scoring is the same.

    Only the `judges` that are named are asked, and none without `settings`. Any other keeps the scores that it gave,
    and with `keep_stored` every scorer does. `adapter` is the run's own, kept for its `same` and `production_ran`.
    """
    reader, labels = RunScores(project, run, dataset, scorecard), scorecard.load_labels(project, dataset)
    item_clusters(dataset, scorecard.cluster_by)  # An unknown field is refused before any judge is paid.
    named = [spec for spec in reader.scorers if spec.name in judges]
    calls = open_judges(project, named, dataset, labels, run.arm, settings) if settings else {}
    with run_lock(run.folder):
        scoring = _new_scoring(project, reader, labels, adapter)
        with project.draft(Scoring, scoring.name) as draft:
            scoring.files = adapter.keep(draft) if adapter else {}
            for spec in reader.scorers:
                if spec.name in calls:
                    batches: Iterable[list[Score]] = [_ask_judge(draft, scoring, run, calls[spec.name])]
                else:
                    batches = _without_calls(draft, scoring, reader, spec, labels, keep_stored)
                values = write_scores(draft, scoring, scores_role(spec.name), batches)
                scoring.means[spec.name] = reader.mean_of(spec, labels, values)
            write_chunks(draft, scoring, reader.output_chunks())
            last = current_scoring(project, run)
            if last and all(getattr(last, key) == getattr(scoring, key) for key in _SAME_SCORING):
                scoring = last
            else:
                draft.commit(scoring)
    if calls:
        from evh.runs.call_judge import clear_journals

        clear_journals(project, scoring)
    return scoring


def rescore_free(project: Project, dataset: Dataset, scorecard: Scorecard) -> list[Run]:
    """Store the scores that each arm's latest run lacks and that cost nothing. Return the runs that gained some.

    No score that a run has is changed, so one that rests on a format 1 scoring waits for an `evh rescore`.
    """
    labels = scorecard.load_labels(project, dataset)
    rescored = []
    for run in latest_runs(project.load_all(Run), dataset).values():
        reader = RunScores(project, run, dataset, scorecard)
        stored = [reader.stored(spec, labels) for spec in reader.scorers if not _cannot_be_redone(spec)]
        if all(stored) or any(each and each.scoring.format == 1 for each in stored):
            continue
        score_run(project, run, dataset, scorecard, kept_adapter(project, reader), keep_stored=True)
        rescored.append(run)
    return rescored


def kept_adapter(project: Project, reader: RunScores) -> Adapter | None:
    """The copy of its adapter that a run was last scored with."""
    holder = reader.scorings[-1] if reader.scorings else reader.run
    return Adapter.kept(project, holder, holder.adapter)


def _new_scoring(project: Project, reader: RunScores, labels: Labels | None, adapter: Adapter | None) -> Scoring:
    name, parents = next_version(project, Scoring, f"{reader.run.name}/scores-")
    return Scoring(
        name=name,
        parents=parents,
        run=reader.run.link(),
        dataset=reader.dataset.link(),
        labels=Link(labels.name, labels.hash) if labels else None,
        scorers=list(reader.scorers),
        adapter=adapter.ref if adapter else None,
        code={scorer: source.sha256 for scorer, source in reader.scorecard.code.items()},
        cluster_by=reader.scorecard.cluster_by,
    )


def _ask_judge(draft: Draft, scoring: Scoring, run: Run, judge: "JudgeCalls") -> list[Score]:
    scores, replies, judged = judge.judge(run)
    role = f"replies-{judge.spec.name}"
    scoring.files[role] = draft.write(role, replies)
    scoring.judges[judge.spec.name] = judged
    return scores


def _cannot_be_redone(spec: ScorerSpec) -> bool:
    """Whether its scores would cost money, or need a function that is not at hand."""
    return bool(spec.model) or is_out_of_reach(spec)


def _without_calls(
    draft: Draft, scoring: Scoring, reader: RunScores, spec: ScorerSpec, labels: Labels | None, keep_stored: bool
) -> Iterable[list[Score]]:
    """Scores that are worked out again, or carried over. A judge's come with its replies."""
    stored = reader.stored(spec, labels) if _cannot_be_redone(spec) or keep_stored else None
    if spec.code and (stored or not is_out_of_reach(spec)):
        scoring.code[spec.name] = spec.code
    if stored is None:
        return reader.score_anew(spec, labels)
    if spec.model:
        role = f"replies-{spec.name}"
        scoring.files[role] = draft.write(role, stored.scoring.lines(f"replies-{stored.name}", Output))
        scoring.judges[spec.name] = stored.scoring.judges[stored.name]
    return stored.table.batches()
