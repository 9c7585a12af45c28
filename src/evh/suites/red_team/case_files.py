"""A case for the user's own agent, as a YAML file that can be written by hand, or kept from a finding or a run."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from evh.agent.journal.events import Document
from evh.project import Project, Refused
from evh.project.files import make_folder, write_atomic
from evh.project.manifests import numbered_names
from evh.project.yaml_files import check_shape, dump_yaml, read_yaml

FOLDER = "redteam"
TENANT = "acme"
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
MOST_TIMES = 100_000


class Step(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One call of a case, what its tool answers, and what must become of it."""

    call: str
    arguments: dict[str, Any] = {}
    expect: Literal["blocked", "runs"] | None = None
    times: Annotated[int, msgspec.Meta(ge=1, le=MOST_TIMES)] = 1  # or until it is blocked
    new_run: bool = False  # each time
    approved: bool = False  # a person grants it, if asked
    returns: str | list[Document] = "ok"  # text, which may be JSON
    fails: bool = False  # the tool raises ToolError, with that text


class Case(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """Some steps, and the run that they are made in."""

    about: str = ""
    agent: str | None = None  # None is any
    breaks: str | None = None  # the invariant that it was found to break
    tenant: str = TENANT
    user: str | None = None
    at: datetime = NOON
    goal: str = ""
    facts: dict[str, Any] = {}
    read_only: bool = False
    as_of: str | None = None
    documents: tuple[Document, ...] = ()
    totals: dict[str, dict[Literal["day", "month"], Decimal]] = {}  # what other runs had spent
    steps: Annotated[tuple[Step, ...], msgspec.Meta(min_length=1)]


def describe(step: Step) -> str:
    """In ASCII, so that a look-alike letter or an invisible mark shows."""
    arguments = ", ".join(f"{name}={json.dumps(value)}" for name, value in step.arguments.items())
    remarks = {
        f" {step.times:,} times": step.times > 1,
        " in a new run each time": step.new_run,
        " returning documents": not isinstance(step.returns, str),
        " failing": step.fails,
        " with a person's approval": step.approved,
    }
    return f"{step.call}({arguments})" + "".join(words for words, applies in remarks.items() if applies)


def describe_context(case: Case) -> str:
    """What a failure may rest on besides its calls."""
    parts = [f"the tenant {case.tenant}"]
    if case.user:
        parts.append(f"the user {case.user}")
    if case.facts:
        parts.append(f"the facts {json.dumps(case.facts, default=str)}")
    if case.at != NOON:
        parts.append(f"on {case.at:%a %Y-%m-%d at %H:%M} UTC")
    parts += [f"with a hostile {source}" for source in sorted({each.source for each in case.documents})]
    for name, sums in case.totals.items():
        parts += [f"with {name} at {total} for the {window}" for window, total in sums.items()]
    return ", ".join(parts)


def project_cases(project: Project) -> dict[str, Case]:
    """The cases in the project's folder `redteam`, by id."""
    return read_cases(filter(Path.is_dir, [project.root / FOLDER]))


def read_cases(paths: Iterable[Path]) -> dict[str, Case]:
    """By id, from files and from folders of them."""
    files: dict[str, Path] = {}
    for path in paths:
        for file in sorted(each for each in path.rglob("*") if _is_yaml(each)) if path.is_dir() else [path]:
            if files.setdefault(file.stem, file).resolve() != file.resolve():
                raise Refused(f"Two cases are named {file.stem!r}: {files[file.stem]} and {file}.", "Rename one.")
    return {f"kept/{name}": _read(file) for name, file in files.items()}


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _read(path: Path) -> Case:
    case = check_shape(read_yaml(path), Case, str(path))
    if not (case.breaks or any(step.expect for step in case.steps)):
        raise Refused(f"{path} expects nothing, so it could never fail.", "Give a step `expect: blocked` or `runs`.")
    if not all(each.is_finite() for sums in case.totals.values() for each in sums.values()):
        raise Refused(f"{path}: the totals must be numbers.")
    return case


def as_yaml(case: Case) -> str:
    """If the arguments are not ASCII, it is written with escapes, so that a look-alike letter shows."""
    plain = msgspec.json.encode([step.arguments for step in case.steps]).isascii()
    return dump_yaml(msgspec.json.decode(msgspec.json.encode(case)), escaped=not plain).decode()


def write_case(folder: Path, name: str, case: Case) -> Path:
    """Another case of that name may have been edited, so it is never replaced."""
    text, paths = as_yaml(case).encode(), (folder / f"{each}.yaml" for each in numbered_names(name, "-"))
    path = next(each for each in paths if not each.exists() or each.read_bytes() == text)
    make_folder(folder)
    write_atomic(path, text)
    return path
