"""Verdicts on several arms at once, so that trying more arms does not buy a false one."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from evh.stats.paired import Evidence, Paired
from evh.stats.samples import Sample
from evh.stats.tails import ALPHA

Verdict = Literal["better", "worse", "no_worse", "undecided"]
Reason = Literal["too_close", "unscored", "few_groups", "no_items"]

POWER = 1.43  # A difference this many half-intervals wide is found four times in five: (1.96 + 0.84) / 1.96.


class Comparison(Struct, frozen=True):
    """An arm against the baseline. `difference` is arm minus baseline, and `p` is Holm-adjusted."""

    pairs: int
    difference: float | None
    low: float | None
    high: float | None
    better: int
    worse: int
    win_rate: float | None
    p: float | None
    verdict: Verdict
    detectable: float | None
    reason: Reason | None


def decide(pairs: Sequence[Paired], *, margin: float | None = None) -> list[Comparison]:
    """A verdict for each arm. With `margin`, an arm shown to lose less than that is `no_worse`."""
    as_seen = _verdicts([(each.seen, each.seen) for each in pairs], margin)
    whatever_is_missing = _verdicts([(each.worst, each.best) if each.seen else (None, None) for each in pairs], margin)
    adjusted = holm([each.seen.p if each.seen else 1.0 for each in pairs])
    return [_comparison(*row, margin) for row in zip(pairs, adjusted, as_seen, whatever_is_missing, strict=True)]


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = largest = min(1.0, max(largest, (len(p_values) - rank) * p_values[index]))
    return adjusted


def _verdicts(arms: Sequence[tuple[Evidence | None, Evidence | None]], margin: float | None) -> list[Verdict]:
    """The verdicts that hold from each arm's worst case to its best."""
    ahead = [max(worst.p, worst.gains.p_above(0)) if worst else 1.0 for worst, _ in arms]
    behind = [max(best.p, _mirrored(best.gains).p_above(0)) if best else 1.0 for _, best in arms]
    differs = holm(list(map(min, ahead, behind)))
    within = holm([_p_within(worst.gains, margin) if worst and margin is not None else 1.0 for worst, _ in arms])
    verdicts: list[Verdict] = []
    for p_ahead, p_behind, p_differs, p_within in zip(ahead, behind, differs, within, strict=True):
        if p_differs <= ALPHA and p_ahead < p_behind:
            verdicts.append("better")
        elif p_within <= ALPHA:
            verdicts.append("no_worse")
        else:
            verdicts.append("worse" if p_differs <= ALPHA else "undecided")
    return verdicts


def _mirrored(gains: Sample) -> Sample:
    return structs.replace(gains, mean=-gains.mean)


def _p_within(gains: Sample, margin: float) -> float:
    """Against losing `margin` or more. Never below the chance of missing every one of a few total losses."""
    if gains.floor == gains.ceiling or gains.mean <= -margin:
        return 1.0
    lost = min(1.0, (gains.mean + margin) / (gains.mean - gains.floor)) if gains.mean > gains.floor else 1.0
    return max(gains.p_above(-margin), float((1 - lost) ** gains.size))


def _comparison(paired: Paired, p: float, as_seen: Verdict, verdict: Verdict, margin: float | None) -> Comparison:
    win_rate = 0.5 + (paired.better - paired.worse) / (2 * paired.pairs) if paired.pairs else None
    low = high = detectable = None
    reason: Reason | None = None
    if paired.seen is None:
        reason = "few_groups" if paired.pairs else "no_items"
    elif verdict == "undecided":
        reason = "too_close" if as_seen == "undecided" else "unscored"
    if paired.seen and paired.seen.gains.floor < paired.seen.gains.ceiling:
        low, high = paired.seen.gains.interval()
        if verdict == "undecided":
            detectable = POWER * (high - low) / 2
        if as_seen != "better":
            low = min(low, 0.0 if margin is None or as_seen == "no_worse" else -margin)
        if as_seen == "undecided":
            high = max(high, 0.0)
        if paired.lower_is_better:
            low, high = 0.0 - high, 0.0 - low
    return Comparison(
        pairs=paired.pairs,
        difference=paired.difference,
        low=low,
        high=high,
        better=paired.better,
        worse=paired.worse,
        win_rate=win_rate,
        p=p if paired.seen else None,
        verdict=verdict,
        detectable=detectable,
        reason=reason,
    )
