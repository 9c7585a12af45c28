"""The commands that hide a dataset's text and show it again."""

from typing import TYPE_CHECKING, Annotated

import msgspec

from evh.cli.options import AS_DATASET_ID, Options
from evh.cli.terminal import say
from evh.project.errors import listed
from evh.project.progress import note
from evh.views.formatting import count

if TYPE_CHECKING:
    from evh.project import Project
    from evh.views.public.hidden_summary import HiddenSummary

NAMES_SHOWN = 10


def dataset_hide(dataset: Annotated[str, AS_DATASET_ID], *, options: Options = Options()) -> None:
    """Keep a dataset's text off the pages, MCP and exports. Counts and scores stay, and the terminal shows all.

    Example: evh dataset-hide tickets_v1

    Parameters
    ----------
    dataset
        The dataset.
    """
    from evh.datasets import Dataset, hide_dataset

    project = options.open()
    project.load(Dataset, dataset)
    before = _summary(project)
    hidden = hide_dataset(dataset, project=project)
    after = _summary(project)
    newly = after.beyond(before)
    newly.items.pop(dataset, None)

    def describe(_: object) -> None:
        say(f"The text of {dataset} is hidden, with its labels, outputs and picks.")
        _say_rows("Also hidden", newly)
        if after.records:
            say(f"Hidden text is still on disk in: {_counted(after.records, 'record', 'capture ')}.")

    report = {"also_hidden": {"items": newly.items, "traces": newly.traces}, "captures": after.records}
    _note_missing("All text is withheld", after)
    options.show(msgspec.to_builtins(hidden) | report, describe)
    options.suggest("catalog-serve")


def dataset_unhide(dataset: Annotated[str, AS_DATASET_ID], *, reason: str, options: Options = Options()) -> None:
    """Undo dataset-hide, and say what becomes visible on the pages, by MCP and in exports.

    Example: evh dataset-unhide tickets_v1 --reason 'Legal has cleared it'

    Parameters
    ----------
    dataset
        The dataset.
    reason
        Why it may be shown. It is stored in data/hiding/.
    """
    from evh.datasets import unhide_dataset

    project = options.open()
    before = _summary(project)
    opened = unhide_dataset(dataset, reason=reason, project=project)
    after = _summary(project)
    visible = before.beyond(after)

    def describe(_: object) -> None:
        if dataset in opened:
            say(f"{dataset} is no longer hidden.")
        elif dataset in after.datasets:
            say(f"{dataset} stays hidden, now only because a dataset that it was made from is.")
        else:
            say(f"{dataset} is not hidden.")
        _say_rows("Now visible", visible)
        if visible.records:
            say(f"Now visible: {_counted(visible.records, 'record', 'capture ')}.")
        if kept := {name: after.items[name] for name in opened or [dataset] if name in after.items}:
            say(f"Still hidden with another dataset, or since a scrub: {_counted(kept, 'item')}.")

    _note_missing("All text was withheld", before)
    _note_missing("It still is", after)
    options.show({"dataset": dataset, "datasets": opened, "visible": visible, "still_hidden": after}, describe)
    options.suggest("catalog-serve")


def _summary(project: "Project") -> "HiddenSummary":
    """Damage must not stand in the way of hiding."""
    from evh.project import EvhError
    from evh.views.public.hidden_summary import HiddenSummary, hidden_summary

    try:
        return hidden_summary(project)
    except EvhError as error:
        note(f"Part of the project cannot be read, so what is hidden is not counted: {error.message}")
        return HiddenSummary()


def _say_rows(heading: str, summary: "HiddenSummary") -> None:
    kinds = [_counted(summary.items, "item"), count(summary.traces, "trace") if summary.traces else ""]
    if any(kinds):
        say(f"{heading}: {', '.join(filter(None, kinds))}.")


def _note_missing(what: str, summary: "HiddenSummary") -> None:
    if summary.missing:
        note(f"{what}, as {listed(summary.missing)} cannot be read.")


def _counted(counts: dict[str, int], noun: str, kind: str = "") -> str:
    named = [f"{count(number, noun)} of {kind}{name}" for name, number in counts.items()]
    more = [f"and {len(named) - NAMES_SHOWN:,} more (see --json)"] if len(named) > NAMES_SHOWN else []
    return ", ".join([*named[:NAMES_SHOWN], *more])
