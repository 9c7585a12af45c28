"""What a rule can read of a call: the types of `context`, and its values."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from evh.agent.gate.denial import Denied
from evh.agent.gate.origins.links import domain_of
from evh.agent.gate.policy.cedar_types import (
    BOOLEAN,
    DATETIME,
    DECIMAL,
    FREE_TEXT,
    LONG,
    STRING,
    UNREADABLE,
    UNTYPED,
    CedarType,
    cedar_type_of,
    map_of,
    record,
    set_of,
)
from evh.agent.journal.events import WINDOWS, Decided, Effect, Origin, Started, ToolInfo, Totals

ORIGIN_SETS = ("targets", "unsourced_targets", "targets_not_in_goal", "unsourced_links")

_BETWEEN_ADDRESSES = re.compile(r"[,;]")


class Facts(NamedTuple):
    """All that a policy sees of one call."""

    tenant: str
    agent: str
    user: str | None
    goal: str
    given: dict[str, Any]  # the facts that the application passed
    tool: str
    effect: Effect
    arguments: dict[str, Any]
    totals: Totals
    untrusted: tuple[str, ...]
    origins: tuple[Origin, ...]
    now: float

    @classmethod
    def of(cls, tenant: str, start: Started, tool: str, seen: Decided) -> "Facts":
        """The facts of a call, from what the journal holds. So a what-if sees what the live policy saw."""
        assert seen.effect is not None
        run = (tenant, start.agent, start.user, start.users_goal, start.facts)
        return cls(*run, tool, seen.effect, seen.arguments or {}, seen.totals, seen.untrusted, seen.origins, seen.at)


def arguments_type(tool: ToolInfo) -> CedarType:
    """The type of `context.args`."""
    shape = cedar_type_of(tool.parameters, tool.parameters.get("$defs", {}))
    if shape["type"] != "Record":
        return map_of(UNTYPED)
    return record(shape["attributes"] | dict.fromkeys(tool.opaque, UNREADABLE))


def context_type(tool: ToolInfo, total_kinds: Mapping[str, str]) -> CedarType:
    """The type of the whole context for a tool."""
    names = set_of(FREE_TEXT)
    arguments = arguments_type(tool)
    texts = [name for name, shape in arguments.get("attributes", {}).items() if _is_text(shape)]
    sums = {name: LONG if kind == "integer" else DECIMAL for name, kind in total_kinds.items()}
    return record(
        {
            "args": arguments,
            "domains": record(dict.fromkeys(texts, names)),
            "origins": record(dict.fromkeys(ORIGIN_SETS, names)),
            "irreversible": BOOLEAN,
            "totals": record({name: record(dict.fromkeys(WINDOWS, shape)) for name, shape in sums.items()}),
            "untrusted": names,
            "facts": map_of({**UNTYPED, "x-free-text": True}),
            "goal": FREE_TEXT,
            "tenant": FREE_TEXT,
            "user": FREE_TEXT,
            "capability": STRING,
            "now": DATETIME,
            "hour": LONG,
            "weekday": LONG,
        }
    )


def context_value(key: str, shape: CedarType, facts: Facts, tool: ToolInfo, total_kinds: Mapping[str, str]) -> Any:
    """One attribute of the context, as JSON. `shape` is the part of it that the rules read."""
    match key:
        case "args":
            return facts.arguments
        case "domains":
            return {name: domains_in(name, facts.arguments.get(name)) for name in shape["attributes"]}
        case "origins":
            return _origin_sets(facts.origins)
        case "totals":
            return {name: _sums(sums, total_kinds.get(name)) for name, sums in facts.totals.items()}
        case "untrusted":
            return facts.untrusted
        case "facts":
            return facts.given
        case "irreversible" | "capability":
            return getattr(tool, key)
        case "now" | "hour" | "weekday":
            now = datetime.fromtimestamp(facts.now, UTC)
            return {"now": now.isoformat(), "hour": now.hour, "weekday": now.isoweekday()}[key]
    return getattr(facts, key) or ""


def _is_text(shape: CedarType) -> bool:
    inner = shape.get("element", shape)
    return inner["type"] in ("String", "Untyped")


def _origin_sets(origins: tuple[Origin, ...]) -> dict[str, list[str]]:
    """Arguments' names, and not their values, so that calls which are alike share one evaluation."""
    sets: dict[str, list[str]] = {name: [] for name in ORIGIN_SETS}
    for origin in origins:
        if origin.role == "target":
            sets["targets"].append(origin.argument)
            if origin.source != "goal":
                sets["targets_not_in_goal"].append(origin.argument)
        if origin.source is None:
            sets["unsourced_targets" if origin.role == "target" else "unsourced_links"].append(origin.argument)
    return sets


def _sums(sums: Mapping[str, Any], kind: str | None) -> dict[str, Any]:
    return {window: int(total) if kind == "integer" else total for window, total in sums.items()}


def domains_in(name: str, value: Any) -> list[str]:
    """The domains of the addresses or URLs in an argument. Anything else in it is denied."""
    domains = []
    for member in value if isinstance(value, list) else [value or ""]:
        parts = [part.strip(" ") for part in _BETWEEN_ADDRESSES.split(str(member))]
        for part in filter(None, parts):
            domain = domain_of(part)
            if domain is None:
                raise Denied("invalid_identifier", f"{name}: must hold only plain e-mail addresses or URLs, in ASCII.")
            domains.append(domain)
    return domains
