"""Commands for picks, and for the version that is made of them."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from evh.cli.datasets import show_dataset, suggest_reference
from evh.cli.options import Options, Several, advice, pairs
from evh.cli.row_filters import NO_FILTERS, RowFilters
from evh.cli.terminal import say
from evh.project import Refused
from evh.project.ids import written_id
from evh.project.values import as_text
from evh.views.formatting import count, joined, line

if TYPE_CHECKING:
    from evh.views import Inspector
    from evh.views.listings import PickGroup
    from evh.workflows.suggest_picks import Suggestions

PREVIEW = 60


def pick(
    *,
    dataset_id: str | None = None,
    item: Several = None,
    targets: Annotated[Several, Parameter(name="--for")] = None,
    tag: Several = None,
    note: str | None = None,
    by: str | None = None,
    drop: bool = False,
    suggest: int | None = None,
    runs: Several = None,
    baseline: str | None = None,
    labels: str | None = None,
    filters: RowFilters = NO_FILTERS,
    options: Options = Options(),
) -> None:
    """Set items aside for a later version of a dataset.

    Example: evh pick --dataset-id october --item 412 415 --for alerts_v1 --note "A new kind of outage"

    Parameters
    ----------
    dataset_id
        The dataset that holds the items. Default: the only one.
    item
        Their ids. Or give the sheet's filters, such as --worse. Picking one again replaces its targets, tags and note.
    targets
        The datasets whose next version they are meant for.
    tag
        KEY=VALUE, to find them by.
    note
        Why they were picked.
    by
        Who picked them. Default: your login name.
    drop
        End their wait.
    suggest
        Pick nothing, but propose this many rows: those with most signals, unlike each other and unlike the target.
    runs
        The runs that filters and --suggest look at. Default: every arm.
    baseline
        The arm that filters compare the others with. Default: the scorecard's.
    labels
        The set that says what is wrong, for filters and --suggest.
    """
    from evh import datasets

    has_filters = filters != NO_FILTERS
    if suggest is not None:
        from evh.workflows.suggest_picks import suggest_picks

        if item or drop or tag or note or by or baseline or has_filters or len(targets or ()) > 1:
            raise Refused("--suggest picks nothing, so it takes only --dataset-id, --runs, --labels and one --for.")
        target = targets[0] if targets else None
        found = suggest_picks(suggest, dataset_id, runs or (), target=target, labels=labels, project=options.project)
        if found.command and options.project:
            found.command += f" --project {shlex.quote(str(options.project))}"
        options.show(found, _show_suggestions)
        return
    if has_filters:
        from evh.views import open_sheet

        inspector = open_sheet(
            dataset_id,
            runs or (),
            baseline=baseline,
            labels=labels,
            wrong_against=filters.wrong_against,
            new_vs=filters.new_vs,
            project=options.project,
        )
        dataset_id, item = inspector.run_table.dataset.name, _ids_to_pick(inspector, filters, item or ())
    elif runs or baseline or labels:
        raise Refused("--runs, --baseline and --labels go with a filter, such as --worse, or with --suggest.")
    lines = datasets.pick(
        dataset_id,
        item or (),
        targets=targets or (),
        tags=pairs("--tag", tag),
        note=note,
        by=by,
        drop=drop,
        project=options.project,
    )
    what = f"{count(len(lines), 'item')} of {lines[0].dataset}"
    aim = f" for {', '.join(lines[0].targets)}" if lines[0].targets else ", with no target yet"
    options.show(lines, lambda _: say(f"Dropped {what}." if drop else f"Picked {what}{aim}."))
    options.suggest("picks")


def _ids_to_pick(inspector: "Inspector", filters: RowFilters, among: Sequence[str]) -> list[str]:
    selection = replace(filters.selection(), items=tuple(among))
    has_words = bool(selection.search and selection.search.strip())
    if not has_words and replace(selection, scorer=None, search=None) == NO_FILTERS.selection():
        raise Refused("These flags would pick every row.", "Add a filter, such as --worse.")
    ids = inspector.ids(selection)
    if not ids:
        raise Refused("No row passes these filters, so nothing was picked.", "Try them with `evh inspect` first.")
    return ids


def _show_suggestions(found: "Suggestions") -> None:
    for each in found.suggestions:
        say(f"{written_id(each.id)}: {line(each.opening, PREVIEW)}")
        say(f"  {'; '.join(each.reasons)}", wrap=True)
    say(f"\nTo pick them:\n{found.command}" if found.command else f"No row of {found.dataset} is left to pick.")


def picks(
    *,
    target: Annotated[str | None, Parameter(name="--for")] = None,
    tag: Several = None,
    options: Options = Options(),
) -> None:
    """List the picks that wait, by target.

    Example: evh picks --for alerts_v1

    Parameters
    ----------
    target
        Only those meant for this dataset's next version.
    tag
        Only those with KEY=VALUE.
    """
    from evh.views.listings import list_picks

    groups = list_picks(target=target, tags=pairs("--tag", tag), project=options.project)
    options.show(groups, _show_picks)
    if groups and (first := groups[0].target) and not tag:
        with advice():
            _suggest_extending(options, first, groups[0])


def _suggest_extending(options: Options, target: str, group: "PickGroup") -> None:
    """Where the target has a later version, the picks join that: extending the target again would fork it."""
    from evh.datasets.dataset import Dataset, suggest_name
    from evh.datasets.newest import newest_version

    project = options.open()
    parents = {each.name: each.lineage.parent.name for each in project.load_intact(Dataset) if each.lineage}
    newest = newest_version(target, parents)
    picks = (
        ["--picks"]
        if newest == target
        else ["--pick", *(f"{each.dataset}:{written_id(each.id)}" for each in group.picks)]
    )
    options.suggest("dataset-extend", newest, "--dataset-id", suggest_name(project, newest), *picks)


def _show_picks(groups: list["PickGroup"]) -> None:
    if not groups:
        say("No pick waits. See: evh pick --help")
    for number, group in enumerate(groups):
        heading = f"For {group.target}" if group.target else "With no target yet"
        if number:
            say()
        say(f"{heading}: {count(len(group.picks), 'pick')}")
        for each in group.picks:
            origin = joined(each.capture and f"capture {each.capture}", each.by and f"by {each.by}", each.at[:10])
            say(f"  {each.dataset}:{written_id(each.id)}  ({origin})")
            labels = [
                f"{line(' | '.join(map(as_text, label.accepts)), PREVIEW)} ({label.source}, {label.set})"
                for label in each.labels
            ]
            tags = " ".join(f"{key}={value}" for key, value in each.tags.items())
            for name, value in (("labels", "; ".join(labels) or "none yet"), ("tags", tags), ("note", each.note)):
                if value:
                    say(f"    {name}: {value}", wrap=len(value) > PREVIEW or "\n" in value)


def dataset_extend(
    parent: str,
    /,
    *,
    dataset_id: str,
    picks: bool = False,
    pick: Several = None,
    fieldset: Path | None = None,
    options: Options = Options(),
) -> None:
    """Make a dataset's next version from picks. Their labels come along, and nothing is promoted.

    Example: evh dataset-extend alerts_v1 --dataset-id alerts_v2 --picks

    Parameters
    ----------
    parent
        The dataset to extend.
    dataset_id
        The new version's name.
    picks
        Add every pick that waits for it.
    pick
        Or add these, whatever their target, each as ID or DATASET:ID.
    fieldset
        A YAML file of field types to use in place of the earlier version's.
    """
    from evh.datasets import extend_dataset

    if picks == bool(pick):
        raise Refused("Say what to add, with either --picks or --pick ID.", "See what waits: evh picks")
    made = extend_dataset(parent, dataset_id, picks=pick or None, fieldset=fieldset, project=options.project)
    show_dataset(made, options)
    suggest_reference(made, parent, options)
