"""How many labels weighting saves, and how often its intervals hold the truth. Every simulation is seeded.

Each trial draws a new dataset from a known population, so the truth is that of items like these.
GSM8K's rows need EVH_PUBLIC_DATA.
"""

import json
import os
import random
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from evh.stats import Design, decide, pair, prediction_powered, weighted_estimate, weighted_pair
from evh.stats.allocation import Pool, allocate
from evh.stats.weighted_classes import weighted_class_report

TRIALS = 1000
SYSTEMS = ("175b_finetuning", "6b_finetuning", "6b_verification", "175b_verification")


class Answered(NamedTuple):
    """Two arms on one item."""

    old: float
    new: float
    same: bool


Found = dict[str, bool | None]  # by figure, whether its interval held the truth; None where it had none
Trial = Callable[[random.Random], Found]


def draw(rng: random.Random, kinds: Sequence[tuple[Hashable, bool]], budget: int) -> Design:
    """Spend a budget as `evh label-sheet` does. A kind is a value, and whether the arms disagree."""
    members = defaultdict(list)
    for at, kind in enumerate(kinds):
        members[kind].append(at)
    pools = [Pool(*kind, len(places), len(places)) for kind, places in members.items()]
    drawn = set()
    for places, size in zip(members.values(), allocate(pools, budget), strict=True):
        drawn.update(rng.sample(places, size))
    return Design(kinds, [at in drawn for at in range(len(kinds))], [1.0] * len(kinds))


def labelled(rng: random.Random, design: Design, blank: float) -> list[bool]:
    return [was_drawn and rng.random() >= blank for was_drawn in design.drawn]


def shown(values: Sequence[float], has_label: Sequence[bool]) -> list[float | None]:
    return [value if known else None for value, known in zip(values, has_label, strict=True)]


def holds(low: float | None, high: float | None, truth: float) -> bool | None:
    return None if low is None or high is None else low - 1e-9 <= truth <= high + 1e-9


def synthetic_arms(disagree: float, new_wins: float = 0.7, both_right: float = 0.88) -> list[Answered]:
    contested, agreed = round(2000 * disagree), 2000 - round(2000 * disagree)
    wins, right = round(contested * new_wins), round(agreed * both_right)
    counts = {(0, 1, False): wins, (1, 0, False): contested - wins, (1, 1, True): right, (0, 0, True): agreed - right}
    return [Answered(*kind) for kind, count in counts.items() for _ in range(count)]


def gsm8k_arms(folder: Path, system: str, changed: float = 1.0) -> list[Answered]:
    """The baseline against a system, or against itself with that system's answers on a share of the questions."""
    rows = map(json.loads, (folder / "gsm8k" / "example_model_solutions.jsonl").read_text().splitlines())
    rng, arms = random.Random(0), []
    for row in rows:
        old, new = row[SYSTEMS[0]], row[system if rng.random() < changed else SYSTEMS[0]]
        answers = [re.findall(r"A: *(.*)", each["solution"].replace(",", ""))[-1:] for each in (old, new)]
        same = answers[0] == answers[1] and old["is_correct"] == new["is_correct"]
        arms.append(Answered(float(old["is_correct"]), float(new["is_correct"]), same))
    return arms


def budgeted(rng: random.Random, items: Sequence[Answered], budget: int, blank: float = 0.0):
    """The old arm's scores on a budget of labels, their design, and the comparison."""
    design = draw(rng, [(None, not item.same) for item in items], budget)
    has_label = labelled(rng, design, blank)
    old, new, same = zip(*items, strict=True)
    before, after = shown(old, has_label), shown(new, has_label)
    return before, design, decide([weighted_pair(before, after, design, tied=same)])[0]


def two_arms(population: Sequence[Answered], budget: int, blank: float = 0.0, items: int = 1000) -> Trial:
    old_mean = fmean(item.old for item in population)
    difference = fmean(item.new for item in population) - old_mean

    def trial(rng: random.Random) -> Found:
        scores, design, compared = budgeted(rng, rng.choices(population, k=items), budget, blank)
        mean = weighted_estimate(scores, design)
        found = {
            "mean": holds(mean.low, mean.high, old_mean),
            "difference": holds(compared.low, compared.high, difference),
        }
        if abs(difference) < 1e-9:
            found["no false verdict"] = compared.verdict == "undecided"
        return found

    return trial


def rare_class(budget: int, blank: float, recall: float = 0.7, false_alarms: float = 0.004, items: int = 3000) -> Trial:
    """One item in 100 is fraud, and labels are drawn evenly from what the arm answered."""
    precision = 0.01 * recall / (0.01 * recall + 0.99 * false_alarms)
    accuracy = 0.01 * recall + 0.99 * (1 - false_alarms)

    def trial(rng: random.Random) -> Found:
        truths = ["fraud" if rng.random() < 0.01 else "fine" for _ in range(items)]
        answers = ["fraud" if rng.random() < (recall if t == "fraud" else false_alarms) else "fine" for t in truths]
        design = draw(rng, [(answer, False) for answer in answers], budget)
        has_label = labelled(rng, design, blank)
        pairs = list(zip(truths, answers, strict=True))
        mean = weighted_estimate(shown([float(a == b) for a, b in pairs], has_label), design)
        outcomes = [[each] if known else [] for each, known in zip(pairs, has_label, strict=True)]
        report = weighted_class_report(outcomes, answers, design)
        fraud = next((each for each in report.classes if each.name == "fraud"), None) if report else None
        return {
            "mean": holds(mean.low, mean.high, accuracy),
            "precision": holds(*(fraud and fraud.precision_interval) or (None, None), precision),
            "recall": holds(*(fraud and fraud.recall_interval) or (None, None), recall),
        }

    return trial


def stratified_capture(shares: Sequence[float], rates: Sequence[float], per: int) -> Trial:
    """So many records of each value, whose shares of production differ."""
    truth = sum(share * rate for share, rate in zip(shares, rates, strict=True))
    design = Design.of_weights([share for share in shares for _ in range(per)])

    def trial(rng: random.Random) -> Found:
        old, new = ([float(rng.random() < rate) for rate in rates for _ in range(per)] for _ in range(2))
        mean, (compared,) = weighted_estimate(old, design), decide([weighted_pair(old, new, design)])
        return {
            "mean": holds(mean.low, mean.high, truth),
            "difference": holds(compared.low, compared.high, 0.0),
            "no false verdict": compared.verdict == "undecided",
        }

    return trial


def lenient_judge(budget: int, blank: float = 0.0, group: int = 1, items: int = 1000) -> Trial:
    """It passes 40% of wrong answers. One item in 100 is of a hard kind, and each kind gets as many labels."""
    truth = 0.99 * 0.85 + 0.01 * 0.3

    def trial(rng: random.Random) -> Found:
        kinds, people, judge = [], [], []
        for _ in range(items // group):  # A group's items are of one kind, and mostly fare alike.
            is_hard = rng.random() < 0.01
            rate = 0.3 if is_hard else 0.85
            shared = rng.random() < rate
            for _ in range(group):
                is_right = shared if rng.random() < 0.7 else rng.random() < rate
                kinds.append((is_hard, False))
                people.append(float(is_right))
                judge.append(float(rng.random() < (0.97 if is_right else 0.4)))
        design = draw(rng, kinds, budget)
        clusters = [at // group for at in range(len(kinds))]
        mean = prediction_powered(judge, shown(people, labelled(rng, design, blank)), design=design, clusters=clusters)
        return {"corrected mean": mean and holds(mean.low, mean.high, truth)}

    return trial


def coverage(trial: Trial, trials: int) -> dict[str, float]:
    """For each figure, the share of its intervals that held the truth."""
    rng, results = random.Random(0), defaultdict(list)
    for _ in range(trials):
        for figure, held in trial(rng).items():
            if held is not None:
                results[figure].append(held)
    return {figure: fmean(held) for figure, held in results.items()}


def labels_saved(population: Sequence[Answered], budget: int, trials: int, items: int = 5000) -> float:
    """How many times more labels a random sample needs, for an interval on the difference that is as narrow."""
    rng = random.Random(0)
    compared = [budgeted(rng, rng.choices(population, k=items), budget)[2] for _ in range(trials)]
    target = fmean(each.high - each.low for each in compared)

    def random_width(size: int) -> float:
        samples = (list(zip(*rng.choices(population, k=size), strict=True)) for _ in range(trials))
        found = [decide([pair(old, new)])[0] for old, new, _ in samples]
        return fmean(each.high - each.low for each in found)

    fewest, most = budget, items
    while most - fewest > budget / 20:
        middle = (fewest + most) // 2
        fewest, most = (middle, most) if random_width(middle) > target else (fewest, middle)
    return fewest / budget


def coverage_cases(data: Path | None) -> Iterator[tuple[str, Trial]]:
    for system in SYSTEMS[1:] if data else ():
        yield f"GSM8K, {system}, 50 labels", two_arms(gsm8k_arms(data, system), 50, items=1319)
    if data:
        yield "GSM8K, 175b_verification, 200 labels, 10% blank", two_arms(gsm8k_arms(data, SYSTEMS[3]), 200, 0.1, 1319)
    yield "10% disagree, 50 labels", two_arms(synthetic_arms(0.1), 50)
    yield "10% disagree, 50 labels, 20% blank", two_arms(synthetic_arms(0.1), 50, 0.2)
    yield "10% disagree, equal arms, 50 labels", two_arms(synthetic_arms(0.1, new_wins=0.5), 50)
    yield "30% disagree, 300 labels", two_arms(synthetic_arms(0.3, both_right=0.6), 300)
    yield "1% class, 50 labels", rare_class(50, 0)
    yield "1% class, 400 labels, 20% blank", rare_class(400, 0.2)
    yield "capture with a 1% value, 25 of each", stratified_capture([0.99, 0.01], [0.93, 0.4], 25)
    yield (
        "capture with 10 values, 30 of each",
        stratified_capture([2**-n / (2 - 2**-9) for n in range(10)], [0.7] * 10, 30),
    )
    yield "judge, 1% kind, 50 labels", lenient_judge(50)
    yield "judge, 200 labels, 10% blank", lenient_judge(200, 0.1)
    yield "judge, 200 labels, 50 clusters", lenient_judge(200, group=20)


def saving_cases(data: Path | None) -> Iterator[tuple[str, list[Answered]]]:
    for system in SYSTEMS[1:] if data else ():
        yield f"GSM8K, 10% of answers from {system}", gsm8k_arms(data, system, changed=0.1)
    for disagree in (0.1, 0.05):
        yield "synthetic", synthetic_arms(disagree)


def main(_: list[str], trials: int = TRIALS) -> None:
    data = Path(os.environ["EVH_PUBLIC_DATA"]) if "EVH_PUBLIC_DATA" in os.environ else None
    print("| Arms | Disagree | Times fewer labels, at 50 | At 200 |\n|---|---|---|---|")
    for name, population in saving_cases(data):
        savings = " | ".join(f"{labels_saved(population, budget, trials // 20):.1f}" for budget in (50, 200))
        print(f"| {name} | {fmean(not item.same for item in population):.0%} | {savings} |", flush=True)
    print("\n| Case | Coverage |\n|---|---|")
    for name, trial in coverage_cases(data):
        figures = ", ".join(f"{figure} {share:.1%}" for figure, share in coverage(trial, trials).items())
        print(f"| {name} | {figures} |", flush=True)
