"""How one score is written, on the sheet and in the reports of the gate for CI."""

from math import floor, log10


def score_text(score: float) -> str:
    """One score to four figures, as 0.9996 or 1,234. Below 10,000 it never passes for a whole number that it is not."""
    size = abs(score)
    if not 1e-9 <= size < 1e15:
        return f"{score or 0:.4g}"
    places = max(0, 3 - floor(log10(size)))
    is_whole = abs(score - round(score)) <= 1e-12 * size
    while not is_whole and size < 10_000 and round(score, places) == round(score):
        places += 1
    written = f"{score:,.{places}f}"
    return written.rstrip("0").removesuffix(".") if places else written
