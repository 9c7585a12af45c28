"""The promoted run and its deploy sheet, in brief, for the overview."""

from copy import deepcopy

import msgspec

from evh.captures import Capture
from evh.project import EvhError, Project, Refused
from evh.runs.deploying import DeploySheet, check_records, unchecked_sheet
from evh.runs.promotions import promotion_in_force

MOST_RECORDS = 50_000  # A larger capture is left to `evh deploy-sheet`, so that the overview stays quick.
SHOWN_DIFFERENCES = 5


class Deployment(msgspec.Struct, kw_only=True):
    """What the promoted run used, and how many records of production's newest capture ran the same."""

    run: str
    arm: str
    dataset: str
    reason: str
    promoted_at: str
    lacks: str | None
    provider: str
    model: str | None
    answered_by: list[str]
    settings: dict[str, float | bool]  # Those that are texts may be secrets, and stay in the terminal.
    prompt_hash: str | None
    commit: str | None
    capture: str | None
    unchecked: str | None  # why the records were not looked at
    records: int
    ran_it: int
    ran_other: int
    did_not_say: int
    differences: list[tuple[str, int]]  # the commonest, each with its number of records
    passed: bool


def deployment(project: Project) -> Deployment | None:
    """The promotion in force, checked against production's newest capture. None if none can be read."""
    promotion = promotion_in_force(project)
    if promotion is None:
        return None
    try:
        sheet = unchecked_sheet(project, promotion)
    except Refused:  # The listing of faults names its run.
        return None
    sheet, capture, unchecked = _checked(project, sheet)
    used = sheet.used
    return Deployment(
        run=sheet.run,
        arm=sheet.arm,
        dataset=sheet.dataset,
        reason=sheet.reason,
        promoted_at=sheet.promoted_at,
        lacks=sheet.lacks,
        provider=used.provider,
        model=used.model,
        answered_by=used.answered_by,
        settings={name: value for name, value in used.settings.items() if isinstance(value, int | float)},
        prompt_hash=used.prompt_hash,
        commit=used.commit,
        capture=capture.name if capture else None,
        unchecked=unchecked,
        records=sheet.records,
        ran_it=sheet.ran_it,
        ran_other=sheet.ran_other,
        did_not_say=sheet.did_not_say,
        differences=list(sheet.differences.items())[:SHOWN_DIFFERENCES],
        passed=sheet.passed,
    )


def _checked(project: Project, bare: DeploySheet) -> tuple[DeploySheet, Capture | None, str | None]:
    """The sheet for the newest capture that names a model or a prompt, that capture, and why it is unchecked, if so."""
    records = 0
    for capture in reversed(project.load_intact(Capture)):
        records += capture.kept
        if records > MOST_RECORDS:
            return (
                bare,
                capture,
                f"The newest captures have more than {MOST_RECORDS:,} records, too many to check here.",
            )
        sheet = deepcopy(bare)
        try:
            check_records(project, sheet, capture)
        except EvhError:  # Its message may quote a record.
            return bare, capture, "The records cannot be checked against this run. The command says why."
        if sheet.did_not_say < sheet.records:  # A capture of a tracker's issues, say, tells nothing of what ran.
            return sheet, capture, None
    return bare, None, "No capture names a model or a prompt, so nothing shows what production runs."
