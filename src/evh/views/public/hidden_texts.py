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
from evh.views.public.record_links import recorded_from
from evh.views.public.text_search import normalized


def net_of(project: Project, origin: Origin, visible: Collection[str]) -> Net:
    """The net for all that is hidden, and for all that a scrub took out. The fields in `visible` are not hidden."""
    old_bodies, old_lines = _scrubbed_away(origin)
    others = chain(_other_values(project, origin, visible), [old_lines])
    return Net(chain(hidden_bodies(origin), [old_bodies]), others)


def hidden_bodies(origin: Origin) -> Iterator[list[Any]]:
    """The hidden bodies, in batches."""
    for name, ids in origin.same_bodies.items():
        for lines in _lines(origin.datasets[name], "bodies", Body, ids):
            yield [line.body for line in lines]


def _other_values(project: Project, origin: Origin, visible: Collection[str]) -> Iterator[list[Any]]:
    """All else that the hidden rows and their records hold, in batches. What was copied from a record is read there."""
    captures, is_intact = origin.links.captures, origin.links.are_intact
    for name in origin.records.keys() & captures:
        for records in _lines(captures[name], "records", Record, origin.records[name]):
            yield [record.body for record in records]
            yield [record.labels for record in records if record.labels]
            yield [value for record in records for field, value in record.fields.items() if field not in visible]
            yield [value for record in records for key, value in record.outcome.items() if OUTCOME + key not in visible]
    for name, ids in origin.same_bodies.items():
        dataset = origin.datasets[name]
        records_read = (linked for link, linked in origin.links.of_items(dataset).items() if is_intact([link]))
        for items in _lines(dataset, "items", Item, ids.difference(*records_read)):
            yield [value for item in items for field, value in item.fields.items() if field not in visible]
        for label_set in origin.links.label_sets[name]:
            is_copy = is_intact(label_set.links("capture")) and not label_set.links("outcomes")
            for labels in _lines(label_set, "labels", Label, () if is_copy else ids):
                yield [value for label in labels for value in (*label.accepts, label.note)]
        for run in origin.links.runs[name] if ids else ():
            for outputs in _lines(run, "outputs", Output, () if is_intact(recorded_from(run)) else ids):
                yield [value for out in outputs for value in (out.output, out.context, out.history, out.tool_calls)]
                yield [out.reasoning for out in outputs if out.reasoning]
            yield from _judges_reasons(project, run.name, ids)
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
