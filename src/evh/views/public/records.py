"""A capture and its records, less the text of those that are hidden items."""

from typing import Any

from evh.captures import Capture
from evh.datasets import made_from_capture
from evh.datasets.dataset import ancestors
from evh.datasets.fields import OUTCOME, Field
from evh.importers import Record
from evh.labels import LabelSet
from evh.project.hashing import hash_value
from evh.runs import Run
from evh.views.public.allowlist import Json, plain
from evh.views.public.traces import PublicTraces
from evh.views.public.what_is_hidden import NOTHING, PLACE, MaskedProject, Shown, is_telling


class PublicCapture:
    """One capture as it may be shown: a record that is a hidden item loses its text."""

    def __init__(self, project: MaskedProject, capture: Capture) -> None:
        self._project, self._capture, self._traces = project, capture, PublicTraces(project)
        self.datasets = made_from_capture(project, capture.name)
        # A record may have been scrubbed or edited since it became an item, so there its id counts too.
        self._by_id = bool(project.damaged) or any(map(project.hides, self.datasets)) or self._is_met_by_id()
        self._whole = self._feeds_hidden_text()

    def has_hidden(self) -> bool:
        if not self._project.hides_anything:
            return False
        records = self._capture.lines("records", Record)
        key = ("has hidden", self._project)
        return self._by_id or self._whole or self._capture.remember(key, lambda: any(map(self._is_hidden, records)))

    def summary(self) -> Json:
        return {**plain(self._capture, hidden=True), "datasets": self.datasets}

    def details(self) -> Json:
        """A query, a scrubber's command or an importer's account may name what was asked for."""
        hidden = self.has_hidden()
        counted = {"files": None, "late": len(self._capture.late), "datasets": self.datasets, "hidden": hidden}
        return {**plain(self._capture, hidden=hidden), **counted}

    def record(self, at: int, record: Record) -> Json:
        if (shown := self._shown(record)) is None:
            return {**plain(record, hidden=False), "hidden": False}
        return {
            **plain(record, hidden=True),
            "id": f"{PLACE}{at + 1}" if is_telling(record.id, hash_value(record.body)) else record.id,
            "fields": {name: each for name, each in record.fields.items() if _is_no_text(shown.get(name), each)},
            "outcome": {name: each for name, each in record.outcome.items() if _is_offered(shown, name, each)},
            "hidden": True,
        }

    def _is_hidden(self, record: Record) -> bool:
        return self._shown(record) is not None

    def _shown(self, record: Record) -> Shown | None:
        project = self._project
        if not project.hides_anything:
            return None
        if (shown := project.shown(hash_value(record.body))) is not None:
            return shown
        edited = record.id in project.ids and (
            self._by_id or (record.id, record.created_at, record.source) in project.origins
        )
        is_run = self._capture.importer == "journal"
        if self._whole or edited or project.overlaps.found(record.id, record.body, record.fields):
            return NOTHING
        return NOTHING if is_run and self._traces.hides(record) else None

    def _is_met_by_id(self) -> bool:
        """Hidden items took their labels or recorded answers from the records with their ids, whatever the bodies."""
        name, project = self._capture.name, self._project
        if not project.hides_anything:
            return False
        runs = (run for run in project.load_all(Run) if run.config.recording and name in run.config.recording.captures)
        answered = bool(project.unreadable(Run)) or any(project.has_hidden(run.dataset.name) for run in runs)
        return answered or self._gave_labels("capture")

    def _gave_labels(self, role: str) -> bool:
        """To a dataset that has hidden items. A damaged label set may have come from any capture."""
        project = self._project
        links = ((link, each.dataset.name) for each in project.load_all(LabelSet) for link in each.links(role))
        owners = [name for link, name in links if link.name == self._capture.name]
        damaged = {name.partition("/")[0] for name in project.unreadable(LabelSet)} & project.readable.keys()
        return any(map(project.has_hidden, [*owners, *damaged]))

    def _feeds_hidden_text(self) -> bool:
        """Its outcomes were joined to hidden items, or it holds their near twins; which records, no hash tells."""
        project = self._project
        by_name = (each.name for each in project.hidden if project.was_hidden_by_name(each))
        carried = [e for name in by_name for e in ancestors(name, project.readable, lambda each: {each.carries or ""})]
        origins = (each.made_from for each in (*project.hidden, *carried) if each.made_from)
        twins = (each.capture for each in origins if each.selection.get("dedup") == "text")
        return self._gave_labels("outcomes") or any(link and link.name == self._capture.name for link in twins)


def _is_offered(shown: Shown, outcome: str, value: Any) -> bool:
    field = shown.get(OUTCOME + outcome)
    return bool(field and field.offers(value))


def _is_no_text(field: Field | None, value: Any) -> bool:
    """A record of another capture need not have the types that the dataset found."""
    return field is not None and (field.offers(value) or type(value) in (bool, int, float))
