"""Tail probabilities in plain Python, because importing SciPy takes longer than most commands do."""

import math
from collections.abc import Callable
from functools import lru_cache

ALPHA = 0.05


def sign_test(ups: int, downs: int) -> float:
    """The exact two-sided p-value of a fair coin falling this unevenly."""
    if abs(ups - downs) <= 1:
        return 1.0
    return 2 * _incomplete_beta(max(ups, downs), min(ups, downs) + 1, 0.5)


def two_sided(t: float, freedom: float) -> float:
    """The chance that Student's t lies at least this far from zero. With infinite freedom it is the normal."""
    if freedom == math.inf:
        return math.erfc(abs(t) / math.sqrt(2))
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


@lru_cache(maxsize=1024)
def critical(freedom: float, alpha: float = ALPHA) -> float:
    """How many standard errors from zero a result must be for a two-sided p-value of `alpha`."""
    return boundary(lambda t: two_sided(t, freedom) > alpha, 0.0, 64.0)


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The point between `inside` and `outside` at which `holds` stops being true."""
    for _ in range(52):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x in (0, 1):
        return x
    if x > (a + 1) / (a + b + 2):  # The fraction converges quickly only on this side.
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(100 + 2 * int(math.sqrt(min(a, b))), -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        fraction = 1 + odd / (1 + even / fraction)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)
