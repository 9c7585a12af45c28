"""Checking everything in a project against its hash, and every link between its parts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from evh.captures import Capture, check_capture
from evh.captures.manifest import ScrubNote
from evh.datasets import Dataset
from evh.datasets.hiding import Hiding
from evh.datasets.picks import read_picks
from evh.datasets.scorecard_versions import ScorecardVersion
from evh.labels import LabelSet, Reference
from evh.labels.draws import LabelDraw
from evh.labels.sets import Label
from evh.project import EvhError, Project, ProjectLike, Refused
from evh.project.folder import MARKER
from evh.project.hashing import hash_file, hash_value
from evh.project.manifests import Link, Manifest
from evh.project.progress import progress
from evh.project.sampling import DRAWN, DrawnRow
from evh.project.versions import heads, load_versions
from evh.runs import Run, Scoring
from evh.runs.deploying import Promotion
from evh.runs.run import STARTED
from evh.scoring import Output

NAMED_FAULTS = 50  # in one stored


class Fault(msgspec.Struct):
    """One thing that is wrong, and the stored thing that has it."""

    kind: str
    name: str
    problem: str


class Fork(msgspec.Struct):
    """Versions that two git branches each added. It is no fault, and the next version ends it."""

    kind: str
    versions: list[str]  # oldest first


class Report(msgspec.Struct):
    """What `validate` found. `checked` counts the stored things of each kind."""

    ok: bool
    checked: dict[str, int]
    faults: list[Fault]
    forks: list[Fork]


def validate(*, project: ProjectLike = None) -> Report:
    """Check everything in a project against its hash, and every link between its parts. Nothing is written.

    Args:
        project: The project's folder. By default, the nearest one.

    Returns:
        Every fault, and every fork that a git merge left.

    Raises:
        Refused: The folder is not a project.
    """
    project = Project.find(project)
    if not (project.root / MARKER).is_file():
        raise Refused(f"There is no project at {project.root}.", "Give --project a folder that has evh.toml.")
    checks = _Checks(project)
    names = {kind: project.names(kind) for kind in checks.by_kind}
    faults = _collect("project", MARKER, checks.folder) + _collect("picks", "data/picks", checks.picks)
    with progress("Validating", sum(map(len, names.values()))) as task:
        for kind in names:
            for name in names[kind]:
                faults += _collect(kind.NOUN, name, checks.stored, kind, name)
                task.done += 1
    return Report(
        not faults, {kind.NOUN: len(found) for kind, found in names.items() if found}, faults, _forks(project, names)
    )


def _forks(project: Project, names: dict[type[Manifest], list[str]]) -> list[Fork]:
    """Scorings are left out: the scorecard chooses among them, not their order."""
    forks = []
    for kind in (ScorecardVersion, Reference, Promotion):
        prefixes = {name[: name.rfind("/") + 1] for name in names[kind]}
        for prefix in sorted(prefixes):
            with suppress(EvhError, OSError):  # A damaged version is named as a fault.
                versions = [head.name for head in heads(load_versions(project, kind, prefix))]
                if len(versions) > 1:
                    forks.append(Fork(kind.NOUN, versions))
    return forks


def _collect(kind: str, name: str, check: Callable[..., Iterator[str]], *arguments: Any) -> list[Fault]:
    problems: list[str] = []
    try:
        problems.extend(check(*arguments))
    except (EvhError, OSError) as error:
        problems.append(error.message.rstrip(".") if isinstance(error, EvhError) else str(error))
    if (more := len(problems) - NAMED_FAULTS) > 0:
        problems[NAMED_FAULTS:] = [f"and {more:,} more faults"]
    return [Fault(kind, name, problem) for problem in problems]


class _Checks:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._last_dataset: Dataset | None = None
        self.by_kind: dict[type[Manifest], Callable[[Any], Iterator[str]]] = {
            Capture: self._capture,
            ScrubNote: lambda _: iter(()),  # It is of use above all where its capture is missing.
            Dataset: self._dataset,
            Hiding: self._hiding,
            LabelDraw: lambda draw: self._link(Dataset, draw.dataset),
            LabelSet: self._label_set,
            Reference: self._reference,
            ScorecardVersion: self._scorecard,
            Run: self._run,
            Scoring: self._scoring,
            Promotion: lambda promotion: self._link(Run, promotion.run),
        }

    def folder(self) -> Iterator[str]:
        self._project.settings()
        for kind in (Capture, Dataset, LabelSet, Reference, Run):
            for folder in sorted((self._project.data / kind.FOLDER).glob("/".join("*" * kind.DEPTH))):
                stopped = (folder / STARTED).exists()
                if not stopped and not (folder / kind.FILE).exists() and any(folder.glob("*.jsonl")):
                    yield f"{self._project.relative(folder)} has data but no {kind.FILE}"

    def stored(self, kind: type[Manifest], name: str) -> Iterator[str]:
        found = self._project.load(kind, name)
        if found.name != name:
            yield f"its folder was renamed: {kind.FILE} calls it {found.name!r}"
        checked_by_line = ("records", "index") if kind is Capture else ()
        for part in (part for role, parts in found.files.items() if role not in checked_by_line for part in parts):
            if not (found.folder / part.file).is_file():
                yield f"{part.file} is missing"
                return
            if hash_file(found.folder / part.file) != part.sha256:
                yield f"{part.file} does not match its hash"
        yield from self.by_kind[kind](found)

    def picks(self) -> Iterator[str]:
        for pick in sorted(read_picks(self._project), key=lambda each: each.dataset):
            dataset = self._load_dataset(pick.dataset)
            if dataset is None or dataset.hash_of(pick.id) != pick.sha256:
                yield f"the picked item {pick.id!r} is not in the dataset {pick.dataset!r}, or has changed"

    def _link(self, kind: type[Manifest], link: Link | None) -> Iterator[str]:
        if link is None:
            return
        if not self._project.has(kind, link.name):
            yield f"its {kind.NOUN} {link.name!r} is missing"
        elif not self._project.load(kind, link.name).answers_to(link.hash):
            yield f"its {kind.NOUN} {link.name!r} is not the one that it was made from"

    def _load_dataset(self, name: str) -> Dataset | None:
        if self._last_dataset is None or self._last_dataset.name != name:
            self._last_dataset = self._project.load(Dataset, name) if self._project.has(Dataset, name) else None
        return self._last_dataset

    def _capture(self, capture: Capture) -> Iterator[str]:
        yield from self._link(Capture, capture.continues)
        yield from check_capture(capture)

    def _dataset(self, dataset: Dataset) -> Iterator[str]:
        origin = dataset.made_from
        yield from self._link(Capture, origin.capture if origin else None)
        yield from self._link(Dataset, origin.dataset if origin else None)
        yield from self._link(Dataset, dataset.lineage.parent if dataset.lineage else None)
        additions = dataset.extended_from.additions if dataset.extended_from else []
        for name in sorted({each.dataset for each in additions}):
            if not self._project.has(Dataset, name):
                yield f"the dataset {name!r}, from which it took picks, is missing"
        for item in dataset:
            if hash_value(item.body) != item.sha256:
                yield f"the item {item.id!r} does not match its hash"

    def _hiding(self, hiding: Hiding) -> Iterator[str]:
        if not self._project.has(Dataset, hiding.dataset):
            yield f"its dataset {hiding.dataset!r} is missing"

    def _label_set(self, labels: LabelSet) -> Iterator[str]:
        yield from self._link(Dataset, labels.dataset)
        for role, kind in (("capture", Capture), ("outcomes", Capture), ("run", Run)):
            for link in labels.links(role):
                yield from self._link(kind, link)
        if dataset := self._load_dataset(labels.dataset.name):
            for row in labels.lines(DRAWN, DrawnRow):
                if row.id not in dataset.positions:
                    yield f"it drew {row.id!r}, which is not in its dataset"
            for label in labels.lines("labels", Label):
                if dataset.hash_of(label.id) != label.sha256:
                    yield f"it labels {label.id!r}, which is not in its dataset or has changed"

    def _reference(self, reference: Reference) -> Iterator[str]:
        yield from self._link(Dataset, reference.dataset)
        for link in reference.labels:
            yield from self._link(LabelSet, link)

    def _scorecard(self, scorecard: ScorecardVersion) -> Iterator[str]:
        if scorecard.is_waiting(self._project):
            return
        yield from self._link(Dataset, scorecard.dataset)
        for name in scorecard.labels:
            if not self._project.has(LabelSet, name):
                yield f"its label set {name!r} is missing"

    def _run(self, run: Run) -> Iterator[str]:
        yield from self._link(Dataset, run.dataset)
        for name, digest in run.config.recording.captures.items() if run.config.recording else ():
            yield from self._link(Capture, Link(name, digest) if digest else None)
        if dataset := self._load_dataset(run.dataset.name):
            for output in run.lines("outputs", Output):
                if output.id not in dataset.positions:
                    yield f"it has an output for {output.id!r}, which is not in its dataset"

    def _scoring(self, scoring: Scoring) -> Iterator[str]:
        yield from self._link(Run, scoring.run)
        if scoring.labels and "," not in scoring.labels.name:
            yield from self._link(LabelSet, scoring.labels)
        elif scoring.labels:
            sets = [self._project.load(LabelSet, name) for name in scoring.labels.name.split(",")]
            if hash_value([each.hash for each in sets]) != scoring.labels.hash:
                yield f"its label sets {scoring.labels.name!r} are not the ones that it was scored with"
