"""What the user says of a tool that was written elsewhere. Importing this does not load the gate."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from evh.project.errors import unknown

if TYPE_CHECKING:
    from evh.agent.gate.tools import Tool
    from evh.models.interface import ToolSpec


class Declaration(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What the user says of one tool. The keys are those of `@tool`, and `free_text` stands for its `FreeText`."""

    effect: Literal["read", "fetch", "write"]
    capability: str | None = None
    targets: list[str] = []
    irreversible: bool = False
    trusted: bool | list[str] = False
    lists: list[str] = []
    authors: dict[str, list[str]] | None = None
    timeless: bool = False
    totals: dict[str, str | int] = {}
    timeout: float | None = None
    free_text: list[str] = []


UNDECLARED = Declaration(effect="write", irreversible=True)


def declared_tool(function: Callable[..., Any], spec: "ToolSpec", declaration: Declaration) -> "Tool[..., Any]":
    """Someone else's tool, as the user has declared it."""
    from evh.agent.gate.tools import Tool

    declared = msgspec.structs.asdict(declaration)
    declared["capability"] = declaration.capability or spec.name
    schema = _with_free_text(spec.name, spec.parameters, declared.pop("free_text"))
    return Tool(function, name=spec.name, schema=schema, description=spec.description, **declared)


def _with_free_text(tool: str, schema: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        fields = schema.get("properties", {})
        if not isinstance(fields.get(name), dict):
            raise unknown("argument", name, fields, f"the tool {tool}, for its free_text")
        schema = {**schema, "properties": {**fields, name: _as_free_text(fields[name])}}
    return schema


def _as_free_text(field: dict[str, Any]) -> dict[str, Any]:
    marked = {**field, "x-free-text": True}
    if "anyOf" in field:
        marked["anyOf"] = list(map(_as_free_text, field["anyOf"]))
    if isinstance(field.get("items"), dict):
        marked["items"] = _as_free_text(field["items"])
    return marked
