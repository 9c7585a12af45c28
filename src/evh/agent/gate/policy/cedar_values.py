"""JSON values in Cedar's form. What Cedar could not compare faithfully is denied."""

import re
from datetime import datetime
from decimal import ROUND_05UP, Decimal
from typing import Any
from urllib.parse import unquote

from evh.agent.gate.denial import Denied
from evh.agent.gate.policy.cedar_types import CedarType, fields
from evh.agent.journal.events import parse_moment
from evh.project.errors import Refused

DECIMAL_STEP = Decimal("0.0001")
DECIMAL_BOUND = Decimal(2**63) * DECIMAL_STEP

_PARENT_FOLDER = re.compile(r"(?:^|[/\\:])\.\.(?:$|[/\\;?#])")


def to_cedar(value: Any, shape: CedarType, name: str, *, rounds: bool = False) -> Any:
    """`name` is for the denial's message. With `rounds`, a float may have more places than Cedar's four."""
    match shape, value:
        case {"x-presence": True}, _:
            return True
        case {"type": "Record"}, dict():
            present = {key: each for key, each in fields(shape).items() if value.get(key) is not None}
            return {key: to_cedar(value[key], each, key, rounds=rounds) for key, each in present.items()}
        case {"type": "Set"}, list() | tuple():
            return [to_cedar(each, shape["element"], name, rounds=rounds) for each in value]
        case {"type": "String"}, str():
            if "x-free-text" not in shape:
                check_identifier(name, value)
            if "x-prefix" in shape:
                check_stays_inside(name, value)
            return value
        case {"type": "Boolean"}, bool():
            return value
        case {"type": "Long"}, int() if type(value) is int:
            if not -(2**63) <= value < 2**63:
                raise Denied("invalid_arguments", f"{name}: the number is too large.")
            return value
        case {"type": "Extension"}, str() | int() | float() | Decimal() if type(value) is not bool:
            try:
                return _extension(str(value), shape, name, rounds)
            except (ArithmeticError, Refused):
                pass
    wanted = shape.get("name", shape["type"])
    raise Denied("invalid_arguments", f"{name}: the policy reads it as a {wanted}, which it is not.")


def _extension(text: str, shape: CedarType, name: str, rounds: bool) -> dict[str, Any]:
    if shape["name"] == "datetime":
        return cedar_datetime(parse_moment(text if "T" in text else f"{text}T00:00"))
    number = Decimal(text)
    if rounds and "x-float" in shape and number.copy_abs() < DECIMAL_BOUND:
        # This mode never rounds to a last digit of 0, so no number lands on or passes a limit of three places.
        number = number.quantize(DECIMAL_STEP, ROUND_05UP)
    return cedar_decimal(number, name)


def check_identifier(name: str, text: str) -> None:
    """Look-alike letters, invisible marks and stray spaces would slip past a comparison."""
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise Denied("invalid_identifier", f"{name}: must be printable ASCII, with no space at either end.")


def check_stays_inside(name: str, text: str) -> None:
    """`/data/../etc` begins with `/data/` and is not inside it."""
    if _PARENT_FOLDER.search(unquote(unquote(text))):
        raise Denied("invalid_identifier", f"{name}: must not step out of a folder with '..'.")


def cedar_decimal(value: Decimal, name: str) -> dict[str, Any]:
    """A decimal, if Cedar can hold it exactly."""
    if value.copy_abs() >= DECIMAL_BOUND or value != value.quantize(DECIMAL_STEP):
        raise Denied("invalid_arguments", f"{name}: is too large, or has more than four decimal places.")
    return {"__extn": {"fn": "decimal", "arg": f"{value:.4f}"}}


def cedar_datetime(value: datetime) -> dict[str, Any]:
    """A time in UTC, to the millisecond."""
    return {"__extn": {"fn": "datetime", "arg": value.isoformat(timespec="milliseconds").replace("+00:00", "Z")}}
