"""Finding the user's agent, and the invariants that stand beside it."""

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from evh.agent.agent import Agent
from evh.agent.gateway import Gateway
from evh.project.errors import EvhError, Refused, unknown
from evh.project.plugins import describe_failure, load_module
from evh.suites.invariants import Invariant

INVARIANTS = "invariants"


def load_target(name: str, root: Path) -> tuple[Agent | Gateway, list[Invariant]]:
    """`name` is MODULE:NAME or FILE.py:NAME. The invariants are the module's `NAME_invariants`, or its `invariants`."""
    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise Refused(f"--agent takes MODULE:NAME or FILE.py:NAME, not {name!r}.", "For example: desk:agent")
    found = vars(_module(place, root))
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


def _module(place: str, root: Path) -> ModuleType:
    for folder in dict.fromkeys(map(str, (root, Path.cwd()))):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):  # A stray print would break --json.
            if place.endswith(".py"):
                return load_module(root / place if (root / place).is_file() else Path(place))
            return import_module(place)
    except EvhError:
        raise
    except (Exception, SystemExit) as error:
        raise Refused(f"The module {place} failed to load: {describe_failure(error)}") from error
