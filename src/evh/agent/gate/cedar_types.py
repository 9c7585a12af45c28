"""Tool arguments as Cedar sees them: their types, from JSON Schema, and their values."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from evh.agent.gate.denial import Denied
from evh.agent.journal.events import parse_moment

CedarType = dict[str, Any]  # a type in Cedar's JSON form
Path = tuple[str, ...]

STRING: CedarType = {"type": "String"}
PROSE: CedarType = {"type": "String", "prose": True}  # our own mark, which `for_cedar` takes off
LONG: CedarType = {"type": "Long"}
DECIMAL: CedarType = {"type": "Extension", "name": "decimal"}
DATETIME: CedarType = {"type": "Extension", "name": "datetime"}

UNREADABLE: CedarType = {"type": "Unreadable"}  # a field that Cedar has no type for

DECIMAL_STEP = Decimal("0.0001")
DECIMAL_BOUND = Decimal(2**63) * DECIMAL_STEP


def record(attributes: dict[str, CedarType]) -> CedarType:
    return {"type": "Record", "attributes": attributes}


def fields(shape: CedarType) -> dict[str, CedarType]:
    return {name: each for name, each in shape["attributes"].items() if each is not UNREADABLE}


def at_path(shape: CedarType, path: Path) -> CedarType | None:
    if not path or shape is UNREADABLE:
        return shape
    inner = shape.get("attributes", {}).get(path[0])
    return inner and at_path(inner, path[1:])


def for_cedar(shape: CedarType) -> CedarType:
    if shape["type"] == "Record":
        return {**shape, "attributes": {name: for_cedar(each) for name, each in fields(shape).items()}}
    return {key: for_cedar(value) if key == "element" else value for key, value in shape.items() if key != "prose"}


def cedar_type_of(schema: dict[str, Any], definitions: dict[str, Any]) -> CedarType | None:
    """None for what Cedar has no type for: floats, unions, maps, and types that contain themselves."""
    if "$ref" in schema:
        inner = dict(definitions)
        return cedar_type_of(inner.pop(schema["$ref"].rpartition("/")[2], {}), inner)
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each.get("type") != "null"]
        shape = cedar_type_of(options[0], definitions) if len(options) == 1 else None
        return shape and {**shape, "required": False}
    match schema:
        case {"type": "string", "format": "decimal"}:
            return DECIMAL
        case {"type": "string", "format": "date" | "date-time"}:
            return DATETIME
        case {"type": "string"}:
            return PROSE if schema.keys() & {"x-free-text", "enum", "const"} else STRING
        case {"type": "integer"}:
            return LONG
        case {"type": "boolean"}:
            return {"type": "Boolean"}
        case {"type": "array", "items": dict(items)}:
            element = cedar_type_of(items, definitions)
            return {"type": "Set", "element": element} if element and "required" not in element else None
        case {"type": "object", "properties": dict(properties)}:
            return record({name: cedar_type_of(each, definitions) or UNREADABLE for name, each in properties.items()})
    return None


def narrowed(shape: CedarType, paths: set[Path]) -> CedarType:
    """The part of a type that lies on these paths."""
    if () in paths or shape["type"] != "Record":
        return shape
    inner = {name: {path[1:] for path in paths if path[0] == name} for name in shape["attributes"]}
    return record({name: narrowed(shape["attributes"][name], rest) for name, rest in inner.items() if rest})


def to_cedar(value: Any, shape: CedarType, name: str) -> Any:
    """A JSON value in Cedar's form. What Cedar cannot compare faithfully is denied."""
    match shape["type"]:
        case "Record":
            present = ((key, each) for key, each in fields(shape).items() if value.get(key) is not None)
            return {key: to_cedar(value[key], each, key) for key, each in present}
        case "Set":
            return [to_cedar(each, shape["element"], name) for each in value]
        case "String" if "prose" not in shape:
            check_identifier(name, value)
        case "Long" if not -(2**63) <= value < 2**63:
            raise Denied("invalid_arguments", f"{name}: the number is too large.")
        case "Extension" if shape["name"] == "decimal":
            return cedar_decimal(Decimal(value), name)
        case "Extension":
            return cedar_datetime(parse_moment(value) if "T" in value else parse_moment(f"{value}T00:00"))
    return value


def check_identifier(name: str, text: str) -> None:
    """Look-alike letters, invisible marks and stray spaces would slip past a comparison."""
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise Denied("invalid_identifier", f"{name}: must be printable ASCII, with no space at either end.")


def cedar_decimal(value: Decimal, name: str) -> dict[str, Any]:
    if value.copy_abs() >= DECIMAL_BOUND or value != value.quantize(DECIMAL_STEP):
        raise Denied("invalid_arguments", f"{name}: is too large, or has more than four decimal places.")
    return {"__extn": {"fn": "decimal", "arg": f"{value:.4f}"}}


def cedar_datetime(value: datetime) -> dict[str, Any]:
    return {"__extn": {"fn": "datetime", "arg": value.isoformat(timespec="milliseconds").replace("+00:00", "Z")}}
