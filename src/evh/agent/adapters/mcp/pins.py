"""What the servers told the model when they were first used. It is kept beside the config, to be committed with it."""

from collections.abc import Collection, Iterator, Mapping
from difflib import unified_diff
from typing import Any

import msgspec

from evh.agent.adapters.mcp.config import GateConfig
from evh.project import Refused
from evh.project.files import lock_folder, pretty_json, write_atomic
from evh.project.text import read_text

Definition = dict[str, Any]  # a tool as `tools/list` gives it

PINNED_KEYS = ("title", "description", "inputSchema", "outputSchema", "annotations")


class Change(msgspec.Struct):
    """A definition that differs from its pin. `difference` is a unified diff, in ASCII so that nothing hides in it."""

    name: str
    difference: list[str]


def instructions_key(server: str) -> str:
    """A server's instructions reach the model as a description does, so they are pinned too. No tool has this name."""
    return f"instructions of {server}"


def pinned_part(definition: Definition) -> Definition:
    """The part of a definition that can steer a model or a client."""
    return {key: definition[key] for key in PINNED_KEYS if definition.get(key) is not None}


def read_pins(config: GateConfig) -> dict[str, Definition]:
    """The pins by name, or none before the first use."""
    if not config.pins_path.exists():
        return {}
    try:
        return msgspec.json.decode(read_text(config.pins_path), type=dict[str, Definition])
    except msgspec.DecodeError as error:
        hint = "Restore it from version control, or delete it to pin the tools as they are now."
        raise Refused(f"{config.pins_path} is damaged: {error}.", hint) from None


def pin(config: GateConfig, offered: Mapping[str, Definition], accepted: Collection[str] = ()) -> dict[str, Definition]:
    """Pin what is new and what the user has accepted, and give all of the pins.

    The pin of a tool that has gone stays, or a server could change a tool by dropping it for one connection.
    """
    with lock_folder(config.path.parent):
        pins = read_pins(config)
        new = {name: pinned_part(each) for name, each in offered.items() if name in accepted or name not in pins}
        if new:
            pins = dict(sorted((pins | new).items()))
            write_atomic(config.pins_path, pretty_json(pins))
    return pins


def changes(pins: Mapping[str, Definition], offered: Mapping[str, Definition]) -> Iterator[Change]:
    """The offered definitions that differ from their pins."""
    for name, definition in offered.items():
        if name in pins and pins[name] != pinned_part(definition):
            lines = unified_diff(_lines(pins[name]), _lines(pinned_part(definition)), n=1, lineterm="")
            yield Change(name, list(lines)[2:])


def _lines(definition: Definition) -> list[str]:
    return pretty_json(definition).decode().encode("ascii", "backslashreplace").decode().splitlines()
