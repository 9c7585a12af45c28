"""Naming a part of a record, such as a field or `outcome.state`."""

from collections.abc import Callable, Iterable
from typing import Any

from evh.importers.record import Record
from evh.project.errors import unknown
from evh.project.values import MISSING, getter, lookup

OPTIONAL_PARTS = ("labels", "source", "created_at")  # A record that lacks one has it empty, and not missing.


def record_reader(path: str) -> Callable[[Record], Any]:
    """Reads `outcome.X`, `fields.X`, `labels`, `id` and the like from records. Any other name is a field's."""
    head, _, rest = path.partition(".")
    field, part = getter(path), getter(rest)
    if head not in Record.__struct_fields__:
        return lambda record: field(record.fields)

    def read(record: Record) -> Any:
        value = getattr(record, head)
        if rest:
            value = part(value) if type(value) is dict else lookup(value, rest)
        if value is MISSING or not (rest or value):  # A table may have a column called `source` or `outcome`.
            column = field(record.fields)
            return column if column is not MISSING or rest else value
        return value

    return read


def known_paths(records: Iterable[Record]) -> list[str]:
    """The paths that any of these records has, to suggest in place of a misspelt one."""
    fields, outcomes, parts = set[str](), set[str](), set[str]()
    for record in records:
        fields.update(record.fields)
        outcomes.update(record.outcome)
        parts.update(part for part in OPTIONAL_PARTS if getattr(record, part))
    return [*sorted(fields), *(f"outcome.{key}" for key in sorted(outcomes)), *sorted(parts - fields)]


def require_path(path: str, records: Callable[[], Iterable[Record]], where: str) -> None:
    """Refuse a path that no record has, which is nearly always a misspelling."""
    read = record_reader(path)
    if all(read(record) is MISSING for record in records()):
        raise unknown("field", path, known_paths(records()), where, if_none="Its records have no fields.")
