"""Which values in a call's arguments need a source, and when a read counts as a fetch."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from evh.agent.gate import schemas
from evh.agent.gate.origins.links import Link, find_links_once_rendered, is_web_address
from evh.agent.gate.origins.results import as_text, leaves
from evh.agent.journal.events import Effect, ToolInfo

_MEANT_FOR_WEB_ADDRESSES = re.compile(r"ur[li]s?$|link|href|host|domain|site|endpoint", re.IGNORECASE)


class Target(NamedTuple):
    """A value that says who or what a call affects."""

    argument: str
    value: str


class OtherLink(NamedTuple):
    """A link, domain or address in a value that is no target."""

    argument: str
    value: str
    link: Link


def effect_of(tool: ToolInfo, arguments: dict[str, Any], untrusted: Collection[str]) -> Effect:
    """A read that is given a web address after untrusted text could carry data out in it, and so is a fetch."""
    if tool.effect == "read" and untrusted and any(_web_addresses(tool, arguments)):
        return "fetch"
    return tool.effect


def targets_of(tool: ToolInfo, arguments: dict[str, Any]) -> list[Target]:
    """The values in the tool's `targets`. For a fetch that declares none, those that hold a web address."""
    if not tool.targets:
        return [] if tool.effect == "write" else list(_web_addresses(tool, arguments))
    targets = []
    for path in tool.targets:
        values = _chosen_values(tool, _at_path(arguments, path))
        targets += [Target(path, value) for value in dict.fromkeys(values) if value.strip()]
    return targets


def other_links(tool: ToolInfo, arguments: dict[str, Any], targets: list[Target]) -> Iterator[OtherLink]:
    """The links that the model wrote anywhere else."""
    traced = {(target.argument.partition(".")[0], target.value) for target in targets}
    for name, text in _given_texts(tool, arguments):
        if (name, text) not in traced:
            for link in find_links_once_rendered(text):
                yield OtherLink(name, text, link)


def _web_addresses(tool: ToolInfo, arguments: dict[str, Any]) -> Iterator[Target]:
    for name, text in _given_texts(tool, arguments):
        for link in find_links_once_rendered(text):
            if is_web_address(link, expected=bool(_MEANT_FOR_WEB_ADDRESSES.search(name))):
                yield Target(name, text)
                break


def _given_texts(tool: ToolInfo, arguments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each string, by its argument. A default was chosen by the tool's author, and is left out."""
    for name, value in arguments.items():
        if isinstance(value, (str, list, dict)) and value != schemas.default_of(tool.parameters, name):
            for leaf in leaves(value, with_keys=True):
                if isinstance(leaf, str):
                    yield name, leaf


def _at_path(arguments: dict[str, Any], path: str) -> list[Any]:
    found: list[Any] = [arguments]
    for key in path.split("."):
        records = [member for each in found for member in (each if isinstance(each, list) else [each])]
        found = [each.get(key) if isinstance(each, dict) else each for each in records]
    return found


def _chosen_values(tool: ToolInfo, values: list[Any]) -> Iterator[str]:
    """The keys of a map are the model's choice too. The names of a record's fields are not."""
    for value in values:
        if isinstance(value, dict):
            fields = schemas.field_names(tool.parameters)
            yield from (key for key in value if key not in fields)
            yield from _chosen_values(tool, list(value.values()))
        elif isinstance(value, list):
            yield from _chosen_values(tool, value)
        elif value is not None:
            yield as_text(value)
