"""Tables as a source: one with a column for each arm, a long one, or a file for each arm."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from shlex import quote
from typing import Any, NamedTuple

import msgspec

from evh.captures import Capture
from evh.importers.record import Record
from evh.importers.trials import ARMS, ONLY_ARM
from evh.labels.sets import EXPECTED
from evh.project import Project, Refused
from evh.project.errors import command, unknown
from evh.project.hashing import hash_value
from evh.project.manifests import name_from
from evh.project.progress import note
from evh.project.text import open_file
from evh.project.values import MISSING, as_list, lookup
from evh.runs.config import Recording, TimeUnit
from evh.scoring import ScorerSpec
from evh.tables import find_tables, match_column, open_table, table_format
from evh.tables.table import Row, Table
from evh.workflows.evaluate.columns import Columns, split_unit
from evh.workflows.evaluate.files import File, arm_names, hash_files, origin_of
from evh.workflows.evaluate.source import CaptureRequest, Contents

_COLUMNAR = ("arrow", "parquet")
_LIKE_AN_ID = re.compile(r"(.*[ _])?(id|no\.|number)|.*#", re.IGNORECASE)


class _Arm(NamedTuple):
    """The file and the columns that hold one arm's answers."""

    name: str
    path: str
    output: str | None
    score: str | None
    cost: str | None
    context: str | None
    latency: str | None
    latency_unit: TimeUnit

    @property
    def columns(self) -> list[str]:
        return [column for column in (self.output, self.score, self.cost, self.context, self.latency) if column]


class TableSource:
    """Checks at once that the flags make sense together.

    Args:
        project: The project, from whose root the files are named.
        files: One table, or several. Each is then an arm, unless `columns.arm_by` names the rows' arms.
        columns: What the columns mean.
        dataset: The dataset's name, for the command that a hint suggests.
    """

    def __init__(self, project: Project, files: list[File], columns: Columns, dataset: str | None) -> None:
        self._files = files
        self._columns = columns
        self._is_arm_a_file = not columns.arm_by and (len(files) > 1 or files[0].arm is not None)
        self._is_long = bool(len(files) > 1 or self._is_arm_a_file or columns.arm_by or columns.repeat_by)
        self._tables = {file.path: _tables_in(file.path, columns.rows) for file in files}
        self.origin = origin_of(project, files) + (f"#{columns.rows}" if columns.rows else "")
        if self._is_arm_a_file and not columns.id:
            has_ids = all(match_column("id", self._column_names(file.path)) for file in files)
            self._columns = replace(columns, id="id" if has_ids else None)
        self._check(dataset)
        self._arms = self._find_arms()
        self._point_out_ids()

    @property
    def _name(self) -> str:
        stems = dict.fromkeys(file.stem for file in self._files)
        return name_from("-".join([*list(stems)[:3], *as_list(self._columns.rows)]))

    def _check(self, dataset: str | None) -> None:
        columns = self._columns
        if columns.input and columns.messages:
            raise Refused("--input and --messages both say what the arms were given.", "Give one of them.")
        id_is_enough = columns.score_from or (self._is_long and columns.outputs)
        if not (columns.input or columns.messages or (columns.id and id_is_enough)):
            raise Refused("Say which column holds what the arms were given, with --input.", self._columns_hint())
        needs_answers = self._is_long or not columns.has_arms_to_call
        if needs_answers and not (columns.outputs or columns.messages or columns.score_from):
            other_way = "With no answers yet, ask for them with --model. Or make a dataset, and `evh run` an arm on it:"
            hint = f"{self._columns_hint()}\n{other_way}\n  {self._create_command(dataset)}"
            raise Refused("Say which columns hold the arms' answers, with --output.", hint)
        if columns.score_map and not columns.score_from:
            raise Refused("--score-map says what recorded values are worth, so it needs --score-from.")

    def _point_out_ids(self) -> None:
        """Hashes do not lead back to the rows of the file. But a guessed column may repeat, so it is only named."""
        if self._columns.id or self._is_long:
            return
        names = self._column_names(self._files[0].path)
        if names and not match_column("id", names) and _LIKE_AN_ID.fullmatch(names[0].strip()):
            note(f"Items are named by a hash of their input. To use your own ids, add --id {quote(names[0])}")

    def _find_arms(self) -> list[_Arm]:
        columns = self._columns
        outputs: dict[str, str | None] = dict(columns.outputs)
        if outputs and columns.messages and not {"output", "conversation"}.intersection(outputs.values()):
            note("To compare these with the conversations' own last turns, add `output` to --output.")
        if not outputs and (columns.score_from or self._is_long or not columns.has_arms_to_call):
            outputs = {"output": "output"} if columns.messages else dict.fromkeys(map(name_from, columns.score_from))
        if columns.arm_by and len(outputs) > 1:
            raise Refused("With --arm-by each row has one arm's answer, so --output takes one column.")
        names = arm_names(self._files) if self._is_arm_a_file else list(outputs)
        paths = [file.path for file in self._files] if self._is_arm_a_file else [self._files[0].path] * len(names)
        for_each = zip(
            names,
            paths,
            self._one_for_each("--output", list(outputs.values()), len(names)),
            self._one_for_each("--score-from", columns.score_from, len(names)),
            self._one_for_each("--cost", columns.cost, len(names)),
            self._one_for_each("--context", list(columns.contexts), len(names)),
            self._one_for_each("--latency", columns.latency, len(names)),
            strict=True,
        )
        return [
            _Arm(name, path, output, score, cost, context, *(split_unit(latency) if latency else (None, "s")))
            for name, path, output, score, cost, context, latency in for_each
        ]

    def _one_for_each(self, flag: str, columns: list[Any], arms: int) -> list[Any]:
        if not columns or (self._is_arm_a_file and len(columns) == 1):
            return (columns or [None]) * arms
        if len(columns) == arms:
            return columns
        if self._is_arm_a_file:
            raise Refused(f"Each file is one arm, so {flag} takes one column, or one for each file.")
        raise Refused(f"{flag} needs one column for each of the {arms} outputs, in the same order.")

    def capture_request(self) -> CaptureRequest:
        """It is named by the files' bytes and the mapping, which is how the same call finds it again."""
        columns = self._columns
        mapped = {each.casefold() for each in (columns.id, columns.messages, columns.expected, *columns.input) if each}
        # A column that is mapped would not stay a field as well.
        also_fields = [column for arm in self._arms for column in arm.columns if column.casefold() in mapped]
        query: dict[str, Any] = {
            "id": columns.id,
            "body": columns.input or (None if columns.messages else [columns.id]),
            "messages": columns.messages,
            "outcome": {EXPECTED: columns.expected} if columns.expected else None,
            "fields": columns.fields if self._is_long else ["*", *columns.fields, *also_fields],
            "arm": columns.arm_by,
            "arms": [arm.name for arm in self._arms] if self._is_arm_a_file else None,
            "repeat": columns.repeat_by,
            "rows": columns.rows,
            "encoding": columns.encoding,
        }
        query = {key: value for key, value in query.items() if value} | ({} if self._is_long else {"created_at": None})
        paths = [file.path for file in self._files]
        importer = "long" if self._is_long else table_format(paths[0])
        content = hash_value([*hash_files(chain(*self._tables.values())), importer, query])
        return CaptureRequest(
            f"{self._name}-{content[:8]}", importer, {"path": paths if paths[1:] else paths[0]} | query
        )

    def contents(self, capture: Capture) -> Contents:
        """Find each arm's columns in the records."""
        columns = self._columns
        classes = self._class_names()
        arms = {arm.name: self._recording(capture, arm, classes) for arm in self._arms}
        if columns.arm_by:
            arms = _by_arm(capture, next(iter(arms.values())), columns.arm_by)
        scorers = [_recorded_scorer(columns.score_map)] if columns.score_from else []
        fields = None if columns.keeps_all and not self._is_long else columns.fields
        return Contents(self._name, arms, fields, columns.expected is not None, scorers, classes)

    def _recording(self, capture: Capture, arm: _Arm, classes: list[str]) -> Recording:
        def path(column: str | None) -> str | None:
            return column and self._field_path(capture, arm, column)

        return Recording(
            capture.name,
            field=path(arm.output),
            score_field=path(arm.score),
            cost_field=path(arm.cost),
            latency_field=path(arm.latency),
            context_field=path(arm.context),
            latency_unit=arm.latency_unit,
            score_map=self._columns.score_map,
            classes=classes,
            shares_records=len(self._arms) > 1 and not self._is_arm_a_file,
            trials=f"{ARMS}.{arm.name if self._is_arm_a_file else ONLY_ARM}" if self._is_long else None,
        )

    def _field_path(self, capture: Capture, arm: _Arm, column: str) -> str:
        """Where a column ended up in the records, spelt as the file spells it."""
        known: dict[str, None] = {}
        rows: list[Row] = []
        for rows in self._row_batches(capture, arm):
            known.update(dict.fromkeys(chain(*rows)))
            spelt = match_column(column, known)
            if spelt and any(lookup(row, spelt) is not MISSING for row in rows):
                return f"fields.{spelt}" if spelt.partition(".")[0] in Record.__struct_fields__ else spelt
        if self._columns.messages and column == "output":
            raise Refused(f"No conversation in {arm.path} has an assistant's turn, so there is no answer to score.")
        example = rows[0] if rows else {}
        inner = [f"{key}.{step}" for key, value in example.items() if isinstance(value, dict) for step in value]
        raise unknown("column", column, dict.fromkeys([*self._column_names(arm.path), *inner]), arm.path)

    def _row_batches(self, capture: Capture, arm: _Arm) -> Iterator[list[Row]]:
        for records in capture.batches("records", Record):
            if not self._is_long:
                yield [record.fields for record in records]
                continue
            by_arm = chain.from_iterable(record.fields[ARMS].items() for record in records)
            own = (trials for name, trials in by_arm if name == arm.name or not self._is_arm_a_file)
            yield [trial["row"] for trials in own for trial in trials]

    def _class_names(self) -> list[str]:
        """The names that the expected column's integers stand for, as the outputs' integers then do."""
        expected, path = self._columns.expected, self._files[0].path
        if not expected or table_format(path) not in _COLUMNAR:
            return []
        by_column = self._open(path).class_names
        return by_column.get(match_column(expected, by_column) or expected, [])

    def _open(self, path: str) -> Table:
        table, rows = next(iter(self._tables[path].items()))
        return open_table(table, encoding=self._columns.encoding, rows=rows, expect=self._columns.input)

    def _column_names(self, path: str) -> list[str]:
        return list(self._open(path).first_columns() or ())

    def _columns_hint(self) -> str:
        path = self._files[0].path
        names = self._column_names(path)
        return f"The columns are: {', '.join(names)}." if names else f"{path} is empty."

    def _create_command(self, dataset: str | None) -> str:
        columns = self._columns
        given = {"--id": columns.id, "--input": columns.input, "--expected": columns.expected}
        given |= {"--rows": columns.rows, "--encoding": columns.encoding}
        flags = [word for flag, value in given.items() if value for word in (flag, *as_list(value))]
        return command("dataset-create", "--dataset-id", dataset or self._name, "--source", self._files[0].path, *flags)


def _tables_in(path: str, rows: str | None) -> dict[str, str | None]:
    """The files of one table. A folder of text files is refused, since those are more often arms than parts."""
    if not os.path.isdir(path):
        open_file(path).close()
        return {path: rows}
    format = table_format(path)
    tables = find_tables(path, format, rows)
    if len(tables) > 1 and format not in _COLUMNAR and rows is None:
        raise Refused(f"{path} is a folder of {len(tables):,} files.", "To compare them, name each of them.")
    return tables


def _by_arm(capture: Capture, shared: Recording, arm_by: str) -> dict[str, Recording]:
    arms: dict[str, Recording] = {}
    for value in msgspec.json.decode(capture.details[ARMS]):
        name = name_from(value)
        if name in arms:
            raise Refused(f"Two values of {arm_by!r} would both be the arm {name!r}.", "Rename one.")
        arms[name] = msgspec.structs.replace(shared, trials=f"{ARMS}.{value}")
    return arms


def _recorded_scorer(score_map: dict[str, float]) -> ScorerSpec:
    """A map lists every score that there can be, and so declares the range."""
    if not score_map:
        return ScorerSpec(name="recorded", type="recorded")
    lowest, highest = min(score_map.values()), max(score_map.values())
    if lowest == highest or 0 <= lowest < highest <= 1:
        lowest, highest = min(lowest, 0.0), max(highest, 1.0)
    return ScorerSpec(name="recorded", type="recorded", range=(lowest, highest))
