"""The arguments of a tool that is described only by a JSON Schema, as an MCP server's or a framework's tools are."""

import inspect
import keyword
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec

from evh.agent.gate.denial import Denied
from evh.project.errors import Refused
from evh.project.values import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from evh.project.json_schema import Schema

_OTHER_WAYS_TO_NAME_FIELDS = {"allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "patternProperties"}


class SchemaArguments:
    """Checks arguments against someone else's schema. `schema` is that schema as the rest of the gate reads it."""

    def __init__(self, tool: str, schema: Mapping[str, Any]) -> None:
        if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
            raise Refused(f"The schema of the tool {tool} must be a JSON Schema of an object.")
        self._written = {"type": "object", **schema}
        try:
            self.schema = _Normaliser(self._written).normalised()
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise Refused(f"The schema of the tool {tool} cannot be used: {error}.") from None
        self.signature = _signature(self.schema)
        self.opaque: dict[str, str] = {}

    def validate(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments with their defaults, twice: a copy for the function, and one for the policy and the journal."""
        from evh.project.json_schema import BadSchema

        if len(text) > MAX_RECORD_BYTES:
            raise Denied("invalid_arguments", "The arguments are over 64 MB.")
        try:
            written = msgspec.json.decode(text or "{}")
        except (msgspec.DecodeError, RecursionError):
            raise Denied("invalid_arguments", "The arguments are not valid JSON.") from None
        try:
            violation = self._validator.violation(written)
        except BadSchema as error:
            raise Denied("gateway_error", f"The tool's schema {error}.") from None
        if violation:
            raise Denied("invalid_arguments", f"The arguments do not fit the schema: {violation}.")
        completed = self._completed(written, self.schema)
        return msgspec.json.decode(msgspec.json.encode(completed)), completed

    @cached_property
    def _validator(self) -> "Schema":
        """Made at the first call, since a server may have a hundred tools of which a run uses two."""
        from evh.project.json_schema import Schema

        return Schema(self._written)

    def _completed(self, value: Any, schema: dict[str, Any]) -> Any:
        """The value with its defaults. A field that the schema does not name is denied, since no rule could see it."""
        if not isinstance(value, (dict, list)):
            return value
        schema = self._shape_for(value, schema)
        if isinstance(value, list):
            shapes = schema.get("prefixItems", []) + [schema.get("items", {})] * len(value)
            return [self._completed(each, shape) for each, shape in zip(value, shapes, strict=False)]
        fields, other = schema.get("properties", {}), schema.get("additionalProperties")
        if other is False and (unnamed := [name for name in value if name not in fields]):
            raise Denied("invalid_arguments", f"{unnamed[0][:80]}: there is no such argument.")
        defaults = {name: each["default"] for name, each in fields.items() if each.get("default") is not None}
        return defaults | {name: self._completed(each, fields.get(name, other or {})) for name, each in value.items()}

    def _shape_for(self, value: Any, schema: dict[str, Any]) -> dict[str, Any]:
        """The schema behind a reference, or the only member of a union that a list or an object can fit."""
        if "$ref" in schema:
            return self._shape_for(value, self.schema["$defs"][schema["$ref"].rpartition("/")[2]])
        options = schema.get("anyOf") or schema.get("oneOf")
        if not options or "properties" in schema:
            return schema
        kind = "object" if isinstance(value, dict) else "array"
        shapes = [self._shape_for(value, each) for each in options]
        fitting = [each for each in shapes if each.get("type", kind) == kind]
        return fitting[0] if len(fitting) == 1 else {}


class _Normaliser:
    """Rewrites a schema of any draft in the one style that type hints give, so that its readers need know no other.

    Every reference leads into `$defs`, a list of types is a union, and a field that may be absent is `x-optional`.
    """

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._names: dict[str, str] = {}  # by reference
        self._definitions: dict[str, Any] = {}

    def normalised(self) -> dict[str, Any]:
        root = self._root
        if "$ref" in root:
            root = self._target(root["$ref"])
        schema = {"type": "object", "properties": {}, **self._node(root)}
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def _node(self, written: Any) -> dict[str, Any]:
        if isinstance(written, bool):
            return {}
        node = {key: value for key, value in written.items() if key not in ("$schema", "$defs", "definitions")}
        if len(node.get("allOf", ())) == 1 and "properties" not in node:
            return self._node({**node.pop("allOf")[0], **node})
        if isinstance(node.get("type"), list):
            union = {"anyOf": [self._node({**node, "type": name}) for name in node["type"]]}
            return union | ({"default": node["default"]} if "default" in node else {})
        if "$ref" in node:
            node["$ref"] = f"#/$defs/{self._define(node['$ref'])}"
        if isinstance(node.get("items"), list):
            node["prefixItems"] = node.pop("items")
        for key in node.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
            node[key] = [self._node(each) for each in node[key]]
        if "items" in node:
            node["items"] = self._node(node["items"])
        if isinstance(node.get("additionalProperties"), dict):
            node["additionalProperties"] = self._node(node["additionalProperties"]) or True
        return self._with_fields(node) if "properties" in node else node

    def _with_fields(self, node: dict[str, Any]) -> dict[str, Any]:
        fields = {name: self._node(each) for name, each in node["properties"].items()}
        for name, field in fields.items():
            if name not in node.get("required", ()) and field.get("default") is None:
                field["x-optional"] = True
        record = {"type": "object", **node, "properties": fields}
        if node.keys() & _OTHER_WAYS_TO_NAME_FIELDS:
            record.pop("additionalProperties", None)
        elif fields:
            record.setdefault("additionalProperties", False)
        return record

    def _define(self, reference: str) -> str:
        if reference not in self._names:
            name = self._names[reference] = f"Type{len(self._names) + 1}"
            self._definitions[name] = self._node(self._target(reference))
        return self._names[reference]

    def _target(self, reference: str) -> Any:
        start, *steps = reference.split("/")
        target: Any = self._root if start == "#" else None
        for step in steps:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target[int(key)] if isinstance(target, list) else (target or {}).get(key)
        if target is None:
            raise ValueError(f"it refers to {reference}, which is not inside it")
        return target


def _signature(schema: dict[str, Any]) -> inspect.Signature:
    """The arguments whose names Python allows. Their types stay in the schema."""
    parameters = []
    for name, field in schema["properties"].items():
        if name.isidentifier() and not keyword.iskeyword(name):
            default = inspect.Parameter.empty if name in schema.get("required", ()) else field.get("default")
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Any))
    return inspect.Signature(parameters, return_annotation=str)
