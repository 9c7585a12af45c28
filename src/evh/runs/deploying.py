"""Promoting a run, and checking that production runs what was promoted."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from evh.captures import Capture
from evh.importers.record import Record
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.progress import note, progress
from evh.project.values import as_key, is_blank
from evh.project.versions import next_version
from evh.runs.adapters import Adapter
from evh.runs.failure_limit import too_many_failed_calls, too_many_failed_scorings
from evh.runs.promotions import Promotion as Promotion
from evh.runs.promotions import promotions as promotions
from evh.runs.run import Run, current_scoring, find_run
from evh.runs.states import what_it_lacks

LISTED_RECORDS = 100
SHORTEST_HASH = 8
_SAID_BY_DEFAULT = ("model", "prompt_hash")
_NOT_SETTINGS = ("provider", "model", "api_key_env", "timeout", "retries", "price", "max_tokens_field")


class Used(msgspec.Struct):
    """What a run really used."""

    provider: str
    model: str | None  # the one that was asked for
    answered_by: list[str]
    settings: dict[str, Any]
    prompt_hash: str | None
    config_hash: str
    adapter_hash: str | None
    commit: str | None


class Mismatch(msgspec.Struct):
    """A record that ran something else, or did not say."""

    id: str
    source: str | None
    difference: str


class DeploySheet(msgspec.Struct, kw_only=True):
    """What the promoted run used, and how many of a capture's records ran the same."""

    run: str
    arm: str
    dataset: str
    reason: str
    promoted_at: str
    used: Used
    lacks: str | None = None  # if the run stopped early, was limited or had failed calls, a sentence that says so
    capture: str | None = None
    records: int = 0
    ran_it: int = 0
    ran_other: int = 0
    did_not_say: int = 0
    differences: dict[str, int] = msgspec.field(default_factory=dict)  # commonest first
    others: list[Mismatch] = msgspec.field(default_factory=list)  # the first hundred
    silent: list[Mismatch] = msgspec.field(default_factory=list)  # the first hundred
    passed: bool = False  # There are records, and every one ran it.


def promote_run(
    run: str,
    *,
    reason: str,
    dataset: str | None = None,
    force: bool = False,
    project: ProjectLike = None,
) -> Promotion:
    """Mark a run as the one that was chosen.

    Args:
        run: Its id, or an arm for that arm's latest run.
        reason: Why it was chosen.
        dataset: The dataset that it ran on, if the arm has runs on several.
        force: Promote it even if more than a tenth of its calls or scorings failed.
        project: The project's folder. By default, the nearest one.

    Returns:
        The promotion.

    Raises:
        Refused: There is no such run, too much of it failed, or the reason is blank.
    """
    project = Project.find(project)
    if not reason.strip():
        raise Refused("A promotion needs a reason.", 'Say why this run was chosen: --reason "..."')
    _, found = find_run(project, run, dataset)
    scoring = current_scoring(project, found)
    failure = too_many_failed_calls(found) or (scoring and too_many_failed_scorings(scoring))
    if failure and not force:
        raise Refused(failure, "Mend the cause and run it again, or promote it as it is with --force.")
    if lacks := what_it_lacks(found):
        note(f"{found.name} is a partial run. {lacks}")
    with project.lock():
        last = next(reversed(promotions(project)), None)
        if last and (last.run, last.reason) == (found.link(), reason):
            return last
        name, parents = next_version(project, Promotion, "")
        with project.draft(Promotion, name) as draft:
            made = Promotion(
                name=name, parents=parents, run=found.link(), arm=found.arm, dataset=found.dataset, reason=reason
            )
            return draft.commit(made)


def deploy_sheet(config: str | None = None, capture: str | None = None, *, project: ProjectLike = None) -> DeploySheet:
    """Check that production's records ran what was promoted.

    Args:
        config: The arm whose latest promotion to check. By default, the latest promotion of all.
        capture: Production's records. By default, the newest capture.
        project: The project's folder. By default, the nearest one.

    Returns:
        What the run used, and the records that ran something else or did not say.

    Raises:
        Refused: Nothing has been promoted, or the run names nothing to look for.

    Example:
        >>> deploy_sheet(capture="march").passed
    """
    project = Project.find(project)
    sheet = unchecked_sheet(project, _promotion(project, config))
    source = project.load(Capture, capture) if capture else next(reversed(project.load_all(Capture)), None)
    if source:
        if not capture:
            note(f"Using the newest capture, {source.name}.")
        check_records(project, sheet, source)
    return sheet


def unchecked_sheet(project: Project, promotion: Promotion) -> DeploySheet:
    """What a promoted run used, before any record is looked at."""
    run = project.load(Run, promotion.run.name)
    return DeploySheet(
        run=run.name,
        arm=run.arm,
        dataset=run.dataset.name,
        reason=promotion.reason,
        promoted_at=promotion.created_at,
        used=used_by(run),
        lacks=what_it_lacks(run),
    )


def check_records(project: Project, sheet: DeploySheet, capture: Capture) -> None:
    """Fill in how many of a capture's records ran the sheet's run. One that names nothing to look for is refused."""
    adapter = _reader(project, project.load(Run, sheet.run))
    _count(sheet, capture, _Checker(sheet.used, adapter).check)


def used_by(run: Run) -> Used:
    """Say what a run was made with. A Python arm names its model and prompt through its `params`.

    Args:
        run: The run to describe.

    Returns:
        Its provider, model, settings, hashes and commit.
    """
    config = run.config
    if config.model:
        given = msgspec.to_builtins(config.model)
        params = given.pop("params", {})
        settings = {key: value for key, value in given.items() if key not in _NOT_SETTINGS} | params
        model, prompt_hash = config.model.model, run.prompt_hash
    else:
        settings = dict(config.params)
        model, prompt_hash = (as_key(settings.pop(key, None)) or None for key in _SAID_BY_DEFAULT)  # type: ignore[assignment]
    adapter_hash = run.adapter.sha256 if run.adapter else None
    return Used(
        config.provider, model, list(run.models), settings, prompt_hash, run.config_hash, adapter_hash, run.commit
    )


def _promotion(project: Project, config: str | None) -> Promotion:
    if not (every := promotions(project)):
        raise Refused("No run has been promoted.", 'Choose one with: evh run-promote --run ARM --reason "..."')
    if config is None:
        return every[-1]
    arm = Path(config).stem if config.endswith((".yaml", ".yml")) else config
    latest = {each.arm: each for each in every}
    if arm not in latest:
        raise unknown("promoted arm", arm, latest)
    return latest[arm]


def _reader(project: Project, run: Run) -> Adapter | None:
    """The adapter that the run kept, else today's, as `production_ran` may be written after the run."""
    holder = current_scoring(project, run) or run
    adapter = Adapter.kept(project, holder, holder.adapter)
    if adapter and not adapter.has("production_ran") and adapter.path.is_file():
        adapter = Adapter.today(project, adapter.ref.path)
    return adapter if adapter and adapter.has("production_ran") else None


class _Checker:
    def __init__(self, used: Used, adapter: Adapter | None) -> None:
        self._adapter = adapter
        self._wanted = {key: [value] for key, value in used.settings.items()}
        known = {"model": [used.model, *used.answered_by], "prompt_hash": [used.prompt_hash]}
        self._needed = [key for key, values in known.items() if any(values)]
        self._wanted |= {key: list(filter(None, known[key])) for key in self._needed}
        if not self._needed and not adapter:
            raise Refused(
                "The promoted run names no model and no prompt, so there is nothing to look for in the records.",
                "Give its adapter a function production_ran(record), or its config `params: {model: NAME}`.",
            )

    def check(self, record: Record) -> tuple[bool | None, str]:
        """Whether the record ran it, None if it did not say, and how it differs."""
        if self._adapter is None:
            return self._compare({key: record.fields.get(key) for key in self._needed})
        try:
            said = self._adapter.function("production_ran")(record)
            if not isinstance(said, Mapping | str | bool | None):
                raise TypeError(f"it gave a {type(said).__name__}, not a dict, True, False or None")
        except Exception as error:
            raise self._adapter.blame("production_ran", record.id, error) from None
        if said is None or isinstance(said, bool):
            return said, f"production_ran gave {said}"
        return self._compare({"model": said} if isinstance(said, str) else said)

    def _compare(self, said: Mapping[str, Any]) -> tuple[bool | None, str]:
        given = {key: value for key, value in said.items() if key in self._wanted and not is_blank(value)}
        if others := [f"{key} {as_key(value)}" for key, value in given.items() if not self._fits(key, value)]:
            return False, ", ".join(others)
        if missing := [key for key in self._needed if key not in given]:
            return None, f"no {' or '.join(missing)}"
        return (True, "") if given else (None, "nothing that the run used")

    def _fits(self, key: str, value: Any) -> bool:
        text, wanted = as_key(value), self._wanted[key]
        short = text.lower().removeprefix("sha256:")
        if key == "prompt_hash" and len(short) >= SHORTEST_HASH:
            return bool(wanted[0].lower().removeprefix("sha256:").startswith(short))
        return text in map(as_key, wanted)


def _count(sheet: DeploySheet, capture: Capture, check: Callable[[Record], tuple[bool | None, str]]) -> None:
    counts, differences = Counter[bool | None](), Counter[str]()
    with progress(f"Reading {capture.name}", capture.kept) as task:
        for record in capture.lines("records", Record):
            ran, difference = check(record)
            counts[ran] += 1
            task.done += 1
            if not ran:
                differences[difference] += 1
                listing = sheet.silent if ran is None else sheet.others
                if len(listing) < LISTED_RECORDS:
                    listing.append(Mismatch(record.id, record.source, difference))
    sheet.capture, sheet.records = capture.name, counts.total()
    sheet.ran_it, sheet.ran_other, sheet.did_not_say = counts[True], counts[False], counts[None]
    sheet.differences = dict(differences.most_common(LISTED_RECORDS))
    sheet.passed = 0 < sheet.records == sheet.ran_it
