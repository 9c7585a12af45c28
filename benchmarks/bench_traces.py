"""Capturing synthetic traces from OTLP/JSON and from Langfuse's exports."""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.measure import EVH, WORK, Row, timed

TRACES = 100_000
START = 1_772_323_200
WORDS = "order refund late parcel size colour broken return label address invoice très 注文 please thanks".split()  # noqa: SIM905
STEPS = ("chat", "execute_tool", "chat", "invoke_agent")  # Spans are written as they end, so the root comes last.


def rows() -> Iterator[Row]:
    lines = _cached("otlp", TRACES, ".jsonl", _write_otlp)
    export = _cached("langfuse", TRACES, ".jsonl", _write_langfuse)
    for importer, path, traces, rate in (
        ("otlp", _cached("otlp", TRACES // 10, ".jsonl", _write_otlp), TRACES // 10, 1),
        ("otlp", lines, TRACES, 1),
        ("otlp", lines, TRACES, 0.01),
        ("langfuse", export, TRACES, 1),
        ("langfuse", export, TRACES, 0.01),
        ("langfuse", _cached("langfuse", TRACES, ".parquet", _write_parquet), TRACES, 1),
    ):
        project = WORK / "traces-project"
        line = [EVH, "capture", "--importer", importer, "--query", f"path={path}", "--sample-rate", rate]
        cost = timed([*line, "--project", project, "--json"], before=lambda folder=project: _empty(folder))
        made = json.loads(cost.output)
        if made["read"] != traces or abs(made["kept"] / (traces * rate) - 1) > 0.2:
            raise SystemExit(f"{importer} read {made['read']} traces of {path} and kept {made['kept']}")
        size = f"{path.stat().st_size / 1e6:,.0f} MB of {path.suffix[1:]}"
        yield Row(f"Capture {traces:,} {importer} traces ({size}), keeping {rate:.0%}", cost)


def _empty(project: Path) -> None:
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()


def _cached(kind: str, traces: int, suffix: str, write: Callable[[Path, int], None]) -> Path:
    path = WORK / f"{kind}-{traces}{suffix}"
    if not path.is_file():
        WORK.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_suffix(".partial"), traces)
        partial.rename(path)
    return path


def _steps(traces: int) -> Iterator[dict[str, Any]]:
    """An agent's runs, 50 of them under way at a time."""
    draw = random.Random(0)

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    for first in range(0, traces, 50):
        running = [(at, f"{draw.getrandbits(128):032x}", text(40), text(60)) for at in range(first, first + 50)]
        system = {"role": "system", "content": text(120)}
        for step, operation in enumerate(STEPS):
            root, tool = operation == "invoke_agent", operation == "execute_tool"
            for at, trace, question, answer in running:
                yield {
                    "operation": operation,
                    "trace": trace,
                    "id": f"{at:08x}{step:08x}",
                    "parent": "" if root else f"{at:08x}{len(STEPS) - 1:08x}",
                    "start": START + at + (0 if root else step + 1),
                    "end": START + at + step + 2,
                    "input": json.dumps({"order": at} if tool else [system, {"role": "user", "content": question}]),
                    "output": json.dumps({"state": "sent"} if tool else [{"role": "assistant", "content": answer}]),
                }


def _write_otlp(path: Path, traces: int) -> None:
    spans = map(_span, _steps(traces))
    with path.open("w") as file:
        while batch := list(islice(spans, 512)):
            file.write(
                json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]}, separators=(",", ":")) + "\n"
            )


def _span(step: dict[str, Any]) -> dict[str, Any]:
    if step["operation"] == "execute_tool":
        named = {"tool.name": "find_order", "tool.call.arguments": step["input"], "tool.call.result": step["output"]}
    else:
        named = {"request.model": "small", "input.messages": step["input"], "output.messages": step["output"]}
        named |= {"usage.input_tokens": 210, "usage.output_tokens": 80}
    return {
        "traceId": step["trace"],
        "spanId": step["id"],
        "parentSpanId": step["parent"],
        "name": step["operation"],
        "startTimeUnixNano": f"{step['start']}000000000",
        "endTimeUnixNano": f"{step['end']}000000000",
        "attributes": [
            {"key": f"gen_ai.{key}", "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in (named | {"operation.name": step["operation"]}).items()
        ],
    }


def _observation(step: dict[str, Any]) -> dict[str, Any]:
    chat = step["operation"] == "chat"
    return {
        "id": step["id"],
        "trace_id": step["trace"],
        "parent_observation_id": step["parent"],
        "type": {"chat": "GENERATION", "execute_tool": "TOOL", "invoke_agent": "AGENT"}[step["operation"]],
        "name": step["operation"],
        "trace_name": "support",
        "environment": "production",
        "tags": ["web"],
        "start_time": f"{datetime.fromtimestamp(step['start'], UTC):%Y-%m-%d %H:%M:%S.%f}",
        "end_time": f"{datetime.fromtimestamp(step['end'], UTC):%Y-%m-%d %H:%M:%S.%f}",
        "input": step["input"],
        "output": step["output"],
        "provided_model_name": "small" if chat else "",
        "usage_details": {"input": 210 * chat, "output": 80 * chat},
        "total_cost": 0.001 * chat,
    }


def _write_langfuse(path: Path, traces: int) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(_observation(step), separators=(",", ":")) + "\n" for step in _steps(traces))


def _write_parquet(path: Path, traces: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    observations = map(_observation, _steps(traces))
    table = pa.Table.from_pylist(list(islice(observations, 10_000)))
    with pq.ParquetWriter(path, table.schema) as writer:
        while len(table):
            writer.write_table(table)
            table = pa.Table.from_pylist(list(islice(observations, 10_000)))
