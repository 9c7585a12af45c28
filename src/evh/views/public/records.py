"""A capture and its records, less hidden text."""

from collections.abc import Sequence
from typing import Any

from evh.captures import Capture
from evh.datasets import made_from_capture
from evh.datasets.fields import OUTCOME, Field
from evh.importers import Record
from evh.project.hashing import hash_value
from evh.views.public.allowlist import Json
from evh.views.public.masked_project import MaskedProject
from evh.views.public.net import WITHHELD
from evh.views.public.origin import Origin


class PublicCapture:
    """One capture as it may be shown."""

    def __init__(self, project: MaskedProject, capture: Capture) -> None:
        self._project, self._capture = project, capture
        self.datasets = made_from_capture(project, capture.name)

    def summary(self) -> Json:
        """Its entry in the list of captures."""
        return {**self._project.public(self._capture, hidden=True), "datasets": self.datasets}

    def details(self) -> Json:
        """How it was made. A query or an importer's account may name a hidden record, and a scrubber what it took."""
        hidden = self._has_hidden()
        shown: Json = self._project.public(self._capture, hidden=hidden)
        scrubs = [{"command": WITHHELD, "changed": scrub.changed} for scrub in self._capture.scrubs]
        counted = {"files": None, "late": len(self._capture.late), "supersedes": None, "scrubs": scrubs}
        return shown | counted | {"datasets": self.datasets, "hidden": hidden}

    def records(self, places: Sequence[int], records: Sequence[Record]) -> list[Json]:
        """Some of its records, which lie at these places."""
        project, flags = self._project, list(map(self.is_hidden, records))
        shown = iter(project.public([record for record, hidden in zip(records, flags, strict=True) if not hidden]))
        ids = [record.id for record in records]
        if project.hides_anything:
            ids = project.public_ids(places, ids, [record.body for record in records], flags)
        return [
            (self._masked(record) if hidden else next(shown)) | {"id": record_id, "hidden": hidden}
            for record, record_id, hidden in zip(records, ids, flags, strict=True)
        ]

    def is_hidden(self, record: Record) -> bool:
        """Whether a record is a hidden row's source, or is an agent's run that is hidden."""
        return self._project.hides_anything and self._project.guarded(lambda e: self._is_hidden(e, record)) is not False

    def _is_hidden(self, origin: Origin, record: Record) -> bool:
        if origin.hides_record(self._capture.name, record):
            return True
        return self._capture.importer == "journal" and self._project.hides_run(lambda traces: traces.hides_row(record))

    def _has_hidden(self) -> bool:
        if not self._project.hides_anything:
            return False
        records = self._capture.lines("records", Record)
        return self._capture.remember(("has hidden", self._project), lambda: any(map(self.is_hidden, records)))

    def _masked(self, record: Record) -> Json:
        """Only a hidden item's own body says that its dataset's types fit this record's fields."""
        is_item = self._project.guarded(lambda origin: hash_value(record.body) in origin.hashes)
        visible = self._project.visible_fields if is_item else {}
        return {
            **self._project.public(record, hidden=True),
            "fields": {name: each for name, each in record.fields.items() if _is_no_text(visible.get(name), each)},
            "outcome": {key: each for key, each in record.outcome.items() if _offers(visible.get(OUTCOME + key), each)},
        }


def _offers(field: Field | None, value: Any) -> bool:
    return field is not None and field.offers(value)


def _is_no_text(field: Field | None, value: Any) -> bool:
    return _offers(field, value) or (field is not None and type(value) in (bool, int, float))
