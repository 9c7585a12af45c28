"""What every command shares: `--json`, `--project`, and the way that it answers."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TextIO, TypeVar

from cyclopts import Parameter
from msgspec import Struct
from msgspec.structs import astuple

from evh.project import EvhError, Project, Refused
from evh.project.errors import command
from evh.project.files import pretty_json
from evh.project.progress import note

T = TypeVar("T")

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]
AS_DATASET_ID = Parameter(name="--dataset-id")  # for a dataset given by position, as other commands spell it


_documents: ContextVar[TextIO | None] = ContextVar("documents", default=None)


@contextmanager
def json_only() -> Iterator[None]:
    """Keep stdout for the one document. What users' own code prints goes to stderr."""
    kept = _documents.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _documents.reset(kept)


def print_json(result: object) -> None:
    """Print a result as the command's one JSON document."""
    print(pretty_json(result).decode(), end="", file=_documents.get(), flush=True)
    if _documents.get():
        _documents.set(sys.stderr)  # An error that follows the result must not make a second document.


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that every command takes."""

    project: Annotated[Path | None, Parameter(help="The project folder. Default: the nearest with evh.toml.")] = None
    json: Annotated[bool, Parameter(help="Print one JSON document.")] = False

    def open(self) -> Project:
        return Project.find(self.project)

    def show(self, result: T, render: Callable[[T], object]) -> None:
        """Print the result: as JSON, or for a person through `render`."""
        if self.project and not os.path.exists(self.project) and is_empty(result):  # That would hide the typo.
            raise Refused(f"There is no folder {self.project}.", "Give --project the folder that holds evh.toml.")
        if self.json:
            print_json(result)
        else:
            render(result)

    def command(self, *words: object) -> str:
        """An evh command line for the same project."""
        return command(*words, *(("--project", self.project) if self.project else ()))

    def advise(self, text: str) -> None:
        """Tell a person something after the result."""
        if not self.json:
            sys.stdout.flush()
            note(text)

    def suggest(self, *words: object) -> None:
        """Name the evh command that usually comes next."""
        self.advise(f"Next: {self.command(*words)}")


def is_empty(result: object) -> bool:
    """Whether a result lists nothing."""
    return not (any(astuple(result)) if isinstance(result, Struct) else result)


@contextmanager
def advice() -> Iterator[None]:
    """Around, or as a decorator of, what works out a suggestion. That must never fail a command which succeeded."""
    sys.stdout.flush()  # Output that is lost does fail it.
    with suppress(EvhError, OSError):
        yield


def pairs(flag: str, values: Iterable[str] | None) -> dict[str, str]:
    """Repeated KEY=VALUE words as a mapping."""
    found = {}
    for each in values or ():
        key, equals, value = each.partition("=")
        if not key or not equals:
            raise Refused(f"{flag} takes KEY=VALUE, not {each!r}.")
        found[key] = value
    return found
