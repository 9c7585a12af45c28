"""A row for each work and a column for each shape, with the usual size beside ten times it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from statistics import median

from benchmarks.measure import Cost

Table = dict[str, dict[str, list[Cost]]]  # work -> shape -> the cost at each size

STEEP = 13  # Ten times the size may cost this many times as much, as there is noise.
NOISE = {"cpu": 0.03, "megabytes": 5}
LEGEND = "Each cell is usual / ten times. **Bold** grew faster than the size, leaving aside the cost of starting."


def lines(title: str, table: Table, clock: str = "seconds") -> Iterator[str]:
    shapes = list(dict.fromkeys(shape for row in table.values() for shape in row))
    yield "| " + " | ".join([title, *shapes]) + " |"
    yield "|---" * (len(shapes) + 1) + "|"
    least = Cost(0, _starting(table, "megabytes"), cpu=_starting(table, "cpu"))
    for work, row in table.items():
        cells = [_cell(row[shape], least, clock) if shape in row else "" for shape in shapes]
        yield "| " + " | ".join([work, *cells]) + " |"


def summary(tables: Mapping[str, Table], clock: str = "seconds") -> Iterator[str]:
    """A row for each interface and shape: its median, its slowest work, and the most memory that any took."""
    groups: dict[tuple[str, str], list[tuple[str, list[Cost]]]] = defaultdict(list)
    for title, table in tables.items():
        interface, comma, hidden = title.partition(": ")[2].partition(",")
        for work, row in table.items():
            for shape, costs in row.items():
                groups[shape.partition(",")[0], interface].append((work + comma + hidden, costs))
    yield "| Shape | Interface | Works | Median | Slowest | Its time | Most memory |"
    yield "|---" * 7 + "|"
    for (shape, interface), works in groups.items():
        sizes = list(zip(*(costs for _, costs in works), strict=True))
        slowest, costs = max(works, key=lambda each: getattr(each[1][-1], clock))
        middle = " / ".join(f"{median(map(attrgetter(clock), size)):.2f}" for size in sizes)
        longest = " / ".join(f"{getattr(cost, clock):.2f}" for cost in costs)
        memory = " / ".join(f"{max(cost.megabytes for cost in size):,.0f}" for size in sizes)
        yield f"| {shape} | {interface} | {len(works)} | {middle} s | {slowest} | {longest} s | {memory} MB |"


def _starting(table: Table, figure: str) -> float:
    """The least cost. It counts as that of starting only if some work hardly grows, as one timed alone may not."""
    sizes = [[getattr(cost, figure) for cost in costs] for row in table.values() for costs in row.values()]
    return min(each[0] for each in sizes) if any(each[-1] <= 1.5 * each[0] for each in sizes) else 0


def _cell(costs: Sequence[Cost], least: Cost, clock: str) -> str:
    time = " / ".join(f"{getattr(cost, clock):.2f}" for cost in costs) + " s"
    memory = " / ".join(f"{cost.megabytes:,.0f}" for cost in costs) + " MB"
    parts = {"cpu": time, "megabytes": memory}  # Growth is judged by CPU time, which other programs disturb less.
    return ", ".join(f"**{text}**" if _is_steep(costs, least, figure) else text for figure, text in parts.items())


def _is_steep(costs: Sequence[Cost], least: Cost, figure: str) -> bool:
    usual, large, start = map(attrgetter(figure), (costs[0], costs[-1], least))
    return large - start > STEEP * max(usual - start, NOISE[figure])
