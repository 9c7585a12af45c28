"""Arrow's columns as JSON values, for Parquet and Arrow files alike."""

from array import array
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise, repeat
from typing import Any, cast

import msgspec
import pyarrow as pa

from evh.project.errors import Refused
from evh.project.values import as_text
from evh.tables.hugging_face import name_classes
from evh.tables.table import Batch, Row, Shard

_BATCH_ROWS = 1024
_BATCH_BYTES = 2 << 20


def batch_rows(rows: int, size: int) -> int:
    """How many rows to take at a time from so many, which have `size` bytes between them."""
    return max(1, min(_BATCH_ROWS, rows * _BATCH_BYTES // (size + 1)))


@dataclass
class ArrowBatch(Batch):
    """Rows whose columns are decoded only when they are asked for."""

    shard: Shard
    columns: tuple[str, ...]
    partitions: dict[str, str | None]
    features: dict[str, Any]  # Hugging Face's descriptions of the columns that hold classes
    decode: Callable[[tuple[str, ...]], Any]  # gives these columns as an Arrow batch
    _numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self) -> Sequence[int]:
        return self._numbers

    def take(self, places: Sequence[int]) -> "ArrowBatch":
        # pa.array would import pandas, wherever that is installed.
        chosen = pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(array("q", places))])
        numbers = [self._numbers[at] for at in places]
        return replace(self, decode=lambda columns: self.decode(columns).take(chosen), _numbers=numbers)

    def rows(self) -> list[Row]:
        names = (*self.columns, *self.partitions)
        return _objects(names, self.cells(names))

    def cells(self, columns: tuple[str, ...]) -> list[list[Any]]:
        known = tuple(name for name in self.columns if name in columns)
        batch = self.decode(known) if known else None
        return [
            self._cells(batch, name) if name in self.columns else [self.partitions.get(name)] * len(self)
            for name in columns
        ]

    def _cells(self, batch: Any, name: str) -> list[Any]:
        try:
            column = batch.column(name)
            values = _values(column)
            if name in self.features:
                return [name_classes(value, self.features[name]) for value in values]
            return _whole(values) if pa.types.is_floating(column.type) else values
        except (pa.ArrowException, ValueError, TypeError, KeyError) as error:
            raise Refused(f"{self.shard.table.path}: the column {name!r} cannot be read: {error}.") from None


def _values(column: Any) -> list[Any]:
    """A column as JSON values: times and decimals become text. Nested ones go a leaf at a time, which is quicker."""
    kind = column.type
    if pa.types.is_string(kind) or pa.types.is_integer(kind) or pa.types.is_float64(kind):
        return cast(list[Any], column.to_pylist())
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary_decode())
    if pa.types.is_fixed_size_list(kind):
        return _values(column.cast(pa.list_(kind.value_type)))
    if pa.types.is_float32(kind):  # By its shortest spelling, or 0.1 would be 0.10000000149011612.
        return _values(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_timestamp(kind):
        texts = column.cast(pa.timestamp("us"), safe=False).cast(pa.string()).to_pylist()
        return [text and text.replace(" ", "T").removesuffix(".000000") + "Z" for text in texts]
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        try:
            return _values(column.cast(pa.string()))
        except pa.ArrowInvalid:
            return [data if data is None else _as_text(data) for data in column.to_pylist()]
    if getattr(kind, "unit", None) == "ns":  # Python's times and durations end at microseconds.
        column = column.cast(pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us"), safe=False)
    values = _nested(column)
    if column.null_count:
        return [value if valid else None for value, valid in zip(values, column.is_valid().to_pylist(), strict=True)]
    return values


def _nested(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_struct(kind):
        children = column.flatten()
        objects = _objects([field.name for field in kind], list(map(_values, children)))
        for field, child in zip(kind, children, strict=True):
            if child.null_count:  # A struct has the keys of every row, with null for those that this one lacked.
                for each in compress(objects, child.is_null().to_pylist()):
                    del each[field.name]
        return objects
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind)):
        return cast(list[Any], msgspec.to_builtins(column.to_pylist(), str_keys=True))
    ends = column.offsets.to_pylist()
    members = column.values[ends[0] : ends[-1]]
    inner = list(zip(*map(_values, members.flatten()), strict=True)) if pa.types.is_map(kind) else _values(members)
    lists = [inner[start - ends[0] : end - ends[0]] for start, end in pairwise(ends)]
    return list(map(_mapping, lists)) if pa.types.is_map(kind) else lists


def _mapping(pairs: list[tuple[Any, Any]]) -> Row:
    if len(found := {as_text(key): value for key, value in pairs}) < len(pairs):
        raise ValueError("a map has the same key twice")
    return found


def _as_text(data: bytes) -> str:
    """Some writers store text as bytes. Other bytes, such as an image's, become Base64."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return b64encode(data).decode()


def _whole(values: list[Any]) -> list[Any]:
    """A data frame turns 1 into 1.0 when its column has a gap."""
    return [int(each) if each is not None and each.is_integer() and abs(each) < 2**53 else each for each in values]


def _objects(names: Sequence[str], columns: list[list[Any]]) -> list[Row]:
    return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
