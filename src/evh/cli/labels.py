"""Commands for label sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from cyclopts import Parameter

from evh.cli.options import Options
from evh.cli.terminal import count, say

if TYPE_CHECKING:
    from evh.labels import LabelSet

SetName = Annotated[str, Parameter(name="--set")]

_COUNTS = {"changed": "with a changed body", "missing": "not in the capture"}


def label_from_capture(
    *,
    dataset_id: str | None = None,
    capture: str | None = None,
    rules: Annotated[Path, Parameter(name="--map")],
    name: SetName,
    outcomes: str | None = None,
    join: str | None = None,
    options: Options = Options(),
) -> None:
    """Label items by rules over what came of their records.

    Example: evh label-from-capture --dataset-id alerts_v1 --map rules.yaml --set outcomes

    Parameters
    ----------
    dataset_id
        The dataset. Default: the only one.
    capture
        The capture that holds the records. Default: the one that the dataset was made from.
    rules
        A YAML list of rules. The first that matches decides.
    name
        The new label set's name.
    outcomes
        Another capture to read the outcomes from.
    join
        F=G: a record's outcome is that of the other capture's record whose G equals its F.
    """
    from evh.labels import from_capture

    made = from_capture.label_from_capture(
        dataset_id, capture, rules, name, outcomes=outcomes, join=join, project=options.project
    )
    show_labels(made, options)
    options.suggest("arm-from-capture", "--dataset-id", made.dataset.name, "--as", "production", "--field", "output")


def reference_promote(
    *,
    dataset_id: str | None = None,
    labels: str,
    reason: str,
    tier: Literal["gold", "silver"] = "gold",
    options: Options = Options(),
) -> None:
    """Make a label set the reference that a dataset is scored against.

    Example: evh reference-promote --dataset-id alerts_v2 --labels reviewed --reason "Checked against the tracker"

    Parameters
    ----------
    dataset_id
        The dataset. Default: the only one.
    labels
        The set, as SET or DATASET/SET. Join several with commas; the earlier wins.
    reason
        Why these labels can be trusted.
    tier
        The latest gold reference is used, else the latest silver one.
    """
    from evh.labels import promote_reference

    made = promote_reference(dataset_id, labels, reason=reason, tier=tier, project=options.project)
    names = ", ".join(each.name for each in made.labels)
    options.show(
        made, lambda _: say(f"{names} is a {tier} reference for {made.dataset.name}: {count(made.labelled, 'item')}.")
    )
    options.suggest("inspect", "--dataset-id", made.dataset.name)


def show_labels(made: "LabelSet", options: Options) -> None:
    counts = ", ".join(f"{number:,} {_COUNTS.get(kind, kind)}" for kind, number in made.counts.items() if number)
    summary = f"Label set {made.name} ({made.source}): {counts or count(made.labelled, 'label')}."
    options.show(made.counts | msgspec.to_builtins(made), lambda _: say(summary, wrap=True))
