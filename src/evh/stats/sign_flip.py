"""The sign-flip test, without sampling: counted where that is cheap, else by a saddlepoint approximation."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evh.stats.distributions import sign_test

Floats = NDArray[np.float64]

MOST_SUMS = 2**16  # In each half of the exact count.
LARGEST = 10  # Differences still counted exactly in the approximation, which a few outliers would spoil.


def sign_flip(differences: Sequence[float] | Floats) -> float:
    """The two-sided chance of a sum this far from zero, if each difference were as likely to have the other sign."""
    values = np.sort(np.asarray(differences, dtype=np.float64))
    values = values[values != 0]
    if not len(values):
        return 1.0
    values /= np.abs(values).max()
    magnitudes = np.sort(np.abs(values).round(12))
    observed = abs(float(values.sum())) - 1e-11 * len(values)  # Sums that differ by rounding alone are ties.
    if magnitudes[0] == 1:
        return sign_test(int((values > 0).sum()), int((values < 0).sum()))
    tail = _counted(magnitudes, observed)
    return min(1.0, 2 * (_approximated(magnitudes, observed) if tail is None else tail))


def _signed_sums(magnitudes: Floats) -> tuple[Floats, Floats] | None:
    """Every sum of these magnitudes under random signs, ascending, with its chance. None if there are too many."""
    sums, chances = np.zeros(1), np.ones(1)
    for magnitude, count in zip(*np.unique(magnitudes, return_counts=True), strict=True):
        if len(sums) * (count + 1) > MOST_SUMS:
            return None
        ups = np.arange(count + 1)
        log_ways = np.append(0, np.log((count - ups[:-1]) / ups[1:]).cumsum())
        sums = np.add.outer(sums, magnitude * (2 * ups - count)).ravel()
        chances = np.outer(chances, np.exp(log_ways - count * math.log(2))).ravel()
    order = sums.argsort()
    return sums[order], chances[order]


def _counted(magnitudes: Floats, observed: float) -> float | None:
    """The exact upper tail, from the sums of two halves."""
    in_first = np.isin(magnitudes, np.unique(magnitudes)[::2])
    first, second = _signed_sums(magnitudes[in_first]), _signed_sums(magnitudes[~in_first])
    if first is None or second is None:
        return None
    at_least = np.append(second[1][::-1].cumsum()[::-1], 0)
    return float((first[1] * at_least[np.searchsorted(second[0], observed - first[0])]).sum())


def _approximated(magnitudes: Floats, observed: float) -> float:
    """The upper tail, with the largest magnitudes counted and the rest by Barndorff-Nielsen's r*."""
    largest = _signed_sums(magnitudes[-LARGEST:])
    assert largest is not None
    mantissas, exponents = np.frexp(magnitudes[:-LARGEST])
    rest, counts = np.unique(np.ldexp((mantissas * 512).round() / 512, exponents), return_counts=True)
    tilts = np.geomspace(0.05, 80, 120) / math.sqrt((counts * rest**2).sum() or 1)
    angles = np.outer(tilts, rest)
    slopes = np.tanh(angles)
    sums = (slopes * (counts * rest)).sum(axis=1)
    cumulants = ((angles - np.log1p(slopes)) * counts).sum(axis=1)  # The sum of log cosh, without overflow.
    w = np.sqrt(2 * (tilts * sums - cumulants))
    u = tilts * np.sqrt(((1 - slopes**2) * (counts * rest**2)).sum(axis=1))
    deviates = np.maximum.accumulate(w + np.log(np.maximum(u / w, 1e-300)) / w)
    step = np.diff(np.unique(np.append(magnitudes, 0))).min()  # Scores on a grid need a continuity correction.
    needed = observed - step - largest[0]
    sums, deviates = np.r_[0, sums, (counts * rest).sum()], np.r_[0, deviates, deviates[-1]]
    z = np.sign(needed) * np.interp(np.abs(needed), sums, deviates, right=np.inf)
    tail = math.fsum(chance * math.erfc(each / math.sqrt(2)) / 2 for each, chance in zip(z, largest[1], strict=True))
    return max(tail, 0.5 ** len(magnitudes))
