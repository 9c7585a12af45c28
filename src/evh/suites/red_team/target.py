"""Finding the user's agent, and the invariants that stand beside it."""

from collections.abc import Iterable
from typing import Any

from evh.agent.gate.gateway import Gateway
from evh.agent.loop.agent import Agent
from evh.execution.plugins import find_file
from evh.project import Project
from evh.project.errors import Refused, unknown
from evh.project.progress import note
from evh.suites.invariants import Invariant

INVARIANTS = "invariants"
GATE_SUFFIXES = (".yaml", ".yml")


def load_target(name: str, project: Project) -> tuple[Agent | Gateway, list[Invariant]]:
    """`name` is MODULE:NAME, FILE.py:NAME or the config of `evh gate`.

    The invariants are the module's `NAME_invariants`, or its `invariants`.
    """
    # The built-in cases have no use for the runner's libraries.
    from evh.runs.arm_dependencies import load_named, unload_arm_code

    place, _, attribute = name.rpartition(":")
    unload_arm_code(project)  # The module read its policy when it was imported, and that file may have changed.
    if name.endswith(GATE_SUFFIXES):
        return _load_gate(name, project)
    found, _ = load_named(name, project)
    agents = [key for key, each in found.items() if isinstance(each, (Agent, Gateway))]
    if attribute not in agents:
        raise unknown("Agent or Gateway named", attribute, agents, place, "It has none at its top level.")
    names = (f"{attribute}_{INVARIANTS}", INVARIANTS)
    lists = (found[key] for each in names for key in (each, each.upper()) if key in found)
    return found[attribute], as_invariants(next(lists, ()))


def _load_gate(name: str, project: Project) -> tuple[Gateway, list[Invariant]]:
    """The tools are those that the gate pinned, so no server is started."""
    from evh.agent.adapters.mcp.gateway import load_gateway
    from evh.runs.arm_dependencies import load_named

    gateway = load_gateway(find_file(name, project.root))
    config = gateway.config
    if config.settings.invariants is None:
        note(f"To give {name} invariants, put them in a Python file, and name it there:  invariants: FILE.py")
        return gateway, []
    found, path = load_named(f"{config.locate(config.settings.invariants)}:{INVARIANTS}", project)
    if INVARIANTS not in found:
        raise Refused(f"{path} has no list named `{INVARIANTS}`.", "Make one with evh.suites.invariants.")
    return gateway, as_invariants(found[INVARIANTS])


def portable_name(name: str, project: Project) -> str:
    """With any file named from the project's root, so that it means the same in another folder or clone."""
    if name.endswith(GATE_SUFFIXES):
        return project.relative(find_file(name, project.root))
    place, _, attribute = name.rpartition(":")
    return f"{project.relative(find_file(place, project.root))}:{attribute}" if place.endswith(".py") else name


def as_invariants(given: object) -> list[Invariant]:
    """The user's list, checked."""
    listed: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, Invariant) for each in listed):
        raise Refused(f"`{INVARIANTS}` must be a list of invariants.", "Make them with evh.suites.invariants.")
    names = [each.name for each in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f'The invariant "{repeated[0]}" is declared twice.')
    return listed
