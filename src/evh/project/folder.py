"""The project folder: finding it, reading what it holds, and adding to it atomically."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from evh.project.errors import Refused, Taken, command, unknown
from evh.project.files import (
    REPAIR_HINT,
    Part,
    PartWriter,
    StrPath,
    lock_folder,
    make_folder,
    mark_changed,
    read_blocks,
    sync_folder,
    write_atomic,
    write_new,
    writing_to,
)
from evh.project.manifests import Manifest, check_name, is_name, manifest_files, read_manifest
from evh.project.root_files import MARKER as MARKER
from evh.project.root_files import Settings, read_settings, write_root_files

M = TypeVar("M", bound=Manifest)

EXPORT = "evh-export"  # the folder in an export that holds the copy
SCRATCH_PREFIX = ".evh-draft-"


class _ThreadState(threading.local):
    locked = False
    batch: "_Batch | None" = None


class Project:
    """A folder with `evh.toml`. Making this object writes nothing; the first write makes the folder.

    Args:
        root: The folder. `Project.find()` looks for the nearest one instead.

    Raises:
        Refused: `root` is a file.

    Example:
        >>> evaluate("answers.csv", input="question", output="answer", project=Project("evals"))
    """

    def __init__(self, root: StrPath) -> None:
        self.root = Path(root).absolute()
        self.data = self.root / "data"
        self._state = _ThreadState()
        if self.root.exists() and not self.root.is_dir():
            raise Refused(f"{self.root} is a file, so it cannot be a project.", "Give --project a folder.")

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @classmethod
    def find(cls, root: "ProjectLike" = None) -> "Project":
        """The project at `root`, else the nearest one at or above the working directory, else a new one here.

        Args:
            root: A folder or a project, or None to look upward from the working directory.

        Returns:
            The project, which may not exist on disk yet.

        Raises:
            Refused: The folder is an export.
        """
        project = root if isinstance(root, Project) else cls(find_root(root))
        inside = project is not root and project.root.name == EXPORT  # The pages pass their own, which may read it.
        folder = project.root.parent if inside and is_export(project.root.parent) else project.root
        if is_export(folder):
            raise Refused(
                f"{folder} is an export, which only catalog-serve, catalog and mcp can read.",
                f"Use the project that it came from, or see its pages: {command('catalog-serve', '--project', folder)}",
            )
        return project

    def settings(self) -> Settings:
        """What evh.toml says."""
        return read_settings(self.root)

    def relative(self, path: StrPath) -> str:
        """A path as manifests store it: from the root if it lies inside, so that the project can move."""
        absolute = Path(os.path.abspath(path))
        return str(absolute.relative_to(self.root) if absolute.is_relative_to(self.root) else absolute)

    def folder(self, kind: type[Manifest], name: str) -> Path:
        """Where the thing of this kind and name is stored, or would be."""
        steps = name.split("/", kind.DEPTH - 1)
        return self.data.joinpath(kind.FOLDER, *(check_name(step, kind.NOUN) for step in steps))

    def has(self, kind: type[Manifest], name: str) -> bool:
        """Whether a thing of this kind and name is stored."""
        return name in self._unpublished(kind) or (self.folder(kind, name) / kind.FILE).is_file()

    def manifest_path(self, kind: type[Manifest], name: str) -> str:
        """The path under data/ of a thing's manifest, for `holds`."""
        return (self.folder(kind, name) / kind.FILE).relative_to(self.data).as_posix()

    def holds(self, manifest_path: str) -> bool:
        """As `has`, for a caller that cannot name the kind."""
        drafts = self._state.batch.drafts if self._state.batch else []
        is_drafted = any(self.manifest_path(draft.kind, draft.name) == manifest_path for draft in drafts)
        return is_drafted or (self.data / manifest_path).is_file()

    def names(self, kind: type[Manifest], prefix: str = "") -> list[str]:
        """The names of the stored things of one kind, sorted."""
        parent = self.data / kind.FOLDER
        further_steps = ["*"] * (kind.DEPTH - 1 - prefix.count("/"))
        pattern = "/".join([f"{prefix}*", *further_steps, kind.FILE])
        found = {str(path.parent.relative_to(parent)) for path in parent.glob(pattern)}
        found.update(name for name in self._unpublished(kind) if name.startswith(prefix))
        return sorted(name for name in found if all(map(is_name, name.split("/"))))

    def load(self, kind: type[M], name: str) -> M:
        """A stored thing's manifest. An unknown name or a damaged manifest is refused."""
        if draft := self._unpublished(kind).get(name):
            return read_manifest(kind, draft.folder)
        if not self.has(kind, name):
            raise unknown(kind.NOUN, name, self.names(kind), if_none=f"The project {self.root} has none yet.")
        return read_manifest(kind, self.folder(kind, name))

    def load_all(self, kind: type[M]) -> list[M]:
        """Everything of one kind, oldest first."""
        return sorted((self.load(kind, name) for name in self.names(kind)), key=lambda each: each.created_at)

    def load_intact(self, kind: type[M]) -> list[M]:
        """The same, less what is damaged, for work that is only the poorer without it."""
        found = []
        for name in self.names(kind):
            with suppress(Refused, OSError):
                found.append(self.load(kind, name))
        return sorted(found, key=lambda each: each.created_at)

    def check_free(self, kind: type[Manifest], name: str) -> None:
        """Refuse a name that is in use."""
        if self.has(kind, name):
            raise _taken(kind, name)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The writers' lock. Hold it briefly; a thread that holds it may take it again."""
        if self._state.locked:
            yield
            return
        make_folder(self.root)
        with lock_folder(self.root):
            self._state.locked = True
            try:
                yield
            finally:
                self._state.locked = False

    @contextmanager
    def draft(self, kind: type[Manifest], name: str, *, replace: bool = False) -> Iterator["Draft"]:
        """A scratch folder in which to build one thing. Nothing shows in the project unless it is committed."""
        target = self.folder(kind, name)
        if not replace:
            self.check_free(kind, name)
        with self.batch():
            batch = self._state.batch
            assert batch is not None
            yield Draft(batch, kind, name, target, replace)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Hold back every commit until the block ends without error. Inside it, they read as if they were made."""
        if self._state.batch is not None:
            yield
            return
        with writing_to(self.root, self.root / SCRATCH_PREFIX), ExitStack() as cleanup:
            batch = self._state.batch = _Batch(self, cleanup)
            try:
                yield
            finally:
                self._state.batch = None
            batch.publish()

    def write_file(self, path: Path, data: bytes) -> None:
        """Write one small file of the project, such as a config, together with the current batch."""
        with self.batch():
            assert self._state.batch is not None
            self._state.batch.files[path] = data

    def _unpublished(self, kind: type[Manifest]) -> dict[str, "Draft"]:
        drafts = self._state.batch.drafts if self._state.batch else []
        return {draft.name: draft for draft in drafts if draft.kind is kind}


ProjectLike = Project | StrPath | None  # None is the nearest project


def find_root(root: ProjectLike) -> Path:
    """The folder of a project or of an export."""
    if root is not None:
        return (root if isinstance(root, Project) else Project(root)).root
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / MARKER).is_file()), here)


def is_export(root: Path) -> bool:
    """Whether `evh export` wrote this folder."""
    return os.path.isdir(root / EXPORT / "data" / "listings")


class Draft:
    """One thing being built."""

    def __init__(self, batch: "_Batch", kind: type[Manifest], name: str, target: Path, replace: bool) -> None:
        self._batch, self._target, self._replace = batch, target, replace
        self.kind, self.name = kind, name
        self.folder = batch.scratch() / os.urandom(6).hex()
        self.folder.mkdir()

    def part(self, role: str, suffix: str = "jsonl") -> PartWriter:
        """A data file to write a batch at a time."""
        return self._batch.cleanup.enter_context(PartWriter(self.folder, role, suffix))

    def write(self, role: str, values: Iterable[object]) -> list[Part]:
        """A whole data file, as the manifest is to list it."""
        part = self.part(role)
        part.write(values)
        return [part.finish()]

    def copy(self, role: str, source: Manifest, source_role: str) -> list[Part]:
        """Another stored thing's data file, byte for byte."""
        part = self.part(role)
        for stored in source.files[source_role]:
            for block in read_blocks(source.folder / stored.file):
                part.write_bytes(block, block.count(b"\n"))
        copied = part.finish()
        if [copied.sha256] != [stored.sha256 for stored in source.files[source_role]]:
            raise Refused(f"A file in {source.folder} is damaged: it does not match its hash.", REPAIR_HINT)
        return [copied]

    def commit(self, manifest: M) -> M:
        """Finish the thing. When replacing, the manifest may also list files that the old one had."""
        manifest.hash = manifest.content_hash()
        if self._replace and (self._target / self.kind.FILE).is_file():
            with suppress(Refused):  # A damaged manifest may be replaced too.
                old = read_manifest(self.kind, self._target)
                manifest.supersedes = [each for each in (*old.supersedes, old.hash) if each != manifest.hash]
        documents = manifest_files(manifest)
        for file, document in documents.items():
            write_new(self.folder / file, document)
        sync_folder(self.folder)
        self._listed = {*documents, *(part.file for parts in manifest.files.values() for part in parts)}
        self._manifest: Manifest = manifest
        self._batch.drafts.append(self)
        return manifest.place(self.folder)

    def _check(self) -> None:
        taken = (self._target / self.kind.FILE).is_file() and not self._replace
        if taken and read_manifest(self.kind, self._target).hash != self._manifest.hash:
            raise _taken(self.kind, self.name)

    def _publish(self) -> None:
        if not self._target.exists():
            make_folder(self._target.parent)
            self.folder.rename(self._target)
            mark_changed(self._target)
            sync_folder(self._target.parent)
        elif self._replace or not (self._target / self.kind.FILE).is_file():
            self._move_into_target()
        self._manifest.place(self._target)

    def _move_into_target(self) -> None:
        """A folder cannot be renamed over another, so the data goes first and the manifest's rename commits."""
        listed = self._listed - {self.kind.FILE}
        mark_changed(self._target)
        for path in self.folder.iterdir():
            if path.name in listed:
                path.replace(self._target / path.name)
        sync_folder(self._target)
        (self.folder / self.kind.FILE).replace(self._target / self.kind.FILE)
        sync_folder(self._target)
        for path in self._target.iterdir():
            if path.is_file() and path.name not in listed and path.name != self.kind.FILE:
                path.unlink()


class _Batch:
    def __init__(self, project: Project, cleanup: ExitStack) -> None:
        self.project, self.cleanup = project, cleanup
        self.drafts: list[Draft] = []
        self.files: dict[Path, bytes] = {}
        self._scratch: Path | None = None

    def scratch(self) -> Path:
        """A locked folder on the project's own file system. An unlocked one was left by a killed writer."""
        if self._scratch is None:
            root = self.project.root
            for made in reversed([folder for folder in (root, *root.parents) if not folder.exists()]):
                self.cleanup.callback(_remove_if_empty, made)
            with self.project.lock():
                for stale in root.glob(f"{SCRATCH_PREFIX}*"):
                    with suppress(OSError), lock_folder(stale, wait=False):
                        shutil.rmtree(stale)
                self._scratch = root / f"{SCRATCH_PREFIX}{os.urandom(6).hex()}"
                self._scratch.mkdir()
                self.cleanup.enter_context(lock_folder(self._scratch))
            self.cleanup.callback(shutil.rmtree, self._scratch, ignore_errors=True)
            (self._scratch / ".gitignore").write_text("*\n")
        return self._scratch

    def publish(self) -> None:
        if not self.drafts and not self.files:
            return
        with self.project.lock():
            for draft in self.drafts:
                draft._check()
            write_root_files(self.project.root, self.scratch())
            for path, data in self.files.items():
                make_folder(path.parent)
                if not path.is_file() or path.read_bytes() != data:
                    write_atomic(path, data, self.scratch())
            for draft in self.drafts:
                draft._publish()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _taken(kind: type[Manifest], name: str) -> Refused:
    return Taken(f"The {kind.NOUN} {name!r} already exists, and finished work never changes.", "Choose another name.")
