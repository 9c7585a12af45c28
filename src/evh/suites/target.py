"""Finding the user's agent, and the invariants that stand beside it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evh.agent.agent import Agent
from evh.agent.gateway import Gateway
from evh.project.errors import Refused, unknown
from evh.project.plugins import load_source
from evh.suites.invariants import Invariant

INVARIANTS = "invariants"


def load_target(name: str, root: Path) -> tuple[Agent | Gateway, list[Invariant]]:
    """`name` is MODULE:NAME or FILE.py:NAME. The invariants are the module's `NAME_invariants`, or its `invariants`."""
    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise Refused(f"--agent takes MODULE:NAME or FILE.py:NAME, not {name!r}.", "For example: desk:agent")
    stem = Path(place if place.endswith(".py") else place.partition(".")[0])
    at_root = (root / stem).exists() or (root / f"{stem}.py").exists()
    found = vars(load_source(name, root if at_root else Path.cwd()))
    agents = [key for key, each in found.items() if isinstance(each, (Agent, Gateway))]
    if attribute not in agents:
        raise unknown("Agent or Gateway named", attribute, agents, place, "It has none at its top level.")
    return found[attribute], as_invariants(found.get(f"{attribute}_{INVARIANTS}", found.get(INVARIANTS, ())))


def as_invariants(given: object) -> list[Invariant]:
    listed: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, Invariant) for each in listed):
        raise Refused(f"`{INVARIANTS}` must be a list of invariants.", "Make them with evh.suites.invariants.")
    names = [each.name for each in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f'The invariant "{repeated[0]}" is declared twice.')
    return listed
