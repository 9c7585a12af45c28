"""The base of the importers that make a record of each trace."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial

import msgspec

from evh.execution.executor import Executor, LocalPool
from evh.importers.query import Window
from evh.importers.record import Record
from evh.importers.sample import Sample
from evh.importers.traces.spans import InputCutShort, Trace
from evh.importers.traces.spool import SpooledRow, SpooledTrace, group_by_trace
from evh.importers.traces.to_record import trace_record
from evh.project.ids import safe_id

# Makes a trace from its id, its start and its rows' data, perhaps in another process.
BuildTrace = Callable[[str, int, list[bytes]], Trace]
# A trace's record, or the reason that it has none, or None if the sample left it out.
Result = Record | str | None

IN_PROGRESS = "in_progress"
JOB_BYTES = 1 << 20
JOB_TRACES = 20_000

_decode_results = msgspec.json.Decoder(list[Result]).decode


class TraceImporter:
    """Samples and counts traces. Those from files become records on the executor.

    Args:
        sample: Which traces to keep. By default, all.
        executor: Where traces from files are converted. By default, in processes on this machine.
    """

    def __init__(self, sample: Sample | None = None, executor: Executor | None = None) -> None:
        self.sample = sample
        self.executor = executor or LocalPool()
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

    def _from_rows(self, rows: Iterable[SpooledRow], window: Window, build: BuildTrace) -> Iterator[Result]:
        jobs = _jobs(group_by_trace(rows, window))
        with closing(self.executor.map(partial(_convert, build), jobs)) as converted:
            for results in converted:
                yield from _decode_results(results)


def result_of(trace: Trace | None) -> Result:
    """A trace's record, or the name of the count that says why it has none."""
    if trace is None:
        return None
    if trace.is_in_progress:
        return IN_PROGRESS
    try:
        return trace_record(trace) or "without_content"
    except InputCutShort:
        return "input_cut_short"
    except RecursionError:
        return "nested_too_deep"


def _jobs(traces: Iterable[SpooledTrace]) -> Iterator[list[SpooledTrace]]:
    job, size = [], 0
    for trace in traces:
        job.append(trace)
        _, _, data = trace
        size += sum(map(len, data))
        if size >= JOB_BYTES or len(job) == JOB_TRACES:
            yield job
            job, size = [], 0
    yield job


def _convert(build: BuildTrace, job: list[SpooledTrace]) -> bytes:
    results = [result_of(build(trace_id, start, data)) if data else None for trace_id, start, data in job]
    return msgspec.json.encode(results)
