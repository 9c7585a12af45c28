"""Which items count as one, such as those of one user."""

from evh.datasets import Dataset
from evh.project import Refused
from evh.project.errors import command, unknown
from evh.project.values import MISSING, as_key, getter


def item_clusters(dataset: Dataset, field: str | None) -> list[int] | None:
    """Each item's cluster as a number, or None without a field. An item with no value is a cluster of its own."""
    if field is None:
        return None
    return dataset.remember(("clusters", field), lambda: _numbered(dataset, field))


def _numbered(dataset: Dataset, field: str) -> list[int]:
    read = getter(field if field in dataset.fields else field.removeprefix("fields."))
    # Numbers tell nothing of a hidden field's values, so this reads past any mask.
    values = [read(fields) for batch in Dataset.field_batches(dataset) for fields in batch]
    if field not in dataset.fields and all(value is MISSING for value in values):
        none = "It has none. `evh eval` keeps a column as a field with --field COLUMN."
        refusal = unknown("field", field, dataset.fields, f"the dataset {dataset.name!r} to cluster by", none)
        change = command("scorecard", "--dataset-id", dataset.name, "--cluster-by", "")
        raise Refused(refusal.message, f"{refusal.hint} If its scorecard names it, clear that with: {change}")
    first_with: dict[str | int, int] = {}
    return [first_with.setdefault(as_key(value) or at, at) for at, value in enumerate(values)]
