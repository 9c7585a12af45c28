"""Filling a folder that others will read. What an earlier call wrote there goes, as its text may be hidden by now."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from evh.project import Refused
from evh.project.files import lock_folder, make_folder, pretty_json, write_atomic


class Published(msgspec.Struct):
    """The folder that was filled, and how much was written to it."""

    out: str
    files: int = 0
    bytes: int = 0


def marker(kind: str) -> str:
    """The file that lists what evh wrote in a folder."""
    return f".evh-{kind}.json"


@contextmanager
def publishing(out: Path, kind: str, root: Path) -> Iterator[tuple[Path, Published]]:
    """Gives a scratch folder, whose contents move into `out` if all goes well. Files of the user's own stay."""
    scratch, existed = out / f".evh-{kind}-draft", out.exists()
    _check(out, kind, root, scratch)
    make_folder(out)
    try:
        with lock_folder(out):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            try:
                yield scratch, (published := Published(str(out)))
                sizes = [path.stat().st_size for path in scratch.rglob("*") if path.is_file()]
                published.files, published.bytes = len(sizes), sum(sizes)
                _swap(scratch, out, out / marker(kind))
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        if not existed:
            with suppress(OSError):
                out.rmdir()


def _check(out: Path, kind: str, root: Path, scratch: Path) -> None:
    place, home = out.resolve(), root.resolve()
    if home.is_relative_to(place) or place.is_relative_to(home / "data"):
        raise Refused(f"{out} would mix the {kind} with the project's own files.", "Give --out a folder of its own.")
    if out.exists() and not out.is_dir():
        raise Refused(f"{out} is a file.", "Give --out a folder.")
    if out.is_dir() and not (out / marker(kind)).is_file() and {*os.listdir(out)} - {scratch.name, ".git"}:
        raise Refused(f"{out} is not empty, and holds no earlier {kind}.", "Give --out a new or empty folder.")


def _swap(scratch: Path, out: Path, listing: Path) -> None:
    """The list is written first and trimmed last, so that after a kill it still names all that is ours."""
    new, there = set(os.listdir(scratch)), set(os.listdir(out))
    try:
        old = there & msgspec.json.decode(listing.read_bytes(), type=set[str]) if listing.is_file() else set()
    except msgspec.DecodeError:
        raise Refused(f"{listing} is damaged.", f"Remove {out}, and run the command again.") from None
    write_atomic(listing, pretty_json(sorted(old | new)))
    for name in old:
        if (path := out / name).is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif name not in new:
            path.unlink()
    for name in new:
        (scratch / name).replace(out / name)
    write_atomic(listing, pretty_json(sorted(new)))
