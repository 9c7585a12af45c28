"""An arm's tries against the baseline's, scorer by scorer."""

from collections.abc import Iterator, Sequence
from math import fsum

from evh.project.score_text import score_text
from evh.runs.item_index import mean_of_known
from evh.runs.scorecard import Scorecard
from evh.scoring.spec import check_margin
from evh.stats.tries import Try, exceeds, means_of_tries, shows_loss
from evh.suites.ci.baseline import AcceptedRun, ItemScores
from evh.suites.ci.compare import ACCEPT, BrokenItem, Line, Status
from evh.suites.ci.gated_run import GatedRun
from evh.suites.ci.try_scores import Measure, TryScores, Weighting

ITEMS_SCORED = "items-scored"


def compare_scores(
    suite: str, before: AcceptedRun, tries: list[TryScores], measures: list[Measure], weighting: Weighting, primary: str
) -> list[Line]:
    """A line for the count of scored items, and one for each measure that the baseline has scores of."""
    lines = [_compare_scored(suite, before, tries)]
    for measure in measures:
        if measure.name in before.scores:
            ids = list(before.scores[measure.name])
            new = [[each[measure.name].get(id) for id in ids] for each in tries]
            line_id, old = _line_id(measure.name, primary), before.by_try(measure.name)
            found = [_compare_measure(suite, line_id, measure, ids, old, new, None)]
            if weights := weighting.weights(measure, ids):
                found.insert(0, _compare_measure(suite, line_id, measure, ids, old, new, weights))
            lines.append(next((line for line in found if line.status == "failed"), found[0]))
    return lines


def _compare_scored(suite: str, before: AcceptedRun, tries: list[TryScores]) -> Line:
    counted = {name: before.by_try(name) for name in before.scores}
    old = [sum(len(each[at]) - each[at].count(None) for each in counted.values()) for at in range(before.tries)]
    new = [sum(len(each[name].keys() & items.keys()) for name, items in before.scores.items()) for each in tries]
    lost: dict[str, BrokenItem] = {}
    for name, items in before.scores.items():
        for id, scores in items.items():
            if all(id not in each[name] for each in tries):
                lost.setdefault(id, BrokenItem(id, _mean_of(scores), None))
    items_before = len(before.ids)
    message = f"{items_before - len(lost):,} of the baseline's {items_before:,} items were scored."
    if shows_loss(old, new, margin=0):
        return Line(suite, ITEMS_SCORED, "failed", message, list(lost.values()))
    return Line(suite, ITEMS_SCORED, "passed", message)


def _compare_measure(
    suite: str,
    line_id: str,
    measure: Measure,
    ids: list[str],
    old: Sequence[Try],
    new: Sequence[Try],
    weights: list[float] | None,
) -> Line:
    sign = -1 if measure.lower_is_better else 1
    old_means, new_means = means_of_tries(old, new, weights)
    old_gains, new_gains = [sign * each for each in old_means], [sign * each for each in new_means]
    moves = sorted(_moves(ids, old, new), key=lambda move: sign * _change(move))
    broken = [move for move in moves if sign * _change(move) < 0]
    before, after = fsum(old_means) / len(old_means), fsum(new_means) / len(new_means)
    change = f"From {score_text(before)} to {score_text(after)}" + (", weighted as on the sheet" if weights else "")
    message = f"{change}: {len(broken):,} worse, {len(moves) - len(broken):,} better."
    if shows_loss(old_gains, new_gains, measure.margin):
        in_every_try = f", in each of {len(new)} tries" if len(new) > 1 else ""
        why = f"That is worse by more than the margin of {measure.margin:g}{in_every_try}."
        return Line(suite, line_id, "failed", f"{message} {why}", broken)
    if exceeds(sign * (before - after), measure.margin):
        message += " The variation between tries explains that."
    status: Status = "improved" if exceeds(min(new_gains), max(old_gains) + measure.margin) else "passed"
    return Line(suite, line_id, status, message)


def _moves(ids: list[str], old: Sequence[Try], new: Sequence[Try]) -> Iterator[BrokenItem]:
    """The items whose mean now lies outside all that their old tries gave."""
    for id, old_scores, new_scores in zip(ids, zip(*old, strict=True), zip(*new, strict=True), strict=True):
        known = [score for score in old_scores if score is not None]
        now = mean_of_known(new_scores)
        if now is not None and (exceeds(min(known), now) or exceeds(now, max(known))):
            yield BrokenItem(id, fsum(known) / len(known), now)


def _change(move: BrokenItem) -> float:
    assert move.new is not None
    return move.new - move.old


def describe_new(suite: str, run: GatedRun, accepted: AcceptedRun) -> list[Line]:
    """The lines of a run that has no baseline yet. One that could guard nothing fails."""
    scorecard, lines, can_fail = accepted.scorecard, [], False
    for measure in run.measures(scorecard):
        line_id = _line_id(measure.name, scorecard.primary.name)
        items = accepted.scores.get(measure.name)
        if items is None:
            lines.append(_not_scored(suite, line_id, measure, run, scorecard))
            continue
        values = {score for each in accepted.by_try(measure.name) for score in each if score is not None}
        bounds = _bounds(measure, values)
        check_margin(measure.margin, bounds)
        can_fail |= bounds is None or values != {bounds[measure.lower_is_better]}
        lines.append(Line(suite, line_id, "new", _summary(items, accepted.tries)))
    if not can_fail and all(line.status != "failed" for line in lines):
        problem = "Every item has the worst score, so no later run could fail. Does the config name the right scorer?"
        return [Line(suite, "scores", "failed", problem if accepted.scores else "No item was scored.")]
    return lines


def _not_scored(suite: str, line_id: str, measure: Measure, run: GatedRun, scorecard: Scorecard) -> Line:
    if measure.spec is None:
        return Line(suite, line_id, "failed", f"The scorecard gives {measure.name} a margin, but no answer has one.")
    if run.is_expected(measure.spec, scorecard):
        return Line(suite, line_id, "failed", "No item was scored.")
    return Line(suite, line_id, "noted", "This arm has no such scores, so they are not checked.")


def _bounds(measure: Measure, values: set[float]) -> tuple[float, float] | None:
    if measure.spec is None:
        return None
    is_share = values <= {0, 1} and not measure.lower_is_better
    return measure.spec.bounds or ((0, 1) if is_share else None)


def _summary(items: dict[str, ItemScores], tries: int) -> str:
    mean = fsum(map(_mean_of, items.values())) / len(items)
    summary = f"A mean of {score_text(mean)} on {len(items):,} items."
    if tries == 1:
        return summary
    varying = sum(isinstance(each, list) for each in items.values())
    return f"{summary} In {tries} tries, {f'{varying:,}' if varying else 'none'} of them varied."


def cannot_compare(suite: str) -> Line:
    """The line of a run whose items or labels are not the baseline's."""
    return Line(suite, "scores", "failed", f"Items or labels have changed, so scores cannot be paired. {ACCEPT}")


def _line_id(name: str, primary: str) -> str:
    return "scores" if name == primary else f"scores/{name}"


def _mean_of(scores: ItemScores) -> float:
    return (mean_of_known(scores) or 0.0) if isinstance(scores, list) else scores
