"""Where to draw estimates and their intervals."""

from collections.abc import Iterable

from evh.views.public import Json


class Axis:
    """Places values across a plot, as percentages of its width. Zero is always on it."""

    MARGIN = 3

    def __init__(self, values: Iterable[float | None], *, centred: bool = False) -> None:
        known = [0.0, *(each for each in values if each is not None)]
        reach = max(map(abs, known)) or 1.0
        self.low, self.high = (-reach, reach) if centred else (min(known), max(known))

    def at(self, value: float) -> str:
        """A value's place, as a percentage for an SVG attribute."""
        share = (value - self.low) / ((self.high - self.low) or 1.0)
        return f"{self.MARGIN + share * (100 - 2 * self.MARGIN):.2f}%"


def difference_axis(runs: Iterable[Json], measure: Json) -> Axis:
    """An axis with zero in the middle, and room for each run's difference from the baseline on one measure."""
    scores = [run["scores"][measure["name"]] for run in runs]
    keys = ("difference", "difference_low", "difference_high")
    return Axis([score[key] for score in scores for key in keys], centred=True)
