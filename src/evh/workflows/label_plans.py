"""Choosing which rows a label sheet should have, so that its labels show the most."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import fsum, log
from typing import NamedTuple

import msgspec

from evh.labels import LabelSet, align_labels, sheet_keys
from evh.labels.design import draw_of
from evh.labels.draws import Draw
from evh.project import Refused
from evh.project.errors import unknown
from evh.project.values import folded_key
from evh.runs import Run
from evh.runs.run import find_run
from evh.scoring.built_in import normalized_text
from evh.stats.allocation import Pool, allocate, detectable_difference, mean_margin
from evh.views.columns import Column
from evh.views.run_table import RunTable
from evh.views.signals import Signals
from evh.views.weighted_figures import same_answers

WEIGHT_BAND = 4  # Items whose weights are within about this factor of each other share a stratum.


class Outlook(msgspec.Struct):
    """What a sheet's labels could show, once they are filled in. Figures are for a share of right answers.

    Attributes:
        disagreements: On how many items the runs disagree. None if fewer than two are shown.
        disagreements_drawn: How many of those are on this sheet or on those that it builds on.
        detectable: About the smallest difference that they would show four times in five, if any.
        margin: About how far a mean's interval will reach on each side, at most. None if no mean can be shown.
        to_settle: The budget that takes in every disagreement, and so makes the difference exact. 0 if this one does.
        builds_on: The label sets whose labels will count with these.
    """

    disagreements: int | None
    disagreements_drawn: int | None
    detectable: float | None
    margin: float | None
    to_settle: int | None
    builds_on: list[str]


class LabelPlan(NamedTuple):
    """A draw, the positions of the rows that are still to be labelled, and what they could show."""

    draw: Draw
    rows: Sequence[int]
    outlook: Outlook


class _Kind(NamedTuple):
    """What makes a stratum."""

    value: Hashable
    disagrees: bool
    weight_band: int = 0
    earlier_stratum: int | None = None


def plan_budget(run_table: RunTable, budget: int, *, by: str | None, seed: int) -> LabelPlan:
    """Spend a number of labels: evenly over the values of `by`, and mostly where the runs disagree.

    The rows of the last sheet that was imported count as drawn. Those that it left blank come first.
    """
    dataset, earlier_sets = run_table.dataset, _earlier_sets(run_table)
    earlier = draw_of(earlier_sets[0], dataset) if earlier_sets else None
    kinds = _kinds(run_table, by, earlier)
    members = _members(kinds)
    was_drawn = set(earlier.drawn if earlier else ())
    columns = [align_labels(each, dataset) for each in earlier_sets]
    blanks = [at for at in sorted(was_drawn) if not any(column[at] for column in columns)][:budget]

    before = _pools(run_table, members, was_drawn)
    fewest = len(blanks) + sum(not pool.drawn for pool in before)
    if budget < fewest:
        problem = f"It takes at least {fewest:,} rows to draw from every kind of item, not {budget:,}."
        raise Refused(problem, "Give a larger --budget, or a --by with fewer values.")
    new = []
    for positions, more in zip(members.values(), allocate(before, budget - len(blanks)), strict=True):
        new += sheet_keys.sample(dataset, (at for at in positions if at not in was_drawn), more, seed)
    if not blanks and not new:
        raise Refused(f"Every item of {dataset.name!r} is labelled already, in {earlier_sets[0].name}.")

    drawn = was_drawn.union(new)
    names = (*filter(None, [by]), *(column.run.name for column in run_table.columns if len(run_table.columns) > 1))
    draw = Draw.of(kinds, list(drawn), seed=seed, by=names, builds_on=tuple(each.link() for each in earlier_sets))
    outlook = _outlook(run_table, _pools(run_table, members, drawn), [each.name for each in earlier_sets])
    if outlook.to_settle:
        outlook.to_settle = len(blanks) + _budget_for_every_disagreement(before)
    return LabelPlan(draw, sorted([*blanks, *new]), outlook)


def plan_disagreements(run_table: RunTable, rows: Sequence[int], *, seed: int) -> LabelPlan:
    """Record that these rows were drawn from the disagreements, and that no other item had a chance."""
    flags = zip(Signals(run_table).disagree, run_table.dataset.keys.picked, strict=True)
    kinds = [None if picked else _Kind(None, disagrees) for disagrees, picked in flags]
    drawn = [at for at in rows if kinds[at] is not None]
    draw = Draw.of(kinds, drawn, seed=seed, by=tuple(column.run.name for column in run_table.columns))
    return LabelPlan(draw, rows, _outlook(run_table, _pools(run_table, _members(kinds), set(drawn)), []))


def draw_among(run_table: RunTable, candidates: Sequence[int], rows: Sequence[int], *, seed: int) -> Draw:
    """Record that these rows were drawn at random from some candidates, and speak for those alone."""
    population = set(candidates).intersection(sheet_keys.unpicked(run_table.dataset))
    keys = [0 if at in population else None for at in range(run_table.dataset.items)]
    return Draw.of(keys, [at for at in rows if at in population], seed=seed)


def _earlier_sets(run_table: RunTable) -> list[LabelSet]:
    """The sets of the newest sheet that asked what this one will: for answers, or for verdicts on these runs."""
    primary, shown = run_table.scorecard.primary, {column.run.name for column in run_table.columns}
    subjects = shown if shown and primary.model and not primary.needs_labels else {None}
    own = [each for each in run_table.project.load_all(LabelSet) if each.dataset.name == run_table.dataset.name]
    fitting = [each for each in own if (each.design or each.random_sample) and each.verdicts_on in subjects]
    newest = {(each.verdicts_on, each.judge): each for each in fitting if each.design == fitting[-1].design}
    return list(newest.values())


def _kinds(run_table: RunTable, by: str | None, earlier: Draw | None) -> list[_Kind | None]:
    """Each item's stratum. Earlier strata are divided and never joined, so earlier rows are random within each."""
    dataset = run_table.dataset
    values = _values(run_table, by) if by else [None] * dataset.items
    bands = [round(log(weight, WEIGHT_BAND)) for weight in dataset.item_weights()]
    earlier_strata = earlier.strata if earlier else [None] * dataset.items
    kinds = map(_Kind, values, _contested(run_table), bands, earlier_strata)
    return [None if picked else kind for kind, picked in zip(kinds, dataset.keys.picked, strict=True)]


def _contested(run_table: RunTable) -> list[bool]:
    """Whether a label could tell any run from the baseline."""
    contested = [False] * run_table.dataset.items
    for column in run_table.columns[1:]:
        same = same_answers(run_table.columns[0], column)
        contested = [flag or each is False for flag, each in zip(contested, same, strict=True)]
    return contested


def _values(run_table: RunTable, by: str) -> Sequence[Hashable]:
    """Each item's value of a field, or else the class that an arm answered."""
    dataset = run_table.dataset
    if by.startswith("fields.") or by in dataset.fields or by.partition(".")[0] in dataset.fields:
        return list(map(folded_key, run_table.fields([by])[0]))
    runs = [run for run in run_table.project.load_all(Run) if run.dataset.name == dataset.name]
    if not any(by in (run.name, run.arm) for run in runs):
        known = [*dataset.fields, *dict.fromkeys(run.arm for run in runs)]
        raise unknown("field or arm", by, known, f"the dataset {dataset.name!r}")
    column = Column(run_table.project, find_run(run_table.project, by, dataset)[1], dataset, by, run_table.scorecard)
    return [normalized_text(each) if type(each) is str else each for each in column.decisions]


def _members(kinds: Sequence[_Kind | None]) -> dict[_Kind, list[int]]:
    members = defaultdict[_Kind, list[int]](list)
    for at, kind in enumerate(kinds):
        if kind is not None:
            members[kind].append(at)
    return members


def _pools(run_table: RunTable, members: dict[_Kind, list[int]], drawn: set[int]) -> list[Pool]:
    weights = run_table.dataset.item_weights()
    return [
        Pool(kind.value, kind.disagrees, len(own), fsum(weights[at] for at in own), len(drawn.intersection(own)))
        for kind, own in members.items()
    ]


def _outlook(run_table: RunTable, pools: list[Pool], builds_on: list[str]) -> Outlook:
    if len(run_table.columns) < 2:
        return Outlook(None, None, None, mean_margin(pools), None, builds_on)
    total = sum(pool.items for pool in pools if pool.disagrees)
    drawn = sum(pool.drawn for pool in pools if pool.disagrees)
    to_settle = total if drawn < total else 0
    return Outlook(total, drawn, detectable_difference(pools), mean_margin(pools), to_settle, builds_on)


def _budget_for_every_disagreement(pools: list[Pool]) -> int:
    def takes_all(budget: int) -> bool:
        more = zip(pools, allocate(pools, budget), strict=True)
        return all(pool.drawn + number == pool.items for pool, number in more if pool.disagrees)

    fewest = sum(pool.items - pool.drawn if pool.disagrees else not pool.drawn for pool in pools)
    most = fewest
    while not takes_all(most):
        most *= 2
    return bisect_left(range(most), True, lo=max(fewest, most // 2), key=takes_all)
