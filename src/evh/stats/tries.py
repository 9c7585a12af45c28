"""The rule of the CI gate, which asks about these very items: is a loss more than the variation between tries?

If an arm has not changed, its old and new tries are interchangeable. The chance that all n new ones fall below all k
old ones is then at most 1 in C(k + n, n), whatever the noise looks like.
"""

from collections.abc import Sequence
from itertools import count
from math import comb, fsum, isclose

BASELINE_TRIES = 5
FALSE_ALARMS = 0.01

Try = Sequence[float | None]  # a score for each item


def tries_to_confirm(measures: int) -> int:
    """How many tries in a row must show a loss, so that noise fails any of these measures at most 1 time in 100."""
    return next(
        tries for tries in count(BASELINE_TRIES) if comb(BASELINE_TRIES + tries, tries) >= measures / FALSE_ALARMS
    )


def means_of_tries(
    old: Sequence[Try], new: Sequence[Try], weights: Sequence[float] | None = None
) -> tuple[list[float], list[float]]:
    """Each try's mean. Where a try left an item unscored, the item's mean over all the others stands in."""
    tries = [*old, *new]
    rows, total = [], 0.0
    for at, scores in enumerate(zip(*tries, strict=True)):
        if known := [score for score in scores if score is not None]:
            usual, weight = fsum(known) / len(known), weights[at] if weights else 1.0
            rows.append([weight * (usual if score is None else score) for score in scores])
            total += weight
    means = [fsum(column) / total for column in zip(*rows, strict=True)] or [0.0] * len(tries)
    return means[: len(old)], means[len(old) :]


def shows_loss(old: Sequence[float], new: Sequence[float], margin: float) -> bool:
    """Whether the new tries lose more than the margin on average, and each is below every old one. Higher is better."""
    lowest_old = min(old)
    if len(old) == 1:  # Its variation was never measured, so that of the new tries stands in, generously.
        lowest_old -= 2 * (max(new) - min(new))
    loss = fsum(old) / len(old) - fsum(new) / len(new)
    return exceeds(loss, margin) and exceeds(lowest_old, max(new))


def exceeds(value: float, limit: float) -> bool:
    """By more than rounding could."""
    return value > limit and not isclose(value, limit, abs_tol=1e-12)
