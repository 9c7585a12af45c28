"""The command that shows and changes what is measured on a dataset."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from evh.cli.flags import DatasetName, Decision, Extract
from evh.cli.options import Options, Several
from evh.project import Refused

if TYPE_CHECKING:
    from evh.project import Project
    from evh.runs.scorecard_changes import ScorecardChange


def scorecard(
    dataset_id: DatasetName = None,
    *,
    file: Path | None = None,
    labels: str | None = None,
    add: Several = None,
    primary: Annotated[str | None, Parameter(alias="--scorer")] = None,
    remove: Several = None,
    edit: str | None = None,
    extract: Extract = None,
    decision: Decision = None,
    or_whole: bool | None = None,
    range: Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    lower_is_better: bool | None = None,
    margin: Several = None,
    cluster_by: str | None = None,
    baseline: str | None = None,
    dry_run: bool = False,
    yaml: bool = False,
    options: Options = Options(),
) -> None:
    """Show or change what is measured on a dataset. No judge is called.

    Example: evh scorecard --add f1 --margin match=0.02 --baseline production

    Parameters
    ----------
    file
        Take the scorecard from this YAML file. Keys that it leaves out stay as they are.
    labels
        The set to score against. Join several with commas; '' is none.
    add
        Scorers to add, as TYPE or NAME=TYPE.
    primary
        The primary scorer: the name of one on the scorecard, or a type.
    remove
        Scorers to take off, by name.
    edit
        The scorer that the next six flags are for. Default: the primary one.
    or_whole
        Take an output that lacks that part as it is, for arms that answer bare.
    range
        LOW HIGH: the lowest and highest possible scores, for recorded scores or an adapter's.
    lower_is_better
        Less is better, for recorded scores or an adapter's.
    margin
        The largest acceptable loss, as NUMBER or NAME=NUMBER, also for cost and latency. NAME= is none.
    cluster_by
        Treat the items that share this field's value as one; '' is none.
    baseline
        The arm that the others are compared with.
    dry_run
        Show the changed scorecard and what its judges would cost, and write nothing.
    yaml
        Print it as a file for --file.
    """
    from evh.cli.scorecard_text import show_change
    from evh.project.yaml_files import dump_yaml
    from evh.runs.scorecard_changes import change_scorecard
    from evh.runs.scorecard_file import as_file

    flags = {"extract": extract, "path": decision, "or_whole": or_whole, "range": range}
    given = {key: value for key, value in (flags | {"lower_is_better": lower_is_better}).items() if value is not None}
    change = change_scorecard(
        dataset_id,
        file=file,
        labels=labels,
        add=add or (),
        remove=remove or (),
        primary=primary,
        edit=edit,
        options={key: None if value in ("", [""], False) else value for key, value in given.items()},
        margin=dict(map(_margin, margin)) if margin else None,
        cluster_by=cluster_by,
        baseline=baseline,
        dry_run=dry_run,
        project=options.project,
    )
    project = options.open()
    if yaml and not options.json:
        is_utf8 = (sys.stdout.encoding or "utf-8").lower() == "utf-8"  # Elsewhere, escapes keep every character.
        print(dump_yaml(as_file(project, change.scorecard), escaped=not is_utf8).decode(), end="")
        return
    options.show(_document(project, change), lambda _: show_change(change, dry_run=dry_run))
    if change.changed and not dry_run:
        options.suggest("inspect", "--dataset-id", change.dataset)


def _margin(word: str) -> tuple[str, float | None]:
    name, equals, number = word.rpartition("=")
    if equals and not number:
        return name, None
    try:
        return name, float(number)
    except ValueError:
        hint = "It is in the score's own units: two points of a share is 0.02."
        raise Refused(f"--margin takes NUMBER or NAME=NUMBER, not {word!r}.", hint) from None


def _document(project: "Project", change: "ScorecardChange") -> dict[str, Any]:
    from evh.runs.scorecard_file import as_file

    return {
        "dataset": change.dataset,
        "version": change.scorecard.version,
        **as_file(project, change.scorecard),
        "changed": change.changed,
        "rescored": change.rescored,
        "unjudged": change.unjudged,
    }
