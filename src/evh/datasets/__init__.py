"""Datasets: frozen lists of items, in versions."""

from typing import TYPE_CHECKING

from evh.datasets.dataset import Dataset, Item, find_dataset, made_from_capture, versions
from evh.lazy import exports

if TYPE_CHECKING:
    from evh.datasets.creating import create_dataset
    from evh.datasets.extending import extend_dataset
    from evh.datasets.freezing import hide_dataset
    from evh.datasets.picks import pick
    from evh.datasets.selecting import dataset_from_capture
    from evh.datasets.splitting import split_dataset

# What writes is loaded on first use, so that a listing does not wait for the importers.
__all__ = [
    "Dataset",
    "Item",
    "create_dataset",
    "dataset_from_capture",
    "extend_dataset",
    "find_dataset",
    "hide_dataset",
    "made_from_capture",
    "pick",
    "split_dataset",
    "versions",
]
__getattr__ = exports(
    __name__,
    {
        "creating": ["create_dataset"],
        "selecting": ["dataset_from_capture"],
        "extending": ["extend_dataset"],
        "freezing": ["hide_dataset"],
        "picks": ["pick"],
        "splitting": ["split_dataset"],
    },
)
