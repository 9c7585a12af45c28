"""Datasets: frozen lists of items, in versions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evh.datasets.dataset import Dataset, Item, find_dataset, made_from_capture, versions

if TYPE_CHECKING:
    from evh.datasets.creating import create_dataset
    from evh.datasets.extending import extend_dataset
    from evh.datasets.freezing import hide_dataset
    from evh.datasets.picks import pick
    from evh.datasets.selecting import dataset_from_capture
    from evh.datasets.splitting import split_dataset

# What writes is loaded on first use, so that a listing does not wait for the importers.
_HOMES = {
    "create_dataset": "creating",
    "dataset_from_capture": "selecting",
    "extend_dataset": "extending",
    "hide_dataset": "freezing",
    "pick": "picks",
    "split_dataset": "splitting",
}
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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
