"""Finding an importer by its name, and building it. Built-ins load just as plugins do."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from evh.execution.executor import Executor
from evh.execution.plugins import describe_failure, entry_points, load_module
from evh.importers.record import Importer
from evh.importers.sample import Sample
from evh.project import EvhError, Project, Refused
from evh.project.errors import unknown
from evh.project.manifests import is_name
from evh.project.urls import without_secrets

if TYPE_CHECKING:
    from evh.execution.source_files import SourceFiles

GROUP = "evh.importers"
BUILT_IN = {
    "jsonl": "evh.importers.rows:JsonlRows",
    "json": "evh.importers.rows:JsonRows",
    "csv": "evh.importers.rows:CsvRows",
    "tsv": "evh.importers.rows:TsvRows",
    "parquet": "evh.importers.rows:ParquetRows",
    "xlsx": "evh.importers.rows:XlsxRows",
    "arrow": "evh.importers.rows:ArrowRows",
    "long": "evh.importers.long:LongRows",
    "logs": "evh.importers.logs:ToolLogs",
    "github": "evh.importers.github:GitHubIssues",
    "langfuse": "evh.importers.langfuse:LangfuseTraces",
    "otlp": "evh.importers.otlp:OtlpTraces",
}


@dataclass(frozen=True)
class Plugin:
    """An importer's class, under the name that finds it again from the project's root."""

    name: str
    kind: type[Any]
    project: Project
    file: ModuleType | None = None  # for one of the project's own

    def build(self, sample: Sample | None = None, executor: Executor | None = None) -> Importer:
        """With those of the options `sample`, `executor` and `project` that the class takes."""
        with self.blamed():
            parameters = self.options()
            available = {"executor": executor, "project": self.project}
            options: dict[str, Any] = {name: value for name, value in available.items() if value and name in parameters}
            takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
            if "sample" in parameters or takes_any_keyword:
                options["sample"] = sample
            importer: Importer = self.kind(**options)
        return importer

    def options(self) -> Mapping[str, inspect.Parameter]:
        """The parameters of the class's constructor."""
        return inspect.signature(self.kind).parameters

    def code(self) -> "SourceFiles":
        """What a cluster's workers need of the project. An installed package must be installed there too."""
        from evh.execution.source_files import SourceFiles

        return SourceFiles() if self.file is None else SourceFiles.of(self.file, self.project.root)

    def records(self, importer: Importer, query: dict[str, Any]) -> Iterator[object]:
        """What the importer gives for a copy of the query, still unchecked."""
        with self.blamed():
            yield from importer.records(deepcopy(query))

    def files(self) -> list[Path]:
        """The source of the class and of those that it extends; for one defined by a package, all of that package."""
        modules = (inspect.getmodule(each) for each in self.kind.__mro__ if "records" in dir(each))
        paths = dict.fromkeys(Path(getattr(module, "__file__", None) or "") for module in modules)
        rest = [each for path in paths if path.name == "__init__.py" for each in sorted(path.parent.glob("*.py"))]
        return [path for path in dict.fromkeys([*paths, *rest]) if path.is_file()]

    def code_hash(self) -> str:
        """The hash of its source, which a capture records."""
        return sha256(b"".join(path.read_bytes() for path in self.files())).hexdigest()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a crash in the importer's code into a refusal that says where."""
        try:
            yield
        except EvhError:
            raise
        except (Exception, SystemExit) as error:
            cause = describe_failure(error, next(iter(self.files()), None))
            raise Refused(f"The importer {self.name} failed: {without_secrets(cause)}") from error


def find_importer(name: str, project: Project, base: Path = Path()) -> Plugin:
    """A built-in, NAME for data/importers/NAME.py, path.py:Class (from `base`), or an entry point."""
    file, _, attribute = name.rpartition(":") if ".py:" in name else (name, "", "")
    if file.endswith(".py"):
        path = base / os.path.expanduser(file)
        kind = _class_in(path, attribute)
        return Plugin(f"{project.relative(path)}:{attribute or kind.__name__}", kind, project, load_module(path))
    own = project.data / "importers"
    if is_name(name) and (own / f"{name}.py").is_file():
        if _targets(name).get(name, "").startswith("evh."):
            raise Refused(f"{own / name}.py has the name of a built-in importer.", "Rename the file.")
        return Plugin(name, _class_in(own / f"{name}.py", ""), project, load_module(own / f"{name}.py"))
    targets = _targets(name)
    if name not in targets:
        raise unknown("importer", name, [*targets, *sorted(path.stem for path in own.glob("*.py"))])
    module, _, attribute = targets[name].partition(":")
    try:
        return Plugin(name, getattr(import_module(module.strip()), attribute.partition("[")[0].strip()), project)
    except Exception as error:
        raise Refused(f"The importer {name} failed to load: {describe_failure(error)}") from error


def _targets(name: str) -> dict[str, str]:
    """Each importer's MODULE:CLASS. Listing entry points is slow, so it is skipped if `name` needs none."""
    if name in BUILT_IN:
        return BUILT_IN
    return {key: point.value for key, point in entry_points(GROUP).items()} | BUILT_IN


def _class_in(path: Path, name: str) -> type[Any]:
    module = load_module(path)
    classes = {key: each for key, each in vars(module).items() if isinstance(each, type) and hasattr(each, "records")}
    if name:
        if name not in classes:
            raise unknown("importer class", name, classes, str(path), "An importer has a method records(query).")
        return classes[name]
    own = {each for each in classes.values() if each.__module__ == module.__name__}
    own -= {parent for each in own for parent in each.__mro__[1:]}
    if not own:
        raise Refused(f"{path} has no importer.", "An importer is a class with a method records(query).")
    if len(own) > 1:
        raise Refused(f"{path} has several importers.", f"Name one, as in {path}:{min(each.__name__ for each in own)}")
    return own.pop()
