"""Asking arms for items in rounds, until each has its verdict against the baseline.

Scores are looked at only between rounds, when every call has ended. So a verdict always rests on the whole start of a
random order, and never on the answers that happened to come back first.

An arm drops out when it is worse than the baseline, no worse within the margin, or surely beaten by another arm. One
that is better stays in while any other is open. Clusters are drawn whole, and a failed call counts against the verdict.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from evh.project.hashing import draw
from evh.scoring import ScorerSpec
from evh.stats import AnyTime, Verdict, pair
from evh.stats.verdicts import verdict_among

GROWTH = 0.1  # A round adds this share of the items so far, so that a long run has few of them.

Scores = dict[int, float | None]  # by the item's position; those that were never to be scored are left out
Order = list[list[int]]  # the positions of each item, or of each cluster's items

_WINS: tuple[Verdict, ...] = ("better", "better_on_most")
_LOSSES: tuple[Verdict, ...] = ("worse", "worse_on_most")


class ScoreSource(Protocol):
    """An arm whose scores are asked for, a round at a time.

    Attributes:
        name: What it is called.
        is_stored: Whether it has all its scores already, so that asking it costs nothing.
        unbounded: Whether any of those lies outside 0 to 1.
        paid_for: How far into the order its answers are paid for already. It does not stop short of that.
    """

    name: str
    is_stored: bool
    unbounded: bool
    paid_for: int

    def scores(self, positions: Sequence[int]) -> Scores:
        """Get and score the answers to these items, which are in the dataset's order."""


@dataclass
class ArmProgress:
    """How far an arm has come."""

    source: ScoreSource
    asked: list[int] = field(default_factory=list)
    scores: Scores = field(default_factory=dict)
    verdict: Verdict | None = None
    beaten_by: str | None = None


@dataclass(frozen=True)
class SequentialTest:
    """How two arms' scores become a verdict. `arms` is how many share the 5% chance of a false one."""

    scorer: ScorerSpec
    margin: float | None
    arms: int
    clusters: Sequence[int] | None
    any_time: AnyTime

    def verdict(self, baseline: ArmProgress, arm: ArmProgress) -> Verdict:
        """On the items that both have been asked for."""
        in_both = set(baseline.asked)
        positions = [position for position in arm.scores if position in in_both]
        paired = pair(
            [baseline.scores.get(position) for position in positions],
            [arm.scores[position] for position in positions],
            lower_is_better=self.scorer.lower_wins,
            clusters=self.clusters and [self.clusters[position] for position in positions],
            bounds=self.scorer.bounds,
            unbounded=baseline.source.unbounded or arm.source.unbounded,
            any_time=self.any_time.at(positions),
        )
        return verdict_among(paired, self.arms, margin=self.margin)


def random_order(positions: Iterable[int], ids: Sequence[str], clusters: Sequence[int] | None, seed: int) -> Order:
    """Items, or whole clusters, in an order drawn by their ids. Items come in the order that a limit takes them in."""
    members = defaultdict[int, list[int]](list)
    for position in positions:
        members[clusters[position] if clusters else position].append(position)
    return sorted(members.values(), key=lambda unit: draw("limit", seed, ids[unit[0]]))


def rounds(order: Order, step: int) -> Iterator[list[int]]:
    """The positions of each round: about a multiple of `step` items."""
    done, batch = 0, list[int]()
    size = step
    for unit in order:
        batch += unit
        if len(batch) >= size:
            yield sorted(batch)
            done, batch = done + len(batch), []
            size = step * max(1, math.floor(GROWTH * done / step))
    if batch:
        yield sorted(batch)


def ask_in_rounds(
    baseline: ScoreSource, arms: Sequence[ScoreSource], batches: Iterable[list[int]], rule: SequentialTest
) -> list[ArmProgress]:
    """Ask until every arm is decided or surely beaten by another, or the items run out.

    Args:
        baseline: It is asked for as long as any arm is.
        arms: The arms to compare with it.
        batches: The items of each round.
        rule: How to reach a verdict.

    Returns:
        How far each came, the baseline first.
    """
    reference = ArmProgress(baseline)
    compared = [ArmProgress(arm, verdict="undecided") for arm in arms]
    running = compared
    for positions in batches:
        for progress in (reference, *running):
            progress.scores |= progress.source.scores(positions)
            progress.asked += positions
        for progress in running:
            progress.verdict = rule.verdict(reference, progress)
            progress.beaten_by = _beaten_by(progress, running, rule) if progress.verdict == "undecided" else None
        running = _going_on(running, baseline)
        if not running and len(reference.asked) >= baseline.paid_for:
            break
    return [reference, *compared]


def _beaten_by(arm: ArmProgress, running: Sequence[ArmProgress], rule: SequentialTest) -> str | None:
    rivals = (other for other in running if other is not arm)
    return next((rival.source.name for rival in rivals if rule.verdict(rival, arm) in _LOSSES), None)


def _going_on(running: Sequence[ArmProgress], baseline: ScoreSource) -> list[ArmProgress]:
    """A winner stays in for as long as an arm is open, since it may beat that arm sooner than the baseline can."""

    def is_open(arm: ArmProgress) -> bool:
        can_learn_more = not (arm.source.is_stored and baseline.is_stored)
        return arm.verdict == "undecided" and arm.beaten_by is None and can_learn_more

    def stays(arm: ArmProgress) -> bool:
        if len(arm.asked) < arm.source.paid_for:
            return True
        return is_open(arm) or (any_open and arm.verdict in _WINS)

    any_open = any(map(is_open, running))
    return list(filter(stays, running))
