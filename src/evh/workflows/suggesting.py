"""Suggesting the rows that would add most to a dataset's next version."""

import heapq
import re
from collections.abc import Sequence
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from evh.datasets import Dataset, Item
from evh.datasets.picks import read_picks, waiting
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import command
from evh.project.hashing import draw
from evh.project.values import as_text
from evh.views.sheet import Inspector, open_sheet

CANDIDATES = 2000  # the rows with most signals, among which the unlike ones are sought
COMPARED = 4000  # items of the target that they are compared with
MOST = 500
TEXT_READ = 4000  # characters of each body
OPENING = 200
SLOTS = 2048  # that words are hashed into
LEAST_NOVELTY = 0.01  # so that signals still rank rows whose words are all alike

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")  # Numbers differ where nothing else does.


class Suggestion(msgspec.Struct):
    id: str
    signals: list[str]
    novelty: float  # from 0, the words of an item in the target or suggested above, to 1, none of them
    reasons: list[str]
    opening: str  # of its body, on one line


class Suggestions(msgspec.Struct):
    dataset: str
    target: str | None
    suggestions: list[Suggestion]
    command: str | None


def suggest_picks(
    count: int,
    dataset: str | None = None,
    runs: Sequence[str] = (),
    *,
    target: str | None = None,
    labels: str | None = None,
    project: ProjectLike = None,
) -> Suggestions:
    """The rows with most signals that are unlike each other and unlike `target`. Nothing is written."""
    if not 1 <= count <= MOST:
        raise Refused(f"--suggest is {count}, and must be from 1 to {MOST}.")
    inspector = open_sheet(dataset, runs, labels=labels, new_vs=target, project=project)
    grid, flags = inspector.grid, inspector.signals.all()
    weights = [sum(row) for row in zip(*flags.values(), strict=True)]
    positions = _candidates(inspector, weights)
    items = grid.dataset.items_at(positions)
    known = grid.new_vs.items_at(range(0, grid.new_vs.items, -(-grid.new_vs.items // COMPARED))) if grid.new_vs else []
    found = []
    for chosen, novelty in _choose(items, known, [weights[at] for at in positions], count):
        at, item = positions[chosen], items[chosen]
        signals: list[str] = [name for name, column in flags.items() if column[at]]
        reasons = [_reason(inspector, name, at, item) for name in signals]
        if novelty >= 0.5 or not reasons:
            reasons.append(f"its words are {novelty:.0%} unlike the nearest other item's")
        opening = " ".join(as_text(item.body)[:OPENING].split())
        found.append(Suggestion(item.id, signals, round(novelty, 2), reasons, opening))
    ids = [each.id for each in found]
    named = [f"--item={each}" for each in ids] if any(each.startswith("-") for each in ids) else ["--item", *ids]
    words = ["pick", "--dataset-id", grid.dataset.name, *named, *(["--for", target] if target else [])]
    return Suggestions(grid.dataset.name, target, found, command(*words) if found else None)


def _candidates(inspector: Inspector, weights: list[int]) -> list[int]:
    """One row for each body, leaving out what the target holds and what already waits for it."""
    grid = inspector.grid
    ids, hashes = grid.dataset.keys.ids, grid.dataset.keys.hashes
    taken_ids, taken_hashes = _taken(grid.project, grid.new_vs)
    best: dict[str, int] = {}
    for at in sorted(range(len(ids)), key=weights.__getitem__, reverse=True):
        if hashes[at] not in taken_hashes and ids[at] not in taken_ids:
            best.setdefault(hashes[at], at)
    return heapq.nsmallest(CANDIDATES, best.values(), key=lambda at: (-weights[at], draw("suggest", 0, ids[at])))


def _taken(project: Project, target: Dataset | None) -> tuple[set[str], set[str]]:
    picks = [each for each in waiting(read_picks(project)) if target is None or target.name in each.targets]
    ids, hashes = {each.id for each in picks}, {each.sha256 for each in picks}
    return (ids.union(target.keys.ids), hashes.union(target.keys.hashes)) if target else (ids, hashes)


def _choose(items: list[Item], known: list[Item], weights: list[int], count: int) -> list[tuple[int, float]]:
    """Greedily, the row that gains most: its signals, less for being like one chosen or known. Signals come first."""
    vectors = _vectors([*items, *known])
    ours, theirs = vectors[: len(items)], vectors[len(items) :]
    nearest = (ours @ theirs.T).max(axis=1, initial=0)
    worth = np.where(np.array(weights) > 0, np.array(weights) + 1.0, LEAST_NOVELTY)
    chosen = []
    for _ in range(min(count, len(items))):
        novelty = np.clip(1 - nearest, 0, 1)
        best = int((worth * np.sqrt(np.maximum(novelty, LEAST_NOVELTY))).argmax())
        chosen.append((best, float(novelty[best])))
        nearest, worth[best] = np.maximum(nearest, ours @ ours[best]), -1
    return chosen


def _vectors(items: list[Item]) -> NDArray[np.float32]:
    """Each body's words at unit length. A word weighs less the more bodies have it, so a template counts for little."""
    vectors = np.zeros((len(items), SLOTS), np.float32)
    for row, item in zip(vectors, items, strict=True):
        words = set(_WORD.findall(as_text(item.body)[-TEXT_READ:].casefold()))
        row[[crc32(word.encode()) % SLOTS for word in words]] = 1
    vectors *= np.log((len(items) + 1) / np.maximum(vectors.sum(axis=0), 1))
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
    return vectors


def _reason(inspector: Inspector, signal: str, at: int, item: Item) -> str:
    if signal == "new":
        names = [name for name, column in inspector.signals.new_fields.items() if column[at]]
        return "new " + ", ".join(f"{name}: {as_text(item.fields[name])[:40]}" for name in names)
    if signal in ("wrong", "disagree"):
        first = inspector.grid.columns[0].name
        return f"{first} is wrong" if signal == "wrong" else f"another run disagrees with {first}"
    return "the candidates are split" if signal == "split" else "it has no label"
