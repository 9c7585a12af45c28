"""Content hashes, and seeded draws that depend on nothing but their key."""

from collections.abc import Iterable, Sequence
from hashlib import file_digest, sha256
from heapq import nsmallest
from pathlib import Path
from typing import Any

import msgspec

canonical = msgspec.json.Encoder(order="sorted").encode


def hash_value(value: Any) -> str:
    """The sha256 of a text's UTF-8, or of any other value's compact JSON with sorted keys."""
    return sha256(value.encode() if type(value) is str else canonical(value)).hexdigest()


def hash_file(path: Path) -> str:
    """The sha256 of a file's bytes."""
    with path.open("rb") as file:
        return hash_stream(file)


def hash_stream(file: Any) -> str:
    """The sha256 of what is left to read in a binary file."""
    return file_digest(file, "sha256").hexdigest()


def draw(purpose: str, seed: int, key: str) -> float:
    """A number in [0, 1). Draws for different purposes are independent, of each other and of a capture's sample."""
    digest = sha256(f"{purpose}/{seed}:{key}".encode()).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53


def draw_positions(size: int, positions: Iterable[int], keys: Sequence[str], purpose: str, seed: int = 0) -> list[int]:
    """That many of the positions, in order. They are drawn by their keys, so a larger draw holds a smaller one."""
    return sorted(nsmallest(size, positions, key=lambda at: draw(purpose, seed, keys[at])))
