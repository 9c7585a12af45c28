"""What the flags say of a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evh.project import Refused
from evh.project.manifests import check_name, name_from
from evh.project.values import as_list, as_number, folded_key
from evh.runs.config import UNITS_A_SECOND, TimeUnit

Names = str | Sequence[str] | None

_SAYS_MILLISECONDS = re.compile(r"(?:(?<![a-zA-Z])ms|(?<=[a-z])Ms|(?i:millis|milliseconds))\W*$")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The parameters of `evaluate` that say how to read a table, which documents each of them."""

    id: str | None
    input: list[str]
    messages: str | None
    expected: str | None
    outputs: dict[str, str]  # each arm's column
    fields: list[str]
    arm_by: str | None
    repeat_by: str | None
    score_from: list[str]
    score_map: dict[str, float]
    cost: list[str]
    latency: list[str]  # each perhaps with its unit
    rows: str | None
    encoding: str | None
    contexts: Sequence[str] = ()  # of what each arm retrieved
    has_arms_to_call: bool = False  # Then the table needs no answers.
    keeps_all: bool = False  # whether every other column stays with the items, for prompts and functions to read

    @property
    def describe_a_table(self) -> bool:
        """Whether any flag was given that a tool's log has no use for."""
        only_for_tables = (self.input, self.messages, self.expected, self.outputs, self.arm_by, self.repeat_by)
        return any([*only_for_tables, self.cost, self.latency, self.rows, self.id not in (None, "id")])

    def with_field(self, column: str) -> "Columns":
        """With one more column kept with the items."""
        return replace(self, fields=list(dict.fromkeys([*self.fields, column])))

    def with_contexts(self, columns: Sequence[str]) -> "Columns":
        """With these columns as the arms' own contexts."""
        return replace(self, contexts=columns)


def parse_outputs(given: Names | Mapping[str, str]) -> dict[str, str]:
    """Each arm's column, from COLUMN and NAME=COLUMN words or a mapping."""
    if isinstance(given, Mapping):
        given = [f"{name}={column}" for name, column in given.items()]
    outputs: dict[str, str] = {}
    for word in as_list(given):
        name, equals, column = word.partition("=")
        name = check_name(name, "arm") if equals else name_from(word)
        if equals and not column:
            raise Refused(f"--output {word} names no column.", "Write NAME=COLUMN.")
        if name in outputs:
            raise Refused(f"Two outputs are named {name!r}.", "Give each a name of its own: --output NAME=COLUMN")
        outputs[name] = column if equals else word
    return outputs


def parse_score_map(given: Mapping[str, Any] | None) -> dict[str, float]:
    """The score of each recorded value, by a key in which case does not count."""
    scores: dict[str, float] = {}
    for value, written in (given or {}).items():
        try:
            score = as_number(written)
        except ValueError as error:
            raise Refused(f"--score-map {value}: {error}.", "For example: --score-map C=1 P=0.5 I=0") from None
        if scores.setdefault(folded_key(value), score) != score:
            raise Refused(f"--score-map gives {value!r} two scores, since case does not count.")
    return scores


def split_unit(latency: str) -> tuple[str, TimeUnit]:
    """The column and the unit in COLUMN or COLUMN:UNIT."""
    for unit in UNITS_A_SECOND:
        if latency.endswith(f":{unit}"):
            return latency.removesuffix(f":{unit}"), unit
    if _SAYS_MILLISECONDS.search(latency):
        raise Refused(f"Say which unit {latency!r} is in.", f"Write --latency {latency}:ms, or :s for seconds.")
    return latency, "s"
