"""Suggesting the rows that would add most to a dataset's next version."""

import heapq
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from evh.datasets import Dataset, Item
from evh.datasets.dataset import Body
from evh.datasets.picks import pending_picks, read_picks
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import command
from evh.project.hashing import draw
from evh.project.ids import written_id
from evh.project.values import as_text
from evh.views.sheet import Inspector, open_sheet

CANDIDATES = 2000  # the rows with most signals, among which the unlike ones are sought
COMPARED = 4000  # items of the target that they are compared with
MOST = 500
TEXT_READ = 4000  # characters of each body
OPENING = 200
AT_ONCE = 100  # bodies
SLOTS = 2048  # that words are hashed into
LEAST_NOVELTY = 0.01  # so that signals still rank rows whose words are all alike

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")  # Numbers differ where nothing else does.


class Suggestion(msgspec.Struct):
    """One row that is worth picking, and why."""

    id: str
    signals: list[str]
    novelty: float  # from 0, the words of an item in the target or suggested above, to 1, none of them
    reasons: list[str]
    opening: str  # of its body, on one line


class Suggestions(msgspec.Struct):
    """The rows suggested, and the command that picks them."""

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
    """Find the rows with most signals that are unlike each other and unlike `target`. Nothing is written.

    Args:
        count: How many to suggest, at most 500.
        dataset: The dataset to choose from. Default: the only one that has these runs.
        runs: The runs whose signals count. The first is the baseline. Default: every arm.
        target: The dataset whose next version they are for.
        labels: Another label set to score against. Default: the scorecard's.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The suggestions, the best first.

    Raises:
        Refused: A name is unknown, or `count` is out of range.
    """
    if not 1 <= count <= MOST:
        raise Refused(f"--suggest is {count}, and must be from 1 to {MOST}.")
    inspector = open_sheet(dataset, runs, labels=labels, new_vs=target, project=project)
    run_table, flags = inspector.run_table, inspector.signals.all()
    weights = [sum(row) for row in zip(*flags.values(), strict=True)]
    positions = _candidates(inspector, weights)
    texts, total = _texts(run_table.dataset, positions), len(positions)
    if known := run_table.new_vs:
        compared = range(0, known.items, -(-known.items // COMPARED))
        texts, total = chain(texts, _texts(known, compared)), total + len(compared)
    found: list[Suggestion] = []
    vectors = _vectors(texts, total)
    in_order = _choose(vectors, [weights[at] for at in positions], count)
    for chosen, novelty in zip(in_order, _novelties(vectors, in_order, len(positions)), strict=True):
        (item,) = run_table.dataset.items_at([at := positions[chosen]])
        signals: list[str] = [name for name, column in flags.items() if column[at]]
        reasons = [_reason(inspector, name, at, item) for name in signals]
        if not found and total == len(positions):  # There is nothing yet to compare it with.
            reasons = reasons or ["it is as good a start as any"]
        elif novelty >= 0.5 or not reasons:
            reasons.append(f"{novelty:.0%} of its words are not in the most similar item so far")
        opening = " ".join(as_text(item.body)[:OPENING].split())
        found.append(Suggestion(item.id, signals, round(novelty, 2), reasons, opening))
    ids = [written_id(each.id) for each in found]
    named = [f"--item={each}" for each in ids] if any(each.startswith("-") for each in ids) else ["--item", *ids]
    words = ["pick", "--dataset-id", run_table.dataset.name, *named, *(["--for", target] if target else [])]
    return Suggestions(run_table.dataset.name, target, found, command(*words) if found else None)


def _candidates(inspector: Inspector, weights: list[int]) -> list[int]:
    """One row for each body, leaving out what the target holds and what already waits for it."""
    run_table = inspector.run_table
    ids, hashes = run_table.dataset.keys.ids, run_table.dataset.keys.hashes
    taken_ids, taken_hashes = _taken(run_table.project, run_table.new_vs)
    best: dict[str, int] = {}
    for at in sorted(range(len(ids)), key=weights.__getitem__, reverse=True):
        if hashes[at] not in taken_hashes and ids[at] not in taken_ids:
            best.setdefault(hashes[at], at)
    return heapq.nsmallest(CANDIDATES, best.values(), key=lambda at: (-weights[at], draw("suggest", 0, ids[at])))


def _taken(project: Project, target: Dataset | None) -> tuple[set[str], set[str]]:
    picks = [each for each in pending_picks(read_picks(project)) if target is None or target.name in each.targets]
    ids, hashes = {each.id for each in picks}, {each.sha256 for each in picks}
    return (ids.union(target.keys.ids), hashes.union(target.keys.hashes)) if target else (ids, hashes)


def _choose(vectors: NDArray[np.float32], weights: list[int], count: int) -> list[int]:
    """Greedily, the row that gains most: its signals, less for being like one chosen or known. Signals come first."""
    ours, nearest = vectors[: len(weights)], np.zeros(len(weights), np.float32)
    for start in range(len(ours), len(vectors), 500):
        nearest = np.maximum(nearest, (ours @ vectors[start : start + 500].T).max(axis=1))
    worth = np.where(np.array(weights) > 0, np.array(weights) + 1.0, LEAST_NOVELTY)
    chosen = []
    for _ in range(min(count, len(ours))):
        novelty = np.clip(1 - nearest, 0, 1)
        best = int((worth * np.sqrt(np.maximum(novelty, LEAST_NOVELTY))).argmax())
        chosen.append(best)
        nearest, worth[best] = np.maximum(nearest, ours @ ours[best]), -1
    return chosen


def _novelties(vectors: NDArray[np.float32], chosen: list[int], candidates: int) -> Iterator[float]:
    """For each chosen row, the share of its words that the most similar known or earlier row lacks.

    The words are counted, not weighted: the weights rank rows well, but make two fillings of a template look unrelated.
    """
    compared = list(range(candidates, len(vectors)))
    for row in chosen:
        words = np.flatnonzero(vectors[row])
        shared = np.count_nonzero(vectors[np.ix_(np.array(compared, np.intp), words)], axis=1).max(initial=0)
        yield 1 - int(shared) / len(words) if len(words) else 0.0
        compared.append(row)


def _texts(dataset: Dataset, positions: Sequence[int]) -> Iterator[str]:
    for start in range(0, len(positions), AT_ONCE):
        bodies = dataset.take("bodies", positions[start : start + AT_ONCE], Body)
        yield from (as_text(each.body)[-TEXT_READ:] for each in bodies)


def _vectors(texts: Iterator[str], count: int) -> NDArray[np.float32]:
    """Each body's words at unit length. A word weighs less the more bodies have it, so a template counts for little."""
    vectors = np.zeros((count, SLOTS), np.float32)
    slots = lru_cache(1 << 16)(lambda piece: [crc32(word.encode()) % SLOTS for word in _WORD.findall(piece)])
    for row, text in zip(vectors, texts, strict=True):
        row[np.fromiter(chain.from_iterable(map(slots, text.casefold().split())), np.intp)] = 1
    vectors *= np.log((count + 1) / np.maximum(vectors.sum(axis=0), 1))
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
    return vectors


def _reason(inspector: Inspector, signal: str, at: int, item: Item) -> str:
    if signal == "new":
        names = [name for name, column in inspector.signals.new_fields.items() if column[at]]
        return "new " + ", ".join(f"{name}: {as_text(item.fields[name])[:40]}" for name in names)
    if signal in ("wrong", "disagree"):
        first = inspector.run_table.columns[0].name
        return f"{first} is wrong" if signal == "wrong" else f"another run disagrees with {first}"
    return "the candidates are split" if signal == "split" else "it has no label"
