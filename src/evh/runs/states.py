"""Where a run stands, and the command that carries it on.

A run is running while a living process holds the lock on its folder. The lock dies with the process, so a run that
was killed is stopped.
"""

import shlex
from typing import Literal, NamedTuple

import msgspec

from evh.project import Project, Refused
from evh.project.errors import command
from evh.project.files import is_locked, read_appended
from evh.runs.config import config_path
from evh.runs.cost_cap import judges_ledger, last_cap, read_ledger
from evh.runs.resuming import spent_on
from evh.runs.run import ARRIVED, JUDGING, JUDGING_EARLY, Run, StartedRun

State = Literal["running", "stopped", "partial", "damaged", "finished"]

_FROM_PYTHON = "The Python call that began it carries on."
_IN_THE_TERMINAL = "In the project's folder, `evh runs` gives the command that carries on."


class Standing(NamedTuple):
    """A run's state, what lies behind it in a sentence or two, and the command to type in the project's folder."""

    state: State
    detail: str | None = None
    command: str | None = None


class _Arrival(msgspec.Struct, gc=False):
    key: str | None = None
    status: str = "ok"


def standing_of_started(project: Project, run: StartedRun, items: int | None, *, as_typed: bool = True) -> Standing:
    """Of a run that has no outputs yet. `items` is the size of its dataset, if that can be read.

    Without `as_typed`, the command holds only names and numbers. What was typed may hold any text, such as a prompt.
    """
    is_running = is_locked(run.folder)
    try:
        arrivals = read_appended(run.folder / ARRIVED, _Arrival)
        spent = spent_on(run)
    except Refused:
        if is_running or not (run.folder / ARRIVED).exists():  # Its files went while they were read.
            return Standing("running")
        folder = project.relative(run.folder)
        return Standing("damaged", f"Its saved answers in {folder} are damaged. Delete that folder to ask again.")
    saved = run.reused + len({each.key for each in arrivals if each.status != "failed"})
    wanted = run.limit or items
    progress = f"{saved:,} of {wanted * run.repeats:,} answers" if wanted else f"{saved:,} answers"
    if is_running:
        return Standing("running", f"It has {progress} so far.")
    detail = f"It stopped with {progress} saved."
    detail += _what_the_cap_counts(run.max_cost, spent)
    typed = _typed_command(run)
    resuming = typed if typed and as_typed else _run_command(project, run, *_flags_it_began_with(run))
    if resuming is None:
        detail += f" {_IN_THE_TERMINAL if typed else _FROM_PYTHON}"
    return Standing("stopped", detail, resuming)


def standing_of_stored(project: Project, run: Run, items: int | None, awaited_judges: list[str]) -> Standing:
    """Of a run that has its outputs. `awaited_judges` are those of the scorecard that have not scored it."""
    if is_locked(run.folder):
        return Standing("running", "It has its answers, and is being scored.")
    if awaited_judges and any((run.folder / journal).exists() for journal in (JUDGING, JUDGING_EARLY)):
        return _stopped_while_judged(project, run, awaited_judges)
    detail = what_it_lacks(run, items)
    if detail is None:
        return Standing("finished")
    if run.max_cost is not None:
        detail += " Its --max-cost may need raising."
    return Standing("partial", detail, _run_command(project, run, *_cap_flag(run.max_cost)))


def _stopped_while_judged(project: Project, run: Run, judges: list[str]) -> Standing:
    ledger = judges_ledger(run.folder)
    try:
        cap, spent = last_cap(ledger), read_ledger(ledger)
    except Refused:
        return Standing("damaged", f"{project.relative(ledger)} is damaged. Delete it to judge the rest.")
    detail = "It has its answers, and stopped while they were judged." + _what_the_cap_counts(cap, float(spent))
    return Standing("stopped", detail, command("rescore", "--run", run.name, "--judge", *judges, *_cap_flag(cap)))


def _what_the_cap_counts(cap: float | None, spent: float) -> str:
    if cap is None or not spent:
        return ""
    return f" The ${spent:,.4f} that it spent counts towards its --max-cost, which may need raising."


def _cap_flag(cap: float | None) -> list[object]:
    return [] if cap is None else ["--max-cost", cap]


def what_it_lacks(run: Run, items: int | None = None) -> str | None:
    """A sentence on the answers that a stored run does not have, if there are any. `items` is its dataset's size."""
    sentences = []
    if run.stopping and run.stopping.unasked:
        sentences.append(f"It stopped early, after {run.items:,} of {run.items + run.stopping.unasked:,} items.")
    elif run.limit is not None:
        sentences.append(f"It was limited to {run.items:,}{f' of {items:,}' if items else ''} items.")
    if "failed" in run.statuses and not run.config.recording:
        sentences.append(f"{run.statuses['failed']:,} of its {run.outputs:,} calls failed.")
    return " ".join(sentences) or None


def _typed_command(run: StartedRun) -> str | None:
    if not run.command_line:
        return None
    typed = command(*run.command_line)
    return typed if run.typed_in == "." else f"cd {shlex.quote(run.typed_in)} && {typed}"


def _flags_it_began_with(run: StartedRun) -> list[object]:
    flags: list[object] = ["--fresh"] if run.fresh else []
    values: dict[str, object] = {"--limit": run.limit, "--max-cost": run.max_cost}
    if run.stopping:
        flags.append("--until-decided")
        values |= {"--baseline": run.stopping.baseline, "--margin": run.stopping.margin}
    for flag, value in values.items():
        if value is not None:
            flags += [flag, value]
    return flags


def _run_command(project: Project, run: Run, *flags: object) -> str | None:
    """`evh run` for the run's arm, if that has a config file."""
    named = config_path(project, run.arm)
    files = [project.root / run.config_file] if run.config_file else [named, named.with_suffix(".yml")]
    if not any(file.is_file() for file in files):
        return None
    repeat = ("--repeat", run.repeats) if run.repeats > 1 and not run.config.recording else ()
    return command("run", "--config", run.config_file or run.arm, "--dataset-id", run.dataset.name, *repeat, *flags)
