"""Datasets: frozen lists of items, in versions."""

from evh.datasets.dataset import Dataset, Item, find_dataset, made_from_capture, versions
from evh.datasets.freezing import hide_dataset
from evh.datasets.selecting import dataset_from_capture

__all__ = ["Dataset", "Item", "dataset_from_capture", "find_dataset", "hide_dataset", "made_from_capture", "versions"]
