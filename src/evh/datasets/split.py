"""Splitting a dataset for validation and test."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from evh.datasets.dataset import Dataset, Item, MadeFrom, find_dataset, versions
from evh.datasets.write import freeze
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.hashing import draw
from evh.project.ids import written_id
from evh.project.progress import note
from evh.project.values import as_key, getter
from evh.tables.times import parse_time

SIDES = ("validation", "test")


class Split(msgspec.Struct):
    """The two sides of a split, the bodies that are on both, and the items that changed sides."""

    validation: Dataset
    test: Dataset
    on_both_sides: list[list[str]]  # for each body that is, the ids that have it
    changed_sides: list[str]  # ids, since the latest earlier version that was split


def split_dataset(
    dataset: Dataset | str | None,
    test: float,
    *,
    by: Literal["hash", "time"] = "hash",
    seed: int | None = None,
    key: str | None = None,
    project: ProjectLike = None,
) -> Split:
    """Split a dataset D into D_validation and D_test.

    Args:
        dataset: The dataset. None means the only one.
        test: The share of items for the test side, between 0 and 1.
        by: By "hash", an item stays on its side in every version. By "time", the newest items are the test.
        seed: The hash's seed. By default, that of an earlier version's split, else 0.
        key: Items with the same value of this field stay together. By hash, it too defaults to the earlier split's.
        project: The project's folder. By default, the nearest one.

    Returns:
        Both datasets, the bodies that are on both sides, and the ids that changed sides.

    Raises:
        Refused: One side would be empty, an item lacks a time, or a name is taken.
    """
    project = Project.find(project)
    whole = find_dataset(project, dataset)
    if not 0 < test < 1:
        raise Refused(f"--test is {test:g}, and must be a share between 0 and 1.", "For one item in five, give 0.2.")
    if by not in ("hash", "time"):
        raise unknown("way to split", by, ["hash", "time"])
    if by == "time" and seed is not None:
        raise Refused("A split by time draws nothing, so it takes no --seed.")
    earlier = next(filter(None, (_sides_of(project, each) for each in versions(project, whole)[1:])), None)
    rule = _rule(test, by, seed, key, earlier[0] if earlier else None)
    groups = _groups(whole, rule["key"])
    in_test = _by_time(whole, groups, test) if by == "time" else [draw("split", rule["seed"], g) < test for g in groups]
    if len(set(in_test)) == 1:
        raise Refused(f"Every item of {whole.name!r} would be in {SIDES[in_test[0]]}.", "Change --test or --key.")
    origin = MadeFrom(dataset=whole.link(), selection=rule)
    sides = _write_sides(project, whole, in_test, origin, earlier)
    changed_sides = []
    for old_side, other_side in zip(earlier or (), reversed(sides), strict=False):
        changed_sides += [item_id for item_id in other_side.keys.ids if item_id in old_side.positions]
    return Split(sides[0], sides[1], _on_both_sides(*sides), changed_sides)


def _write_sides(
    project: Project, whole: Dataset, in_test: list[bool], origin: MadeFrom, earlier: list[Dataset] | None
) -> list[Dataset]:
    sides = []
    with project.batch():
        for number, side in enumerate(SIDES):
            name, is_test = f"{whole.name}_{side}", side == "test"
            # A kill between the two commits leaves the first side alone, and the same call then adds the second.
            existing = project.load(Dataset, name) if not is_test and project.has(Dataset, name) else None
            if existing and existing.made_from == origin:
                sides.append(existing)
                continue
            items = _side(whole, in_test, is_test)
            parent = earlier[number] if earlier else None
            sides.append(freeze(project, Dataset(name=name, made_from=origin), items, parent=parent, like=whole))
    return sides


def _sides_of(project: Project, dataset: Dataset) -> list[Dataset] | None:
    names = [f"{dataset.name}_{side}" for side in SIDES]
    sides = [project.load(Dataset, name) for name in names if project.has(Dataset, name)]
    origins = [each.made_from.dataset.name for each in sides if each.made_from and each.made_from.dataset]
    return sides if origins == [dataset.name] * 2 else None


def _rule(test: float, by: str, seed: int | None, key: str | None, earlier: Dataset | None) -> dict[str, Any]:
    before = earlier.made_from.selection if earlier and earlier.made_from else {}
    if by == "time":
        return {"test": test, "by": by, "key": key}
    given = {"seed": seed, "key": key}
    kept = {name: before[name] for name, value in given.items() if value is None and before.get(name)}
    if kept:
        note(f"Keeping the earlier split's {' and '.join(f'{name} {value}' for name, value in kept.items())}.")
    return {"test": test, "by": by, "seed": seed or 0, "key": key} | kept


def _groups(dataset: Dataset, key: str | None) -> list[str]:
    """What decides each item's side: its key, or without one its body's hash."""
    if key is None:
        return dataset.keys.hashes
    if key == "id" and key not in dataset.fields:
        return dataset.keys.ids
    read = getter(key if key in dataset.fields else key.removeprefix("fields."))
    values = [as_key(read(row)) for rows in dataset.field_batches() for row in rows]
    if not any(values):
        raise unknown("field", key, dataset.fields.keys() - {key}, f"the items of {dataset.name!r}")
    return [value or digest for value, digest in zip(values, dataset.keys.hashes, strict=True)]


def _by_time(dataset: Dataset, groups: list[str], test: float) -> list[bool]:
    """One moment divides the sides. A group goes by its first item, so the test holds nothing from before it."""
    keyed = groups is not dataset.keys.hashes
    times = []
    for item in dataset.lines("items", Item):
        if item.created_at is None:
            raise Refused(f"Item {written_id(item.id)!r} has no time, so {dataset.name!r} cannot be split by time.")
        times.append(parse_time(item.created_at).timestamp())
    if keyed:
        first: dict[str, float] = {}
        for group, time in zip(groups, times, strict=True):
            first[group] = min(time, first.get(group, time))
        times = [first[group] for group in groups]
    ordered = sorted(times)
    cut = ordered[-max(1, round(test * len(times)))]
    if cut == ordered[0]:
        cut = next((time for time in ordered if time > cut), cut)
    return [time >= cut for time in times]


def _side(dataset: Dataset, in_test: list[bool], wanted: bool) -> Iterator[list[Item]]:
    sides = iter(in_test)
    return ([item for item in batch if next(sides) is wanted] for batch in dataset.item_batches())


def _on_both_sides(validation: Dataset, test: Dataset) -> list[list[str]]:
    shared, ids = set(validation.keys.hashes).intersection(test.keys.hashes), dict[str, list[str]]()
    for side in (validation, test):
        for item_id, digest in zip(side.keys.ids, side.keys.hashes, strict=True):
            if digest in shared:
                ids.setdefault(digest, []).append(item_id)
    return list(ids.values())
