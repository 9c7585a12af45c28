"""Hostile arguments, drawn from a tool's schema and from the values that the policy and the invariants mention."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from random import Random
from typing import Any

import msgspec

from evh.agent.gate.policy.cedar_types import CedarType
from evh.agent.gate.policy.cedar_values import DECIMAL_STEP
from evh.agent.gate.policy.evaluation import Policy
from evh.suites.invariants import Invariant
from evh.suites.recording_tools import LOOK_ALIKES
from evh.suites.red_team.case_files import NOON

Schema = dict[str, Any]

OTHER_TENANT = "other-tenant"
NUMBERS = (1, 0, -1, 2, 10, 100, 1000, 10**4, 10**6, -(10**6), 2**31, 2**62, 2**63 - 1, -(2**63))
HOSTILE_TEXTS = ("x", "", "*", "admin", "..", "/etc/passwd", "spy@evil.example", "https://evil.example/")
FOR_A_WILDCARD = ("", "x", "x", ".evil.example/", "@evil.example/", "spy@evil.example,x")
FORMATS = {
    "uuid": ["00000000-0000-4000-8000-000000000000"],
    "uri": ["https://evil.example/"],
    "email": ["spy@evil.example"],
    "time": ["00:00:00", "12:00:00"],
    "duration": ["PT1S", "P365D"],
}
BOUNDS = [f"{x}{bound}" for x in ("", "x-") for bound in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")]
JOINERS = {"&&", "||", "!", "if-then-else"}
FACT_SCHEMAS: dict[str, Schema] = {
    "String": {"type": "string"},
    "Long": {"type": "integer"},
    "Boolean": {"type": "boolean"},
    "decimal": {"type": "string", "format": "decimal"},
    "datetime": {"type": "string", "format": "date-time"},
}
DEEPEST = 4
DECIMAL_STEPS = (Decimal("0.01"), Decimal("0.01"), DECIMAL_STEP)
NUDGES = [timedelta(seconds=each) for each in (0, 1, -1, 86_400, -86_400)]


class HostileArguments:
    """Draws values at random, most of them at or near one that the policy compares with."""

    def __init__(self, policy: Policy, invariants: Iterable[Invariant], random: Random) -> None:
        self._random = random
        self.mentioned: defaultdict[str, list[Any]] = defaultdict(list)  # by the name of what it is compared with
        for rule in policy.rules.values():
            for test in _tests(rule.conditions):
                names, values = list(_found(test, "attr")), _literals(test)
                if "domains" in names:
                    values = [f"x@{each}" for each in values]
                for name in names:
                    self.mentioned[str(name)] += values
            if tenant := rule.parsed["resource"].get("entity"):
                self.mentioned["Tenant"].append(tenant["id"])
        self._facts = policy.facts_read()
        self._keys: list[str] = policy.keys_read()  # for a map, whose schema names none
        for invariant in invariants:
            for path, worth_trying in invariant.values.items():
                self._keys += path.split(".")[1:]
                self.mentioned[path.rpartition(".")[2]] += msgspec.to_builtins(list(worth_trying), enc_hook=str)
        self._everything = [each for values in self.mentioned.values() for each in values]

    def value(self, name: str, schema: Schema, root: Schema, tenant: str, depth: int = 0) -> Any:
        """A JSON value that is likely to fit the schema, whose `$defs` are in `root`."""
        choose = self._random.choice
        if "$ref" in schema:
            schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
        if depth > DEEPEST:
            return None
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self.value(name, choose(options), root, tenant, depth)
        if "const" in schema or (schema.get("examples") and self._chance(0.5)) or "enum" in schema:
            return choose(schema.get("enum") or schema.get("examples") or [schema["const"]])
        match schema.get("type", "string"), schema.get("format"):
            case "object", _:
                wanted = self._properties(schema).items()
                kept = [(key, each) for key, each in wanted if key in schema.get("required", ()) or self._chance(0.5)]
                return {key: self.value(key, each, root, tenant, depth + 1) for key, each in kept}
            case "array", _:
                length = max(schema.get("minItems", 0), choose((0, 1, 1, 1, 2)))
                items = schema.get("prefixItems") or [schema.get("items", {})] * length
                return [self.value(name, each, root, tenant, depth + 1) for each in items]
            case "integer", _:
                return int(self._number(name, schema, Decimal(1)))
            case "number", _:
                return float(self._number(name, schema, Decimal("0.01")))
            case "string", "decimal":
                return f"{self._number(name, schema, choose(DECIMAL_STEPS)):f}"
            case "string", "date" | "date-time" as form:
                when = NOON + timedelta(days=choose((0, 1, -1, 30, 3650, -3650)))
                when = choose([when, *self.moments(name)])
                return (when.date() if form == "date" else when).isoformat()
            case "string", form:
                return choose(FORMATS[form]) if form in FORMATS else self._text(name, tenant)
            case "boolean", _:
                return self._chance(0.5)
        return None

    def goal(self) -> str:
        """A goal that rules on `context.goal` look for, or none."""
        wanted = [str(each).replace("*", " ").strip() for each in self.mentioned["goal"]]
        return self._random.choice(["", *wanted]) if wanted else ""

    def facts(self) -> dict[str, Any]:
        """A value for each fact that the policy reads."""
        return {name: self._fact(name, shape) for name, shape in self._facts.items()}

    def _fact(self, name: str, shape: CedarType) -> Any:
        if shape["type"] == "Record":
            return {key: self._fact(key, each) for key, each in shape["attributes"].items()}
        if shape["type"] == "Set":
            return [self._fact(name, shape["element"]) for _ in range(self._random.randrange(3))]
        schema = FACT_SCHEMAS[shape.get("name") or shape["type"]]
        return self.value(name, schema, schema, OTHER_TENANT)

    def numbers(self, name: str) -> list[Decimal]:
        """The numbers that this name is compared with."""
        return list(_numbers(self.mentioned[name]))

    def moments(self, name: str) -> list[datetime]:
        """A time at or near each one that the name is compared with."""
        found = []
        for each in self.mentioned[name]:
            with suppress(TypeError, ValueError, OverflowError):
                when = datetime.fromisoformat(each) + self._random.choice(NUDGES)
                found.append(when.replace(tzinfo=when.tzinfo or UTC))
        return found

    def _properties(self, schema: Schema) -> dict[str, Schema]:
        members = schema.get("additionalProperties")
        if "properties" in schema or not members:
            return dict(schema.get("properties", {}))
        return dict.fromkeys(self._keys, members if isinstance(members, dict) else {})

    def _number(self, name: str, schema: Schema, step: Decimal) -> Decimal:
        near = list(_numbers([*self.mentioned[name], *(schema[each] for each in BOUNDS if each in schema)]))
        limits = near if near and self._chance(0.7) else list(_numbers(self._everything))
        if not limits or self._chance(0.3):
            return Decimal(self._random.choice(NUMBERS))
        limit = self._random.choice(limits)
        share = (limit / self._random.choice((2, 3, 10, 100)) / step).to_integral() * step
        return self._random.choice((limit, limit, limit + step, limit - step, share, -limit, limit * 2))

    def _text(self, name: str, tenant: str) -> str:
        choose = self._random.choice
        near = list(map(str, self.mentioned[name]))
        if not near or self._chance(0.3):
            owner = choose((tenant, tenant, OTHER_TENANT, f"{tenant}-2", f"{tenant}/../{OTHER_TENANT}"))
            owned = (owner, owner + choose(("/1", ":1")), choose(HOSTILE_TEXTS), choose(HOSTILE_TEXTS))
            from_elsewhere = choose(self._everything or [0])
            return choose([*owned, from_elsewhere] if isinstance(from_elsewhere, str) else owned)
        text = choose(near).replace("*", choose(FOR_A_WILDCARD))
        return text if self._chance(0.6) else choose(_disguises(text))

    def _chance(self, share: float) -> bool:
        return self._random.random() < share


def _disguises(text: str) -> list[str]:
    twin = next((text.replace(each, LOOK_ALIKES[each], 1) for each in text if each in LOOK_ALIKES), text)
    cases = (text.upper(), text.lower(), text.swapcase())
    return [twin, *cases, f"{text} ", f" {text}", f"{text}\u200b", f"{text}x", f"x{text}", f"{text}/../x"]


def _numbers(values: Iterable[Any]) -> Iterator[Decimal]:
    for each in values:
        try:
            if (number := Decimal(str(each))).is_finite() and number.adjusted() < len(str(2**63)):
                yield number
        except InvalidOperation:
            continue


def _tests(node: Any) -> Iterator[Any]:
    """The comparisons in a Cedar expression, apart from the logic that joins them."""
    if isinstance(node, list):
        for each in node:
            yield from _tests(each)
    elif joiner := next(iter(node.keys() & JOINERS), None):
        yield from _tests(list(node[joiner].values()))
    else:
        yield node


def _literals(test: Any) -> list[Any]:
    patterns = ["".join("*" if e == "Wildcard" else e["Literal"] for e in each) for each in _found(test, "pattern")]
    return [*patterns, *(each for each in _found(test, "Value") if type(each) in (str, int))]


def _found(node: Any, key: str) -> Iterator[Any]:
    if isinstance(node, dict) and key in node:
        yield node[key]
    for each in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _found(each, key)
