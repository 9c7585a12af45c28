"""Which records each dataset's rows were made from, by the links that its items, labels and recorded runs store."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from evh.captures import Capture
from evh.captures.manifest import ScrubbedRecord
from evh.datasets import Dataset
from evh.labels import LabelSet
from evh.project import Project
from evh.project.files import Identified
from evh.project.manifests import Link
from evh.runs import Run


class RecordLinks:
    """A row takes its item, label or recorded answer from the record that has its id."""

    def __init__(self, project: Project, datasets: dict[str, Dataset]) -> None:
        self._datasets = datasets
        self.captures = {each.name: each for each in project.load_all(Capture)}
        self._current = {each.link() for each in self.captures.values()}
        self.label_sets, self.runs = defaultdict[str, list[LabelSet]](list), defaultdict[str, list[Run]](list)
        for label_set in project.load_all(LabelSet):
            self.label_sets[label_set.dataset.name].append(label_set)
        for run in project.load_all(Run):
            self.runs[run.dataset.name].append(run)
        self._items: dict[str, dict[Link, set[str]]] = {}

    def of(self, dataset: Dataset) -> Iterator[tuple[Link, set[str]]]:
        """Each capture, as it was when it was read, with the ids of the rows that took something from it."""
        items = self.of_items(dataset)
        yield from items.items()
        own = {link.name: ids for link, ids in items.items()}
        for links in self._read_by_id(dataset):
            for link in links:  # Among several captures, a row is matched only in the one that it came from.
                yield link, own.get(link.name, set()) if len(links) > 1 else ids_of(dataset)

    def joined(self, dataset: Dataset) -> list[Link]:
        """The captures of outcomes that were joined to its rows. Which record went to which row is not stored."""
        return [link for label_set in self.label_sets[dataset.name] for link in label_set.links("outcomes")]

    def are_intact(self, links: Collection[Link]) -> bool:
        """Whether there are such captures, and each is still here as it was."""
        return bool(links) and all(each in self._current for each in links)

    def holds_agent_runs(self, dataset: Dataset) -> bool:
        """Whether any of its items came from the importer `journal`."""
        captures = (self.captures.get(link.name) for link in self.of_items(dataset))
        return any(capture.importer == "journal" if capture else "setting" in dataset.fields for capture in captures)

    @cached_property
    def all(self) -> set[Link]:
        """Every capture that a dataset, a label set or a run has read, as it was then. This reads no items."""
        found = set[Link]()
        for dataset in self._datasets.values():
            found.update(self.joined(dataset), *self._read_by_id(dataset))
            if dataset.made_from and dataset.made_from.capture:
                found.add(dataset.made_from.capture)
        return found

    def scrubbed_since(self, link: Link) -> set[str]:
        """The ids of the records that a scrub has changed since a capture was as `link` says."""
        capture = self.captures.get(link.name)
        if capture is None or link.hash == capture.hash or not any(scrub.changed for scrub in capture.scrubs):
            return set()
        return capture.remember(("scrubbed since", link.hash), lambda: _scrubbed_since(capture, link.hash))

    def _read_by_id(self, dataset: Dataset) -> set[tuple[Link, ...]]:
        found = {tuple(label_set.links("capture")) for label_set in self.label_sets[dataset.name]}
        return found | set(map(recorded_from, self.runs[dataset.name]))

    def of_items(self, dataset: Dataset) -> dict[Link, set[str]]:
        """The same as `of`, for its items alone, through any splits, extensions and additions."""
        if dataset.name in self._items:
            return self._items[dataset.name]
        found = self._items[dataset.name] = defaultdict[Link, set[str]](set)
        copied = defaultdict[str | None, set[str]](set)  # by the dataset that they were copied from
        carried = ids_of(dataset)
        if dataset.made_from and dataset.made_from.capture:
            carried = set(dataset.keys.ids[: dataset.made_from.carried])
            found[dataset.made_from.capture] = ids_of(dataset) - carried if carried else ids_of(dataset)
        for addition in dataset.extended_from.additions if dataset.extended_from else ():
            copied[addition.dataset].add(addition.id)
        copied[dataset.carries] |= carried.difference(*copied.values())
        for name, ids in copied.items():
            for link, theirs in self.of_items(self._datasets[name]).items() if name in self._datasets else ():
                found[link] = found[link] | (ids & theirs)
        return found


def recorded_from(run: Run) -> tuple[Link, ...]:
    """The captures that a run took its answers from. One that called its arm has none."""
    captures = run.config.recording.captures if run.config.recording else {}
    return tuple(Link(name, digest or "") for name, digest in captures.items())


def ids_of(dataset: Dataset) -> set[str]:
    """Its items' ids. The set is shared, so it must not be changed."""
    return dataset.remember("ids", lambda: set(dataset.keys.ids))


def _scrubbed_since(capture: Capture, digest: str) -> set[str]:
    history, changed = capture.supersedes, list(capture.lines("scrubbed", ScrubbedRecord))
    since = history[history.index(digest) :] if digest in history else history
    # Format 1 stored how many records a scrub changed, and not which.
    later_scrubs = capture.scrubs[-len(since) :]
    ids = [each.id for each in changed if each.before in since]
    if len(ids) < sum(scrub.changed for scrub in later_scrubs):
        return {record.id for record in capture.lines("records", Identified)}
    return set(ids)
