"""Keeping secret arguments, such as a `SecretStr`, out of what is stored in clear and of what people are shown.

An event that holds one is stored with a mask in its place, beside an encrypted copy that only a resume, a replay and
a what-if open. An approval keeps only the mask.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Decided, Event, Planned, Proposed, Returned, Started, ToolInfo
from evh.models.interface import ToolCall

MASK = "[secret]"
DO_NOT_FIT = "The arguments do not fit the tool. The details are not shown, as they may quote a secret."
SECRET_TYPE = "a Secret type"  # as `ToolInfo.opaque` names it

Schema = dict[str, Any]


class SecretArguments:
    """The secret arguments of some tools: those of a `Secret` type, or of the JSON Schema format `password`."""

    def __init__(self, tools: Collection[ToolInfo] = ()) -> None:
        self._known = {each.name for each in tools}
        self._tools = {each.name: each for each in tools if _has_secret(each)}

    def __bool__(self) -> bool:
        return bool(self._tools)

    def masked(self, event: Event, calls: Sequence[Call]) -> Event:
        """An event as it is stored in clear, which is the same object if it holds no secret."""
        if isinstance(event, Returned) and event.used:  # These are the arguments of sub-agents' tools.
            return replace(event, used=())
        if isinstance(event, Started) and event.parent and event.parent.may_hold_secrets:
            sources = (replace(each, arguments="") for each in event.parent.sources if each.kind != "used")
            return replace(event, parent=replace(event.parent, sources=tuple(sources)))
        if not self._tools:
            return event
        if isinstance(event, Decided):
            return self.masked_decision(calls[event.call - 1].tool, event)
        if isinstance(event, Proposed) and self._may_hold_secrets(event.call.name):
            return replace(event, call=self._masked_call(event.call))
        if isinstance(event, Planned):
            reply = event.reply
            if any(self._may_hold_secrets(call.name) for call in reply.tool_calls):
                tool_calls = tuple(map(self._masked_call, reply.tool_calls))
                reply = replace(reply, tool_calls=tool_calls, state=None)  # The state repeats the calls.
            return replace(event, reply=reply, shown="")  # A digest of earlier turns would confirm a guess at a PIN.
        return event

    def masked_decision(self, tool: str, decision: Decided) -> Decided:
        """A decision with no secret in its arguments, their origins or its reason."""
        if tool not in self._tools:
            return decision
        if decision.arguments is None:  # If they did not fit, the validator's message may quote them.
            if decision.unenforced:
                return replace(decision, unenforced=replace(decision.unenforced, reason=DO_NOT_FIT))
            return replace(decision, message=DO_NOT_FIT) if decision.code == "invalid_arguments" else decision
        real, arguments = decision.arguments, self.masked_values(tool, decision.arguments)
        origins = []
        for origin in decision.origins:
            name = origin.argument.partition(".")[0]
            is_shown = arguments.get(name) == real.get(name) or origin.value in str(arguments.get(name))
            origins.append(origin if is_shown else replace(origin, value=MASK))
        return replace(decision, arguments=arguments, origins=tuple(origins))

    def masked_text(self, tool: str, arguments: str) -> str:
        """A call's arguments as the model wrote them. If they cannot be read, any part may be the secret."""
        if tool not in self._tools:
            return MASK if self._may_hold_secrets(tool) else arguments
        try:
            written = json.loads(arguments or "{}")
            return json.dumps(self.masked_values(tool, written)) if isinstance(written, dict) else MASK
        except (ValueError, RecursionError):
            return MASK

    def masked_result(self, call: Call) -> str | None:
        """What the model was told of a call. A validator's message may quote the arguments."""
        return DO_NOT_FIT if call.tool in self._tools and call.code == "invalid_arguments" else call.visible

    def _may_hold_secrets(self, tool: str) -> bool:
        """A tool that does not exist may be one with a secret, misspelt."""
        return tool in self._tools or (bool(self._tools) and tool not in self._known)

    def _masked_call(self, call: ToolCall) -> ToolCall:
        return replace(call, arguments=self.masked_text(call.name, call.arguments))

    def masked_values(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments as JSON values."""
        if tool not in self._tools:
            return arguments
        info = self._tools[tool]
        masked: dict[str, Any] = _masked(arguments, [info.parameters], info.parameters)
        for name, value in arguments.items():
            is_unmarked = info.opaque.get(name) == SECRET_TYPE and masked[name] == value  # as `Secret[int]` is
            is_misspelt = name not in info.parameters.get("properties", {})
            if value is not None and (is_unmarked or is_misspelt):
                masked[name] = MASK
        return masked


def _has_secret(tool: ToolInfo) -> bool:
    return SECRET_TYPE in tool.opaque.values() or '"format": "password"' in json.dumps(tool.parameters, default=str)


def _masked(value: Any, schemas: list[Any], root: Schema) -> Any:
    """A value, masked wherever any of the schemas that may describe it says `password`."""
    options = _alternatives(schemas, root)
    if value is not None and any(each.get("format") == "password" for each in options):
        return MASK
    if isinstance(value, dict):
        return {key: _masked(each, [_field(option, key) for option in options], root) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, [_item(option, at) for option in options], root) for at, each in enumerate(value)]
    return value


def _alternatives(schemas: list[Any], root: Schema) -> list[Schema]:
    found: list[Schema] = []
    waiting = list(schemas)
    for schema in waiting:
        if isinstance(schema, dict) and schema not in found:
            found.append(schema)
            waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
            name = str(schema.get("$ref")).rpartition("/")[2]
            waiting += [root.get(key, {}).get(name) for key in ("$defs", "definitions")]
    return found


def _field(schema: Schema, key: str) -> Any:
    return schema.get("properties", {}).get(key, schema.get("additionalProperties"))


def _item(schema: Schema, place: int) -> Any:
    leading = schema.get("prefixItems", ())
    return leading[place] if place < len(leading) else schema.get("items")
