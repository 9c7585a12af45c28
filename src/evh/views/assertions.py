"""What fails a test, in words that say where to look: the arm, the scorer, the figures and the worst items."""

from collections.abc import Iterator, Mapping, Sequence

from evh.datasets.dataset import short_id
from evh.project import Refused
from evh.project.errors import unknown
from evh.project.values import as_text
from evh.runs.scorecard import checked_margin
from evh.scoring.outputs import FAILURES, UNREADABLE
from evh.stats.tries import exceeds
from evh.views.formatting import Numbers, count, kinds, line, score_text
from evh.views.sheet_data import Measure, RunFigures, ScoreFigures, Sheet
from evh.views.tries import Tries

WORST_ITEMS = 5
LARGE_LOSS = 0.1  # of the scale. With no margin, a larger loss fails even if the items are too few for a verdict.
CELL = 70  # characters of an input or an answer

Margins = float | Mapping[str, float] | None  # one for every scorer, or by name

_NOT_TO_BE_SCORED = ("unlabelled", "nothing_to_judge")
_COMPLETE = "Run it without `until_decided`, which pays for nothing twice."


def margins_by_name(sheet: Sheet, tries: Tries, given: Margins) -> dict[str, float]:
    """The margins that were given, checked. A single one holds for every scorer."""
    bounds = {spec.name: spec.bounds for spec in tries.scorecard.scorers}
    if given is None:
        return {}
    named = dict(given) if isinstance(given, Mapping) else dict.fromkeys(bounds, given)
    measures = {measure.name: measure for measure in sheet.measures}
    for name, margin in named.items():
        if name not in measures:
            raise unknown("scorer", name, measures, "the sheet")
        checked_margin(margin, bounds.get(name) or ((0, 1) if measures[name].has_range else None))
    return named


def losses(sheet: Sheet, tries: Tries, margin: Margins) -> Iterator[str]:
    """A paragraph for each arm and scorer on which the arm is worse than the baseline, or could be for all we know."""
    if len(sheet.runs) < 2:
        hint = 'Give two arms, or compare with a file: assert_no_worse(baseline="baseline.json")'
        raise Refused("The sheet has no second arm to compare.", hint)
    baseline, *others = sheet.runs
    if not any(figures.scored for run in sheet.runs for figures in _by_scorer(sheet, run)):
        raise Refused("Nothing is scored, so no arm could be worse.", "Give `expected`, or a scorer that needs none.")
    given = margins_by_name(sheet, tries, margin)
    for run in others:
        for measure in sheet.measures:
            allowed = given.get(measure.name, measure.margin)
            if measure.kind != "scorer" and allowed is None:
                continue
            problem = _loss(baseline, run, measure, allowed)
            if problem is None and allowed is None:
                problem = _large_loss(baseline, run, measure, tries.scorecard.known_scorer(measure.name).bounds)
            if problem:
                yield "\n".join([problem, *_worst_losses(tries, baseline.name, run.name, measure)])


def _by_scorer(sheet: Sheet, run: RunFigures) -> list[ScoreFigures]:
    return [run.scores[measure.name] for measure in sheet.measures if measure.kind == "scorer"]


def _loss(baseline: RunFigures, run: RunFigures, measure: Measure, margin: float | None) -> str | None:
    before, after, numbers = baseline.scores[measure.name], run.scores[measure.name], Numbers.of(measure)
    sign = 1 if measure.lower_is_better else -1
    loss = sign * (after.difference or 0)
    bound = after.difference_high if measure.lower_is_better else after.difference_low
    is_within_margin = margin is not None and not exceeds(loss if bound is None else sign * bound, margin)
    is_past_margin = margin is not None and exceeds(loss, margin)
    if is_past_margin or (after.verdict in ("worse", "worse_on_most") and not is_within_margin):
        interval = numbers.span(after.difference_low, after.difference_high, "+")
        facts = [
            f"{numbers.mean(after.mean)} against {numbers.mean(before.mean)}",
            f"a change of {numbers.plain(after.difference, '+')}" + (f" ({interval})" if interval else ""),
            *([f"with a margin of {numbers.size(margin)}"] if margin is not None else []),
        ]
        items = f"{count(after.worse or 0, 'item')} got worse and {after.better or 0:,} better."
        return f"{run.name} is worse than {baseline.name} on {measure.name}: {', '.join(facts)}. {items}"
    may_be_worse = f"{run.name} may be worse than {baseline.name} on {measure.name}"
    if margin is not None and after.verdict == "stopped_early" and not is_within_margin:
        return f"{may_be_worse}: a run stopped too early to tell. {_COMPLETE}"
    if margin is not None and after.reason == "unlabelled":
        return f"{may_be_worse}: some kinds of item on which they differ have no label."
    lost = before.scored - (after.pairs or 0)  # items that the baseline has a score for, and this arm has not
    if run.partial:  # What it was never asked is no loss.
        lost = min(lost, after.total - after.scored)
    if lost > 0 and after.verdict == "undecided" and not _stays_within(lost, loss, after, margin, measure):
        items = count(lost, "item")
        return f"{may_be_worse}: it has no score for {items} that {baseline.name} has ({kinds(after.unscored)})."
    return None


def _large_loss(
    baseline: RunFigures, run: RunFigures, measure: Measure, bounds: tuple[float, float] | None
) -> str | None:
    """A handful of items can never give a verdict, and a test that cannot fail would guard nothing."""
    before, after, numbers = baseline.scores[measure.name], run.scores[measure.name], Numbers.of(measure)
    loss = (1 if measure.lower_is_better else -1) * (after.difference or 0)
    lowest, highest = bounds or (0, 1 if measure.has_range else abs(before.mean or 0))
    if not exceeds(loss, LARGE_LOSS * (highest - lowest)):
        return None
    means = f"{numbers.mean(after.mean)} against {numbers.mean(before.mean)}"
    advice = "The items are too few to be sure: add more, or give the `margin` that you accept."
    return f"{run.name} may be far worse than {baseline.name} on {measure.name}: {means}. {advice}"


def _stays_within(lost: int, loss: float, figures: ScoreFigures, margin: float | None, measure: Measure) -> bool:
    """Whether the loss stays within the margin even if each of the `lost` items went from right to wrong."""
    share = figures.unscored_share or lost / ((figures.pairs or 0) + lost)  # The first is weighted.
    return measure.is_share and not exceeds(loss * (1 - share) + share, margin or 0)


def _worst_losses(tries: Tries, baseline: str, arm: str, measure: Measure) -> Iterator[str]:
    if measure.kind != "scorer":
        return
    sign = 1 if measure.lower_is_better else -1
    old, new = (tries.arms[name].item_means(measure.name) for name in (baseline, arm))
    by_position = {}
    for position in tries.in_subset:
        before, after = old[position], new[position]
        if before is not None and not tries.arms[arm].was_spared(position):
            by_position[position] = float("inf") if after is None else sign * (after - before)
    worst = sorted((at for at, loss in by_position.items() if loss > 0), key=lambda at: -by_position[at])
    yield from describe_items(tries, worst, [baseline, arm], measure.name)


def shortfalls(sheet: Sheet, tries: Tries, least: float, scorer: str | None, arm: str | None) -> Iterator[str]:
    """A paragraph for each arm whose mean is below `least`, or would be if its unscored items were all wrong."""
    measures = {measure.name: measure for measure in sheet.measures if measure.kind == "scorer"}
    runs = {run.name: run for run in sheet.runs}
    name = scorer or next(iter(measures))
    if name not in measures:
        raise unknown("scorer", name, measures, "the sheet")
    if arm is not None and arm not in runs:
        raise unknown("arm", arm, runs, "the sheet")
    if not runs or least != least:
        raise Refused("The sheet has no arm." if not runs else "The least score must be a number.")
    if measures[name].lower_is_better:
        raise Refused(f"On {name} a lower score is better, so a least score says nothing.", "Name another `scorer`.")
    bounds = tries.scorecard.known_scorer(name).bounds
    if bounds and least > bounds[1]:
        hint = "The score is in the scorer's own units: 90% right is 0.9."
        raise Refused(f"No arm could reach {least:g}, as {name} goes up to {bounds[1]:g}.", hint)
    lowest = (bounds or (0, 1))[0]
    for run in [runs[arm]] if arm else runs.values():
        if problem := _shortfall(run, measures[name], least, lowest):
            scores = tries.arms[run.name].item_means(name)
            worst = _lowest(tries, run.name, name, scores, least)
            yield "\n".join([problem, *describe_items(tries, worst, [run.name], name)])


def _shortfall(run: RunFigures, measure: Measure, least: float, lowest: float) -> str | None:
    figures, numbers = run.scores[measure.name], Numbers.of(measure)
    if figures.mean is None and figures.scored:
        return f"{run.name} has no mean on {measure.name}, as some kinds of item have no label."
    if figures.mean is None:
        return f"{run.name} has no score on {measure.name}: {kinds(figures.unscored)}."
    interval = numbers.span(figures.low, figures.high)
    scores = f"{run.name} scores {numbers.mean(figures.mean)}{interval and f' ({interval})'} on {measure.name}"
    if exceeds(least, figures.mean):
        return f"{scores}, which is below {numbers.mean(least)}."
    # A run stops when it looks convincing, so its mean flatters it. Only the interval speaks for the unasked items.
    if run.stopping and run.partial and exceeds(least, lowest if figures.low is None else figures.low):
        return f"{scores}, but it stopped too early to show {numbers.mean(least)}. {_COMPLETE}"
    failures = {kind: number for kind, number in figures.unscored.items() if kind not in _NOT_TO_BE_SCORED}
    unscored = min(sum(failures.values()), figures.total - figures.scored)
    share = unscored / (figures.scored + unscored) if figures.unscored_share is None else figures.unscored_share
    at_worst = figures.mean * (1 - share) + lowest * share
    if exceeds(least, at_worst):
        return f"{scores}, but its unscored items could take it below {numbers.mean(least)}: {kinds(failures)}."
    return None


def _lowest(tries: Tries, arm: str, scorer: str, means: Sequence[float | None], least: float) -> list[int]:
    """The positions of the items that failed, and then of those that score below `least`, the lowest first."""
    tried = tries.arms[arm]
    failed, low = [], []
    for position in tries.in_subset:
        mean = means[position]
        if mean is not None and mean < least:
            low.append((mean, position))
        elif any(tried.scores[scorer][at].fault in (*FAILURES, *UNREADABLE) for at in tried.index.lines(position)):
            failed.append(position)
    return failed + [position for _, position in sorted(low)]


def describe_items(tries: Tries, positions: Sequence[int], arms: Sequence[str], scorer: str) -> Iterator[str]:
    """The first few of these items, each with its input, its right answer and what these arms answered."""
    width = max(map(len, ["expected", *arms])) + 1
    for position in positions[:WORST_ITEMS]:
        item = tries.items[position]
        yield f"  {short_id(item.id)}  {line(item.body, CELL)}"
        if (expected := tries.expected(position)) is not None:
            yield f"      {'expected:':{width}} {_short(expected)}"
        for arm in arms:
            yield f"      {f'{arm}:':{width}} {_answer(tries, arm, scorer, position)}"
    if len(positions) > WORST_ITEMS:
        yield f"  and {len(positions) - WORST_ITEMS:,} more"


def _answer(tries: Tries, arm: str, scorer: str, position: int) -> str:
    """Of several tries, one that was not right."""
    tried = tries.arms[arm]
    scores = tried.scores[scorer]
    at = min(tried.index.lines(position), key=lambda at: bool(scores[at].right), default=None)
    if at is None:
        return "(not asked)"
    output, score = tried.outputs[at], scores[at]
    notes = ["unscored" if score.score is None else score_text(score.score), *filter(None, [score.reason])]
    return f"{_short(output.output)}  [{line(': '.join(notes), 2 * CELL)}]".lstrip()


def _short(value: object) -> str:
    return line(as_text(value, sort_keys=False), CELL)
