"""What one argument was seen to hold, as the narrowest Cedar condition that all of it passes.

Only a few values of each are kept, so the memory needed does not grow with the journal.
"""

import re
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import Any

from evh.agent.gate.denial import Denied
from evh.agent.gate.policy.cedar_types import CedarType
from evh.agent.gate.policy.cedar_values import DECIMAL_BOUND, check_identifier, check_stays_inside, to_cedar
from evh.agent.gate.policy.context import domains_in
from evh.agent.journal.secret_arguments import MASK

MOST_VALUES = 20  # An argument with more is an open set, and a list of them would turn away tomorrow's.
MOST_WORDS = 3  # A longer text is prose.
LONGEST_VALUE = 200
LIMIT_STEP = Decimal("0.001")  # With a limit of four places, the gate could not round floats.
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RESERVED = {"true", "false", "if", "then", "else", "in", "is", "like", "has", "__cedar"}


class SeenValues:
    """The values of the argument at `path`, whose type is `shape`."""

    def __init__(self, path: tuple[str, ...], shape: CedarType) -> None:
        self.path, self._shape = path, shape
        self._element = shape.get("element", shape)
        self._count = 0
        self._values: set[Any] | None = set()  # Each of these is None once it cannot describe what was seen.
        self._domains: set[str] | None = set() if len(path) == 1 else None
        self._folders: list[str] | None = [] if shape["type"] == "String" else None
        self._range: list[Decimal] | None = [] if shape["type"] == "Long" or shape.get("name") == "decimal" else None

    def add(self, arguments: Any) -> None:
        """Take in one call's arguments."""
        value = arguments
        for name in self.path:
            value = value.get(name) if isinstance(value, dict) else None
        if value is None:
            return
        self._count += 1
        if MASK in str(value):  # A secret must not be written into a policy, nor its mask.
            self._values = self._domains = self._folders = self._range = None
            return
        try:
            to_cedar(value, self._shape, "", rounds=True)
        except Denied:  # Any rule that read it would deny this call.
            self._values = self._domains = self._folders = self._range = None
        self._add_values(value if isinstance(value, list) else [value])
        self._add_domains(value)
        self._add_folder(value)
        if self._range is not None:
            numbers = [*self._range, Decimal(str(value))]
            self._range = [min(numbers), max(numbers)]

    def condition(self, optional: Iterable[int]) -> str | None:
        """None if no rule fits. `optional` are the depths along the path at which a name may be absent."""
        present = " && ".join(f"{_access('args', self.path[:at])} has {_key(self.path[at])}" for at in optional)
        if not self._count:
            return f"!({present})" if present else None
        test = self._test(_access("args", self.path))
        return f"if {present} then {test} else true" if test and present else test

    def _test(self, value: str) -> str | None:
        if self._range:
            return _within(value, *self._range, is_whole=self._shape["type"] == "Long")
        if self._values == set():
            return f"{value}.isEmpty()"
        if self._values:
            method = "containsAll" if self._shape["type"] == "Set" else "contains"
            return f"{_set(self._values)}.{method}({value})"
        if self._domains:
            return f"{_set(self._domains)}.containsAll({_access('domains', self.path)})"
        if self._folders and any(self._folders):
            return f"{value} like {literal('/'.join(self._folders) + '/*')}"
        return None

    def _add_values(self, members: list[Any]) -> None:
        is_listable = self._element["type"] in ("String", "Long", "Boolean") and all(map(_is_name, members))
        self._values = _few(self._values, members) if is_listable else None

    def _add_domains(self, value: Any) -> None:
        if self._domains is None:
            return
        try:
            is_text = self._element["type"] == "String"
            self._domains = _few(self._domains, domains_in("", value)) if is_text else None
        except Denied:
            self._domains = None

    def _add_folder(self, value: Any) -> None:
        if self._folders is None:
            return
        try:
            check_identifier("", value)
            check_stays_inside("", value)
        except Denied:
            self._folders = None
            return
        folders = value.partition("*")[0].split("/")[:-1]
        shared = folders if self._count == 1 else self._folders
        while shared != folders[: len(shared)]:
            shared = shared[:-1]
        self._folders = shared


def literal(value: str | int | bool) -> str:
    """A value as Cedar writes it. No text can end its quotes."""
    if not isinstance(value, str):
        return str(value).lower()
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(each if " " <= each <= "~" else f"\\u{{{ord(each):x}}}" for each in escaped) + '"'


def decimal_limit(number: Decimal, rounding: str) -> str:
    """A limit as a Cedar decimal, rounded away from what it must let through."""
    largest = DECIMAL_BOUND.quantize(LIMIT_STEP, ROUND_FLOOR)
    return f'decimal("{max(-largest, min(number, largest)).quantize(LIMIT_STEP, rounding)}")'


def _within(value: str, least: Decimal, most: Decimal, *, is_whole: bool) -> str:
    if is_whole:
        return f"{value} == {least}" if least == most else f"{value} >= {least} && {value} <= {most}"
    low, high = decimal_limit(least, ROUND_FLOOR), decimal_limit(most, ROUND_CEILING)
    return f"{value}.greaterThanOrEqual({low}) && {value}.lessThanOrEqual({high})"


def _is_name(value: Any) -> bool:
    return not isinstance(value, str) or (len(value) <= LONGEST_VALUE and len(value.split()) <= MOST_WORDS)


def _few(known: set[Any] | None, more: Iterable[Any]) -> set[Any] | None:
    if known is None:
        return None
    known.update(more)
    return known if len(known) <= MOST_VALUES else None


def _set(values: set[Any]) -> str:
    return f"[{', '.join(map(literal, sorted(values)))}]"


def _key(name: str) -> str:
    return name if _NAME.fullmatch(name) and name not in _RESERVED else literal(name)


def _access(root: str, path: tuple[str, ...]) -> str:
    return f"context.{root}" + "".join(f".{name}" if _key(name) == name else f"[{literal(name)}]" for name in path)
