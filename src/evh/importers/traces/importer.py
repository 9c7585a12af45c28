"""The base of the importers that make a record of each trace."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial

import msgspec

from evh.execution.executor import Executor, LocalPool
from evh.importers.query import Window
from evh.importers.record import Record, safe_id
from evh.importers.sample import Sample
from evh.importers.traces.spool import Gathered, Row, group_by_trace
from evh.importers.traces.tree import Incomplete, Trace, trace_record

Build = Callable[[str, int, list[bytes]], Trace]
# A trace's record, or the reason that it has none, or None if the sample left it out.
Result = Record | str | None

JOB_BYTES = 1 << 20
JOB_TRACES = 20_000

_decode = msgspec.json.Decoder(list[Result]).decode


class TraceImporter:
    """Samples and counts traces. Those from files become records on the executor."""

    def __init__(self, sample: Sample | None = None, executor: Executor | None = None) -> None:
        self.sample, self.executor = sample, executor or LocalPool()
        self.counts: dict[str, int] = Counter()
        self.details: dict[str, str] = {}

    def _keeps(self, trace_id: str) -> bool:
        return self.sample is None or self.sample.rate == 1 or self.sample.keeps(safe_id(trace_id))

    def _counted(self, results: Iterable[Result]) -> Iterator[Record]:
        self.counts = Counter(read=0)
        for result in results:
            self.counts["read"] += 1
            if isinstance(result, str):
                self.counts[result] += 1
            elif result is not None:
                yield result

    def _from_rows(self, rows: Iterable[Row], window: Window, build: Build) -> Iterator[Result]:
        """`build` makes a trace from its id, its start and its rows' data, perhaps in another process."""
        with closing(self.executor.map(partial(_convert, build), _jobs(group_by_trace(rows, window)))) as converted:
            for results in converted:
                yield from _decode(results)


def result_of(trace: Trace | None) -> Result:
    try:
        return None if trace is None else trace_record(trace) or "without_content"
    except Incomplete:
        return "input_cut_short"
    except RecursionError:
        return "nested_too_deep"


def _jobs(traces: Iterable[Gathered]) -> Iterator[list[Gathered]]:
    job, size = [], 0
    for trace in traces:
        job.append(trace)
        size += sum(map(len, trace[2]))
        if size >= JOB_BYTES or len(job) == JOB_TRACES:
            yield job
            job, size = [], 0
    yield job


def _convert(build: Build, job: list[Gathered]) -> bytes:
    return msgspec.json.encode([result_of(build(id, began, parts)) if parts else None for id, began, parts in job])
