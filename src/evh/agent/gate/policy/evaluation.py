"""Evaluating a policy on one call."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cedarpy
import msgspec

from evh.agent.gate.denial import Denied
from evh.agent.gate.policy import built_in, cedar_types, validation
from evh.agent.gate.policy.cedar_types import CedarType
from evh.agent.gate.policy.cedar_values import to_cedar
from evh.agent.gate.policy.context import Facts, context_type, context_value
from evh.agent.gate.policy.rules import GROUPS, Rule
from evh.agent.gate.setting_checks import require
from evh.agent.journal.events import Effect, Ruling, ToolInfo
from evh.project import StrPath
from evh.project.errors import Refused

PolicySource = StrPath | Sequence[StrPath]  # Cedar text, the Path of a file, or a list of those

NO_RULE = "no-permit"
CACHED_REQUESTS = 1024
LONGEST_CACHED_CONTEXT = 1024

_LIMIT_OF_FOUR_PLACES = re.compile(r'"-?\d+\.\d{3}[1-9]"')


class Decision(NamedTuple):
    """What the policy says of a call, and the rule that says it."""

    verdict: Ruling
    rule: str
    code: str | None = None
    message: str | None = None


class Policy:
    """Cedar rules, fitted to some tools. With no source, reads pass and writes ask."""

    def __init__(self, source: PolicySource | None, tools: Iterable[ToolInfo], *, validate: bool = True) -> None:
        self.tools = {each.name: each for each in tools}
        self.text = read_policy(source)
        if clash := self.tools.keys() & GROUPS.values():
            raise Refused(f"A tool cannot be named {clash.pop()!r}: policies use that name for a group of tools.")
        name = _name_of(source)
        self.rules = validation.parse_rules(self.text, name)
        self.total_kinds = _total_kinds(self.tools.values())
        self._contexts = {each.name: context_type(each, self.total_kinds) for each in self.tools.values()}
        if validate and source is not None:
            contexts = [(each, self._contexts[each.name]) for each in self.tools.values()]
            validation.validate(self.text, name, self.rules, contexts)
        self._rounds_floats = not _LIMIT_OF_FOUR_PLACES.search(self.text)
        self._set = cedarpy.PolicySet.from_str(self.text)
        self._entities = {effect: self._actions_in(group) for effect, group in GROUPS.items()}
        self._view = lru_cache(None)(self._make_view)
        # Cedar is a pure function of the request, which holds only what the rules read, so it often repeats.
        self._cached_request = lru_cache(CACHED_REQUESTS)(self._request)

    @property
    def can_ask(self) -> bool:
        """Whether some rule asks a person about one of these tools, as they are declared."""
        asking = [rule for rule in self.rules.values() if rule.asks]
        return any(rule.covers(each.name, each.effect) for rule in asking for each in self.tools.values())

    def facts_read(self) -> dict[str, CedarType]:
        """The facts that the rules read, each with the type that they read it as."""
        found: dict[str, CedarType] = {}
        for each in self.tools.values():
            found |= self._view(each.name, each.effect).get("facts", {}).get("attributes", {})
        return found

    def reads_origins(self) -> bool:
        """Whether any rule reads `context.origins`."""
        paths = (read.path for rule in self.rules.values() for read in rule.reads(cedar_types.UNTYPED))
        return any(path[:1] == ("origins",) for path in paths)

    def keys_read(self) -> list[str]:
        """The names that the rules read inside arguments, such as the keys of a map."""
        paths = (read.path for rule in self.rules.values() for read in rule.reads(cedar_types.UNTYPED))
        return sorted({key for path in paths if path[:1] == ("args",) for key in path[2:]})

    def decide(self, facts: Facts) -> Decision:
        """Allow, deny or ask."""
        decision = self._decide_as(facts.effect, facts)
        declared = self.tools[facts.tool].effect
        if facts.effect != declared and decision.verdict != "deny":
            return stricter(decision, self._decide_as(declared, facts))
        return decision

    def _decide_as(self, effect: Effect, facts: Facts) -> Decision:
        view = self._view(facts.tool, effect)
        try:
            context = self._context(view, facts)
        except Denied as denial:  # The rules read a value that they could not compare faithfully.
            return Decision("deny", denial.code, denial.code, denial.message)
        request = self._cached_request if len(context) < LONGEST_CACHED_CONTEXT else self._request
        result = request(facts.agent, facts.tool, effect, facts.tenant, context)
        if failed_to_evaluate(result):
            return Decision("deny", "error", "policy_error", _why_not_evaluated(view, facts))
        in_written_order = sorted(result.diagnostics.reasons, key=lambda key: (len(key), key))
        matched = [self.rules[key] for key in in_written_order]
        if not matched:
            return Decision("deny", NO_RULE, "policy", "No rule permits this call.")
        if not result.allowed:
            return _by_rule(matched[0], "deny", "policy", "A rule forbids this call.")
        asking = [rule for rule in matched if rule.asks]
        return _by_rule(asking[0], "ask") if asking else _by_rule(matched[0], "allow")

    def _request(self, agent: str, tool: str, effect: Effect, tenant: str, context: str) -> cedarpy.AuthzResult:
        request = {
            "principal": {"type": "Agent", "id": agent},
            "action": _action(tool),
            "resource": {"type": "Tenant", "id": tenant},
            "context": context,
        }
        return cedarpy.is_authorized(request, self._set, self._entities[effect])

    def _actions_in(self, group: str) -> cedarpy.Entities:
        actions = [{"uid": _action(name), "attrs": {}, "parents": [_action(group)]} for name in self.tools]
        return cedarpy.Entities.from_json_str(json.dumps(actions))

    def _make_view(self, tool: str, effect: Effect) -> dict[str, CedarType]:
        """The part of the context that the rules for this call read."""
        context = self._contexts[tool]
        covering = [rule for rule in self.rules.values() if rule.covers(tool, effect)]
        reads = [read for rule in covering for read in rule.reads(context)]
        return cedar_types.fields(cedar_types.narrowed(cedar_types.specialise(context, reads), reads))

    def _context(self, view: dict[str, CedarType], facts: Facts) -> str:
        context = {}
        for key, shape in view.items():
            value = context_value(key, shape, facts, self.tools[facts.tool], self.total_kinds)
            is_ready = key in ("origins", "untrusted")  # They are sets of names that the gateway made itself.
            context[key] = value if is_ready else to_cedar(value, shape, key, rounds=self._rounds_floats)
        return msgspec.json.encode(context).decode()


def stricter(as_fetch: Decision, as_read: Decision) -> Decision:
    """A read that counts as a fetch needs no permit as a read. But a URL must not free it from a forbid or an @ask."""
    is_restricted = as_read.verdict != "allow" and as_read.rule != NO_RULE
    if is_restricted and (as_read.verdict == "deny" or as_fetch.verdict == "allow"):
        return as_read
    return as_fetch


def failed_to_evaluate(result: cedarpy.AuthzResult) -> bool:
    """Cedar skips a rule that fails, as on an overflow, and so would allow what a broken `forbid` covers."""
    return bool(result.diagnostics.errors)


def shared_policy(source: PolicySource | None, tools: list[ToolInfo]) -> Policy:
    """One policy for the same rules and tools, since an arm copies its agent for every item."""
    return _built(None if source is None else _parts(source), read_policy(source), msgspec.json.encode(tools))


@lru_cache(16)
def _built(source: tuple[str | Path, ...] | None, _text: str, tools: bytes) -> Policy:
    """`_text` is there so that a file which was edited is read anew."""
    return Policy(source, msgspec.json.decode(tools, type=list[ToolInfo]))


def read_policy(source: PolicySource | None) -> str:
    """A policy's Cedar text."""
    return built_in.DEFAULT if source is None else "\n".join(map(_read_part, _parts(source)))


def _parts(source: PolicySource) -> tuple[str | Path, ...]:
    parts = source if isinstance(source, (list, tuple)) else [source]
    is_valid = all(isinstance(each, (str, os.PathLike)) for each in parts)
    require(is_valid, "policy", "Cedar text, a Path, or a list of those")
    return tuple(each if isinstance(each, str) else Path(each) for each in parts)  # type: ignore[arg-type]


def _read_part(part: str | Path) -> str:
    if isinstance(part, str):
        return part
    from evh.project.text import read_text

    if not part.is_file():
        raise Refused(f"There is no policy file {part}.")
    return read_text(part).replace("\r\n", "\n").replace("\r", "\n")


def _name_of(source: PolicySource | None) -> str:
    files = [str(each) for each in _parts(source or ()) if isinstance(each, Path)]
    return f"The policy {' + '.join(files)}".rstrip()


def _total_kinds(tools: Iterable[ToolInfo]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for each in tools:
        for name, kind in each.totals.items():
            if kinds.setdefault(name, kind) != kind:
                raise Refused(f"The total {name!r} adds up ints in one tool and Decimals in another.")
    return kinds


def _by_rule(rule: Rule, verdict: Ruling, code: str | None = None, message: str | None = None) -> Decision:
    return Decision(verdict, rule.name, code, rule.annotations.get("reason") or message)


def _why_not_evaluated(view: dict[str, CedarType], facts: Facts) -> str:
    read = view.get("facts", {}).get("attributes", {})
    missing = [name for name, shape in read.items() if "required" not in shape and facts.given.get(name) is None]
    cause = f" The run was not given the fact {missing[0]}." if missing else ""
    return f"A rule could not be evaluated for this call.{cause}"


def _action(name: str) -> dict[str, str]:
    return {"type": "Action", "id": name}
