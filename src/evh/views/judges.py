"""What stands beside a judge's mean: how far people agree with it, and the mean corrected by their labels."""

from collections.abc import Sequence

import msgspec

from evh.datasets import find_dataset
from evh.labels import Accepts, Labels, LabelSet, align_labels
from evh.labels.design import item_design
from evh.project import Project
from evh.project.errors import command
from evh.project.values import MISSING
from evh.runs import Result, Run
from evh.runs.item_index import mean_of_known
from evh.runs.scorecard import DEFAULT_SCORER
from evh.scoring import Output, Scorer, ScorerSpec, decision_reader
from evh.scoring.built_in import normalized_text
from evh.stats import Estimate, agreement, prediction_powered
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.sheet_data import Calibration, JudgeNote, Subject

CLOSED_SET = 0.9  # of a run's answers must be labels, or a mismatch may be just another wording


def judge_notes(run_table: RunTable, column: Column, positions: Sequence[int]) -> list[JudgeNote]:
    """For items that the run has, none of them picked."""
    notes = []
    for spec in column.scorers:
        if not spec.model:
            continue
        note = JudgeNote(spec.name, spec.against, is_rival=column.run.is_rival(spec))
        if column.stored(spec, run_table.labels):
            note.calibration = _calibration(run_table, column, spec, positions)
        elif not note.is_rival:
            labels = ("--labels", run_table.labels.name) if run_table.labels and spec.needs_labels else ()
            note.rescore = command("rescore", "--run", column.run.name, "--judge", spec.name, *labels)
        notes.append(note)
    return notes


def notes_on(project: Project, result: Result) -> list[JudgeNote]:
    """For a run alone, as it was just scored."""
    dataset, link = find_dataset(project, result.run.dataset.name), result.scoring.labels
    run_table = RunTable(project, dataset, [result.run], Subject(labels=link.name if link else None))
    held = dict.fromkeys(run_table.columns[0].index.positions)
    return judge_notes(run_table, run_table.columns[0], [at for at in held if not dataset.keys.picked[at]])


def _calibration(run_table: RunTable, column: Column, spec: ScorerSpec, positions: Sequence[int]) -> Calibration | None:
    """From the best set: one that corrects the mean, then one of verdicts, then the largest, then the newest."""
    sets = [people for people in reversed(run_table.sets) if _checks(run_table, people, spec, column.run)]
    found = filter(None, (_against(run_table, column, spec, people, positions) for people in sets))
    return max(found, key=lambda each: (each.corrected is not None, each.of_verdicts, each.items), default=None)


def _checks(run_table: RunTable, people: LabelSet, spec: ScorerSpec, run: Run) -> bool:
    """Whether people made a set for this judge. Verdicts that name none count only where there can be no doubt."""
    if people.source != "person":
        return False
    if people.judge:
        return people.judge == spec.name
    if people.verdicts_on and run_table.project.has(Run, people.verdicts_on):
        run = run_table.project.load(Run, people.verdicts_on)
    elif people.verdicts_on or not people.format == run.format == 1:  # In format 1, answers could name no judge.
        return False
    own = [each.name for each in run.config.scorers if each.model]
    return (own or [each.name for each in run_table.scorecard.scorers if each.model]) == [spec.name]


def _against(
    run_table: RunTable, column: Column, spec: ScorerSpec, people: LabelSet, positions: Sequence[int]
) -> Calibration | None:
    of_verdicts = people.verdicts_on is not None
    results = column.score_columns(spec, run_table.labels)
    theirs = _verdicts(run_table, column, spec, people) if of_verdicts else _rightness(run_table, column, spec, people)
    lines = [line for line in column.index.lines_of(positions) if theirs.get(line) is not None]
    lines = [line for line in lines if not results.faults[line]]
    both = [(theirs[line], results.scores[line]) for line in lines]
    if not both:
        return None
    if not of_verdicts:  # An accepted answer says right or wrong, and nothing of the grades between.
        _, best = spec.worst_and_best
        both = [(person == best, judge == best) for person, judge in both]
    design = item_design(run_table.project, run_table.dataset, Labels([people], run_table.dataset))
    weights = design.weights_of([column.index.positions[line] for line in lines], among=positions) if design else None
    agreed = agreement([repr(person) for person, _ in both], [repr(judge) for _, judge in both], weights)
    is_current = people.dataset.name == run_table.dataset.name and None not in theirs.values()  # of these very answers
    corrected = None
    has_fixed_size = column.run.stopping is None  # which the corrected mean's interval takes for granted
    if is_current and has_fixed_size and (people.design or people.random_sample):
        corrected = _corrected(run_table, column, spec, people, theirs, positions)
    is_weighted = len(set(weights or ())) > 1
    return Calibration(people.name, of_verdicts, agreed.items, agreed.agreed, agreed.kappa, corrected, is_weighted)


def _verdicts(run_table: RunTable, column: Column, spec: ScorerSpec, people: LabelSet) -> dict[int, float | None]:
    """People's score for the first try at each item, by line, if they saw a run of this arm.

    A new rubric makes a new run of the same answers, so a verdict holds until the answer changes; then it is None.
    """
    assert people.verdicts_on is not None
    if not run_table.project.has(Run, people.verdicts_on):
        return {}
    seen = run_table.project.load(Run, people.verdicts_on)
    if seen.arm != column.run.arm:
        return {}
    scale = {normalized_text(choice): score for choice, score in spec.verdicts.items()}
    found: dict[int, float | None] = {}
    for position, accepts in enumerate(align_labels(people, column.dataset)):
        if not accepts or len(accepts) > 1 or not column.index.lines(position):
            continue
        if normalized_text(accepts[0]) not in scale:  # They answered another question than the judge now does.
            return {}
        found[column.index.lines(position)[0]] = scale[normalized_text(accepts[0])]
    if seen.name != column.run.name:
        found |= dict.fromkeys(_changed_since(seen, column.run, list(found)))
    return found


def _changed_since(seen: Run, run: Run, lines: list[int]) -> list[int]:
    """Those of a run's lines whose output is not the one that people saw."""
    now = run.take("outputs", lines, Output)
    ids = {output.id for output in now}
    then: dict[str, object] = {}
    for output in seen.lines("outputs", Output):
        if output.id in ids:
            then.setdefault(output.id, output.output)
    return [line for line, output in zip(lines, now, strict=True) if then.get(output.id, MISSING) != output.output]


def _rightness(run_table: RunTable, column: Column, spec: ScorerSpec, people: LabelSet) -> dict[int, float | None]:
    """By line: the best score where the run gave an answer that the set accepts, else the worst."""
    judge_saw_them = spec.reference and run_table.labels and people in run_table.labels.sets
    if spec.against or judge_saw_them:
        return {}
    accepts, positions = align_labels(people, column.dataset), column.index.positions
    lines = [line for line, position in enumerate(positions) if accepts[position]]
    outputs = column.run.take("outputs", lines, Output)
    if not _answers_in_labels(spec, outputs, accepts):
        return {}
    match = Scorer(DEFAULT_SCORER.reading_as(spec))
    scores = match.score(outputs, [accepts[positions[line]] for line in lines])
    ends = spec.worst_and_best
    return {line: ends[each.right] for line, each in zip(lines, scores, strict=True) if each.right is not None}


def _answers_in_labels(spec: ScorerSpec, outputs: list[Output], column: Sequence[Accepts | None]) -> bool:
    read = decision_reader(spec, or_whole=True) or (lambda value: value)
    labels = {normalized_text(read(label)) for accepts in column for label in accepts or ()}
    known = [normalized_text(read(each.output)) in labels for each in outputs if each.status == "ok"]
    return sum(known) >= CLOSED_SET * len(known)


def _corrected(
    run_table: RunTable,
    column: Column,
    spec: ScorerSpec,
    people: LabelSet,
    theirs: dict[int, float | None],
    positions: Sequence[int],
) -> Estimate | None:
    """The mean that people would give the judged items, if every one of those had a chance of being labelled."""
    scores = column.item_scores(spec, run_table.labels)
    judged = {at: scores[at] or 0.0 for at in positions if scores[at] is not None}
    design = item_design(run_table.project, run_table.dataset, Labels([people], run_table.dataset))
    if design and len(design.described(list(judged))) < len(judged):
        return None
    low = min(spec.verdicts.values())
    span = max(spec.verdicts.values()) - low
    by_people = [mean_of_known([theirs.get(line) for line in column.index.lines(at)]) for at in judged]
    found = prediction_powered(
        [(score - low) / span for score in judged.values()],
        [None if score is None else (score - low) / span for score in by_people],
        design=design.whole.take(list(judged)) if design else None,
        clusters=run_table.clusters and [run_table.clusters[at] for at in judged],
    )
    if found is None:
        return None
    return msgspec.structs.replace(found, **{key: low + span * getattr(found, key) for key in ("mean", "low", "high")})
