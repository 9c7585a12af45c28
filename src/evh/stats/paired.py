"""One arm against the baseline, item by item. `decide` turns the result into a verdict."""

import math
from collections.abc import Hashable, Sequence
from itertools import compress, repeat
from operator import gt, lt, sub
from typing import cast

from msgspec import Struct

from evh.stats.distributions import sign_test
from evh.stats.intervals import (
    Bounds,
    Sample,
    ShareDifference,
    are_binary,
    extent,
    grouped,
    moments,
    related,
    split,
)

ROUNDING = 1e-12  # Scores closer than this share of the largest are tied.


class Evidence(Struct, frozen=True):
    """Gains over the baseline, positive where the arm did better, and the paired test's p-value."""

    gains: Sample
    p: float


class Paired(Struct, frozen=True):
    """An arm against the baseline. `worst` and `best` suppose that every unscored item went against it, or for it."""

    pairs: int
    difference: float | None = None
    better: int = 0
    worse: int = 0
    lower_is_better: bool = False
    seen: Evidence | None = None
    worst: Evidence | None = None
    best: Evidence | None = None


def pair(
    baseline: Sequence[float | None],
    arm: Sequence[float | None],
    *,
    lower_is_better: bool = False,
    clusters: Sequence[Hashable] | None = None,
    bounds: Bounds | None = None,
) -> Paired:
    """Compare aligned scores. Leave out items that were never to be scored, such as those with no label."""
    if len(baseline) != len(arm):
        raise ValueError(f"{len(baseline)} baseline scores cannot be paired with {len(arm)}")
    # Swapping the sides makes `after - before` a gain in either direction.
    before, after = (arm, baseline) if lower_is_better else (baseline, arm)
    if None in (distinct := {*before, *after}):
        gains = [b - a for a, b in zip(before, after, strict=True) if a is not None and b is not None]
    else:
        gains = list(map(sub, cast(Sequence[float], after), cast(Sequence[float], before)))
    if not gains:
        return Paired(0)
    scores = [score for score in distinct if score is not None]
    binary = bounds in (None, (0, 1)) and are_binary(scores)
    floor, ceiling = (0.0, 1.0) if binary else extent(scores, bounds)
    noise = 0.0 if binary else ROUNDING * max(max(scores), -min(scores))

    def weigh(gains: Sequence[float], clusters: Sequence[Hashable] | None) -> Evidence | None:
        gains = [gain if abs(gain) > noise else 0.0 for gain in gains] if noise else gains
        return _evidence(gains, related(clusters), ceiling - floor, binary)

    def supposing(missing_before: float, missing_after: float) -> Evidence | None:
        return weigh(list(map(sub, _filled(after, missing_after), _filled(before, missing_before))), clusters)

    if len(gains) == len(arm):
        seen = worst = best = weigh(gains, clusters)
    else:
        both = (a is not None and b is not None for a, b in zip(before, after, strict=True))
        seen = weigh(gains, clusters and list(compress(clusters, both)))
        worst, best = supposing(ceiling, floor), supposing(floor, ceiling)
    gain = math.fsum(gains) / len(gains)
    better, worse = _tally(gains, noise)
    return Paired(
        len(gains), 0.0 - gain if lower_is_better else gain, better, worse, lower_is_better, seen, worst, best
    )


def _filled(scores: Sequence[float | None], missing: float) -> list[float]:
    return [missing if score is None else score for score in scores]


def _tally(gains: Sequence[float], noise: float = 0.0) -> tuple[int, int]:
    moved = list(filter(None, gains))
    better = sum(map(gt, moved, repeat(noise)))
    return better, sum(map(lt, moved, repeat(-noise))) if noise else len(moved) - better


def _evidence(
    gains: Sequence[float], clusters: Sequence[Hashable] | None, span: float, binary: bool
) -> Evidence | None:
    """None where there is too little to judge by."""
    if clusters:
        groups = split(gains, clusters)
        sample = grouped(groups, (-span, span))
        return Evidence(sample, _sign_flip(list(map(math.fsum, groups)))) if sample else None
    if binary:  # Each gain is -1, 0 or 1, so two counts say it all.
        size, (better, worse) = len(gains), _tally(gains)
        variance = ((better + worse) * size - (better - worse) ** 2) / size**2
        return Evidence(ShareDifference(size, (better - worse) / size, variance, -span, span), sign_test(better, worse))
    return Evidence(Sample(len(gains), *moments(gains), -span, span), _sign_flip(gains)) if len(gains) > 1 else None


def _sign_flip(gains: Sequence[float]) -> float:
    from evh.stats.sign_flip import sign_flip  # It needs NumPy, which is slow to import.

    return sign_flip(gains)
