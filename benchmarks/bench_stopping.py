"""What `--until-decided` saves, and how often it errs. Seeded simulations of the real rounds and rule, with no timing.

python -m benchmarks.bench_stopping [TRIALS]. GSM8K's recorded solutions are read from EVH_PUBLIC_DATA.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from evh.runs.sequential_test import ArmProgress, Scores, SequentialTest, ask_in_rounds, random_order, rounds
from evh.scoring import ScorerSpec
from evh.stats import AnyTime, decide, pair

TRIALS = 1000
ITEMS = 1319
AT_ONCE = 16  # a model's default concurrency
SYSTEMS = ("6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification")  # from worst to best

Column = Sequence[float | None]


@dataclass
class Known:
    """An arm whose scores are known beforehand."""

    name: str
    column: Column
    is_stored: bool = False
    unbounded: bool = False
    paid_for: int = 0

    def scores(self, positions: Sequence[int]) -> Scores:
        return {position: self.column[position] for position in positions}


@dataclass
class Trial:
    """One dataset's scores, the baseline's first."""

    columns: Sequence[Column]
    margin: float | None = None
    clusters: list[int] | None = None
    any_time: AnyTime = field(default_factory=AnyTime)
    false_verdicts: tuple[str, ...] = field(default=("better", "worse", "better_on_most", "worse_on_most"))

    def run(self, seed: int) -> list[ArmProgress]:
        baseline, *arms = (Known(str(number), column) for number, column in enumerate(self.columns))
        positions = range(len(baseline.column))
        order = random_order(positions, list(map(str, positions)), self.clusters, seed)
        scorer = ScorerSpec(name="score", type="recorded")
        rule = SequentialTest(scorer, self.margin, len(arms), self.clusters, self.any_time)
        return ask_in_rounds(baseline, arms, rounds(order, AT_ONCE), rule)[1:]


def gsm8k(folder: Path) -> dict[str, list[float]]:
    """Each system's score on each question."""
    with (folder / "gsm8k" / "example_model_solutions.jsonl").open(encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    return {system: [float(row[system]["is_correct"]) for row in rows] for system in SYSTEMS}


class Saving(NamedTuple):
    """One pair of systems, over many orders."""

    name: str
    gap: float
    calls: float
    right: float  # the share that end with the verdict `better`
    covered: float  # the share whose last interval holds the gap


def _covers(before: Column, after: Column, positions: list[int], gap: float) -> bool:
    (result,) = decide([pair([before[at] for at in positions], [after[at] for at in positions], any_time=AnyTime())])
    return result.low is not None and result.high is not None and result.low <= gap <= result.high


def savings(systems: dict[str, list[float]], trials: int) -> Iterator[Saving]:
    """Compare each pair of systems in so many orders."""
    for worse, better in combinations(systems, 2):
        trial = Trial([systems[worse], systems[better]])
        ends = [trial.run(seed)[0] for seed in range(trials)]
        gap = fmean(systems[better]) - fmean(systems[worse])
        right = fmean(end.verdict == "better" for end in ends)
        covered = fmean(_covers(systems[worse], systems[better], end.asked, gap) for end in ends)
        yield Saving(f"`{better}` against `{worse}`", gap, fmean(len(end.asked) for end in ends), right, covered)


def _coins(chance: Random, share: float) -> list[float]:
    return [float(chance.random() < share) for _ in range(ITEMS)]


def _shuffled(columns: Sequence[Column]) -> Callable[[Random], Trial]:
    """Real systems' scores on each item are dealt at random to as many arms, which are then equal."""
    rows = list(zip(*columns, strict=True))
    return lambda chance: Trial(list(zip(*(chance.sample(row, len(row)) for row in rows), strict=True)))


def _skewed(chance: Random) -> Trial:
    return Trial([[0.95] * ITEMS, _coins(chance, 0.95)])


def _unequal_clusters(chance: Random) -> Trial:
    """The arm wins most small groups and loses most large ones, by as many items in all."""
    clusters, before, after = list[int](), list[float](), list[float]()
    for cluster in range(450):
        size, wins = (1, chance.random() < 0.75) if chance.random() < 0.8 else (10, chance.random() < 0.4)
        clusters += [cluster] * size
        before += [float(not wins)] * size
        after += [float(wins)] * size
    return Trial([before, after], clusters=clusters, any_time=AnyTime(10))


def _unequal_weights(chance: Random) -> Trial:
    """The same with single items that stand for 1 or for 10."""
    weights = [1.0 if chance.random() < 0.8 else 10.0 for _ in range(ITEMS)]
    after = [float(chance.random() < (0.75 if weight == 1 else 0.4)) for weight in weights]
    return Trial([[1 - score for score in after], after], any_time=AnyTime(10, weights))


def _fails_when_wrong(chance: Random) -> Trial:
    after = [score if score or chance.random() > 0.3 else None for score in _coins(chance, 0.7)]
    return Trial([_coins(chance, 0.7), after])


def _no_range(chance: Random) -> Trial:
    return Trial([[chance.lognormvariate(1, 1) for _ in range(ITEMS)] for _ in range(2)])


def _at_the_margin(chance: Random) -> Trial:
    return Trial([_coins(chance, 0.9), _coins(chance, 0.85)], margin=0.05, false_verdicts=("better", "no_worse"))


SYNTHETIC: dict[str, Callable[[Random], Trial]] = {
    "Right 70% of the time": lambda chance: Trial([_coins(chance, 0.7), _coins(chance, 0.7)]),
    "A small gain on most items, a large loss on a few": _skewed,
    "Groups of 1 and of 10 that are won or lost whole": _unequal_clusters,
    "Items that weigh 1 or 10": _unequal_weights,
    "30% of one arm's wrong answers are failed calls": _fails_when_wrong,
    "Scores with no known range": _no_range,
    "Loses exactly the margin of 0.05 (false `no_worse`)": _at_the_margin,
}


def equal_arms(systems: dict[str, list[float]]) -> dict[str, Callable[[Random], Trial]]:
    """Ways to make arms between which any verdict is false, by name."""
    columns = list(systems.values())
    real = {
        "GSM8K, two systems' answers dealt to two arms": _shuffled(columns[1:3]),
        "GSM8K, four systems' answers dealt to four arms": _shuffled(columns),
    }
    return real | SYNTHETIC


def error_rate(make: Callable[[Random], Trial], trials: int) -> float:
    """The share of datasets on which any arm ends with a false verdict."""
    errors = 0
    for seed in range(trials):
        trial = make(Random(seed))
        errors += any(end.verdict in trial.false_verdicts for end in trial.run(seed))
    return errors / trials


def main(words: list[str]) -> None:
    trials = int(words[0]) if words else TRIALS
    if "EVH_PUBLIC_DATA" not in os.environ:
        print("Skipped: set EVH_PUBLIC_DATA to the folder that holds gsm8k/.")
        return
    systems = gsm8k(Path(os.environ["EVH_PUBLIC_DATA"]))
    print("| GSM8K pair | Points apart | Calls | Times fewer | Ends `better` | Interval holds |\n" + "|---" * 6 + "|")
    far_apart = []
    for name, gap, calls, right, covered in savings(systems, trials):
        print(
            f"| {name} | {100 * gap:.1f} | {calls:,.0f} | {ITEMS / calls:.1f} | {right:.1%} | {covered:.1%} |",
            flush=True,
        )
        if gap > 0.1:
            far_apart.append(calls)
    print(f"| All pairs more than 10 points apart | | {fmean(far_apart):,.0f} | {ITEMS / fmean(far_apart):.1f} | | |")
    print("\n| Equal arms | Any false verdict |\n|---|---|")
    for name, make in equal_arms(systems).items():
        print(f"| {name} | {error_rate(make, trials):.1%} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
