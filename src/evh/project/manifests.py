"""What every stored thing has in common: a safe name, a manifest and the data files that it lists."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec

from evh.project.errors import Refused
from evh.project.files import REPAIR_HINT, UNDECODABLE, LineFinder, Part, pretty_json, read_parts
from evh.project.hashing import hash_value

T = TypeVar("T")
M = TypeVar("M", bound="Manifest")

FORMAT = 2
NAME_BYTES = 120
STARTED = "started.json"  # In a run's folder, it stands in for the manifest until the run is finished.
_SIGNS = ".+=@-"


def _fits(character: str) -> bool:
    """Letters of any script, with their accents and vowel marks; digits; and a few signs."""
    return character in _SIGNS or f"a{character}".isidentifier()


def is_name(name: str) -> bool:
    """Whether a name is safe as one step of a path."""
    return (
        len(name) <= NAME_BYTES
        and name[:1] not in _SIGNS
        and all(map(_fits, name))
        and len(name.encode()) <= NAME_BYTES
    )


def check_name(name: str, noun: str) -> str:
    """Return a name that is safe as one step of a path, or refuse it."""
    if not is_name(name):
        raise Refused(
            f"{name!r} cannot be the name of any {noun}.",
            f"Use letters, digits and _ . + = @ -, starting with a letter or digit, in at most {NAME_BYTES} bytes.",
        )
    return name


def name_from(text: str) -> str:
    """A safe name that resembles `text`, for things that evh names itself. It leaves room for a suffix."""
    name = "-".join("".join(each if _fits(each) else " " for each in text[:NAME_BYTES]).split()).strip(_SIGNS)
    return name.encode()[: NAME_BYTES - 40].decode(errors="ignore") or "unnamed"


def numbered_names(stem: str, joint: str = "_") -> Iterator[str]:
    """The names to try in turn until one is free: STEM, STEM_2, STEM_3 and so on."""
    return chain([stem], (f"{stem}{joint}{number}" for number in count(2)))


def now() -> str:
    """The time in UTC, as stored files write it."""
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class Manifest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    """The base of every manifest. `Project.load` and `Draft.commit` return it, with `folder` set."""

    NOUN: ClassVar[str]  # for messages
    FOLDER: ClassVar[str]  # the folder under data/
    FILE: ClassVar[str]
    DEPTH: ClassVar[int] = 1  # label sets are named DATASET/SET
    UNHASHED: ClassVar[tuple[str, ...]] = ("created_at", "hash", "supersedes")
    # Unhashed keys that are stored apart, in made-HASH.json. Two branches that make the same thing under one name
    # then write the same manifest, and merge.
    STORED_APART: ClassVar[tuple[str, ...]] = ()

    format: int = FORMAT
    name: str
    created_at: str = msgspec.field(default_factory=now)
    hash: str = ""
    supersedes: list[str] = []
    files: dict[str, list[Part]] = {}

    @property
    def folder(self) -> Path:
        """Where its files are."""
        folder: Path = self.__dict__["_folder"]
        return folder

    def place(self: M, folder: Path) -> M:
        """Set the folder that holds its files, and return it."""
        self.__dict__["_folder"] = folder
        return self

    def content_hash(self, document: bytes | None = None) -> str:
        """The hash of everything but the clock, so the same input always gives the same one.

        It is taken of the JSON as stored, which a later release that adds keys can still check.
        """
        keys = msgspec.json.decode(document or msgspec.json.encode(self))
        unhashed = self.unhashed_keys()
        return hash_value({key: value for key, value in keys.items() if key not in unhashed})

    def unhashed_keys(self) -> tuple[str, ...]:
        """The keys that the hash leaves out."""
        return self.UNHASHED

    def answers_to(self, digest: str) -> bool:
        """Whether a link made to `digest` means this thing, as it is or as it was before it was replaced."""
        return digest == self.hash or digest in self.supersedes

    def link(self) -> "Link":
        """What another thing stores to refer to this one."""
        return Link(self.name, self.hash)

    def batches(self, role: str, shape: type[T]) -> Iterator[list[T]]:
        """The lines of a data file, a batch at a time, each as `shape`."""
        return read_parts(self.folder, self.files.get(role, ()), shape)

    def lines(self, role: str, shape: type[T]) -> Iterator[T]:
        """The lines of a data file, each as `shape`."""
        return chain.from_iterable(self.batches(role, shape))

    def take(self, role: str, lines: Sequence[int], shape: type[T]) -> list[T]:
        """Chosen lines, by number from 0."""
        finder = self.remember(("lines", role, self.folder), lambda: LineFinder(self.folder, self.files[role]))
        return finder.take(lines, shape)

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """Make something from this thing's files once for as long as this object lives: the files never change."""
        memory: dict[Hashable, T] = self.__dict__.setdefault("_memory", {})
        if key not in memory:
            memory[key] = make()
        return memory[key]

    def forget(self) -> None:
        """Free what was made from its files, for work that goes through a whole project. It is made again if needed."""
        for key in list(self.__dict__):
            if key == "_memory" or isinstance(getattr(type(self), key, None), cached_property):
                del self.__dict__[key]


class Link(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Another stored thing, by name and by its hash at the time."""

    name: str
    hash: str


class _Versioned(msgspec.Struct):
    format: int


def manifest_files(manifest: Manifest) -> dict[str, bytes]:
    """The files that store a manifest, by name."""
    if manifest.format == 1 or not manifest.STORED_APART:
        return {manifest.FILE: pretty_json(manifest)}
    keys = msgspec.json.decode(msgspec.json.encode(manifest))
    apart = {key: keys.pop(key) for key in manifest.STORED_APART}
    made = pretty_json({"name": manifest.name, "hash": manifest.hash, **apart})
    return {_made_file_name(made): made, manifest.FILE: pretty_json(keys)}


def read_manifest(kind: type[M], folder: Path) -> M:
    """Read the manifest in a folder. One that does not match its hash, or is of a later format, is refused."""
    path = folder / kind.FILE
    data = path.read_bytes()
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
        if found > FORMAT:
            raise Refused(f"{path} has format {found}, and this evh reads format {FORMAT}.", "Upgrade evh.")
        manifest = msgspec.json.decode(data, type=kind)
        if manifest.content_hash(data) != manifest.hash:
            raise Refused(f"{path} is damaged: it does not match its hash.", REPAIR_HINT)
        if found > 1 and kind.STORED_APART:
            made = _read_made(folder, manifest.hash)
            if made is None and path.read_bytes() != data:  # A writer has just replaced it.
                return read_manifest(kind, folder)
            if made is None:
                raise Refused(f"{path} is damaged: its file made-*.json is missing.", REPAIR_HINT)
            manifest = msgspec.json.decode(msgspec.json.encode(msgspec.json.decode(data) | made), type=kind)
        return manifest.place(folder)
    except UNDECODABLE as error:
        raise Refused(f"{path} is damaged: {error}.", REPAIR_HINT) from None


def _made_file_name(data: bytes) -> str:
    return f"made-{sha256(data).hexdigest()[:16]}.json"


def _read_made(folder: Path, digest: str) -> dict[str, Any] | None:
    """The keys that are stored apart. If the thing was made on two branches, the first making counts."""
    makings = []
    for path in folder.glob("made-*.json"):
        with suppress(FileNotFoundError):
            data = path.read_bytes()
            if path.name != _made_file_name(data):
                raise Refused(f"{path} is damaged: it does not match its hash.", REPAIR_HINT)
            makings.append(msgspec.json.decode(data, type=dict[str, Any]))
    own = [made for made in makings if made.get("hash") == digest]
    return min(own, key=lambda made: made["created_at"], default=None)
