"""Commands for datasets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import Parameter

from evh.cli.options import Options, Several, pairs
from evh.cli.terminal import count, say

if TYPE_CHECKING:
    from evh.datasets import Dataset

Parent = Annotated[str | None, Parameter(name="--from")]


def dataset_from_capture(
    capture: str | None = None,
    *,
    dataset_id: str,
    where: Several = None,
    one_per: str | None = None,
    dedup: Literal["exact", "text"] | None = None,
    tag: Several = None,
    parent: Parent = None,
    fieldset: Path | None = None,
    hide_text: bool = False,
    options: Options = Options(),
) -> None:
    """Freeze a capture's records as a dataset.

    Example: evh dataset-from-capture october --dataset-id alerts_v1 --where env:prod --dedup text

    Parameters
    ----------
    capture
        The capture. Default: the only one.
    dataset_id
        The new dataset's name.
    where
        Keep the records with FIELD:VALUE, or FIELD!=VALUE. An outcome is outcome.NAME.
    one_per
        Then keep the newest record for each value of this field.
    dedup
        Then keep the first of equal bodies; `text` ignores case and spacing.
    tag
        KEY=VALUE, kept with the dataset.
    parent
        Make it a new version of this dataset.
    fieldset
        A YAML file that declares the fields' types.
    hide_text
        Keep its text off the pages, MCP and exports.
    """
    from evh import datasets

    made = datasets.dataset_from_capture(
        capture,
        dataset_id,
        where=where or (),
        one_per=one_per,
        dedup=dedup,
        tags=pairs("--tag", tag),
        parent=parent,
        fieldset=fieldset,
        hide_text=hide_text,
        project=options.project,
    )
    show_dataset(made, options)
    options.suggest("label-from-capture", "--dataset-id", made.name, "--map", "rules.yaml", "--set", "outcomes")


def dataset_hide(dataset: str, *, options: Options = Options()) -> None:
    """Keep a dataset's text off the pages, MCP and exports. Counts and scores stay, and the terminal shows all.

    Example: evh dataset-hide tickets_v1

    Parameters
    ----------
    dataset
        The dataset.
    """
    from evh.datasets import hide_dataset

    hidden = hide_dataset(dataset, project=options.project)
    options.show(hidden, lambda each: say(f"The text of {each.name} is hidden."))
    options.suggest("catalog-serve")


def show_dataset(dataset: "Dataset", options: Options) -> None:
    document = msgspec.to_builtins(dataset)
    if dataset.lineage and options.json:
        document["lineage"] |= dataset.changes()
    options.show(document, lambda _: _describe(dataset))


def _describe(dataset: "Dataset") -> None:
    say(f"Dataset {dataset.name}: {count(dataset.items, 'item')}" + ", text hidden" * (dataset.text == "hidden") + ".")
    if changes := dataset.lineage:
        counts = f"{changes.added:,} added, {changes.removed:,} removed, {changes.changed:,} changed"
        say(f"  since {changes.parent.name}: {counts}")
    if dataset.fields:
        say("  fields: " + ", ".join(f"{name} ({field.type})" for name, field in dataset.fields.items()), wrap=True)
