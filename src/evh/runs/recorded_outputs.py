"""The arm that is what production already answered. Nothing is called."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evh.captures import Capture
from evh.datasets.filters import record_reader, require_path
from evh.datasets.source_records import match_records, named, records_in
from evh.importers.record import Record
from evh.messages import Reply, read_reply, stored_calls
from evh.project import Refused
from evh.project.errors import listed
from evh.project.values import MISSING, as_number, folded_key, is_blank, lookup
from evh.runs.arms.base import as_json
from evh.runs.config import Recording
from evh.runs.plan import Plan
from evh.scoring import Output

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), 0.0),
}
_CONVENTIONAL = frozenset(("cost", "latency", "model", "tool_calls"))  # as the trace importers name them


def read_outputs(plans: Sequence[Plan], captures: Sequence[Capture]) -> list[list[Output]]:
    """Each plan's outputs, in the dataset's order. All the arms are read in one pass over the captures."""
    project, dataset = plans[0].project, plans[0].dataset
    readers = [_Reader(plan, captures) for plan in plans]
    found: list[list[Output]] = [[] for _ in plans]
    met: list[int] = []
    for _, positions, records in match_records(
        project, dataset, captures, bodies=any(each.needs_bodies for each in readers)
    ):
        met += positions
        for reader, outputs in zip(readers, found, strict=True):
            outputs += reader.read(records)
    if len(met) < dataset.items:
        missing = [dataset.keys.ids[at] for at in sorted(set(range(dataset.items)) - set(met))]
        raise Refused(
            f"In {named(captures)} there is no record for {len(missing):,} of the items in {dataset.name!r}: "
            f"{listed(missing)}.",
            "Use a capture that holds them all, such as one over a wider window.",
        )
    if met != sorted(met):
        for outputs in found:
            outputs.sort(key=lambda output: dataset.positions[output.id])
    return found


class _Reader:
    def __init__(self, plan: Plan, captures: Sequence[Capture]) -> None:
        assert plan.config.recording is not None
        self._recording: Recording = plan.config.recording
        self._adapter = plan.adapter
        field, self._trials = self._recording.field, self._recording.trials
        self._output: Callable[[Record], Any] = record_reader(field) if field else self._ask_adapter
        if not field and not (plan.adapter and plan.adapter.has("recorded_output")):
            if not self._recording.score_field:
                raise Refused(
                    "Nothing says where in a record its output is.",
                    "Give --field, or --like a config whose adapter has recorded_output(record).",
                )
            self._output = lambda _: None
        self.needs_bodies = not field or field.startswith("body")
        figures = {name: getattr(self._recording, f"{name}_field") for name in ("score", "cost", "latency")}
        self._figures = [(name, path, record_reader(path)) for name, path in figures.items() if path]
        for path in filter(None, [field, *figures.values()]):
            require_path(path, lambda: self._rows(records_in(captures)), named(captures))

    def _rows(self, records: Iterator[Record]) -> Iterator[Record]:
        return (row for record in records for _, row in self._trials_of(record)) if self._trials else records

    def _trials_of(self, record: Record) -> list[tuple[int, Record]]:
        trials = lookup(record.fields, self._trials or "")
        return [(each["repeat"], Record(record.id, record.body, each["row"])) for each in trials or ()]

    def read(self, records: Sequence[Record]) -> list[Output]:
        if self._trials:
            return [self._one(row, repeat) for record in records for repeat, row in self._trials_of(record)]
        return list(map(self._one, records))

    def _one(self, record: Record, repeat: int = 0) -> Output:
        answer = self._output(record)
        output = Output(record.id, answer, "ok", repeat)
        if is_blank(answer):
            output.output = None if answer is MISSING else answer
            output.status = "ok" if self._recording.score_field else "empty"
        if not self._recording.shares_records and not _CONVENTIONAL.isdisjoint(record.fields):
            _add_conventional(output, record.fields)
        if reply := _failed_batch_line(record) if is_blank(answer) else read_reply(answer):
            _take_reply(output, reply)
        for name, path, read in self._figures:
            if not is_blank(value := read(record)):
                try:
                    verdict = _VERDICTS.get(folded_key(value)) if name == "score" else None
                    setattr(output, name, as_number(value) if verdict is None else verdict)
                except ValueError as error:
                    raise Refused(f"Item {record.id!r}, column {path!r}: {error}.") from None
        return output

    def _ask_adapter(self, record: Record) -> Any:
        assert self._adapter is not None
        try:
            return as_json(self._adapter.function("recorded_output")(record))
        except Exception as error:
            raise self._adapter.blame("recorded_output", record.id, error) from None


def _add_conventional(output: Output, fields: dict[str, Any]) -> None:
    """No one named these, so a value of another kind is unknown rather than refused."""
    for name in ("cost", "latency"):
        try:
            setattr(output, name, as_number(fields.get(name)))
        except ValueError:
            continue
    if isinstance(model := fields.get("model"), str):
        output.model = model or None
    if output.status == "empty" and fields.get("status") == "stopped":  # an agent's run that reached a limit
        output.status = "cut_off"
    if isinstance(calls := fields.get("tool_calls"), list):
        output.tool_calls = [call if isinstance(call, dict) else {"name": call} for call in calls]
        if calls and output.status == "empty":
            output.output, output.status = output.tool_calls, "ok"


def _failed_batch_line(record: Record) -> Reply | None:
    """A path into a batch's result finds nothing in a line that failed, which must not pass for an empty answer."""
    reply = read_reply({"custom_id": record.id} | record.fields)
    return reply if reply and reply.status == "failed" else None


def _take_reply(output: Output, reply: Reply) -> None:
    """Put a reply's text and calls in place of its envelope."""
    calls = stored_calls(reply.turns)
    output.model, output.error = output.model or reply.model, reply.error
    output.tool_calls = calls or output.tool_calls or []
    output.output = None if reply.status == "failed" else reply.text or calls or ""
    output.status = "empty" if reply.status == "ok" and is_blank(output.output) else reply.status
