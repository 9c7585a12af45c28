"""Commands for choosing a run and checking that production runs it."""

from typing import TYPE_CHECKING

from evh.cli.flags import DatasetOfRun, RunName
from evh.cli.options import Options
from evh.cli.terminal import say
from evh.project.ids import written_id
from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.runs.deploying import DeploySheet

SHOWN = 10


def run_promote(
    run: RunName,
    *,
    reason: str,
    dataset_id: DatasetOfRun = None,
    force: bool = False,
    options: Options = Options(),
) -> None:
    """Mark the run that was chosen.

    Example: evh run-promote --run candidate --reason "fewer missed outages"

    Parameters
    ----------
    reason
        Why it was chosen.
    force
        Promote it even if more than a tenth of its calls or scorings failed.
    """
    from evh.runs.deploying import promote_run

    promotion = promote_run(run, reason=reason, dataset=dataset_id, force=force, project=options.project)
    options.show(
        promotion, lambda made: say(f"Promoted {made.run.name}, the run of {made.arm} on {made.dataset.name}.")
    )
    options.suggest("deploy-sheet")


def deploy_sheet(*, config: str | None = None, capture: str | None = None, options: Options = Options()) -> int | None:
    """Show what the promoted run used, and check that production's records ran it.

    Example: evh deploy-sheet --capture march

    It exits with 1 unless there are records and all of them ran it. A record says what it ran in the fields `model` and
    `prompt_hash`. A Python arm names its own in `params`. For records of another shape, the adapter's
    production_ran(record) returns a dict of those two and any settings, or True, False, or None for unknown.

    Parameters
    ----------
    config
        The arm whose promotion to check. Default: the latest promotion.
    capture
        Production's records. Default: the newest capture.
    """
    from evh.runs import deploying

    sheet = deploying.deploy_sheet(config, capture, project=options.project)
    options.show(sheet, _show)
    return None if sheet.passed else 1


def _show(sheet: "DeploySheet") -> None:
    from evh.project.values import as_text

    used = sheet.used
    say(f"{sheet.run} on {sheet.dataset}, promoted {sheet.promoted_at[:10]}: {sheet.reason}", wrap=True)
    if sheet.lacks:
        say(f"It is a partial run. {sheet.lacks}", wrap=True)
    facts = {
        "provider": used.provider,
        "model": used.model,
        "answered by": used.answered_by != [used.model] and ", ".join(used.answered_by),
        "settings": ", ".join(f"{key}={as_text(value)}" for key, value in used.settings.items()),
        "prompt hash": used.prompt_hash,
        "adapter": used.adapter_hash,
        "commit": used.commit,
    }
    for name, value in facts.items():
        if value:
            say(f"  {name:<12} {value}")
    say()
    if not sheet.records:
        lack = f"The capture {sheet.capture} is empty" if sheet.capture else "There is no capture"
        say(f"Failed. {lack}, so nothing shows what production runs.", wrap=True)
        return
    say(
        f"{'Passed' if sheet.passed else 'Failed'}. Of {count(sheet.records, 'record')} in {sheet.capture}, "
        f"{sheet.ran_it:,} ran it, {sheet.ran_other:,} ran something else and {sheet.did_not_say:,} did not say.",
        wrap=True,
    )
    for difference, number in list(sheet.differences.items())[:SHOWN]:
        ids = [each.id for each in (*sheet.others, *sheet.silent) if each.difference == difference][:SHOWN]
        more = ", …" if number > len(ids) else ""
        named = f": {', '.join(map(written_id, ids))}{more}" if ids else ""
        say(f"  {number:,} with {difference}{named}", wrap=True)
