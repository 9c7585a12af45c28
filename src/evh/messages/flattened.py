"""Turns that a span holds as one attribute for each piece, as OpenInference and OpenLLMetry write them."""

from collections.abc import Mapping
from typing import Any

# OpenInference names each list's element again, as in `tool_calls.0.tool_call.id`.
_ELEMENT_NAMES = ("message", "tool_call", "message_content")


def unflatten(attributes: Mapping[str, Any], prefix: str = "") -> Any:
    """The nested value that the keys with a prefix spell out, such as `llm.input_messages.` and `0.message.role`."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if not key.startswith(prefix):
            continue
        *steps, last = key.removeprefix(prefix).split(".")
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
        return [_with_lists(branch[index]) for index in sorted(branch, key=int)]
    return {key: _with_lists(value) for key, value in branch.items()}
