"""The files at a project's root: evh.toml, and the lines that git needs in .gitattributes and .gitignore."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from evh.project.errors import Refused
from evh.project.files import UNDECODABLE, write_atomic
from evh.project.manifests import FORMAT

MARKER = "evh.toml"

# Stored files are checked by their hashes, so git must not convert their line ends.
_ATTRIBUTES = ("/data/** -text",)
_IGNORED = (
    ".evh-draft-*/",
    "/journal.db*",
    "/data/runs/*/ledger/",
    "/data/runs/*/started.json",
    "/data/runs/*/arrived.jsonl",
    "/data/runs/*/judging.jsonl",
    "/data/**/__pycache__/",
)
_FORMAT_LINE = re.compile(r"""^[ \t]*["']?format["']?[ \t]*=[ \t]*\w+""", re.MULTILINE)


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of evh.toml."""

    format: Annotated[int, msgspec.Meta(le=FORMAT)] = 1
    store: str | None = None


def read_settings(root: Path) -> Settings:
    """What evh.toml says, or the defaults if there is none."""
    text = _marker_text(root)
    try:
        return msgspec.toml.decode(text, type=Settings) if text else Settings()
    except UNDECODABLE as error:
        raise Refused(f"{root / MARKER}: {error}.") from None


def write_root_files(root: Path, scratch: Path) -> None:
    """Make a folder a project of today's format, unless it is one. What the user wrote in these files stays.

    evh.toml changes last, so that the next write finishes what a kill cut short.
    """
    settings = read_settings(root)
    if settings.format == FORMAT:
        return
    if (root / "data").is_dir():
        from evh.project.migration.upgrade import upgrade

        upgrade(root / "data", scratch)
    _add_lines(root / ".gitattributes", _ATTRIBUTES, scratch)
    _add_lines(root / ".gitignore", (*_IGNORED, *_journal_patterns(settings.store)), scratch)
    format_line = f"format = {FORMAT}"
    text, replaced = _FORMAT_LINE.subn(format_line, _marker_text(root))
    write_atomic(root / MARKER, (text if replaced else f"{format_line}\n{text}").encode(), scratch)


def _marker_text(root: Path) -> str:
    from evh.project.text import read_text

    return read_text(root / MARKER) if (root / MARKER).is_file() else ""


def _journal_patterns(store: str | None) -> list[str]:
    """A journal that is a plain path inside the project, with the files that SQLite keeps beside it."""
    is_plain = store and re.fullmatch(r"\w[\w./ -]*", store)
    return [f"/{store}*"] if is_plain else []


def _add_lines(path: Path, lines: tuple[str, ...], scratch: Path) -> None:
    old = path.read_bytes() if path.is_file() else b""
    present = old.splitlines()
    missing = [line.encode() for line in dict.fromkeys(lines) if line.encode() not in present]
    if missing:
        separator = b"\n" if old else b""
        write_atomic(path, old + separator + b"\n".join([b"# evh", *missing, b""]), scratch)
