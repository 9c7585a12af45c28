"""Which stored files are damaged, found quickly enough for every listing. `evh validate` is the thorough check."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from evh.project import Project, Refused
from evh.project.files import UNDECODABLE, Part
from evh.project.hashing import hash_file
from evh.project.manifests import STARTED, Manifest, is_name, read_manifest

HASHED_BYTES = 1 << 20  # Of a larger file, only the end is looked at.


class Damage(NamedTuple):
    """A stored thing with a file that is not as it was written. Nothing here quotes that file.

    Attributes:
        noun: What kind of thing it is.
        name: The thing's name.
        problem: The file, from the project's folder, and what is wrong with it.
    """

    noun: str
    name: str
    problem: str

    def __str__(self) -> str:
        return f"The {self.noun} {self.name} cannot be read: {self.problem}."


def find_damage(project: Project, kinds: Iterable[type[Manifest]]) -> list[Damage]:
    """The damaged things of these kinds: a manifest is lost or altered, or a data file is lost, altered or cut."""
    found = []
    for kind in kinds:
        parent = project.data / kind.FOLDER
        for folder in sorted(parent.glob("*/" * kind.DEPTH)):
            steps = folder.relative_to(parent).parts
            is_other_folder = kind.NOUN == "scoring" and not steps[-1].startswith("scores-")  # such as a run's ledgers
            if is_other_folder or not all(map(is_name, steps)):
                continue
            fault = _fault(kind, folder, _file_states(folder))
            if fault:
                file, what = fault
                found.append(Damage(kind.NOUN, "/".join(steps), f"{project.relative(folder / file)} {what}"))
    return found


def _file_states(folder: Path) -> frozenset[tuple[str, int, int]]:
    """Each file's name, time of change and size."""
    states = set()
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # A writer has just removed it.
                status = entry.stat()
                states.add((entry.name, status.st_ctime_ns, status.st_size))
    return frozenset(states)


@lru_cache(maxsize=1 << 14)
def _fault(kind: type[Manifest], folder: Path, states: frozenset[tuple[str, int, int]]) -> tuple[str, str] | None:
    """The first faulty file of a folder, and what is wrong with it. It is found anew when any file changes."""
    names = {name for name, _, _ in states}
    if kind.FILE not in names:
        if STARTED in names:
            return _fault_of_started(folder)
        return (kind.FILE, "is missing") if any(name.endswith(".jsonl") for name in names) else None
    try:
        manifest = read_manifest(kind, folder)
    except Refused as error:
        return kind.FILE, "is from a newer evh" if error.hint == "Upgrade evh." else "is damaged"
    except OSError:
        return kind.FILE, "cannot be opened"
    for role, parts in manifest.files.items():
        for part in parts:
            has_file_hash = (kind.NOUN, role) != ("capture", "records")  # Those have their index's hash.
            if what := _part_fault(folder / part.file, part, has_file_hash=has_file_hash):
                return part.file, what
    return None


def _fault_of_started(folder: Path) -> tuple[str, str] | None:
    from evh.runs.run import StartedRun  # The listings of captures and datasets do without the runs' package.

    try:
        msgspec.json.decode((folder / STARTED).read_bytes(), type=StartedRun)
    except FileNotFoundError:  # The run has just finished.
        return None
    except (OSError, *UNDECODABLE):
        return STARTED, "is damaged"
    return None


def _part_fault(path: Path, part: Part, *, has_file_hash: bool) -> str | None:
    try:
        size = path.stat().st_size
        if has_file_hash and size <= HASHED_BYTES:
            return None if hash_file(path) == part.sha256 else "is damaged"
        with path.open("rb") as file:
            file.seek(max(size - 1, 0))
            is_cut = part.lines > 0 and path.suffix == ".jsonl" and file.read() != b"\n"
        return "is cut short" if is_cut else None
    except FileNotFoundError:
        return "is missing"
    except OSError:
        return "cannot be opened"
