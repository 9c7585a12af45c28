"""What every format of table offers: it is cut into shards, and a shard is read in batches of rows."""

import re
import shlex
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from evh.project.errors import Refused, listed
from evh.project.text import PEEK_BYTES, Text
from evh.project.values import MAX_RECORD_BYTES

Row = dict[str, Any]
Names = dict[str, None]  # an ordered set

CARRIED_SHARE = 4  # A shard that carries its data is this many times smaller, since several wait in memory.


class Table(ABC):
    """One file. It holds no open handle, so it can be sent to another process."""

    path: str
    size: int | None  # in bytes, where it is known before reading
    unit = "line"  # what its rows are numbered by
    carried = False  # True where a shard holds its own data, since it cannot be read from the middle
    typed = True  # False where every cell is text
    class_names: Mapping[str, list[str]] = {}  # of the columns whose integers stand for names

    @abstractmethod
    def shards(self, size: int) -> Iterator["Shard"]:
        """Pieces of about `size` bytes, which between them hold each row once, in order."""

    @abstractmethod
    def read(self, shard: "Shard") -> Iterator["Batch"]:
        """A shard's rows, in order."""

    def skim(self, shard: "Shard", columns: Sequence[str]) -> Iterator["Batch"]:
        """The same rows and refusals as `read`, for a caller that looks at these columns and takes few rows."""
        return self.read(shard)

    def prepare_to_skim(self) -> None:  # noqa: B027
        """Import what `skim` needs, so that the workers forked afterwards do not each import it."""

    @property
    def size_to_cut(self) -> int | None:
        """Its stored size, if only a pass over the whole file can cut it into shards."""
        return None

    def batches(self) -> Iterator["Batch"]:
        """All its rows, in order."""
        return self.read(Shard(self))

    def first_columns(self) -> Names | None:
        """The columns that its first rows have, or None if it has no rows."""
        batches = self.read(Shard(self, size=PEEK_BYTES))
        first = next(filter(len, batches), None)
        return None if first is None else dict.fromkeys(chain(*first.rows()))

    def column(self, name: str) -> Iterator[list[Any]]:
        """One column's cells, a batch at a time."""
        return (batch.cells((name,))[0] for batch in filter(len, self.batches()))

    def rows_before(self, shard: "Shard") -> int:
        """What to add to the numbers that a shard gives its rows."""
        return 0


@dataclass(frozen=True)
class Shard:
    """A range of a table, in the table's own units. One that cannot be read from the middle carries its `data`."""

    table: Table
    start: int = 0
    end: int | None = None
    size: int = 0  # about how many bytes will be read
    data: list[bytes] | None = None
    is_last: bool = True  # False where a table of text is known to go on

    def refuse(self, number: int, cause: str, hint: str | None = None) -> Refused:
        """The refusal of the row that has this number within the shard."""
        number += self.table.rows_before(self)
        return Refused(f"{self.table.path}, {self.table.unit} {number}: {cause}.", hint)


class Batch(ABC):
    """Some rows of a shard, decoded only as far as they are asked for."""

    shard: Shard

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def numbers(self) -> Sequence[int]:
        """Each row's number within its shard."""

    @abstractmethod
    def rows(self) -> list[Row]:
        """The rows, whole."""

    @abstractmethod
    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        """The values of each of these columns, with None where a row has none."""

    @abstractmethod
    def take(self, places: Sequence[int]) -> "Batch":
        """A batch of the rows at these places."""

    def shaped(self, shape: type) -> list[Any] | None:
        """The rows as structs, where the format has a quick way to them and every row fits."""
        return None

    def refuse(self, place: int, cause: str, hint: str | None = None) -> Refused:
        """The refusal of the row at this place, which names its file and line."""
        return self.shard.refuse(self.numbers()[place], cause, hint)


class TextTable(Table):
    """A table whose rows are lines of text."""

    def __init__(self, text: Text) -> None:
        self.text, self.path, self.size = text, text.path, text.size
        self.carried = text.size is None

    @property
    def size_to_cut(self) -> int | None:
        return self.text.stored_size

    def rows_before(self, shard: Shard) -> int:
        return self.text.lines_before(shard.start)

    def blocks(self, shard: Shard) -> Iterable[bytes]:
        """A shard's text, in blocks of whole lines."""
        return self.text.blocks(shard.start, shard.end, shard.size) if shard.data is None else shard.data

    def gather(self, blocks: Iterable[bytes], size: int) -> Iterator[Shard]:
        """Shards made of the file's blocks, each of which ends where a row does."""
        shard_bytes = size / CARRIED_SHARE if self.carried else size
        start = end = 0
        data: list[bytes] = []
        for block in filter(None, blocks):
            if end - start >= shard_bytes:
                yield Shard(self, start, end, end - start, data if self.carried else None, is_last=False)
                start, data = end, []
            end += len(block)
            if self.carried:
                data.append(block)
            if len(block) > MAX_RECORD_BYTES:  # Reading it now refuses it before any more is unpacked.
                so_far = Shard(self, start, end, end - start, data if self.carried else None, is_last=False)
                deque(self.read(so_far), maxlen=0)
        yield Shard(self, start, end, end - start, data if self.carried else None)


def several(what: str, path: str, names: list[str], example: str) -> Refused:
    """The refusal of a file or folder that holds several tables, when none was chosen."""
    quoted = shlex.quote(example)
    hint = f"Choose one, as in --rows {quoted} (in a capture's query, rows={quoted})."
    return Refused(f"{path} has several {what}: {listed(names)}.", hint)


@cache
def narrow_shape(columns: tuple[tuple[str, Any], ...]) -> type[msgspec.Struct] | None:
    """A struct of these columns and types, as `column0` and so on, if a struct can have such keys."""
    keys = {f"column{at}": key for at, (key, _) in enumerate(columns)}
    if len(set(keys.values())) < len(keys) or re.search(r'["\\\x00-\x1f]', "".join(keys.values())):
        return None
    fields = [(name, kind, None) for name, (_, kind) in zip(keys, columns, strict=True)]
    return msgspec.defstruct("Cells", fields, rename=keys, gc=False)


def split_column(name: str, known: Iterable[str]) -> tuple[str, str] | None:
    """The column that a name or a dotted path means, and the rest of the path."""
    columns = list(known)
    steps = name.split(".")
    splits = [(".".join(steps[:at]), ".".join(steps[at:])) for at in range(len(steps), 0, -1)]
    for first, rest in splits:
        if first in columns:
            return first, rest
        alike = [column for column in columns if column.strip().casefold() == first.strip().casefold()]
        if len(alike) == 1:
            return alike[0], rest
    return None


def match_column(name: str, known: Iterable[str]) -> str | None:
    """Find how a table spells a column's name.

    Args:
        name: A column, or a dotted path into one.
        known: The table's columns.

    Returns:
        The exact match, else the one match ignoring case and outer space, else None.
    """
    found = split_column(name, known)
    if found is None:
        return None
    column, rest = found
    return f"{column}.{rest}" if rest else column
