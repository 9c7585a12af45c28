"""What Hugging Face datasets add to their tables: names for classes, and folders of splits."""

import os
import re
from collections import defaultdict
from typing import Any

from evh.project.errors import unknown
from evh.project.values import lookup
from evh.tables.table import several

_SPLIT_LIST = "dataset_dict.json"
# Beside the rows lie their descriptions, and the results of each `map` that was ever called on them.
_SIDE_FILE = re.compile(r"(dataset_dict|dataset_infos?|state)\.json|cache-\w+\.arrow")
_SPLIT_WORD = re.compile(r"(?<![a-z])(train(?:ing)?|validation|valid|val|dev|test(?:ing)?)(?![a-z])", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5}.*")


def class_features(metadata: dict[bytes, bytes] | None) -> dict[str, Any]:
    """From an Arrow schema's metadata, the descriptions of the columns that hold classes at any depth."""
    described = (metadata or {}).get(b"huggingface", b"").decode(errors="replace")
    features = lookup(described, "info.features")
    if not isinstance(features, dict):
        return {}
    return {name: feature for name, feature in features.items() if "ClassLabel" in str(feature)}


def class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    """The names of the classes, for each column that is one class a row."""
    return {name: feature["names"] for name, feature in features.items() if _is_class(feature)}


def name_classes(value: Any, feature: Any) -> Any:
    """A cell with each class's name in place of its number. A negative number means that there is no label."""
    if isinstance(feature, list) and feature:  # as older versions describe a list
        feature = {"_type": "List", "feature": feature[0]}
    if not isinstance(feature, dict):
        return value
    if _is_class(feature) and type(value) is int:
        names = feature["names"]
        return None if value < 0 else names[value] if value < len(names) else value
    inner = feature.get("feature") if "_type" in feature else feature
    if isinstance(value, list):
        return [name_classes(member, inner) for member in value]
    if isinstance(value, dict) and isinstance(inner, dict):
        return {key: name_classes(member, inner.get(key)) for key, member in value.items()}
    return value


def _is_class(feature: Any) -> bool:
    return isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and type(feature.get("names")) is list


def without_side_files(files: list[str]) -> list[str]:
    """A folder's files, less those that a saved dataset keeps beside its rows."""
    if not any(os.path.basename(file).startswith(("dataset_info", "dataset_dict")) for file in files):
        return files
    return [file for file in files if not _SIDE_FILE.fullmatch(os.path.basename(file))]


def one_split(folder: str, tables: list[str], every_file: list[str], chosen: str | None) -> list[str]:
    """A folder's tables, or those of the split that is `chosen`. Different splits are never read as one table.

    A split is chosen by its whole name, such as `main/test`, or by a word that only its name has.
    """
    start = len(folder.rstrip("/")) + 1
    has_split_list = any(file[start:] == _SPLIT_LIST for file in every_file)
    splits: dict[str, list[str]] = defaultdict(list)
    for table in tables:
        inner_path = table[start:]
        splits[inner_path.partition("/")[0] if has_split_list else _split_name(inner_path)].append(table)
    kinds = set(splits) if has_split_list else set(_SPLIT_WORD.findall(" ".join(splits)))
    if chosen is None and len(kinds) > 1:
        example = next((name for name in splits if "test" in name), next(iter(splits)))
        raise several("splits", folder, list(splits), example)
    if chosen is None:
        return tables
    matches = [chosen] if chosen in splits else [name for name in splits if chosen in re.split(r"[/_.-]", name)]
    if len(matches) != 1:
        raise unknown("split", chosen, splits, folder)
    return splits[matches[0]]


def has_splits(folder: str, every_file: list[str]) -> bool:
    """Whether any name within a folder speaks of a split."""
    inner_paths = [file[len(folder.rstrip("/")) + 1 :] for file in every_file]
    return any(path == _SPLIT_LIST or _SPLIT_WORD.search(path) for path in inner_paths)


def _split_name(inner_path: str) -> str:
    """`main/test` for main/test-00000-of-00001.parquet, and `test` for data/test/part-0.jsonl."""
    *folders, name = inner_path.split("/")
    stem = _SHARD_NUMBER.sub("", os.path.splitext(name.removesuffix(".gz"))[0])
    steps = [step for step in folders if step != "data"] + [stem]
    last = next((at for at, step in enumerate(steps) if _SPLIT_WORD.search(step)), len(steps))
    return "/".join(steps[: last + 1])
