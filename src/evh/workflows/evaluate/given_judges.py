"""The judges that `evaluate` is given by name, and where they find what was retrieved."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evh.project import Refused
from evh.project.errors import unknown
from evh.project.manifests import name_from
from evh.runs.config import PROMPT_SUFFIXES, text_or_file
from evh.scoring import ScorerSpec, parse_scorers
from evh.scoring.ready_judges import READY_JUDGES
from evh.workflows.evaluate.columns import Columns


def place_context(given: Sequence[str], columns: Columns, *, is_long: bool) -> tuple[str | None, Columns]:
    """A judge's `context`, and the columns with whatever must be kept for it.

    One column of a wide table belongs to the items. Where each arm has rows or a column of its own, so is its context.
    """
    if not given:
        return None, columns
    if len(given) == 1 and _is_a_part(given[0], columns):
        return given[0], columns
    if len(given) == 1 and not is_long:
        return f"fields.{given[0]}", columns.with_field(given[0])
    if columns.has_arms_to_call:
        raise Refused(
            "The arms that are called have no recorded context of their own.",
            "Give --context one column that all the arms share, or output.PATH for a part of each output.",
        )
    return "recorded", columns.with_contexts(given)


def _is_a_part(path: str, columns: Columns) -> bool:
    """`output.docs` is a part of each arm's output, unless the answers too are read from within a column `output`."""
    start, dot, _ = path.partition(".")
    beside = {"output": columns.outputs.values(), "input": columns.input}.get(start)
    return bool(dot) and beside is not None and not any(column.startswith(f"{start}.") for column in beside)


def read_judges(
    names: Sequence[str], model: str | Mapping[str, Any] | None, context: str | None, decision: str | None
) -> list[ScorerSpec]:
    """Each is a ready judge, or a file that holds a rubric. `decision` is the part of an output that is its answer."""
    if not names:
        if model or context:
            raise Refused("--judge-model and --context are for judges.", f"Add --judge: {', '.join(READY_JUDGES)}.")
        return []
    if not model:
        raise Refused("--judge needs a model to ask.", "Add --judge-model PROVIDER:MODEL")
    shared = {"model": model if isinstance(model, str) else dict(model), "path": decision}
    return parse_scorers([shared | _entry(name, context) for name in names], "--judge")


def _entry(name: str, context: str | None) -> dict[str, Any]:
    if ready := READY_JUDGES.get(name):
        return {"type": name, "context": context if ready.needs_context else None}
    if not name.lower().endswith(PROMPT_SUFFIXES):
        raise unknown("judge", name, READY_JUDGES)
    return {"name": name_from(Path(name).stem), "rubric": read_prompt(name, "--judge"), "context": context}


def read_prompt(file: str, flag: str) -> str:
    """The text of a file that a flag names."""
    if not file.lower().endswith(PROMPT_SUFFIXES) or not Path(file).is_file():
        raise Refused(f"{flag} takes a text file, such as new.md, and there is none called {file!r}.")
    text: str = text_or_file(file, Path.cwd() / flag, flag)
    return text
