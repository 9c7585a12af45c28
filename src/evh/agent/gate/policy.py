"""The policy: Cedar rules, validated against the tools, that allow a call, deny it, or ask a person."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cedarpy
import msgspec

from evh.agent.gate import cedar_types
from evh.agent.gate.cedar_parsing import advice, parse_cedar
from evh.agent.gate.cedar_types import DATETIME, DECIMAL, LONG, STRING, CedarType, record
from evh.agent.gate.denial import Denied
from evh.agent.gate.totals import WINDOWS, kinds_of
from evh.agent.journal.events import Decided, Ruling, Started, ToolInfo, Totals
from evh.project import StrPath
from evh.project.errors import Refused, listed

DEFAULT_POLICY = """
@id("default-reads") permit(principal, action in Action::"reads", resource);
@id("default-writes") @ask permit(principal, action in Action::"writes", resource);
"""
GROUPS = {"read": "reads", "write": "writes"}
ANNOTATIONS = ("id", "ask", "reason")
NO_RULE = "no-permit"
REMEMBERED = 1024


class Facts(NamedTuple):
    """All that a policy sees of one call."""

    tenant: str
    agent: str
    user: str | None
    tool: str
    arguments: dict[str, Any]
    totals: Totals
    untrusted: tuple[str, ...]
    now: float

    @classmethod
    def of(cls, tenant: str, start: Started, tool: str, seen: Decided) -> "Facts":
        return cls(tenant, start.agent, start.user, tool, seen.arguments or {}, seen.totals, seen.untrusted, seen.at)


class Decision(NamedTuple):
    verdict: Ruling
    rule: str
    code: str | None = None
    message: str | None = None


class Policy:
    def __init__(self, source: StrPath | None, tools: Iterable[ToolInfo], *, validate: bool = True) -> None:
        """`source` is Cedar text or the path of a file. With None, reads pass and writes ask."""
        self.tools = {each.name: each for each in tools}
        self.name = "The policy" if source is None or isinstance(source, str) else f"The policy {source}"
        self.text = _read(source)
        if clash := self.tools.keys() & GROUPS.values():
            raise Refused(f"A tool cannot be named {clash.pop()!r}: policies use that name for a group of tools.")
        self.rules = self._parse()
        self._kinds = kinds_of(self.tools.values())
        self._arguments = {name: _arguments_shape(each) for name, each in self.tools.items()}
        if validate and source is not None:
            self._validate()
        self._views = {name: self._view(each) for name, each in self.tools.items()}
        self._set = cedarpy.PolicySet.from_str(self.text)
        actions = [{"uid": _action(name), "attrs": {}, "parents": [_group(each)]} for name, each in self.tools.items()]
        self._entities = cedarpy.Entities.from_json_str(json.dumps(actions))
        # Cedar is a pure function of the request, which holds only what the rules read, so it often repeats.
        self._evaluate = lru_cache(REMEMBERED)(self._ask_cedar)

    @property
    def can_ask(self) -> bool:
        asking = [rule for rule in self.rules.values() if "ask" in rule["annotations"]]
        return any(_covers(rule, each) for rule in asking for each in self.tools.values())

    def decide(self, facts: Facts) -> Decision:
        try:
            context = msgspec.json.encode(self._context(facts)).decode()
        except Denied as denial:  # The rules read an argument that they could not compare faithfully.
            return Decision("deny", denial.code, denial.code, denial.message)
        evaluate = self._evaluate if len(context) < REMEMBERED else self._ask_cedar
        result = evaluate(facts.agent, facts.tool, facts.tenant, context)
        if failed_to_evaluate(result):
            return Decision("deny", "error", "policy_error", "A rule could not be evaluated for this call.")
        matched = sorted(result.diagnostics.reasons, key=lambda key: (len(key), key))
        if not result.allowed:
            if not matched:
                return Decision("deny", NO_RULE, "policy", "No rule permits this call.")
            return self._decision("deny", matched[0], "policy", "A rule forbids this call.")
        if asking := [key for key in matched if "ask" in self.rules[key]["annotations"]]:
            return self._decision("ask", asking[0], None, None)
        return self._decision("allow", matched[0], None, None)

    def schema(self) -> dict[str, Any]:
        """The Cedar schema of these tools, in JSON form."""
        actions: dict[str, Any] = {group: {} for group in GROUPS.values()}
        for name, each in self.tools.items():
            context = cedar_types.for_cedar(self._context_shape(name))
            applies = {"principalTypes": ["Agent"], "resourceTypes": ["Tenant"], "context": context}
            actions[name] = {"memberOf": [{"id": GROUPS[each.effect]}], "appliesTo": applies}
        return {"": {"entityTypes": {"Agent": {}, "Tenant": {}}, "actions": actions}}

    def _decision(self, verdict: Ruling, key: str, code: str | None, message: str | None) -> Decision:
        return Decision(verdict, self._name_of(key), code, self.rules[key]["annotations"].get("reason") or message)

    def _ask_cedar(self, agent: str, tool: str, tenant: str, context: str) -> cedarpy.AuthzResult:
        principal, resource = {"type": "Agent", "id": agent}, {"type": "Tenant", "id": tenant}
        request = {"principal": principal, "action": _action(tool), "resource": resource, "context": context}
        return cedarpy.is_authorized(request, self._set, self._entities)

    def _context_shape(self, tool: str) -> CedarType:
        sums = {name: LONG if kind == "integer" else DECIMAL for name, kind in self._kinds.items()}
        return record(
            {
                "args": self._arguments[tool],
                "totals": record({name: record(dict.fromkeys(WINDOWS, shape)) for name, shape in sums.items()}),
                "untrusted": {"type": "Set", "element": cedar_types.PROSE},
                **dict.fromkeys(("tenant", "user"), cedar_types.PROSE),
                "capability": STRING,
                "now": DATETIME,
                **dict.fromkeys(("hour", "weekday"), LONG),
            }
        )

    def _view(self, tool: ToolInfo) -> dict[str, CedarType]:
        """The part of the context that the rules for this tool read."""
        paths = {path for rule in self.rules.values() if _covers(rule, tool) for path in _reads(rule["conditions"])}
        view: dict[str, CedarType] = cedar_types.narrowed(self._context_shape(tool.name), paths)["attributes"]
        return view

    def _context(self, facts: Facts) -> dict[str, Any]:
        return {
            key: cedar_types.to_cedar(self._fact(facts, key), shape, key)
            for key, shape in self._views[facts.tool].items()
        }

    def _fact(self, facts: Facts, key: str) -> Any:
        match key:
            case "args":
                return facts.arguments
            case "totals":
                return {
                    name: {window: int(total) for window, total in sums.items()}
                    if self._kinds.get(name) == "integer"
                    else sums
                    for name, sums in facts.totals.items()
                }
            case "capability":
                return self.tools[facts.tool].capability
            case "now" | "hour" | "weekday":
                now = datetime.fromtimestamp(facts.now, UTC)
                return now.isoformat() if key == "now" else now.hour if key == "hour" else now.isoweekday()
        return getattr(facts, key) or ""

    def _parse(self) -> dict[str, Any]:
        try:
            parsed = parse_cedar(self.text)
        except ValueError as error:
            is_name = self.text.strip().endswith(".cedar")
            hint = "To name a file, give a pathlib.Path." if is_name else "\n".join(advice(str(error)))
            raise Refused(f"{self.name} is not valid Cedar: {error}.", hint or None) from None
        if parsed["templates"]:
            raise Refused(f"{self.name} has a template, which would never apply.", "Write it as a plain rule.")
        rules: dict[str, Any] = parsed["staticPolicies"]
        for key, rule in rules.items():
            notes = rule.setdefault("annotations", {})
            where = f"{self.name}, rule {notes.get('id') or key}"
            if strange := sorted(notes.keys() - set(ANNOTATIONS)):  # A misspelt @ask would allow.
                raise Refused(f"{where}: @{strange[0]} means nothing.", "The annotations are @id, @ask and @reason.")
            if "ask" in notes and rule["effect"] == "forbid":
                raise Refused(f"{where}: @ask goes on a permit, since nobody can overrule a forbid.")
        return rules

    def _validate(self) -> None:
        result = cedarpy.validate_policies(self.text, json.dumps(self.schema()))
        found = list(self._blind_spots()) or [(each.policy_id, each.error) for each in result.errors]
        found = [(key, fault) for key, fault in found if key not in self.rules or not self._is_idle(self.rules[key])]
        if found:
            faults = sorted({f"  {self._name_of(key)}: {fault}" for key, fault in found})
            offers = [f"{name}({', '.join(cedar_types.fields(shape))})" for name, shape in self._arguments.items()]
            hints = advice("\n".join(fault for _, fault in found))
            hints.append(
                f"Rules can read these, in context.args: {listed(offers)}. Totals: {listed([*self._kinds]) or 'none'}."
            )
            raise Refused("\n".join([f"{self.name} does not fit the tools:", *faults]), "\n".join(hints))

    def _is_idle(self, rule: dict[str, Any]) -> bool:
        """Cedar objects to a rule for all reads when the agent has none, which is no mistake."""
        only_groups = all(each["id"] in GROUPS.values() for each in _named(rule))
        is_group_test = rule["action"]["op"] != "=="
        return only_groups and is_group_test and not any(_covers(rule, each) for each in self.tools.values())

    def _blind_spots(self) -> Iterator[tuple[str, str]]:
        """Cedar accepts `has` on a field that it can never see, and the rule that it guards then never applies."""
        for key, rule in self.rules.items():
            contexts = [self._context_shape(name) for name, each in self.tools.items() if _covers(rule, each)]
            for path in _reads(rule["conditions"]):
                found, name = [cedar_types.at_path(each, path) for each in contexts], ".".join(("context", *path))
                if cedar_types.UNREADABLE in found:
                    yield key, f"{name} is a float, a union or a map, which a rule cannot read"
                elif found and not any(found):
                    yield key, f"none of its tools has {name}"

    def _name_of(self, key: str) -> str:
        return self.rules.get(key, {}).get("annotations", {}).get("id") or key


def shared_policy(source: StrPath | None, tools: list[ToolInfo]) -> Policy:
    """One policy for the same rules and tools, since an arm copies its agent for every item."""
    named = source if source is None or isinstance(source, str) else Path(source)
    return _built(named, _read(source), msgspec.json.encode(tools))


@lru_cache(16)
def _built(source: str | Path | None, _text: str, tools: bytes) -> Policy:
    """`_text` is there so that a file which was edited is read anew."""
    return Policy(source, msgspec.json.decode(tools, type=list[ToolInfo]))


def failed_to_evaluate(result: cedarpy.AuthzResult) -> bool:
    """Cedar skips a rule that fails, as on an overflow, and so would allow what a broken `forbid` covers."""
    return bool(result.diagnostics.errors)


def _read(source: StrPath | None) -> str:
    if source is None or isinstance(source, str):
        return DEFAULT_POLICY if source is None else source
    from evh.project.text import read_text

    if not Path(source).is_file():
        raise Refused(f"There is no policy file {source}.")
    return read_text(source).replace("\r\n", "\n").replace("\r", "\n")


def _arguments_shape(tool: ToolInfo) -> CedarType:
    return cedar_types.cedar_type_of(tool.parameters, tool.parameters.get("$defs", {})) or record({})


def _action(name: str) -> dict[str, str]:
    return {"type": "Action", "id": name}


def _group(tool: ToolInfo) -> dict[str, str]:
    return _action(GROUPS[tool.effect])


def _covers(rule: dict[str, Any], tool: ToolInfo) -> bool:
    return rule["action"]["op"] == "All" or _action(tool.name) in _named(rule) or _group(tool) in _named(rule)


def _named(rule: dict[str, Any]) -> list[dict[str, str]]:
    scope = rule["action"]
    return [scope["entity"]] if "entity" in scope else scope.get("entities", [])


def _reads(expression: Any) -> Iterator[cedar_types.Path]:
    """The paths into the context that an expression reads."""
    waiting: list[tuple[Any, cedar_types.Path]] = [(expression, ())]
    for node, below in waiting:
        match node:
            case {"Var": "context"}:
                yield below
            case {".": {"left": left, "attr": str(name)}}:
                waiting.append((left, (name, *below)))
            case {"has": {"left": left, "attr": str() | list() as names}}:
                waiting.append((left, (names,) if isinstance(names, str) else tuple(names)))
            case dict() | list():
                waiting += [(each, ()) for each in (node.values() if isinstance(node, dict) else node)]
