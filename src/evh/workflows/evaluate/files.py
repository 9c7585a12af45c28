"""The files that `evaluate` is given: their names, and their hashes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from evh.project import Project, Refused, StrPath
from evh.project.hashing import hash_stream
from evh.project.manifests import check_name, is_name, name_from
from evh.project.text import open_file, stored_size
from evh.project.urls import is_url

Files = StrPath | Sequence[StrPath] | Mapping[str, StrPath]


class File(NamedTuple):
    """A file, a folder or a URL, and the name that the user gave its arm, if any."""

    path: str
    arm: str | None = None

    @property
    def stem(self) -> str:
        """Its name without the suffix."""
        path = self.path if is_url(self.path) else os.path.abspath(self.path)
        return name_from(PurePosixPath(path.removesuffix(".gz")).stem)


def parse_files(given: Files) -> list[File]:
    """The files in a path, a list of paths and NAME=PATH words, or a mapping from names to paths."""
    if isinstance(given, Mapping):
        files = [File(os.fspath(path), check_name(name, "arm")) for name, path in given.items()]
    else:
        words = [given] if isinstance(given, str | os.PathLike) else given
        files = [_parse_word(os.fspath(word)) for word in words]
    if not files:
        raise Refused("Name a file to evaluate.", "For example: evh eval results.csv --input question --output answer")
    return [file._replace(path=os.path.expanduser(file.path)) for file in files]


def _parse_word(word: str) -> File:
    name, equals, path = word.partition("=")
    return File(path, name) if equals and path and is_name(name) and not os.path.exists(word) else File(word)


def arm_names(files: list[File]) -> list[str]:
    """An arm's name for each file: its own, or its folder's where two files have the same."""
    stems = [file.arm or file.stem for file in files]
    names = [
        file.arm or File(os.path.dirname(file.path) or ".").stem if stems.count(stem) > 1 else stem
        for file, stem in zip(files, stems, strict=True)
    ]
    for name in names:
        if names.count(name) > 1:
            raise Refused(f"Two files would both be the arm {name!r}.", "Name each, as in old=FILE new=FILE")
    return names


def origin_of(project: Project, files: list[File]) -> str:
    """The files as a dataset's tag names them."""
    return " ".join(file.path if is_url(file.path) else project.relative(file.path) for file in files)


def hash_files(paths: Iterable[str]) -> list[str]:
    """The hash of each file's bytes."""
    hashes = []
    for path in paths:
        with open_file(path, stored_size(path)) as file:
            hashes.append(hash_stream(file))
    return hashes
