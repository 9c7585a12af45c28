"""Reading the texts that the first rule hides, for the second to search for."""

from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, NamedTuple

from evh.datasets import Item
from evh.datasets.dataset import Body
from evh.datasets.fields import OUTCOME
from evh.datasets.picks import read_picks
from evh.importers import Record
from evh.labels.sets import Label
from evh.project import Project
from evh.project.manifests import Manifest
from evh.runs import Scoring
from evh.runs.stored_scores import StoredScores
from evh.scoring import Output
from evh.views.public.net import Net, long_texts, texts_in
from evh.views.public.origin import Origin
from evh.views.public.record_links import recorded_from
from evh.views.public.text_search import normalized

_SHAPES: dict[str, Any] = {"bodies": Body, "records": Record, "items": Item, "labels": Label, "outputs": Output}


class Lines(NamedTuple):
    """The lines of one stored file that have these ids. A manifest holds its files' hashes, so equal ones are alike."""

    holder: Manifest
    role: str
    ids: Collection[str]

    def batches(self) -> Iterator[list[Any]]:
        """Read them."""
        for batch in self.holder.batches(self.role, _SHAPES[self.role]) if self.ids else ():
            yield [line for line in batch if line.id in self.ids]


class NetCache:
    """Keeps the last net, as most changes to a project leave its hidden text as it was."""

    def __init__(self) -> None:
        self._made_from: object = None
        self._net = Net([])

    def net_of(self, project: Project, origin: Origin, visible: Collection[str]) -> Net:
        """The net for all that is hidden, or that a scrub took out. The fields in `visible` are not hidden."""
        files = [lines for lines in _hidden_lines(project, origin) if lines.ids]
        notes = [pick.note for pick in read_picks(project) if pick.sha256 in origin.hashes]
        old_bodies, old_lines = _scrubbed_away(origin)
        made_from = (files, set(visible), notes, old_bodies, old_lines)
        if made_from != self._made_from:
            values = chain.from_iterable(_values(lines, visible) for lines in files)
            self._net = Net(chain(_bodies(origin), [old_bodies]), chain(values, [notes, old_lines]))
            self._made_from = made_from
        return self._net


def hidden_bodies(origin: Origin) -> Iterator[list[Any]]:
    """The hidden bodies in batches, and those that a scrub has changed, as they were."""
    return chain(_bodies(origin), [_scrubbed_away(origin)[0]])


def _bodies(origin: Origin) -> Iterator[list[Any]]:
    for name, ids in origin.same_bodies.items():
        for batch in Lines(origin.datasets[name], "bodies", ids).batches():
            yield [line.body for line in batch]


def _hidden_lines(project: Project, origin: Origin) -> Iterator[Lines]:
    """Where the hidden rows and their records are stored. What was copied from a record is read there."""
    links = origin.links
    for name in sorted(origin.records.keys() & links.captures):
        yield Lines(links.captures[name], "records", origin.records[name])
    for name, ids in origin.same_bodies.items():
        if not ids:
            continue
        dataset = origin.datasets[name]
        copied = (linked for link, linked in links.of_items(dataset).items() if links.are_intact([link]))
        yield Lines(dataset, "bodies", ids)
        yield Lines(dataset, "items", ids.difference(*copied))
        for label_set in links.label_sets[name]:
            if not links.are_intact(label_set.links("capture")) or label_set.links("outcomes"):
                yield Lines(label_set, "labels", ids)
        for run in links.runs[name]:
            if not links.are_intact(recorded_from(run)):
                yield Lines(run, "outputs", ids)
            for scoring in project.names(Scoring, f"{run.name}/"):
                yield Lines(project.load(Scoring, scoring), "scores", ids)


def _values(lines: Lines, visible: Collection[str]) -> Iterator[list[Any]]:
    """What some lines hold, in batches. An item's body is read apart."""
    if isinstance(lines.holder, Scoring):
        for judge in lines.holder.judges:
            scores = StoredScores(lines.holder, judge)
            yield [score.reason for score in scores if score.id in lines.ids and not score.fault]
        return
    for batch in () if lines.role == "bodies" else lines.batches():
        if lines.role in ("records", "items"):
            yield [value for row in batch for field, value in row.fields.items() if field not in visible]
        if lines.role == "records":
            yield [record.body for record in batch]
            yield [record.labels for record in batch if record.labels]
            yield [value for record in batch for key, value in record.outcome.items() if OUTCOME + key not in visible]
        elif lines.role == "labels":
            yield [value for label in batch for value in (*label.accepts, label.note)]
        elif lines.role == "outputs":
            yield [value for out in batch for value in (out.output, out.context, out.history, out.tool_calls)]


def _scrubbed_away(origin: Origin) -> tuple[list[Any], list[str]]:
    """The bodies, and the long lines, that items still hold and that a scrub has taken out of their records."""
    bodies: list[Any] = []
    lines: list[str] = []
    for dataset in origin.datasets.values():
        link = dataset.made_from.capture if dataset.made_from else None
        if link is None or not (ids := origin.links.scrubbed_since(link)):
            continue
        batches = Lines(origin.links.captures[link.name], "records", ids).batches()
        records = {record.id: record for record in chain.from_iterable(batches)}
        for item in (each for each in dataset if each.id in ids):
            record = records[item.id]
            remaining = b"\0".join(normalized(texts_in([record.body, record.fields, record.labels])))
            old = long_texts([item.body, item.fields], by_line=True)
            lines += [line for line, text in zip(old, normalized(old), strict=True) if text not in remaining]
            if item.body != record.body:
                bodies.append(item.body)
    return bodies, lines
