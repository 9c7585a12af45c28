"""Commands for datasets."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from evh.cli.flags import DatasetTags, Encoding, FieldSet, HideText, NewDataset, Rows
from evh.cli.growing import adding, advise_hiding
from evh.cli.options import AS_DATASET_ID, Options, Several, advice, pairs
from evh.cli.terminal import say, show_table
from evh.project.errors import listed
from evh.project.progress import note
from evh.views.formatting import count, joined

if TYPE_CHECKING:
    from evh.datasets import Dataset
    from evh.datasets.split import Split
    from evh.labels import LabelSet
    from evh.project.manifests import Link
    from evh.views.listings import DatasetEntry

Parent = Annotated[str | None, Parameter(name="--from")]


def dataset_from_capture(
    capture: str | None = None,
    *,
    dataset_id: NewDataset,
    where: Several = None,
    one_per: str | None = None,
    dedup: Literal["exact", "text"] | None = None,
    tag: DatasetTags = None,
    parent: Parent = None,
    add: bool = False,
    fieldset: FieldSet = None,
    hide_text: HideText = False,
    options: Options = Options(),
) -> None:
    """Freeze a capture's records as a dataset.

    Example: evh dataset-from-capture october --dataset-id alerts_v1 --where env:prod --dedup text

    Parameters
    ----------
    capture
        The capture. Default: the only one.
    where
        Keep the records with FIELD:VALUE, or FIELD!=VALUE. An outcome is outcome.NAME.
    one_per
        Then keep the newest record for each value of this field.
    dedup
        Then keep the first of equal bodies; `text` ignores case and spacing.
    parent
        Make it a new version of this dataset. Without --add, no item is carried over.
    add
        Keep that dataset's items, and add the capture's. Under the same id, the capture's takes its place.
    """
    from evh.datasets import from_capture

    made = from_capture.dataset_from_capture(
        capture,
        dataset_id,
        where=where or (),
        one_per=one_per,
        dedup=dedup,
        tags=pairs("--tag", tag),
        parent=parent,
        add=add,
        fieldset=fieldset,
        hide_text=hide_text,
        project=options.project,
    )
    show_dataset(made, options)
    with advice():
        if made.lineage and _drops_all(made) and made.made_from and made.made_from.capture:
            words = adding(made.made_from.capture.name, made.lineage.parent.name, made, options)
            options.advise(f"To keep them and add these: {options.command(*words)}")
    if made.made_from and made.made_from.capture and made.text != "hidden":
        advise_hiding(made.made_from.capture.name, options)
    _suggest_labelling(made, options)


@advice()
def _suggest_labelling(dataset: "Dataset", options: Options) -> None:
    """By the rules that were last used on a capture of this kind, else by people."""
    from evh.captures import Capture
    from evh.labels import LabelSet

    def kind(capture: "Link | None") -> object:
        return capture and project.has(Capture, capture.name) and project.load(Capture, capture.name).importer

    project = options.open()
    ours = kind(dataset.made_from.capture if dataset.made_from else None)
    for each in reversed(project.load_intact(LabelSet)):
        rules = each.made_from.get("rules")
        alike = rules and "outcomes" not in each.made_from and kind(each.made_from.get("capture")) == ours
        if rules and alike and (path := project.root / rules.name).is_file():
            flags = ("--map", os.path.relpath(path), "--set", each.short_name)
            options.suggest("label-from-capture", "--dataset-id", dataset.name, *flags)
            return
    if ours:
        options.advise("To label it by what came of each record, see: evh label-from-capture --help")
    elif dataset.fields:
        options.advise("If a column holds the right answers, see: evh label-import --help")
    options.suggest("label-sheet", "--dataset-id", dataset.name, "--out", "labels.csv")


@advice()
def suggest_reference(dataset: "Dataset", earlier: str, options: Options) -> None:
    """A new version or split has labels but no reference."""
    from evh.labels.references import carried_sets

    if options.json:
        return
    if names := ",".join(carried_sets(options.open(), dataset, earlier)):
        reason = f"The labels that came along from {earlier}"
        options.suggest("reference-promote", "--dataset-id", dataset.name, "--labels", names, "--reason", reason)
    else:
        options.suggest("label-sheet", "--dataset-id", dataset.name, "--out", "labels.csv")


def dataset_create(
    *,
    dataset_id: NewDataset,
    source: str,
    id: str | None = None,
    body: Annotated[Several, Parameter(name=["--input", "--body"])] = None,
    messages: str | None = None,
    expected: str | None = None,
    field: Several = None,
    created_at: str | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    rows: Rows = None,
    encoding: Encoding = None,
    tag: DatasetTags = None,
    parent: Parent = None,
    fieldset: FieldSet = None,
    hide_text: HideText = False,
    options: Options = Options(),
) -> None:
    """Freeze ready rows, or a folder of text files, as a dataset.

    Example: evh dataset-create --dataset-id questions_v1 --source questions.csv --input question --expected answer

    In a folder of text files, each file is an item, and its id is its path without the suffix.

    Parameters
    ----------
    source
        A table (JSONL, JSON, CSV, TSV, XLSX, Parquet, Arrow), a folder of tables, or one with a text file an item.
    id
        The column of ids. Default: `id`, else a hash of the row.
    body
        The columns that an arm is given. Default: `body`.
    messages
        Or a column that holds a conversation.
    expected
        The column of right answers. It becomes the label set `expected`, and not a field.
    field
        The columns to keep as fields. Default: all the others.
    created_at
        The column of times. Default: `created_at`.
    date_order
        How to read a date such as 03/04/2026.
    parent
        Make it a new version of this dataset.
    """
    from evh.datasets import create_dataset

    given: dict[str, Any] = {
        "id": id,
        "body": body,
        "messages": messages,
        "fields": field,
        "created_at": created_at,
        "date_order": date_order,
        "rows": rows,
        "encoding": encoding,
        "tags": pairs("--tag", tag),
        "parent": parent,
        "fieldset": fieldset,
        "hide_text": hide_text,
        "project": options.project,
    }
    if expected is None:
        made = create_dataset(source, dataset_id, **given)
        show_dataset(made, options)
        _suggest_labelling(made, options)
        return
    from evh.workflows.labelled_dataset import create_labelled_dataset

    made, labels = create_labelled_dataset(source, dataset_id, expected, **given)
    show_dataset(made, options, labels)
    options.advise("Write a small config for each prompt or model, and run it on this dataset.")
    options.suggest("run", "--help")


def dataset_split(
    dataset: Annotated[str | None, AS_DATASET_ID] = None,
    *,
    test: float,
    by: Literal["hash", "time"] = "hash",
    seed: int | None = None,
    key: str | None = None,
    options: Options = Options(),
) -> None:
    """Split a dataset D into D_validation and D_test.

    Example: evh dataset-split alerts_v1 --test 0.2 --key service

    Parameters
    ----------
    dataset
        The dataset. Default: the only one.
    test
        The share of items for the test side, such as 0.2.
    by
        By hash, an item stays on its side in every version. By time, the newest are the test.
    seed
        The hash's seed. Default: that of an earlier version's split, else 0.
    key
        Keep the items that share this field's value on one side.
    """
    from evh.datasets import split_dataset

    made = split_dataset(dataset, test, by=by, seed=seed, key=key, project=options.project)
    options.show(made, _show_split)
    suggest_reference(made.validation, made.validation.name.removesuffix("_validation"), options)


def _show_split(split: "Split") -> None:
    _describe(split.validation)
    _describe(split.test)
    if split.on_both_sides:
        groups = listed([" = ".join(ids[:1] + ids[-1:]) for ids in split.on_both_sides])
        say(f"Equal bodies are on both sides ({len(split.on_both_sides):,}): {groups}.", wrap=True)
    if split.changed_sides:
        say(f"{count(len(split.changed_sides), 'item')} changed sides: {listed(split.changed_sides)}.", wrap=True)


def datasets(*, options: Options = Options()) -> None:
    """List the datasets.

    Example: evh datasets
    """
    from evh.cli.damage_text import show_listing
    from evh.datasets import Dataset
    from evh.views.listings import list_datasets

    show_listing(list_datasets(project=options.project), _show_datasets, [Dataset], options)


def _show_datasets(entries: list["DatasetEntry"]) -> None:
    if not entries:
        say("There are no datasets yet. See: evh dataset-from-capture --help")
        return
    verbs = {"capture": "capture ", "source": "", "split": "split of ", "extension": "picks and "}
    rows = [
        (each.name, f"{each.items:,}", each.origin and verbs[each.origin.kind] + each.origin.name, _remarks(each))
        for each in entries
    ]
    show_table(("Dataset", "Items", "Made from", "Notes"), rows, right=("Items",))


def _remarks(entry: "DatasetEntry") -> str:
    since = entry.lineage
    return joined(
        since and f"{since.parent.name} +{since.added:,} -{since.removed:,} ~{since.changed:,}",
        entry.picked and f"{entry.picked:,} picked",
        entry.label_sets and count(len(entry.label_sets), "label set"),
        entry.reference and "has a reference",
        entry.picks_waiting and f"{count(entry.picks_waiting, 'pick')} waiting",
        entry.text == "hidden" and "text hidden",
    )


def show_dataset(dataset: "Dataset", options: Options, labels: "LabelSet | None" = None) -> None:
    """Print a dataset that was just made."""
    document = msgspec.to_builtins(dataset) | ({"labels": labels} if labels else {})
    if dataset.lineage and options.json:
        document["lineage"] |= dataset.changes()
    options.show(document, lambda _: _describe(dataset, labels))
    if dataset.lineage and _drops_all(dataset):
        sys.stdout.flush()
        note(f"{dataset.name} keeps none of the items of {dataset.lineage.parent.name}.")


def _drops_all(version: "Dataset") -> bool:
    return version.lineage is not None and version.lineage.added == version.items


def _describe(dataset: "Dataset", labels: "LabelSet | None" = None) -> None:
    picked = dataset.picked and f"{dataset.picked:,} picked"
    facts = joined(count(dataset.items, "item"), picked, dataset.text == "hidden" and "text hidden")
    say(f"Dataset {dataset.name}: {facts}.")
    if changes := dataset.lineage:
        counts = f"{changes.added:,} added, {changes.removed:,} removed, {changes.changed:,} changed"
        say(f"  since {changes.parent.name}: {counts}")
    if dataset.fields:
        say("  fields: " + ", ".join(f"{name} ({field.type})" for name, field in dataset.fields.items()), wrap=True)
    if labels:
        say(f"  label set {labels.short_name}: {labels.labelled:,} of {count(dataset.items, 'item')}")
