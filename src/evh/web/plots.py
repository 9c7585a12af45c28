"""Where to draw estimates and their intervals."""

from collections.abc import Iterable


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
