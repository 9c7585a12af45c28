"""The arm that is what production already answered. Nothing is called."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from evh.captures import Capture
from evh.datasets.source_records import match_records, named, records_in
from evh.importers.record import Record
from evh.importers.record_paths import record_reader, require_path
from evh.messages import Reply, read_reply, stored_calls
from evh.project import Refused
from evh.project.errors import listed
from evh.project.ids import written_id
from evh.project.values import MISSING, as_key, as_number, folded_key, is_blank, lookup
from evh.runs.arms.base import as_json
from evh.runs.config import UNITS_A_SECOND
from evh.runs.plan import Plan
from evh.scoring import Output
from evh.tables import SUFFIXES
from evh.tables.numbers import NumberColumn

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect"), 0.0),
}
_CONVENTIONAL = frozenset(
    ("cost", "latency", "model", "tool_calls", "output_details")
)  # as the trace importers name them
_UNKNOWN = frozenset(("nan", "na", "n/a", "#n/a", "null", "none"))  # as data frames and spreadsheets write a gap
_TABLE_IMPORTERS = frozenset((*SUFFIXES, "long"))
_SCORE_MAP_HINT = "Say what each value is worth, as in --score-map C=1 P=0.5 I=0"


def read_outputs(plans: Sequence[Plan], captures: Sequence[Capture]) -> Iterator[list[list[Output]]]:
    """The next outputs of each plan, in the dataset's order. All the arms are read in one pass over the captures."""
    dataset = plans[0].dataset
    readers = [_Reader(plan, captures) for plan in plans]
    needs_bodies = any(reader.needs_bodies for reader in readers)
    done = 0
    early: dict[int, list[list[Output]]] = {}  # by position, those of records that came before their turn
    for _, positions, records in match_records(plans[0].project, dataset, captures, bodies=needs_bodies):
        if list(positions) == list(range(done, done + len(records))):
            yield [reader.read(records) for reader in readers]
            done += len(records)
        else:
            for position, record in zip(positions, records, strict=True):
                early[position] = [reader.read([record]) for reader in readers]
        due = []
        while done in early:
            due.append(early.pop(done))
            done += 1
        if due:
            yield [list(chain.from_iterable(of_one_plan)) for of_one_plan in zip(*due, strict=True)]
    if done < dataset.items:
        missing = [dataset.keys.ids[at] for at in range(done, dataset.items) if at not in early]
        raise Refused(
            f"In {named(captures)} there is no record for {len(missing):,} of the items in {dataset.name!r}: "
            f"{listed(missing)}.",
            "Use a capture that holds them all, such as one over a wider window.",
        )


class _Reader:
    """Reads one arm's outputs from records."""

    def __init__(self, plan: Plan, captures: Sequence[Capture]) -> None:
        assert plan.config.recording is not None
        self._recording = recording = plan.config.recording
        self._adapter = plan.adapter
        self._read_answer = self._answer_reader()
        self.needs_bodies = not recording.field or recording.field.startswith("body")
        # A table's columns are the user's own, and `cost` there may be the price of a sofa.
        self._is_table = any(capture.importer in _TABLE_IMPORTERS for capture in captures)
        self._scores, self._costs, self._latencies = NumberColumn(), NumberColumn(), NumberColumn()
        figures: dict[str, tuple[str | None, Callable[[Any], Any]]] = {
            "score": (recording.score_field, self._score),
            "cost": (recording.cost_field, self._dollars),
            "latency": (recording.latency_field, self._seconds),
            "context": (recording.context_field, lambda context: context),
        }
        self._figures = [(name, path, record_reader(path), parse) for name, (path, parse) in figures.items() if path]
        self._score_map = {folded_key(value): score for value, score in recording.score_map.items()}
        self._classes = {str(number): name for number, name in enumerate(recording.classes)}
        is_plain = not (self._figures or self._classes or recording.trials)
        is_column = (recording.field or "").partition(".")[0] not in Record.__struct_fields__
        self._plain_field = recording.field if is_plain and is_column else None
        paths = [recording.field, *(path for path, _ in figures.values())]
        for path in () if recording.whole_outputs else filter(None, paths):
            require_path(path, lambda: self._rows(records_in(captures)), named(captures))

    def _answer_reader(self) -> Callable[[Record], Any]:
        if self._recording.field:
            return record_reader(self._recording.field)
        if self._adapter and self._adapter.has("recorded_output"):
            return self._ask_adapter
        if self._recording.score_field:
            return lambda _: None
        raise Refused(
            "Nothing says where in a record its output is.",
            "Give --field, or --like a config whose adapter has recorded_output(record).",
        )

    def _rows(self, records: Iterator[Record]) -> Iterator[Record]:
        if not self._recording.trials:
            return records
        return (row for record in records for _, row in self._trials_of(record))

    def _trials_of(self, record: Record) -> list[tuple[int, Record]]:
        trials = lookup(record.fields, self._recording.trials or "")
        return [(each["repeat"], Record(record.id, record.body, each["row"])) for each in trials or ()]

    def read(self, records: Sequence[Record]) -> list[Output]:
        if self._plain_field and not self._may_be_conventional(records):
            return self._read_plain(records, self._plain_field)
        if not self._recording.trials:
            return list(map(self._output, records))
        read_one = _whole_output if self._recording.whole_outputs else self._output
        return [read_one(row, repeat) for record in records for repeat, row in self._trials_of(record)]

    def _may_be_conventional(self, records: Sequence[Record]) -> bool:
        if self._recording.shares_records:
            return False
        return not all(_CONVENTIONAL.isdisjoint(record.fields) for record in records)

    def _read_plain(self, records: Sequence[Record], field: str) -> list[Output]:
        """The commonest case: a text that starts with a letter or digit is neither blank nor a model's envelope."""
        answers = [record.fields.get(field) for record in records]
        return [
            Output(record.id, answer) if type(answer) is str and answer[:1].isalnum() else self._output(record)
            for record, answer in zip(records, answers, strict=True)
        ]

    def _output(self, record: Record, repeat: int = 0) -> Output:
        answer = self._read_answer(record)
        if self._classes:
            answer = self._class_name(answer)
        output = Output(record.id, answer, "ok", repeat)
        blank = is_blank(answer)
        if blank:
            output.output = None if answer is MISSING else answer
            output.status = "ok" if self._recording.score_field else "empty"
        if not self._recording.shares_records and not _CONVENTIONAL.isdisjoint(record.fields):
            _add_conventional(output, record.fields, with_figures=not self._is_table)
            if self._recording.field in ("output", "fields.output"):  # The details are of that field alone.
                output.reasoning = _reasoning_in(record.fields.get("output_details"))
        reply = _failed_batch_line(record) if blank else read_reply(answer)
        if reply:
            _take_reply(output, reply)
        for name, path, read, parse in self._figures:
            value = read(record)
            try:
                if not is_blank(value):
                    setattr(output, name, parse(value))
            except ValueError as error:
                hint = _SCORE_MAP_HINT if name == "score" else None
                raise Refused(f"Item {written_id(record.id)!r}, column {path!r}: {error}.", hint) from None
        return output

    def _class_name(self, answer: Any) -> Any:
        is_name = isinstance(answer, str) and answer.strip() in self._recording.classes
        return answer if is_name else self._classes.get(as_key(answer), answer)

    def _score(self, value: Any) -> float:
        key = folded_key(value)
        if not self._score_map:
            return _VERDICTS[key] if key in _VERDICTS else self._scores.read(value)
        if key not in self._score_map:
            raise ValueError(f"{as_key(value)[:60]!r} is not in the score map")
        return self._score_map[key]

    def _dollars(self, value: Any) -> float | None:
        return None if _is_unknown(value) else self._costs.read(value)

    def _seconds(self, value: Any) -> float | None:
        if _is_unknown(value):
            return None
        return self._latencies.read(value) / UNITS_A_SECOND[self._recording.latency_unit]

    def _ask_adapter(self, record: Record) -> Any:
        assert self._adapter is not None
        try:
            return as_json(self._adapter.function("recorded_output")(record))
        except Exception as error:
            raise self._adapter.blame("recorded_output", record.id, error) from None


def _is_unknown(value: Any) -> bool:
    return type(value) is str and value.strip().lower() in _UNKNOWN


def _whole_output(row: Record, repeat: int) -> Output:
    try:
        output = msgspec.convert(row.fields | {"id": row.id, "repeat": repeat}, Output)
    except msgspec.ValidationError as error:
        raise Refused(f"Item {written_id(row.id)!r} has a trial that is no output: {error}.") from None
    if output.status == "ok" and is_blank(output.output) and not output.tool_calls:
        output.status = "empty"
    return output


def _add_conventional(output: Output, fields: dict[str, Any], *, with_figures: bool) -> None:
    """No one named these, so a value of another kind is unknown rather than refused."""
    for name in ("cost", "latency") if with_figures else ():
        with suppress(ValueError):
            setattr(output, name, as_number(fields.get(name)))
    if isinstance(model := fields.get("model"), str):
        output.model = model or None
    if output.status == "empty" and fields.get("status") == "stopped":  # an agent's run that reached a limit
        output.status = "cut_off"
    if isinstance(calls := fields.get("tool_calls"), list):
        output.tool_calls = [call if isinstance(call, dict) else {"name": call} for call in calls]
        if calls and output.status == "empty":
            output.output, output.status = output.tool_calls, "ok"


def _reasoning_in(details: Any) -> str | None:
    reasoning = details.get("reasoning") if isinstance(details, dict) else None
    return reasoning if isinstance(reasoning, str) else None


def _failed_batch_line(record: Record) -> Reply | None:
    """A path into a batch's result finds nothing in a line that failed, which must not pass for an empty answer."""
    reply = read_reply({"custom_id": record.id} | record.fields)
    return reply if reply and reply.status == "failed" else None


def _take_reply(output: Output, reply: Reply) -> None:
    """Put a reply's text and calls in place of its envelope."""
    calls = stored_calls(reply.turns)
    output.model, output.error = output.model or reply.model, reply.error
    output.reasoning = "\n\n".join(turn.reasoning for turn in reply.turns if turn.reasoning) or output.reasoning
    output.tool_calls = calls or output.tool_calls or []
    output.output = None if reply.status == "failed" else reply.text or calls or ""
    output.status = "empty" if reply.status == "ok" and is_blank(output.output) else reply.status
