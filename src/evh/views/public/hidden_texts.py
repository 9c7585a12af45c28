"""Reading the texts that the first rule hides, for the second to search for."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from evh.datasets import Item
from evh.datasets.dataset import Body
from evh.datasets.fields import OUTCOME
from evh.datasets.picks import read_picks
from evh.importers import Record
from evh.labels.sets import Label
from evh.project import Project
from evh.project.manifests import Link, Manifest
from evh.runs import Scoring
from evh.runs.stored_scores import StoredScores
from evh.scoring import Output
from evh.views.public.net import Net, long_texts, texts_in
from evh.views.public.origin import Origin
from evh.views.public.text_search import normalized


def net_of(project: Project, origin: Origin, visible: Collection[str]) -> Net:
    """The net for all that is hidden, and for all that a scrub took out. The fields in `visible` are not hidden."""
    old_bodies, old_lines = _scrubbed_away(origin)
    values = chain(hidden_bodies(origin), _other_values(project, origin, visible))
    lines = (long_texts(batch, by_line=True) for batch in values)
    return Net(chain(hidden_bodies(origin), [old_bodies]), chain(lines, [old_lines]))


def hidden_bodies(origin: Origin) -> Iterator[list[Any]]:
    """The hidden bodies, in batches."""
    for name, ids in origin.same_bodies.items():
        for lines in _lines(origin.datasets[name], "bodies", Body, ids):
            yield [line.body for line in lines]


def _other_values(project: Project, origin: Origin, visible: Collection[str]) -> Iterator[list[Any]]:
    """All else that the hidden rows and their records hold, in batches."""
    for name, ids in origin.same_bodies.items():
        for items in _lines(origin.datasets[name], "items", Item, ids):
            yield [value for item in items for field, value in item.fields.items() if field not in visible]
        for label_set in origin.links.label_sets[name]:
            for labels in _lines(label_set, "labels", Label, ids):
                yield [value for label in labels for value in (*label.accepts, label.note)]
        for run in origin.links.runs[name] if ids else ():
            for outputs in _lines(run, "outputs", Output, ids):
                yield [
                    value for each in outputs for value in (each.output, each.context, each.history, each.tool_calls)
                ]
            yield from _judges_reasons(project, run.name, ids)
    for name in origin.records.keys() & origin.links.captures:
        for records in _lines(origin.links.captures[name], "records", Record, origin.records[name]):
            yield [record.body for record in records]
            yield [value for record in records for field, value in record.fields.items() if field not in visible]
            yield [value for record in records for key, value in record.outcome.items() if OUTCOME + key not in visible]
    yield [pick.note for pick in read_picks(project) if pick.sha256 in origin.hashes]


def _scrubbed_away(origin: Origin) -> tuple[list[Any], list[str]]:
    """The bodies, and the long lines, that items still hold and that a scrub has taken out of their records."""
    bodies: list[Any] = []
    lines: list[str] = []
    records: dict[tuple[str, str], Record] = {}
    for capture in origin.links.captures.values() if origin.has_scrubbed_rows else ():
        for batch in _lines(capture, "records", Record, origin.links.scrubbed_since(Link(capture.name, ""))):
            records |= {(capture.name, record.id): record for record in batch}
    for dataset in origin.datasets.values() if records else ():
        link = dataset.made_from.capture if dataset.made_from else None
        if link is None or not (ids := origin.links.scrubbed_since(link)):
            continue
        for item in (each for each in dataset if each.id in ids):
            record = records[link.name, item.id]
            remaining = b"\0".join(normalized(texts_in([record.body, record.fields, record.labels])))
            old = long_texts([item.body, item.fields], by_line=True)
            lines += [line for line, text in zip(old, normalized(old), strict=True) if text not in remaining]
            if item.body != record.body:
                bodies.append(item.body)
    return bodies, lines


def _judges_reasons(project: Project, run: str, ids: set[str]) -> Iterator[list[Any]]:
    for scoring in (project.load(Scoring, name) for name in project.names(Scoring, f"{run}/")):
        for judge in scoring.judges:
            yield [score.reason for score in StoredScores(scoring, judge) if score.id in ids and not score.fault]


def _lines(holder: Manifest, role: str, shape: Any, ids: Collection[str]) -> Iterator[list[Any]]:
    for batch in holder.batches(role, shape) if ids else ():
        yield [line for line in batch if line.id in ids]
