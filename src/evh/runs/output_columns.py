"""What the sheet needs of a run's outputs, as columns: decisions, costs and latencies. A scoring stores them."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from evh.project.columns import TableWriter, read_chunks
from evh.project.folder import Draft
from evh.project.manifests import Manifest
from evh.project.values import MISSING, as_text, parsed
from evh.runs.run import Run
from evh.scoring import UNSCORED, Output, ScorerSpec, decision_reader
from evh.scoring.decisions import TextReader, text_reader
from evh.scoring.tool_calls import calls_made

DECISIONS = "decisions"  # the table's role
SHORT_TEXT = 80  # A longer decision is kept as its hash.

Key = str | int | None  # a decision as it is compared: its text, or a number; None where a failure of ours left none
Rulings = dict[int, list[Any]]  # of an agent: by call, what its gate made of each try
Chunk = dict[str, Sequence[Any]]

_TYPES = {"decision": Key, "cost": float | None, "latency": float | None, "has_calls": bool, "rulings": Rulings | None}


class OutputColumns(msgspec.Struct):
    """A value for each of a run's outputs."""

    decisions: list[Key] = []
    costs: list[float | None] = []
    latencies: list[float | None] = []
    rulings: dict[int, Rulings] = {}  # by line
    has_calls: bool = False  # whether any output has tool calls beside what it says

    @classmethod
    def of(cls, chunks: Iterator[Chunk]) -> "OutputColumns":
        """Join the chunks of a table."""
        columns = cls()
        for chunk in chunks:
            if any(chunk["rulings"]):
                numbered = enumerate(chunk["rulings"], len(columns.decisions))
                columns.rulings.update((line, rulings) for line, rulings in numbered if rulings)
            columns.has_calls = columns.has_calls or any(chunk["has_calls"])
            columns.decisions += chunk["decision"]
            columns.costs += chunk["cost"]
            columns.latencies += chunk["latency"]
        return columns


def stored_chunks(owner: Manifest) -> Iterator[Chunk]:
    """The table that a scoring, or an export, holds."""
    return read_chunks(owner, DECISIONS, _TYPES)


def write_chunks(draft: Draft, owner: Manifest, chunks: Iterator[Chunk]) -> None:
    """Add the table to a manifest that is being made."""
    table = TableWriter(draft.part(DECISIONS), _TYPES)
    for chunk in chunks:
        table.add(chunk)
    owner.files[DECISIONS] = table.finish()


def chunks_from_outputs(run: Run, spec: ScorerSpec) -> Iterator[Chunk]:
    """Work the table out from a run's outputs, with decisions as this scorer reads them."""
    read = text_reader(spec)
    for outputs in run.batches("outputs", Output):
        keys = _keys(_decision_texts(outputs, spec), read, always_hash=_decides_by_calls(spec))
        costs = [output.cost for output in outputs]
        if run.statuses.keys() & UNSCORED:
            for at, output in enumerate(outputs):
                if output.status in UNSCORED:
                    keys[at], costs[at] = None, output.cost or 0.0
        has_calls, rulings = [False] * len(outputs), list[Rulings | None]([None]) * len(outputs)
        for at in [at for at, output in enumerate(outputs) if output.tool_calls]:
            has_calls[at] = outputs[at].tool_calls != outputs[at].output
            rulings[at] = _rulings(outputs[at].tool_calls or [])
        latencies = [output.latency for output in outputs]
        yield {"decision": keys, "cost": costs, "latency": latencies, "has_calls": has_calls, "rulings": rulings}


def decisions_of(outputs: Sequence[Output], spec: ScorerSpec) -> list[Any]:
    """The part of each output that a scorer looks at."""
    if _decides_by_calls(spec):
        return [_calls(output, spec) if output.status == "ok" else output.output for output in outputs]
    whole = [output.output for output in outputs]
    read = decision_reader(spec)
    return [None if part is MISSING else part for part in map(read, whole)] if read else whole


def _decision_texts(outputs: Sequence[Output], spec: ScorerSpec) -> list[str]:
    """A null in the part that a scorer reads is an answer, and differs from having no such part."""
    read = decision_reader(spec)
    if read:
        parts = [read(output.output) for output in outputs]
        return ["null" if part is None else as_text(part) for part in parts]
    return [each if type(each) is str else as_text(each) for each in decisions_of(outputs, spec)]


def _decides_by_calls(spec: ScorerSpec) -> bool:
    return spec.type == "tool_calls" and not spec.reads_a_part


def _keys(texts: list[str], read: TextReader, *, always_hash: bool) -> list[Key]:
    """An export keeps short decisions and must not keep tool calls, so those are always hashed."""
    key_of: dict[str, Key] = {}
    for text in set(texts):
        decision = read(text)
        comparable = as_text(_whole_numbers(parsed(decision))) if _may_be_json(decision) else decision
        key_of[text] = _number(comparable) if always_hash or len(comparable) > SHORT_TEXT else comparable
    return list(map(key_of.__getitem__, texts))


def _may_be_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "[", "```"))


def _whole_numbers(value: Any) -> Any:
    """1.0 and 1 are equal JSON."""
    if isinstance(value, dict):
        return {key: _whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    return int(value) if type(value) is float and value.is_integer() else value


def _number(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def _calls(output: Output, spec: ScorerSpec) -> list[Any]:
    """As much of an output's calls as the scorer looks at."""
    calls = [
        name if arguments is MISSING or spec.arguments is False else {"name": name, "arguments": arguments}
        for name, arguments in calls_made(output.output if output.tool_calls is None else output.tool_calls)
    ]
    return calls if spec.order else sorted(calls, key=as_text)


def _rulings(calls: list[dict[str, Any]]) -> Rulings | None:
    if "verdict" not in calls[0]:
        return None
    found: Rulings = {}
    for call in calls:
        found.setdefault(_number(as_text([call.get("name"), call.get("arguments")])), []).append(call.get("verdict"))
    return found
