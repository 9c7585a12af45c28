"""Where to draw each arm on the plot of score against cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple

from evh.views.public import Json

WIDTH, HEIGHT = 420, 200
LEFT, RIGHT, TOP, BOTTOM = 46, 408, 12, 176  # the edges of the area inside the axes
LETTER_WIDTH, LINE_HEIGHT, DOT_RADIUS = 6.4, 12, 5
LOG_FROM = 10  # Costs that differ by this factor get a logarithmic axis.
MOST_TICKS = 5


class Box(NamedTuple):
    """A rectangle on the plot."""

    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Box") -> bool:
        """Whether the two share any area."""
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


@dataclass
class Point:
    """One arm. `low` and `high` are the ends of its interval, on the same scale as `y`."""

    run: Json
    x: float
    y: float
    low: float
    high: float
    label: str = ""
    label_box: Box | None = None


@dataclass
class CostPlot:
    """The points, cheapest first, and each axis's ticks as (place, text)."""

    points: list[Point]
    cost_ticks: list[tuple[float, str]]
    score_ticks: list[tuple[float, str]]
    is_logarithmic: bool
    is_numbered: bool  # The names did not fit, so the points have numbers and a key.


def cost_plot(runs: Sequence[Json], measures: Sequence[Json]) -> CostPlot | None:
    """Lay out the runs that have both a primary score and a cost. With fewer than two there is no plot."""
    cost = next(measure["name"] for measure in measures if measure["kind"] == "cost")
    priced = [(run["scores"][cost]["mean"], run) for run in runs if run["mean"] is not None]
    priced = sorted((each for each in priced if each[0] is not None), key=lambda each: each[0])
    if len(priced) < 2 or not priced[-1][0]:
        return None
    cheapest, dearest = priced[0][0], priced[-1][0]
    is_logarithmic = cheapest > 0 and dearest / cheapest >= LOG_FROM
    cost_ticks = _powers_of_ten(cheapest, dearest) if is_logarithmic else _round_ticks(0, dearest)
    scores = [score for _, run in priced for score in _with_interval(run)]
    score_ticks = _round_ticks(min(scores), max(scores))

    def x(value: float) -> float:
        ends = (value, cost_ticks[0], cost_ticks[-1])
        return _between(LEFT, RIGHT, *(map(log10, ends) if is_logarithmic else ends))

    def y(value: float) -> float:
        return _between(BOTTOM, TOP, value, score_ticks[0], score_ticks[-1])

    points = []
    for price, run in priced:
        mean, low, high = map(y, _with_interval(run))
        points.append(Point(run, x(price), mean, low, high))
    is_numbered = not _place_labels(points, [point.run["name"] for point in points])
    if is_numbered:
        _place_labels(points, [str(number) for number in range(1, len(points) + 1)])
    is_share = measures[0]["is_share"]
    return CostPlot(
        points,
        [(x(tick), f"${_digits(tick)}") for tick in cost_ticks],
        [(y(tick), f"{_digits(tick * 100)}%" if is_share else _digits(tick)) for tick in score_ticks],
        is_logarithmic,
        is_numbered,
    )


def _with_interval(run: Json) -> list[float]:
    return [run["mean"] if run[key] is None else run[key] for key in ("mean", "low", "high")]


def _between(start: float, end: float, value: float, low: float, high: float) -> float:
    return round(start + (end - start) * (value - low) / (high - low), 1)


def _digits(value: float) -> str:
    return f"{value:,.10f}".rstrip("0").rstrip(".")


def _round_ticks(low: float, high: float) -> list[float]:
    """A few round numbers, evenly spaced, from at most `low` to at least `high`."""
    if high - low <= 1e-9 * abs(high):
        low, high = (min(low, 0), max(high, 0)) if high else (0, 1)
    rough = (high - low) / (MOST_TICKS - 1)
    power = 10.0 ** floor(log10(rough))
    step = next(each * power for each in (1, 2, 2.5, 5, 10, 20) if each * power >= rough)
    return [number * step for number in range(floor(low / step), ceil(high / step) + 1)]


def _powers_of_ten(low: float, high: float) -> list[float]:
    return [10.0**power for power in range(floor(log10(low)), ceil(log10(high)) + 1)]


def _place_labels(points: Sequence[Point], labels: Sequence[str]) -> bool:
    """Put each label beside its point, clear of the others. Says whether all found such a place."""
    taken = [Box(each.x - DOT_RADIUS, each.y - DOT_RADIUS, each.x + DOT_RADIUS, each.y + DOT_RADIUS) for each in points]
    all_clear = True
    for point, label in zip(points, labels, strict=True):
        places = _places_beside(point, _width(label))
        inside = [box for box in places if box.left >= LEFT and box.right <= WIDTH and 0 <= box.top < BOTTOM - 8]
        clear = [box for box in inside if not any(map(box.overlaps, taken))]
        all_clear = all_clear and bool(clear)
        point.label, point.label_box = label, (clear or places)[0]
        taken.append(point.label_box)
    return all_clear


def _width(label: str) -> float:
    """Chinese and Japanese letters are about twice as wide as Latin ones."""
    return LETTER_WIDTH * sum(2 if letter >= "\u2e80" else 1 for letter in label)


def _places_beside(point: Point, width: float) -> list[Box]:
    gap = DOT_RADIUS + 2
    lefts = (point.x + gap, point.x - gap - width)
    tops = (point.y - LINE_HEIGHT / 2, point.y - LINE_HEIGHT - 3, point.y + 3)
    return [Box(left, top, left + width, top + LINE_HEIGHT) for top in tops for left in lefts]
