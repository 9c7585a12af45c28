"""A page's state, which is all in its URL."""

from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from evh.project import Refused
from evh.project.errors import unknown
from evh.views.sheet_data import SIGNALS, Selection, Subject

S = TypeVar("S", bound=msgspec.Struct)

PageNumber = Annotated[int, Meta(ge=1, le=10**9)]
Pairs = list[tuple[str, str]]

_WANTED: dict[object, str] = {
    PageNumber: "It must be a whole number, from 1 up.",
    float | None: "It must be a number, such as 0.02.",
    bool: "It must be 1 or 0.",
}


class Nothing(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The state of a page that has none, and the base of the others."""


class Rejected(NamedTuple):
    """A choice in the address that could not be applied, and why."""

    key: str
    value: Any
    refusal: Refused


class Compared(Nothing, frozen=True, kw_only=True):
    """What a sheet compares. What is None is as the scorecard has it."""

    dataset: str | None = None
    baseline: str | None = None  # moves one of the runs to the front
    runs: tuple[str, ...] = ()
    labels: str | None = None
    wrong_against: str | None = None
    new_vs: str | None = None
    margin: float | None = None
    cluster_by: str | None = None

    def subject(self) -> Subject:
        """The same, for the catalog."""
        return msgspec.convert(self, Subject, from_attributes=True)

    def compared(self) -> dict[str, object]:
        """These keys alone, for a link to another page of the same comparison."""
        return {name: getattr(self, name) for name in Compared.__struct_fields__}


class SheetState(Compared, frozen=True, kw_only=True):
    """A comparison, and which of its rows are shown. The filters are those of `Selection`."""

    signal: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    search: str | None = None
    scorer: str | None = None
    arm: str | None = None
    worse: bool = False
    better: bool = False
    outcome: str | None = None
    truth: str | None = None
    answer: str | None = None
    counted: bool = False
    picked: bool = False
    hide: tuple[str, ...] = ()  # arms that are compared, but not shown
    by: str | None = None
    sort: str | None = None
    page: PageNumber = 1

    def of_sheet(self) -> dict[str, Any]:
        """The sheet's keys alone, for a link between it and an item's page."""
        return {name: getattr(self, name) for name in SheetState.__struct_fields__}

    def selection(self, rows: int) -> Selection:
        """The rows to ask the catalog for, so many to a page."""
        for name in set(self.signal).difference(SIGNALS):
            raise unknown("signal", name, SIGNALS)
        signals = tuple(name for name in SIGNALS if name in self.signal)
        filters = {name: value for name, value in self.of_sheet().items() if name in Selection.__struct_fields__}
        return Selection(**filters, signals=signals, offset=(self.page - 1) * rows, limit=rows)


def readable_pairs(shape: type[Nothing], pairs: Pairs) -> tuple[Pairs, list[Rejected]]:
    """Split a query into what `parse_state` can read, and the values that are not of their key's type."""
    types = {field.name: field.type for field in msgspec.structs.fields(shape) if field.default != ()}
    readable, rejected = Pairs(), []
    for key, value in pairs:
        try:
            if value and key in types:
                msgspec.convert(value, types[key], strict=False)
        except msgspec.ValidationError as error:
            rejected.append(Rejected(key, value, Refused(_WANTED.get(types[key], f"{error}."))))
        else:
            readable.append((key, value))
    return readable, rejected


def parse_state(shape: type[S], pairs: Pairs) -> S:
    """Read a query. Empty boxes mean nothing, and so do the parameters that mail and chat programs add to links."""
    defaults = {field.name: field.default for field in msgspec.structs.fields(shape)}
    given: dict[str, object] = {}
    for key, value in pairs:
        if value and key in defaults:
            given[key] = [each for name, each in pairs if name == key and each] if defaults[key] == () else value
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"This address cannot be read: {error}.") from None


def as_pairs(state: msgspec.Struct) -> Pairs:
    """A state as the keys and values of a query."""
    values = msgspec.to_builtins(state).items()
    return [
        (key, "1" if each is True else str(each))
        for key, value in values
        for each in (value if isinstance(value, tuple | list) else [value])
    ]
