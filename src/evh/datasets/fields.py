"""The types of a dataset's fields: declared in a field set, or inferred."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from evh.project import Refused
from evh.project.errors import unknown
from evh.project.ids import written_id
from evh.project.values import as_key, as_number, as_text, folded_key, is_blank, members

FieldType = Literal["text", "url", "choice", "number", "boolean", "time"]
OUTCOME = "outcome."  # A field set may also declare a record's outcomes, to say which are choices.


class Field(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A field's type, which a field set declared or its values suggest."""

    type: FieldType
    values: tuple[str, ...] = ()  # of a choice; none means any
    declared: bool = False

    def offers(self, value: Any) -> bool:
        """Whether this is a choice, and the value, or each member of it, is among its values."""
        allowed = {each.casefold() for each in self.values}
        return self.type == "choice" and (not allowed or allowed.issuperset(map(folded_key, members(value))))


# How each type is written, and the Python types that it may also have.
# Inference is narrow, because a field that is not text stays visible in a hidden dataset.
_INFERRED: dict[FieldType, tuple[re.Pattern[str], set[type]]] = {
    "boolean": (re.compile("(?i)true|false"), {bool}),
    "number": (re.compile(r"-?(?:0|[1-9]\d{0,8})(?:\.\d+)?"), {int, float}),
    "time": (re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?"), set()),
    "url": (re.compile(r"[a-z][a-z0-9+.-]*://\S+"), set()),
}


def read_fieldset(path: Path) -> dict[str, Field]:
    """A YAML mapping from each name to a type, a list of choices, or {type, values}."""
    from evh.project.yaml_files import check_shape, read_yaml

    document = read_yaml(path, all_text=True)
    if not isinstance(document, dict):
        raise Refused(f"{path} must map each field's name to its type.", "For example:  severity: number")
    if document.keys() == {"fields"} and isinstance(document["fields"], dict):
        document = document["fields"]
    fields = {}
    for name, given in document.items():
        entry = {"type": "choice", "values": given} if isinstance(given, list) else given
        entry = entry if isinstance(entry, dict) else {"type": entry}
        kind, types = as_text(entry.get("type")).lower(), ("text", "choice", *_INFERRED)
        if kind not in types:
            raise unknown("field type", kind, types, f"{path}, field {name!r}")
        fields[name] = check_shape({**entry, "type": kind, "declared": True}, Field, f"{path}, field {name!r}")
    return fields


class FieldTypes:
    """Watches items go by: checks the declared fields, and infers the others."""

    def __init__(self, declared: dict[str, Field]) -> None:
        self._declared = declared
        self._possible: dict[str, list[FieldType] | None] = {}  # None until a value is seen

    def see(self, ids: list[str], rows: list[dict[str, Any]]) -> None:
        """Take in a batch of items' fields. A value that does not fit its declared type is refused."""
        for name in set().union(*rows):
            possible = self._possible.setdefault(name, None)
            if name in self._declared:
                self._check(name, ids, rows)
            elif possible != []:
                self._possible[name] = _narrowed(possible, [row.get(name) for row in rows])

    def require(self, names: list[str]) -> None:
        """Refuse a declared field that no item has."""
        for name in names:
            if name not in self._possible and not name.startswith(OUTCOME):
                raise unknown("field", name, sorted(self._possible), "these items, yet the field set declares it")

    def result(self) -> dict[str, Field]:
        """Every field's type, by name."""
        inferred = {name: Field(possible[0] if possible else "text") for name, possible in self._possible.items()}
        return dict(sorted({**inferred, **self._declared}.items()))

    def _check(self, name: str, ids: list[str], rows: list[dict[str, Any]]) -> None:
        field, fitting = self._declared[name], set[str]()
        for item_id, row in zip(ids, rows, strict=True):
            value = row.get(name)
            text = as_text(value)
            if text in fitting:
                continue
            fitting.add(text)
            if not is_blank(value) and not _fits(field, value):
                wanted = f"one of {', '.join(field.values)}" if field.values else f"a {field.type}"
                raise Refused(
                    f"Item {written_id(item_id)!r} has {as_key(value)[:60]!r} in the field {name!r}, "
                    f"which must be {wanted}.",
                    "Mend the record, or give --fieldset a file that allows it.",
                )


def _narrowed(possible: list[FieldType] | None, values: list[Any]) -> list[FieldType] | None:
    """The types that fit these values too. Each different text is tested once, and blanks say nothing."""
    texts = {each for each in values if type(each) is str and each.strip()}
    others = set(map(type, values)) - {str, type(None)}
    if not texts and not others:
        return possible
    forms = ((kind, *_INFERRED[kind]) for kind in possible or _INFERRED)
    return [kind for kind, pattern, types in forms if others <= types and all(map(pattern.fullmatch, texts))]


def _fits(field: Field, value: Any) -> bool:
    if field.type == "choice":
        return field.offers(value)
    if field.type == "text" or _narrowed([field.type], [value]):
        return True
    if field.type in ("boolean", "url"):
        return field.type == "boolean" and folded_key(value) in ("yes", "no", "0", "1")
    from evh.tables.times import parse_time

    try:
        parse_time(value) if field.type == "time" else as_number(value)
    except ValueError:
        return False
    return True
