"""Matching a dataset's items with their records, in one capture or in each that they came from."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from evh.captures import Capture
from evh.captures.chain import require_scrubbed
from evh.datasets.dataset import Dataset, origin_captures
from evh.importers.record import Record
from evh.project import Project, Refused
from evh.project.errors import listed
from evh.project.progress import note, progress


class MatchedRecords(NamedTuple):
    """A batch of one capture's records, with their items' positions."""

    capture: Capture
    positions: Sequence[int]
    records: Sequence[Record]


class _RecordWithoutBody(Record, frozen=True, rename={"body": "-"}):
    """Decodes faster: the body's key is passed over."""

    body: Any = None


def find_captures(project: Project, capture: Capture | str | None, dataset: Dataset | None = None) -> list[Capture]:
    """A capture by name. With no name, those that the items of `dataset` came from, else the project's only one.

    Raises:
        Refused: It is not clear which is meant, or one continues a scrubbed capture and is not scrubbed itself.
    """
    captures = _load_captures(project, capture, dataset)
    require_scrubbed(project, captures)
    return captures


def _load_captures(project: Project, capture: Capture | str | None, dataset: Dataset | None) -> list[Capture]:
    if capture is not None:
        return [capture if isinstance(capture, Capture) else project.load(Capture, capture)]
    names = list(filter(None, dict.fromkeys(origin_captures(project, dataset)))) if dataset else []
    if not names:
        names = project.names(Capture)
        if len(names) != 1:
            raise Refused("Say which capture to read.", f"Captures: {listed(names) or 'none yet; see `evh capture`'}.")
    note(f"Using {_the_captures(names)}.")
    return [project.load(Capture, name) for name in names]


def named(captures: Sequence[Capture]) -> str:
    """These captures, as a message names them."""
    return _the_captures([repr(each.name) for each in captures])


def _the_captures(names: list[str]) -> str:
    noun = "captures" if len(names) > 1 else "capture"
    return f"the {noun} {listed(names)}"


def records_in(captures: Sequence[Capture]) -> Iterator[Record]:
    """Every record of these captures, in order."""
    return (record for capture in captures for record in capture.lines("records", Record))


def match_records(
    project: Project, dataset: Dataset, captures: Sequence[Capture], *, bodies: bool, own: bool = False
) -> Iterator[MatchedRecords]:
    """The records whose ids a dataset holds.

    Sources may share ids. So among several captures, or with `own`, an item matches only the one that it came from.
    """
    origins = origin_captures(project, dataset) if own or len(captures) > 1 else []
    if len(captures) == 1 and len(set(origins)) == 1:
        origins = []
    for capture in captures:
        ids, start = dataset.keys.ids, 0
        with progress(f"Reading {capture.name}", capture.kept) as task:
            for records in capture.batches("records", Record if bodies else _RecordWithoutBody):
                end = start + len(records)
                in_step = not origins and [record.id for record in records] == ids[start:end]
                if in_step:  # A dataset of a whole capture needs no table of positions.
                    yield MatchedRecords(capture, range(start, end), records)
                else:
                    yield _matched_by_id(dataset, capture, records, origins)
                task.done = start = end


def _matched_by_id(
    dataset: Dataset, capture: Capture, records: list[Record], origins: list[str | None]
) -> MatchedRecords:
    positions = dataset.positions
    matched = [record for record in records if record.id in positions]
    if origins:
        matched = [record for record in matched if origins[positions[record.id]] == capture.name]
    return MatchedRecords(capture, [positions[record.id] for record in matched], matched)
