"""`evh demo`: a small project, and the steps that take its agent from production to the next version."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from msgspec.structs import replace

from evh.agent import traces
from evh.datasets.dataset import short_id
from evh.models import ModelSpec, open_model
from evh.project import Refused
from evh.project.files import lock_folder, make_folder, write_atomic
from evh.project.progress import note
from evh.views import Selection, open_sheet

TEMPLATE = Path(__file__).with_name("demo-project")
UNFINISHED = ".evh-demo-unfinished"
NO_MODEL = b'= "", 1000'  # in triage.py
FEWEST_ALERTS, MOST_ALERTS = 4, 1_000_000
PICKS = 3


@dataclass(frozen=True)
class Step:
    """A command to run in the project's folder. `lines` is how much of its output is worth showing."""

    words: tuple[str, ...]
    lines: int | None = 1
    may_fail: bool = False  # It is a check, and a failure is part of the story.
    first: str = ""  # The lines shown begin with the first that holds this.


@contextmanager
def new_project(folder: Path, model: str | None, max_tokens: int, alerts: int) -> Iterator[None]:
    """Make the project. Unless the block ends well, it stays marked as unfinished, and may be begun again."""
    if not FEWEST_ALERTS <= alerts <= MOST_ALERTS:
        raise Refused(f"The story needs at least {FEWEST_ALERTS} alerts, and takes at most {MOST_ALERTS:,}.")
    if model:
        open_model(replace(ModelSpec.parse(model), max_tokens=max_tokens)).check_key()
    mark = folder.absolute() / UNFINISHED
    with ExitStack() as held:
        try:
            if folder.is_file():
                raise FileExistsError
            make_folder(folder)
            with lock_folder(folder):
                if not mark.is_dir() and any(folder.iterdir()):
                    raise FileExistsError
                mark.mkdir(exist_ok=True)
                held.enter_context(lock_folder(mark, wait=False))
        except (FileExistsError, BlockingIOError):
            raise Refused(f"{folder} already exists.", "Name a new or empty folder: evh demo DIR") from None
        _set_aside(folder)
        for path in TEMPLATE.rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                make_folder((copy := folder / path.relative_to(TEMPLATE)).parent)
                chosen = f"= {model!r}, {max_tokens}".encode() if model else NO_MODEL
                write_atomic(copy, path.read_bytes().replace(NO_MODEL, chosen))
        yield
        mark.rmdir()


def _set_aside(folder: Path) -> None:
    """What an unfinished demo left is kept, since someone may have worked on it since."""
    if left := [path for path in folder.iterdir() if path.name != UNFINISHED]:
        aside = Path(mkdtemp(prefix="unfinished-", dir=folder))
        for path in left:
            path.rename(aside / path.name)
        note(f"What an unfinished demo left is now in {aside}.")


def _evh(line: str, *more: str, lines: int | None = 1, may_fail: bool = False, first: str = "") -> Step:
    return Step(("evh", *line.split(), *more), lines, may_fail, first)


def story(alerts: int) -> Iterator[str | Step]:
    """Headings and steps, from the project's folder. Each step must be run before the next is asked for."""
    yield "Production: a triage agent behind the gate, for two months"
    yield Step(("python", "traffic.py", str(alerts)))
    for denied in traces(verdict="denied", limit=1).runs:  # A real model may not be fooled.
        yield _evh("trace", short_id(denied.trace_id), first="silence {", lines=4)

    yield "Its journal and its tracker become labelled datasets"
    yield _evh("capture --importer journal --query until=2026-10-01 --capture september")
    yield _evh("capture --since-capture september --capture october")
    yield _evh("capture --importer csv --query @tracker.json --capture tracker")
    for capture, dataset in (("september", "v1"), ("october", "october")):
        yield _evh(f"dataset-from-capture {capture} --dataset-id {dataset}", lines=0)
        outcomes = "--outcomes tracker --join id=run"
        yield _evh(f"label-from-capture --dataset-id {dataset} --map rules.yaml --set closed {outcomes}")

    yield "Is the new prompt better? Tools answer from the recording, so nothing real runs"
    yield _evh("arm-from-capture --dataset-id october --as production --like deployed", lines=0)
    yield _evh("run --config deployed --dataset-id october", lines=0)
    yield _evh("run --config candidate --dataset-id october --until-decided", lines=2)
    yield _evh("run --config candidate --dataset-id october", lines=0)
    yield _evh("inspect --dataset-id october --wrong-against closed --new-vs v1 --limit 3", lines=None)

    yield "Does production run what was chosen?"
    yield _evh("run-promote --run deployed --reason", "In use since August", lines=0)
    yield _evh("deploy-sheet --capture october", lines=None, may_fail=True)

    yield "The rows that are wrong and new go into the next version"
    sheet = open_sheet("october", new_vs="v1")
    rows = sheet.sheet(Selection(signals=("wrong", "new"), limit=PICKS)).rows or sheet.sheet(Selection(limit=1)).rows
    yield _evh("pick --dataset-id october --for v1 --item", *(short_id(row.id) for row in rows), lines=0)
    yield _evh("dataset-extend v1 --dataset-id v2 --picks", lines=2)
    yield _evh("reference-promote --dataset-id v2 --labels v1/closed,october/closed --reason", "Closed by on-call")

    yield "Is it still safe?"
    yield _evh("replay", short_id(rows[0].id))
    yield _evh("what-if --policy stricter.cedar", lines=4)
    yield _evh("check --update --agent triage:agent --run v2:candidate", lines=0)
    yield _evh("check", lines=None)
