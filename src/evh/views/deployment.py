"""The promoted run and its deploy sheet, in brief, for the overview."""

import msgspec

from evh.captures import Capture
from evh.project import EvhError, Project, Refused
from evh.runs.deploying import check_records, unchecked_sheet
from evh.runs.promotions import promotion_in_force

MOST_RECORDS = 50_000  # A larger capture is left to `evh deploy-sheet`, so that the overview stays quick.
SHOWN_DIFFERENCES = 5


class Deployment(msgspec.Struct, kw_only=True):
    """What the promoted run used, and how many records of the newest capture ran the same."""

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
    """The promotion in force, checked against the newest capture. None if there is none, or it cannot be read."""
    promotion = promotion_in_force(project)
    if promotion is None:
        return None
    try:
        sheet = unchecked_sheet(project, promotion)
    except Refused:  # The listing of faults names its run.
        return None
    capture = next(reversed(project.load_intact(Capture)), None)
    unchecked = None
    if capture is None:
        unchecked = "There is no capture, so nothing shows what production runs."
    elif capture.kept > MOST_RECORDS:
        unchecked = f"The newest capture has more than {MOST_RECORDS:,} records, too many to check here."
    else:
        try:
            check_records(project, sheet, capture)
        except EvhError:  # Its message may quote a record.
            unchecked = "The records cannot be checked against this run. The command says why."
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
