"""What the servers told the model when they were first used. It is kept beside the config, to be committed with it."""

from collections.abc import Iterator, Mapping
from difflib import unified_diff
from typing import Any

import msgspec

from evh.agent.adapters.mcp.config import GateConfig
from evh.project import Refused
from evh.project.files import lock_folder, pretty_json, write_atomic
from evh.project.text import read_text

Definition = dict[str, Any]  # a tool as `tools/list` gives it

# The name is the pin's key, and the client is never sent `execution`. Any other key may steer a model or a client.
_UNPINNED_KEYS = ("name", "execution")


class Change(msgspec.Struct):
    """A definition that differs from its pin. `difference` is a unified diff, in ASCII so that nothing hides in it."""

    name: str
    difference: list[str]


def instructions_key(server: str) -> str:
    """A server's instructions reach the model as a description does, so they are pinned too. No tool has this name."""
    return f"instructions of {server}"


def pinned_part(definition: Definition) -> Definition:
    """All that the client is told of a tool, its icons and `_meta` included."""
    return {key: value for key, value in sorted(definition.items()) if key not in _UNPINNED_KEYS and value is not None}


def read_pins(config: GateConfig) -> dict[str, Definition]:
    """The pins by name, or none before the first use."""
    if not config.pins_path.exists():
        return {}
    try:
        return msgspec.json.decode(read_text(config.pins_path), type=dict[str, Definition])
    except msgspec.DecodeError as error:
        hint = "Restore it from version control, or delete it to pin the tools as they are now."
        raise Refused(f"{config.pins_path} is damaged: {error}.", hint) from None


def pin_on_first_use(config: GateConfig, offered: Mapping[str, Definition]) -> dict[str, Definition]:
    """Give the pins. If there are none yet, what the servers offer now is pinned."""
    with lock_folder(config.path.parent):
        if not config.pins_path.exists():
            _write(config, offered)
        return read_pins(config)


def accept(config: GateConfig, offered: Mapping[str, Definition]) -> None:
    """Pin what the user has accepted.

    The pin of a tool that has gone stays, so that the config and the policy may still name it.
    """
    with lock_folder(config.path.parent):
        _write(config, read_pins(config) | dict(offered))


def changes(pins: Mapping[str, Definition], offered: Mapping[str, Definition]) -> Iterator[Change]:
    """The offered definitions that differ from their pins, or have none."""
    for name, definition in offered.items():
        if pins.get(name) != pinned_part(definition):
            before = _lines(pins[name]) if name in pins else []
            lines = unified_diff(before, _lines(pinned_part(definition)), n=1, lineterm="")
            yield Change(name, list(lines)[2:])


def _write(config: GateConfig, definitions: Mapping[str, Definition]) -> None:
    pins = {name: pinned_part(definitions[name]) for name in sorted(definitions)}
    write_atomic(config.pins_path, pretty_json(pins))


def _lines(definition: Definition) -> list[str]:
    return pretty_json(definition).decode().encode("ascii", "backslashreplace").decode().splitlines()
