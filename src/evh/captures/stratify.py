"""Keeping the same number of records for each value of a field, so that rare values are not lost in a sample."""

from collections import Counter
from collections.abc import Iterator
from heapq import heappush, heappushpop
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

from evh.captures.manifest import Stratify
from evh.captures.shards import FilePair, PairWriter, encode
from evh.importers import Record, Sample
from evh.importers.record_paths import record_reader, require_path
from evh.project import Refused
from evh.project.files import read_parts
from evh.project.progress import progress
from evh.project.sampling import DrawnRow, SampleDesign, Stratum
from evh.project.values import folded_key

MOST_VALUES = 1000


class Stratified(NamedTuple):
    """What is left of a capture's files, and how it was drawn."""

    pairs: list[FilePair]
    design: SampleDesign
    drawn: list[DrawnRow]


def stratify(folder: Path, pairs: list[FilePair], rule: Stratify, sample: Sample) -> Stratified:
    """Rewrite a draft's records, keeping for each value those whose ids have the lowest hashes.

    It runs once repeats are resolved, so that each record has an id of its own and is counted once.
    """
    if pairs:
        require_path(rule.field, lambda: chain.from_iterable(_batches(folder, pairs)), "the records")
    counts, lowest = _lowest_hashes(folder, pairs, rule, sample)
    stratum_of = {record_id: number for number, heap in enumerate(lowest.values()) for _, record_id in heap}
    strata = tuple(
        Stratum(round(counts[value] / sample.rate), len(heap), sample.rate * len(heap) / counts[value])
        for value, heap in lowest.items()
    )
    drawn = []
    with PairWriter(folder) as writer:
        for records in _batches(folder, pairs):
            kept = list(compress(records, (record.id in stratum_of for record in records)))
            drawn += [DrawnRow(record.id, stratum_of[record.id]) for record in kept]
            if kept:
                writer.write(encode(kept))
        written = writer.finish()
    for file in {part.file for pair in pairs for part in pair} - {part.file for pair in written for part in pair}:
        (folder / file).unlink()
    return Stratified(
        written, SampleDesign(method="fixed_size", strata=strata, seed=sample.seed, by=(rule.field,)), drawn
    )


def _batches(folder: Path, pairs: list[FilePair]) -> Iterator[list[Record]]:
    return read_parts(folder, [pair.records for pair in pairs], Record)


def _lowest_hashes(
    folder: Path, pairs: list[FilePair], rule: Stratify, sample: Sample
) -> tuple[Counter[str], dict[str, list[tuple[int, str]]]]:
    """By value: how many records have it, and the ids to keep, as a heap with the highest hash on top."""
    read, counts = record_reader(rule.field), Counter[str]()
    lowest: dict[str, list[tuple[int, str]]] = {}
    with progress(f"Drawing by {rule.field}", sum(pair.index.lines for pair in pairs)) as task:
        for records in _batches(folder, pairs):
            for record in records:
                value = folded_key(read(record))
                counts[value] += 1
                heap = lowest.setdefault(value, [])
                push = heappush if len(heap) < rule.per else heappushpop
                push(heap, (-sample.rank(record.id), record.id))
            if len(counts) > MOST_VALUES:
                problem = f"{rule.field!r} has more than {MOST_VALUES:,} values, too many to stratify by."
                raise Refused(problem, "Choose a field with a few, or take a plain sample with --sample-rate.")
            task.done += len(records)
    return counts, lowest
