"""One parsed rule: the actions that it covers, and what it reads of the context."""

from collections.abc import Iterator
from typing import Any

from evh.agent.gate.policy import cedar_types
from evh.agent.gate.policy.cedar_types import BOOLEAN, DATETIME, DECIMAL, LONG, STRING, CedarType, Path, Read, set_of
from evh.agent.journal.events import Effect

GROUPS: dict[Effect, str] = {"read": "reads", "fetch": "fetches", "write": "writes"}

_LITERALS = {str: STRING, int: LONG, bool: BOOLEAN}
_DECIMAL_TESTS = {"lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"}
_ARITHMETIC = {"+", "-", "*", "neg"}


class Rule:
    """A rule, from Cedar's JSON form. `key` is Cedar's own name for it."""

    def __init__(self, key: str, parsed: dict[str, Any]) -> None:
        self.parsed = parsed
        self.annotations: dict[str, Any] = parsed.get("annotations", {})
        self.name: str = self.annotations.get("id") or key
        self.asks = "ask" in self.annotations
        self.conditions = [each["body"] for each in parsed["conditions"]]
        scope = parsed["action"]
        named = [scope["entity"]] if "entity" in scope else scope.get("entities", [])
        self.actions = {each["id"] if each["type"] == "Action" else "" for each in named}

    def covers(self, tool: str, effect: Effect) -> bool:
        """Whether its scope takes in this tool."""
        return self.parsed["action"]["op"] == "All" or tool in self.actions or GROUPS[effect] in self.actions

    def names_only_groups(self) -> bool:
        """Whether its scope is all actions, or groups of them, and no tool by name."""
        return self.parsed["action"]["op"] != "==" and self.actions <= set(GROUPS.values())

    def reads(self, context: CedarType) -> Iterator[Read]:
        """Each place where it reads a context of this type."""
        waiting: list[tuple[Any, CedarType | None, bool]] = [(each, BOOLEAN, False) for each in self.conditions]
        for node, expected, is_prefix_test in waiting:
            if (path := _path_of(node)) is not None:
                yield Read(path, expected, is_prefix_test=is_prefix_test)
                continue
            match node:
                case {"has": {"left": left, "attr": names}} if (path := _path_of(left)) is not None:
                    for name in [names] if isinstance(names, str) else names:
                        path = (*path, name)
                        yield Read(path, is_has=True)
                case {"like": {"left": left, "pattern": pattern}}:
                    waiting.append((left, STRING, _is_about_a_place(pattern)))
                case {"if-then-else": {"if": test, "then": then, "else": otherwise}}:
                    waiting.append((test, BOOLEAN, False))
                    waiting += [(each, expected, is_prefix_test) for each in (then, otherwise)]
                case dict() | list():
                    waiting += [(operand, wanted, False) for operand, wanted in _operands(node, context)]


def _path_of(node: Any) -> Path | None:
    """The path into the context that an expression is, if it is one."""
    names: list[str] = []
    while True:
        match node:
            case {"Var": "context"}:
                return tuple(reversed(names))
            case {".": {"left": left, "attr": str(name)}}:
                node = left
                names.append(name)
            case _:
                return None


def _is_about_a_place(pattern: list[Any]) -> bool:
    """`/data/*` and `*/public/*` are. `*secret*`, which searches a text, is not."""
    return pattern[:1] != ["Wildcard"] or any("/" in each["Literal"] for each in pattern if each != "Wildcard")


def _operands(node: Any, context: CedarType) -> list[tuple[Any, CedarType | None]]:
    """The parts of an expression, each with the type that its place calls for."""
    if isinstance(node, list) or len(node) != 1:
        return [(each, None) for each in (node if isinstance(node, list) else node.values())]
    ((operator, body),) = node.items()
    if operator in _DECIMAL_TESTS:
        return [(each, DECIMAL) for each in body]
    if operator in ("offset", "durationSince", "toDate", "toTime"):
        return [(each, DATETIME) for each in body]
    if operator in ("&&", "||", "!", "isEmpty", *_ARITHMETIC):
        wanted = set_of(STRING) if operator == "isEmpty" else LONG if operator in _ARITHMETIC else BOOLEAN
        return [(each, wanted) for each in body.values()]
    if not (isinstance(body, dict) and body.keys() == {"left", "right"}):
        return [(body, None)]
    left, right = _type_of(body["left"], context), _type_of(body["right"], context)
    if operator == "contains":
        return [(body["left"], set_of(right or STRING)), (body["right"], left and left.get("element"))]
    usual = None if operator in ("==", "!=") else set_of(STRING) if operator.startswith("contains") else LONG
    return [(body["left"], right or usual), (body["right"], left or usual)]


def _type_of(node: Any, context: CedarType) -> CedarType | None:
    """The type of an expression, where that is plain to see."""
    if (path := _path_of(node)) is not None:
        shape = cedar_types.at_path(context, path)
        return shape if shape and cedar_types.is_concrete(shape) else None
    match node:
        case {"Value": value}:
            return _LITERALS.get(type(value))
        case {"decimal": _}:
            return DECIMAL
        case {"datetime": _} | {"offset": _} | {"toDate": _}:
            return DATETIME
        case {"Set": [first, *_]}:
            return set_of(_type_of(first, context) or STRING)
    return LONG if isinstance(node, dict) and node.keys() & _ARITHMETIC else None
