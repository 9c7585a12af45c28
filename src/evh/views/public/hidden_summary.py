"""How much of a project is hidden, for `dataset-hide` and `dataset-unhide` to say what they changed."""

from collections import Counter
from functools import partial

import msgspec

from evh.captures import Capture
from evh.importers import Record
from evh.project import Project
from evh.project.progress import note
from evh.views.public.hidden_traces import HiddenTraces
from evh.views.public.masked_project import MaskedProject
from evh.views.public.records import PublicCapture


class HiddenSummary(msgspec.Struct):
    """Counts of what is hidden. Labels, runs and picks go with their items.

    Attributes:
        datasets: Those that are hidden whole.
        items: By dataset, its hidden items.
        records: By capture, the records that are hidden or hold a text that is withheld.
        traces: How many agents' runs are hidden.
        missing: The files for want of which all text is withheld.
    """

    datasets: list[str] = []
    items: dict[str, int] = {}
    records: dict[str, int] = {}
    traces: int = 0
    missing: list[str] = []

    def beyond(self, other: "HiddenSummary") -> "HiddenSummary":
        """What is hidden here and not in `other`."""
        return HiddenSummary(
            datasets=[name for name in self.datasets if name not in other.datasets],
            items=dict(Counter(self.items) - Counter(other.items)),
            records=dict(Counter(self.records) - Counter(other.records)),
            traces=max(self.traces - other.traces, 0),
        )


def hidden_summary(project: Project) -> HiddenSummary:
    """Count what the pages, MCP and exports would hide now. It reads every capture and every trace."""
    masked = MaskedProject(project.root)
    if not masked.hides_anything:
        return HiddenSummary()
    items = {name: len(masked.dataset(name).masks) for name in masked.readable}
    records = {capture.name: _hidden_records(masked, capture) for capture in masked.load_all(Capture)}
    traces = _hidden_traces(masked)
    return HiddenSummary(sorted(masked.hidden), dict(+Counter(items)), dict(+Counter(records)), traces, masked.missing)


def _hidden_traces(project: MaskedProject) -> int:
    store = project.journal.store()
    trace_ids = [each for tenant in store.tenants() for each in store.trace_ids(tenant, "")] if store else []
    count = 0
    for trace_id in trace_ids:
        if trace := project.journal.trace(trace_id):
            count += project.hides_run(partial(HiddenTraces.hides, trace=trace))
        else:
            note(f"The run {trace_id} cannot be read, so it is not counted.")
    return count


def _hidden_records(project: MaskedProject, capture: Capture) -> int:
    public, count = PublicCapture(project, capture), 0
    for batch in capture.batches("records", Record):
        others = msgspec.to_builtins([record for record in batch if not public.is_hidden(record)])
        unchanged = sum(shown == record for shown, record in zip(project.net(others), others, strict=True))
        count += len(batch) - unchanged
    return count
