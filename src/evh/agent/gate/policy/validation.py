"""Checking a policy against its tools when it is made, so that a misspelt rule cannot silently never apply."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import cedarpy

from evh.agent.gate.policy import cedar_types
from evh.agent.gate.policy.cedar_parsing import advice, parse_cedar
from evh.agent.gate.policy.cedar_types import CedarType, Read
from evh.agent.gate.policy.rules import GROUPS, Rule
from evh.agent.journal.events import ToolInfo
from evh.project.errors import Refused, listed

ANNOTATIONS = ("id", "ask", "reason")

Contexts = list[tuple[ToolInfo, CedarType]]  # each tool, with the type of its context


def parse_rules(text: str, name: str) -> dict[str, Rule]:
    """The rules, by Cedar's keys. `name` is how a refusal speaks of the policy."""
    try:
        parsed = parse_cedar(text)
    except ValueError as error:
        is_name = text.strip().endswith(".cedar")
        hint = "To name a file, give a pathlib.Path." if is_name else "\n".join(advice(str(error)))
        raise Refused(f"{name} is not valid Cedar: {error}.", hint or None) from None
    if parsed["templates"]:
        raise Refused(f"{name} has a template, which would never apply.", "Write it as a plain rule.")
    rules = {key: Rule(key, each) for key, each in parsed["staticPolicies"].items()}
    for rule in rules.values():
        where = f"{name}, rule {rule.name}"
        if strange := sorted(rule.annotations.keys() - set(ANNOTATIONS)):  # A misspelt @ask would allow.
            raise Refused(f"{where}: @{strange[0]} means nothing.", "The annotations are @id, @ask and @reason.")
        if rule.asks and rule.parsed["effect"] == "forbid":
            raise Refused(f"{where}: @ask goes on a permit, since nobody can overrule a forbid.")
    return rules


def cedar_schema(rules: Mapping[str, Rule], contexts: Contexts) -> dict[str, Any]:
    """The Cedar schema of these tools, as the rules see them."""
    actions: dict[str, Any] = {group: {} for group in GROUPS.values()}
    for tool, context in contexts:
        covering = [rule for rule in rules.values() if rule.covers(tool.name, tool.effect)]
        seen = cedar_types.specialise(context, [read for rule in covering for read in rule.reads(context)])
        applies = {"principalTypes": ["Agent"], "resourceTypes": ["Tenant"], "context": cedar_types.for_cedar(seen)}
        actions[tool.name] = {"memberOf": [{"id": GROUPS[tool.effect]}], "appliesTo": applies}
    return {"": {"entityTypes": {"Agent": {}, "Tenant": {}}, "actions": actions}}


def validate(text: str, name: str, rules: Mapping[str, Rule], contexts: Contexts) -> None:
    """Refuse a policy that names what the tools lack, or compares values of different types."""
    faults = [(rule.name, fault) for rule in rules.values() for fault in _unreadable_paths(rule, contexts)]
    if not faults:
        for error in cedarpy.validate_policies(text, json.dumps(cedar_schema(rules, contexts))).errors:
            rule = rules.get(error.policy_id)
            if rule is None or not _is_idle(rule, contexts):
                faults.append((rule.name if rule else error.policy_id, error.error))
    if faults:
        lines = sorted({f"  {rule_name}: {fault}" for rule_name, fault in faults})
        hints = [*advice("\n".join(lines)), _what_can_be_read(contexts)]
        raise Refused("\n".join([f"{name} does not fit the tools:", *lines]), "\n".join(hints))


def _is_idle(rule: Rule, contexts: Contexts) -> bool:
    """Cedar objects to a rule for all reads when the agent has none, which is no mistake."""
    return rule.names_only_groups() and not any(rule.covers(tool.name, tool.effect) for tool, _ in contexts)


def _unreadable_paths(rule: Rule, contexts: Contexts) -> Iterator[str]:
    """Cedar accepts `has` on a field that it can never see, and the rule that it guards then never applies."""
    exists: dict[str, bool] = {}
    for tool, context in contexts:
        for read in rule.reads(context) if rule.covers(tool.name, tool.effect) else ():
            name = ".".join(("context", *read.path))
            shape = cedar_types.at_path(context, read.path)
            exists[name] = exists.get(name, False) or shape is not None
            if shape and (problem := _problem(read, shape, tool)):
                yield f"{name} {problem}"
    yield from (f"none of its tools has {name}" for name, found in exists.items() if not found)


def _problem(read: Read, shape: CedarType, tool: ToolInfo) -> str | None:
    if read.path[:1] == ("args",) and read.path[1:2] and read.path[1] in tool.opaque:
        reason = tool.opaque[read.path[1]]
        return f"has {reason}, so the rule would see another value than the tool gets; give it a plain hint"
    if "Unreadable" in (shape["type"], shape.get("element", {}).get("type")):
        return "is a tuple, a union of models or a recursive type, which a rule cannot read"
    if "Map" in (shape["type"], shape.get("element", {}).get("type")) and not read.is_has:
        return "is a map, of which a rule can read only a key that it names"
    return None


def _what_can_be_read(contexts: Contexts) -> str:
    offers, totals = [], list[str]()
    for tool, context in contexts:
        arguments = context["attributes"]["args"].get("attributes", {})
        readable = [name for name, shape in arguments.items() if shape["type"] != "Unreadable"]
        offers.append(f"{tool.name}({', '.join(readable)})")
        totals = list(context["attributes"]["totals"]["attributes"])
    return f"Rules can read these, in context.args: {listed(offers)}. Totals: {listed(totals) or 'none'}."
