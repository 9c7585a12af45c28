"""Turns that a span holds as one attribute for each piece, as OpenInference and OpenLLMetry write them."""

from collections.abc import Mapping
from typing import Any

# OpenInference names each list's element again, as in `tool_calls.0.tool_call.id`.
_ELEMENT_NAMES = ("message", "tool_call", "message_content")


def flattened_messages(attributes: Mapping[str, Any], prefixes: tuple[str, ...], role: str) -> list[dict[str, Any]]:
    """The messages in attributes such as `llm.input_messages.0.message.role`. One that names no role gets `role`."""
    pieces = {}
    for key in [key for key in attributes if key.startswith(prefixes)]:
        path = key.split(".", 2)[2]
        if path.partition(".")[0].isdecimal():
            pieces[path] = attributes[key]
    if not pieces:
        return []
    return [{"role": role, "content": None} | each for each in unflatten(pieces) if isinstance(each, dict)]


def unflatten(attributes: Mapping[str, Any]) -> Any:
    """The nested value that dotted keys spell out."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        *steps, last = key.split(".")
        branch = tree
        for step in steps:
            if step in _ELEMENT_NAMES:
                continue
            if not isinstance(branch.get(step), dict):
                branch[step] = {}
            branch = branch[step]
        branch[last] = value
    return _with_lists(tree)


def _with_lists(branch: Any) -> Any:
    if not isinstance(branch, dict):
        return branch
    if all(map(str.isdecimal, branch)):
        return [_with_lists(branch[index]) for index in sorted(branch, key=lambda index: (len(index), index))]
    return {key: _with_lists(value) for key, value in branch.items()}
