"""What every command shares: `--json`, `--project`, and the way that it answers."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import Parameter

from evh.project import Project, Refused
from evh.project.errors import command
from evh.project.files import pretty_json
from evh.project.progress import note

T = TypeVar("T")

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    project: Annotated[Path | None, Parameter(help="The project folder. Default: the nearest with evh.toml.")] = None
    json: Annotated[bool, Parameter(help="Print one JSON document.")] = False

    def open(self) -> Project:
        return Project.find(self.project)

    def show(self, result: T, render: Callable[[T], object]) -> None:
        """Print the result: as JSON, or for a person through `render`."""
        if self.json:
            sys.stdout.write(pretty_json(result).decode())
        else:
            render(result)

    def suggest(self, *words: object) -> None:
        """Name the evh command that usually comes next."""
        if not self.json:
            sys.stdout.flush()
            note(f"Next: {command(*words, *(('--project', self.project) if self.project else ()))}")


def pairs(flag: str, values: Iterable[str] | None) -> dict[str, str]:
    """Repeated KEY=VALUE words as a mapping."""
    found = {}
    for each in values or ():
        key, equals, value = each.partition("=")
        if not key or not equals:
            raise Refused(f"{flag} takes KEY=VALUE, not {each!r}.")
        found[key] = value
    return found
