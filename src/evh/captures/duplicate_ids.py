"""Resolving ids that come twice, or that an earlier capture holds. Most captures have none, and pay little."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path

import msgspec

from evh.captures.manifest import Capture
from evh.captures.shards import EncodedRecords, FilePair, PairWriter, encode
from evh.importers import Record
from evh.importers.rows import numbered
from evh.project import Refused
from evh.project.files import BLOCK_BYTES, Identified, read_blocks, read_parts
from evh.project.hashing import hash_value
from evh.project.ids import written_id

_SET_LIMIT = 400_000  # Past this, sorting with NumPy is worth its import.


_ids = msgspec.json.Decoder(Identified).decode_lines
_record = msgspec.json.Decoder(Record).decode


class DuplicateIds:
    """Remembers 8 bytes of each id. Only ids that share those are looked at again."""

    def __init__(self, chain: list[Capture]) -> None:
        self._chain = chain
        self._hashes = array("q")
        self._repeated_hashes: set[int] = set()
        self._in_chain: set[str] = set()
        self._contents: dict[str, str] = {}
        self._times_seen: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()

    def add(self, ids: Iterable[str]) -> None:
        """Note the ids of records that were kept."""
        self._hashes.fromlist(list(map(hash, ids)))

    def resolve(self, folder: Path, pairs: list[FilePair], *, number: bool) -> list[FilePair]:
        """Rewrite the files that hold a repeat. With `number`, repeats get new ids, and none is dropped."""
        self.add(self._chain_ids())
        self._repeated_hashes = _repeated(self._hashes)
        if not self._repeated_hashes:
            return pairs
        self._in_chain = {id for id in self._chain_ids() if self._may_repeat(id, number)}
        with PairWriter(folder) as writer:
            for pair in pairs:
                ids = (each.id for batch in read_parts(folder, [pair.index], Identified) for each in batch)
                if self._repeated_hashes.isdisjoint(map(hash, ids)):
                    writer.finish().append(pair)
                    continue
                for lines in self._rewritten(folder, pair, number):
                    writer.write(lines)
            resolved = writer.finish()
        for file in {part.file for pair in pairs for part in pair} - {part.file for pair in resolved for part in pair}:
            (folder / file).unlink()
        return resolved

    def _may_repeat(self, id: str, number: bool) -> bool:
        unnumbered = id.partition("-")[0] if number else id
        return hash(unnumbered) in self._repeated_hashes

    def _chain_ids(self) -> Iterator[str]:
        return (each.id for capture in self._chain for batch in capture.batches("index", Identified) for each in batch)

    def _rewritten(self, folder: Path, pair: FilePair, number: bool) -> Iterator[EncodedRecords]:
        """A file's lines, of which only the possible repeats are decoded."""
        with (folder / pair.records.file).open("rb", BLOCK_BYTES) as file:
            for block in read_blocks(folder / pair.index.file):
                entries = BytesIO(block).readlines()
                records = list(islice(file, len(entries)))
                for at, each in enumerate(_ids(block)):
                    if hash(each.id) in self._repeated_hashes:
                        lines = encode(self._kept(_record(records[at]), number))
                        records[at], entries[at] = lines.records, lines.index
                yield EncodedRecords(b"".join(records), b"".join(entries), len(entries) - entries.count(b""))

    def _kept(self, record: Record, number: bool) -> list[Record]:
        if number:
            self._times_seen[record.id] += 1
            record = msgspec.structs.replace(record, id=numbered(record.id, self._times_seen[record.id]))
        if record.id in self._in_chain:
            self.left_out["already_held"] += 1
        elif not number and self._seen(record):
            self.left_out["repeated"] += 1
        else:
            return [record]
        return []

    def _seen(self, record: Record) -> bool:
        content, seen = hash_value(record), record.id in self._contents
        if self._contents.setdefault(record.id, content) != content:
            raise Refused(
                f"Two different records have the id {written_id(record.id)!r}.",
                "Take the id from a column that is unique; an empty id in a table's query derives one from each body. "
                "In evh eval, a file with several rows an item takes --arm-by or --repeat-by.",
            )
        return seen


def _repeated(hashes: "array[int]") -> set[int]:
    if len(hashes) <= _SET_LIMIT:
        unique = len(set(hashes)) == len(hashes)
        return set() if unique else {each for each, count in Counter(hashes).items() if count > 1}
    import numpy as np

    ordered = np.frombuffer(hashes, np.int64)
    ordered.sort()
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
