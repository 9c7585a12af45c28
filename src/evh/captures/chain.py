"""Continued captures: what the next link inherits, and where it starts."""

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from evh.captures.manifest import Capture
from evh.project import Project, Refused
from evh.project.errors import command
from evh.project.manifests import numbered_names
from evh.project.values import as_text
from evh.tables.times import format_time, parse_time


def load_chain(project: Project, name: str) -> list[Capture]:
    """A capture and those that it continues, the first of them first."""
    chain = [project.load(Capture, name)]
    while link := chain[0].continues:
        if not project.has(Capture, link.name) or any(each.name == link.name for each in chain):
            hint = "Restore it: without it, its records could be captured twice."
            raise Refused(f"The capture {chain[0].name!r} continues {link.name!r}, which is gone.", hint)
        chain.insert(0, project.load(Capture, link.name))
    return chain


def missing_scrub(project: Project, captures: Iterable[Capture]) -> list[str] | None:
    """The words of the command that scrubs the first of these that is not scrubbed, but continues one that is."""
    visited: set[str] = set()  # Captures of one chain share their earlier links, which are then read only once.
    for capture in (each for each in captures if not each.scrubs):
        link = capture.continues
        while link and link.name not in visited and project.has(Capture, link.name):
            visited.add(link.name)
            earlier = project.load(Capture, link.name)
            if earlier.scrubs:
                return ["capture-scrub", capture.name, "--command", earlier.scrubs[-1].command]
            link = earlier.continues
    return None


def require_scrubbed(project: Project, captures: Iterable[Capture]) -> None:
    """Refuse a capture that may still hold what was scrubbed from those before it.

    The earlier command is shown and not run, because it comes from a stored file that anyone may have written.
    """
    if words := missing_scrub(project, captures):
        message = f"The capture {words[1]!r} continues one that was scrubbed, and is not scrubbed yet."
        raise Refused(message, f"Scrub it first: {command(*words)}")


def start_of_next(chain: list[Capture]) -> datetime | None:
    """The time that a chain has read up to, from which its next capture reads."""
    last = chain[-1]
    if last.window.until:
        return last.window.until
    reached = [parse_time(time) for time in (last.starts_at, *(each.newest for each in chain)) if time]
    return max(filter(None, [*reached, last.window.since]), default=None)


def inherited_query(project: Project, chain: list[Capture], *, late: bool) -> dict[str, Any]:
    """The last capture's query, with the window of the next. With `late`, that is the whole chain's."""
    query = {key: value for key, value in chain[-1].query.items() if key not in ("since", "until")}
    if since := chain[0].window.since if late else start_of_next(chain):
        query["since"] = format_time(since)
    return move_paths(query, project.root, lambda path: path if os.path.isabs(path) else _from_here(project, path))


def chain_through(project: Project, name: str) -> list[Capture]:
    """The chain that a capture is part of, up to its latest link."""
    for each in project.load_all(Capture):
        if each.continues and each.continues.name == name:
            name = each.name
    return load_chain(project, name)


def recapture_command(project: Project, chain: list[Capture]) -> list[str]:
    """The words of the command that reads all of a chain's records as they are today. The last is its free name."""
    query, sample = inherited_query(project, chain, late=True), chain[-1].sample
    is_plain = all(type(value) is str for value in query.values())
    words = [f"{key}={value}" for key, value in query.items()] if is_plain else [as_text(query)]
    flags = ["--query", *words] if words else []
    flags += ["--sample-rate", str(sample.rate), "--seed", str(sample.seed)] if sample else []
    name = next(each for each in numbered_names(f"{chain[0].name}-again", "-") if not project.has(Capture, each))
    return ["capture", "--importer", chain[-1].importer, *flags, "--capture", name]


def move_paths(query: Mapping[str, Any], base: os.PathLike[str] | str, move: Callable[[str], str]) -> dict[str, Any]:
    """A query with its `path` or `store` seen from elsewhere. What names no file under `base`, as a URL, stays."""

    def moved(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(moved, path))
        if not isinstance(path, str) or path.startswith("~"):
            return path
        found = os.path.exists(os.path.join(base, path)) or any(glob.iglob(path, root_dir=base, recursive=True))
        return move(path) if found else path

    return {key: moved(value) if key in ("path", "store") else value for key, value in query.items()}


def _from_here(project: Project, path: str) -> str:
    return os.path.relpath(project.root / path)
