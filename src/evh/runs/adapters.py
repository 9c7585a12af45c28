"""An adapter: the user's module that calls an arm, reads its records, scores it or compares its outputs."""

import sys
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from types import ModuleType
from typing import Any

import msgspec

from evh.execution.plugins import describe_failure, import_first, load_module
from evh.execution.source_files import SourceFiles
from evh.project import Project, Refused
from evh.project.files import Part
from evh.project.folder import Draft
from evh.project.ids import written_id
from evh.project.manifests import Manifest
from evh.runs.arm_dependencies import code_hash, loading

FUNCTIONS = ("call", "score", "recorded_output", "production_ran", "same")


class AdapterRef(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which adapter a run or a scoring used: its path from the project's root, its hash and its functions."""

    path: str
    sha256: str
    functions: list[str]


class AdapterSource(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An adapter's file as a scorecard keeps it, so that editing the file changes no figure."""

    path: str
    source: bytes

    @property
    def sha256(self) -> str:
        """The hash of its bytes."""
        return sha256(self.source).hexdigest()


class Adapter:
    """A user's module. It is imported from the bytes given, and only once a function is needed."""

    def __init__(self, project: Project, path: str, source: bytes, functions: list[str] | None = None) -> None:
        self._project, self._source = project, source
        self.path = project.root / path
        if functions is None:
            functions = [name for name in FUNCTIONS if callable(getattr(self._module, name, None))]
        self.ref = AdapterRef(path, sha256(source).hexdigest(), functions)

    @classmethod
    def today(cls, project: Project, path: str | None) -> "Adapter | None":
        """The adapter at this path from the project's root, as its file is now. None without a path."""
        if path is None:
            return None
        if not (project.root / path).is_file():
            raise Refused(f"The adapter {path} does not exist.", "Its path starts from the folder of the config.")
        return cls(project, path, (project.root / path).read_bytes())

    @classmethod
    def kept(cls, project: Project, holder: Manifest, ref: AdapterRef | None) -> "Adapter | None":
        """The copy that a run kept, so that editing the file does not change what an old run shows."""
        if ref is None:
            return None
        return cls(project, ref.path, (holder.folder / holder.files["adapter"][0].file).read_bytes(), ref.functions)

    @property
    def source(self) -> AdapterSource:
        """Its path and bytes, for a scorecard to keep."""
        return AdapterSource(self.ref.path, self._source)

    def keep(self, draft: Draft) -> dict[str, list[Part]]:
        """Copy its file into a draft, and return the entry for the manifest's `files`."""
        part = draft.part("adapter", "py.txt")  # Not .py, or the user's linters and formatters would rewrite it.
        part.write_bytes(self._source, self._source.count(b"\n"))
        return {"adapter": [part.finish()]}

    @cached_property
    def _module(self) -> ModuleType:
        import_first(self._project.root / "src")
        if str(self._project.root) not in sys.path:  # Last, so that a script there cannot shadow a library.
            sys.path.append(str(self._project.root))
        with loading(self.path, self._project):
            return load_module(self.path, self._source)

    def has(self, name: str) -> bool:
        """Whether it defines this one of FUNCTIONS."""
        return name in self.ref.functions

    def function(self, name: str) -> Callable[..., Any]:
        """One of its functions, or a refusal if it has none of that name."""
        if not self.has(name):
            raise Refused(f"The adapter {self.ref.path} has no function {name!r}.")
        found: Callable[..., Any] = getattr(self._module, name)
        return found

    def blame(self, name: str, item_id: str, error: Exception) -> Refused:
        """The refusal for an error that one of its functions raised on an item."""
        return Refused(f"The adapter's {name} failed on {written_id(item_id)!r}: {describe_failure(error, self.path)}")

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker has the module, from `code`, and no project."""
        return {"path": self.path, "ref": self.ref, "_module": self._module}

    def code(self) -> SourceFiles:
        """Its source with the project's modules that it imports, to send to a cluster."""
        return SourceFiles.of(self._module, self._project.root)

    def code_hash(self) -> str:
        """The hash of its source and of the project's modules that it imports."""
        return code_hash(self.path)
