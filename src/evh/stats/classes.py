"""Figures for answers that are classes: precision and recall against the truth, and agreement between two labellers."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

MOST_CLASSES = 30  # With more, the answers are free text, and a table of them says nothing.

Confusion = dict[str, dict[str, int]]


class ClassFigures(Struct, frozen=True):
    """`precision` is None for a class never predicted, and `recall` for one never true.

    Where items are weighted, `support` is an estimate, and precision and recall have 95% intervals.
    """

    name: str
    precision: float | None
    recall: float | None
    f1: float
    support: int
    precision_interval: tuple[float, float] | None = None
    recall_interval: tuple[float, float] | None = None


class ClassReport(Struct, frozen=True):
    """Classes by name, and the counts of `confusion[truth][predicted]` that are not zero."""

    classes: list[ClassFigures]
    confusion: Confusion


class Agreement(Struct, frozen=True):
    """`agreed` is a share. Cohen's `kappa` is None where both sides only ever gave the same one label."""

    items: int
    agreed: float | None
    kappa: float | None
    confusion: Confusion


def class_report(truth: Sequence[str], predicted: Sequence[str], counts: Sequence[int] | None = None) -> ClassReport:
    """Give precision, recall and F1 for every class on either side.

    Args:
        truth: Each item's true class.
        predicted: Each item's answered class.
        counts: How many items each pair stands for, if more than one.

    Returns:
        The figures of each class, and the confusion table.
    """
    confusion = _confusion(truth, predicted, counts)
    claimed = Counter[str]()
    actual = Counter({name: sum(row.values()) for name, row in confusion.items()})
    for row in confusion.values():
        claimed.update(row)
    classes = []
    for name in sorted(actual.keys() | claimed.keys()):
        right = confusion.get(name, {}).get(name, 0)
        f1 = 2 * right / (actual[name] + claimed[name])
        classes.append(ClassFigures(name, _share(right, claimed[name]), _share(right, actual[name]), f1, actual[name]))
    return ClassReport(classes, confusion)


def agreement(a: Sequence[str], b: Sequence[str], weights: Sequence[float] | None = None) -> Agreement:
    """Say how often two labellers agree, and how far that is beyond chance.

    Args:
        a: The first labeller's label for each item.
        b: The second's, in the same order.
        weights: How much each item counts in the share and in kappa, if not all alike.

    Returns:
        The share agreed, Cohen's kappa and the confusion table.
    """
    in_a, in_b = defaultdict[str, float](float), defaultdict[str, float](float)
    agreed = total = 0.0
    for first, second, weight in zip(a, b, weights or [1.0] * len(a), strict=True):
        in_a[first] += weight
        in_b[second] += weight
        total += weight
        if first == second:
            agreed += weight
    by_chance = sum(in_a[name] * in_b[name] for name in in_a)
    kappa = _share(agreed * total - by_chance, total * total - by_chance)
    return Agreement(len(a), _share(agreed, total), kappa, _confusion(a, b))


def _confusion(rows: Sequence[str], columns: Sequence[str], counts: Sequence[int] | None = None) -> Confusion:
    confusion: Confusion = {}
    pairs = zip(rows, columns, strict=True)
    for (row, column), count in sorted(Counter(pairs).items() if counts is None else zip(pairs, counts, strict=True)):
        cells = confusion.setdefault(row, {})
        cells[column] = cells.get(column, 0) + count
    return confusion


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
