"""What qualifies a sheet's figures, in the terminal and on the pages alike."""

from collections.abc import Iterator, Sequence

from evh.datasets.dataset import short_id
from evh.project.errors import command
from evh.runs.run import Stopping, arm_and_steps
from evh.runs.scorecard import range_keyword
from evh.views.basis_remarks import basis_remarks
from evh.views.formatting import FRONTIER, Numbers, count, dollars, judge_lines, kinds, line, metric_line
from evh.views.sheet_data import ChangedSlice, Measure, MoreItems, Picked, RunFigures, ScoreFigures

LONGEST_VALUE = 40  # characters in a slice's name


def remarks(
    runs: Sequence[RunFigures], measures: Sequence[Measure], *, labelled: bool, minus: str = "-"
) -> list[list[str]]:
    """For each run, its remarks. Where there are several scorers, each remark names its own."""
    scorers = [measure for measure in measures if measure.kind == "scorer"]
    found = []
    for run in runs:
        said = list(_on_the_run(run))
        if run.frontier:
            said.insert(0, f"{FRONTIER} no other arm beats it on both {scorers[0].name} and cost, by their means")
        for scorer in scorers:
            numbers, figures = Numbers.of(scorer, minus), run.scores[scorer.name]
            unscored = dict(figures.unscored)
            told_already = run is not runs[0] and unscored.get("unlabelled") == _unlabelled(runs[0], scorer)
            if told_already or not labelled or (figures.basis and figures.basis.labels == "drawn"):
                unscored.pop("unlabelled", None)
            prefix = f"{scorer.name}: " if len(scorers) > 1 else ""
            said += [prefix + remark for remark in _on_a_score(figures, scorer, numbers, unscored)]
            for judge in run.judges:
                if judge.scorer == scorer.name:
                    said += judge_lines(judge, numbers)
        said += _beside_the_scores(run, Numbers.of(scorers[0], minus))
        found.append(said)
    return found


def slice_name(changed: ChangedSlice) -> str:
    """Which items a slice holds, such as `plan: free`."""
    return f"{changed.field}: {line(changed.value, LONGEST_VALUE) or '(none)'}"


def slices_note(tested: int) -> str:
    """What a marked slice means."""
    return (
        f"A verdict here allows for all {count(tested, 'slice')} that were compared. "
        "It says that the arm changed on that slice, not that it changed only there."
    )


def sheet_remarks(runs: Sequence[RunFigures], measures: Sequence[Measure], dataset: str | None) -> list[str]:
    """What holds for all the runs: what they speak for, how far several verdicts hold, and which lack a range.

    With no `dataset`, the advice is for a caller of `evaluate`.
    """
    scorers = [measure for measure in measures if measure.kind == "scorer"]
    said = _on_the_basis(runs, scorers) if runs else []
    if len(runs) < 2:
        return said
    if len(scorers) > 1:
        said.append(
            "The 5% chance of a false verdict holds for each column by itself, over all its arms. "
            f"Some column is more likely than that to have one, so decide by the primary, {scorers[0].name}."
        )
    for scorer in scorers:
        if not scorer.has_range:
            declare = range_keyword(scorer.name)
            if dataset and not scorer.is_function:
                declare = command("scorecard", "--dataset-id", dataset, "--edit", scorer.name, "--range", "LOW", "HIGH")
            said.append(
                f"{scorer.name} has no known range, so its verdicts say which arm won most items, "
                f"and nothing of the mean. To declare one: {declare}"
            )
    return said


def _on_the_basis(runs: Sequence[RunFigures], scorers: Sequence[Measure]) -> list[str]:
    """Each sentence once. One that holds for only some of the scorers names them."""
    widest = max(runs, key=lambda run: run.total)
    names_by_sentence: dict[str, list[str]] = {}
    for scorer in scorers:
        figures = widest.scores[scorer.name]
        has_mean = any(run.scores[scorer.name].mean is not None for run in runs)
        for sentence in basis_remarks(figures.basis, has_mean=has_mean) if figures.basis and figures.scored else ():
            names_by_sentence.setdefault(sentence, []).append(scorer.name)
    said = [
        sentence if len(names) == len(scorers) else f"{', '.join(names)}: {sentence}"
        for sentence, names in names_by_sentence.items()
    ]
    if widest.metrics and widest.basis and (widest.basis.production or widest.basis.labels == "drawn"):
        said.append("Plugins' metrics are not weighted: they describe the scored items alone.")
    return said


def _unlabelled(run: RunFigures, scorer: Measure) -> int | None:
    return run.scores[scorer.name].unscored.get("unlabelled")


def _on_the_run(run: RunFigures) -> Iterator[str]:
    is_kept_as_promoted = run.promoted and run.name == run.run  # It goes by its id beside a later run of its arm.
    if is_kept_as_promoted:
        yield "the promoted run"
    if run.stopping:
        yield _on_the_stop(run.stopping, run.total + run.picked.total)
    elif run.partial:
        yield f"a partial run, of {count(run.total + run.picked.total, 'item')}"
    edited = [change for change in run.stale if change not in ("labels", "readers")]
    _, steps_back = arm_and_steps(run.name)
    if edited and not (steps_back or is_kept_as_promoted):  # Whoever names an earlier run knows that.
        yield f"stale: its {' and '.join(edited)} changed after this run, so run it again"
    if "labels" in run.stale:
        yield "stale: its labels changed after it was scored; these figures use today's"
    if "readers" in run.stale:
        yield "stale: scored by evh 0.1, which read answers less well; `evh rescore` scores it as the others are"


def _on_the_stop(stopping: Stopping, items: int) -> str:
    if not stopping.unasked:
        return "has the stricter test of --until-decided; running it without the flag gives the usual one, for no calls"
    beaten = f", as {stopping.beaten_by} surely beats it" if stopping.beaten_by else ""
    return f"stopped early{beaten}; the figures allow for that, and rest on {count(items, 'random item')}"


def _on_a_score(figures: ScoreFigures, scorer: Measure, numbers: Numbers, unscored: dict[str, int]) -> Iterator[str]:
    if figures.verdict == "undecided" and figures.scored:
        yield f"undecided: {_why_undecided(figures, scorer, numbers)}"
    if figures.verdict == "stopped_early":
        yield "a run stopped too early for this comparison; without --until-decided it is completed"
    if figures.more_items:
        yield more_items_remark(figures.more_items, needs_labels=scorer.reads_labels)
    if figures.verdict == "no_worse" and scorer.margin is not None:
        yield f"shown to lose less than the margin of {numbers.size(scorer.margin)}"
    if figures.bad_answers:
        yield f"counted as wrong: {kinds(figures.bad_answers)}"
    if unscored:
        yield f"unscored: {kinds(unscored)}"
    if example := figures.unscored_example:
        yield f"for example {short_id(example.id)}: {line(example.reason)}"


def more_items_remark(more: MoreItems, *, needs_labels: bool) -> str:
    """What it would take to decide a comparison that is too close."""
    items = count(more.items, "more labelled item" if needs_labels else "more item")
    calls = f", for {count(more.calls, 'call')}" if more.calls else ""
    cost = f" and {dollars(more.cost)}" if more.cost else ""
    return f"if the difference holds, about {items} would decide it{calls}{cost}"


def _why_undecided(figures: ScoreFigures, scorer: Measure, numbers: Numbers) -> str:
    if figures.more_labels:
        return f"labels on about {count(figures.more_labels, 'more disagreement')} would decide it, or make it exact"
    if figures.reason == "unlabelled":
        return "some kinds of item on which it may differ have no label"
    if figures.reason == "unscored" and figures.basis and figures.basis.blank:
        return "the rows left blank, or its unscored items, could overturn the verdict"
    if figures.reason == "unscored":
        return "its unscored items could overturn the verdict"
    if figures.reason == "drift":
        return "so small a change could come from the load at the time of each run"
    if figures.reason == "no_items":
        return "no item is scored in both runs"
    if figures.reason == "few_groups":
        return "the items are too few, or fall in too few groups"
    items = count(figures.pairs or 0, "item")
    if not scorer.has_range:
        return f"neither arm won clearly more of the {items}"
    if figures.detectable is None:
        return f"{items} cannot show a difference"
    return f"{items} can show a difference of about {numbers.size(figures.detectable)} or more"


def _beside_the_scores(run: RunFigures, numbers: Numbers) -> Iterator[str]:
    if run.picked.total:
        yield f"picked cases: {_picked(run.picked, numbers)}, left out of the figures above"
    if run.pass_k:
        yield "   ".join(f"pass^{k}\xa0{value:.3f}" for k, value in enumerate(run.pass_k, 1))
    for metric in run.metrics:
        yield metric_line(metric)


def _picked(picked: Picked, numbers: Numbers) -> str:
    if not picked.scored:
        return f"{picked.total:,} unscored"
    if picked.mean is not None and not picked.right and not 0 <= picked.mean <= 1:
        return f"a mean of {numbers.mean(picked.mean)} on {picked.scored:,}"
    return f"{picked.right:,} of {picked.scored:,} right"
