"""The command that checks a whole project."""

from typing import TYPE_CHECKING

from evh.cli.options import Options
from evh.cli.terminal import say
from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.workflows.validate import Report

_IN_FORCE = {"reference set": "the last is in force, but silver never displaces gold"}


def validate(*, options: Options = Options()) -> int | None:
    """Check every record, item, label set and run against its hash, and every link between them.

    Example: evh validate
    """
    from evh.workflows import validate

    report = validate.validate(project=options.project)
    options.show(report, _show)
    return None if report.ok else 1


def _show(report: "Report") -> None:
    for fault in report.faults:
        say(f"✗ {fault.kind} {fault.name}: {fault.problem}")
    for fork in report.forks:
        say(f"Two branches each made a {fork.kind}; {_IN_FORCE.get(fork.kind, 'the last is in force')}:", wrap=True)
        for name in fork.versions:
            say(f"  {name}")
    checked = ", ".join(count(number, noun) for noun, number in report.checked.items()) or "an empty project"
    say(f"{count(len(report.faults), 'fault') if report.faults else 'No fault'} in {checked}.", wrap=True)
