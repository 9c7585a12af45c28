"""Finding the user's agent, and the invariants that stand beside it."""

import sys
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any

from evh.agent.agent import Agent
from evh.agent.gateway import Gateway
from evh.project import Project
from evh.project.errors import Refused, unknown
from evh.project.plugins import find_source, load_source
from evh.suites.invariants import Invariant

INVARIANTS = "invariants"


def load_target(name: str, project: Project) -> tuple[Agent | Gateway, list[Invariant]]:
    """`name` is MODULE:NAME or FILE.py:NAME. The invariants are the module's `NAME_invariants`, or its `invariants`."""
    from evh.runs.inputs import loading  # The built-in cases have no use for the runner's libraries.

    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise Refused(f"--agent takes MODULE:NAME or FILE.py:NAME, not {name!r}.", "For example: desk:agent")
    folder, source = _locate(place, project.root)
    # First, or an older copy that is installed would be attacked in place of the code at hand.
    first = [str(each) for each in dict.fromkeys((folder, project.root / "src")) if each.is_dir()]
    sys.path[:] = [*first, *(each for each in sys.path if each not in first)]
    with loading(find_source(f"{source}:{attribute}", folder)[0], project):
        found = vars(load_source(f"{source}:{attribute}", folder))
    agents = [key for key, each in found.items() if isinstance(each, (Agent, Gateway))]
    if attribute not in agents:
        raise unknown("Agent or Gateway named", attribute, agents, place, "It has none at its top level.")
    names = (f"{attribute}_{INVARIANTS}", INVARIANTS)
    lists = (found[key] for each in names for key in (each, each.upper()) if key in found)
    return found[attribute], as_invariants(next(lists, ()))


def portable_name(name: str, project: Project) -> str:
    """With any file named from the project's root, so that it means the same in another folder or clone."""
    place, _, attribute = name.rpartition(":")
    return f"{project.relative(_find_file(place, project.root))}:{attribute}" if place.endswith(".py") else name


def _find_file(place: str, root: Path) -> Path:
    return root / place if (root / place).exists() else Path(place).absolute()


def _locate(place: str, root: Path) -> tuple[Path, str]:
    """The folder to import from, and the module or file there. A package's file is imported as its module."""
    if place.endswith(".py"):
        file = _find_file(place, root).resolve()
        packages = list(takewhile(lambda each: (each / "__init__.py").is_file(), file.parents))
        if not packages or not file.is_file():
            return file.parent, file.name
        top = packages[-1].parent
        return top, ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    stem = place.partition(".")[0]
    folders = (root / "src", root, Path.cwd())
    return next((each for each in folders if (each / stem).is_dir() or (each / f"{stem}.py").is_file()), root), place


def as_invariants(given: object) -> list[Invariant]:
    listed: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(each, Invariant) for each in listed):
        raise Refused(f"`{INVARIANTS}` must be a list of invariants.", "Make them with evh.suites.invariants.")
    names = [each.name for each in listed]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f'The invariant "{repeated[0]}" is declared twice.')
    return listed
