"""Listing runs from their summaries: those that pass a filter, newest first, and what they cost."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import msgspec

from evh.agent.journal.calls_and_runs import Ruled, Summary
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.liveness import read_current
from evh.agent.journal.trace_filter import STATUSES, TraceFilter
from evh.agent.stores import Store
from evh.project.errors import Refused
from evh.project.files import UNDECODABLE

SEARCH_STOPS_AT = 100  # matches, or as many more as the page needs
SORTED_AT_ONCE = 1000

Search = Callable[[list[Summary]], Iterator[Summary]]  # gives those that match, newest first

_decode_summary = msgspec.json.Decoder(Summary).decode


class Cost(msgspec.Struct):
    """What one agent's runs for one tenant have used."""

    tenant: str
    agent: str
    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = None  # US dollars, of the runs whose cost is known
    unpriced_runs: int = 0


class Costs:
    """Adds up runs by tenant and agent."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str], Cost] = {}

    def add(self, run: Summary) -> None:
        """Count a run."""
        key = (run.tenant, run.agent)
        cost = self._sums.get(key) or self._sums.setdefault(key, Cost(*key))
        cost.runs += 1
        cost.input_tokens += run.input_tokens
        cost.output_tokens += run.output_tokens
        if run.cost is None:
            cost.unpriced_runs += 1
        else:
            cost.cost = (cost.cost or 0) + run.cost

    def listed(self) -> list[Cost]:
        """The sums, in order of tenant and agent."""
        return [self._sums[key] for key in sorted(self._sums)]


class Names(msgspec.Struct):
    """What there is to filter by. A run that evh 0.1 stored adds its tools and rules only if it is listed."""

    tenants: list[str] = []
    agents: list[str] = []
    statuses: list[str] = []
    verdicts: list[str] = []
    tools: list[str] = []
    rules: list[str] = []


class Traces(msgspec.Struct):
    """A page of runs, with the number and the cost of all that passed the filters.

    Attributes:
        total: How many runs passed.
        runs: The newest of them.
        costs: Of all that passed, by tenant and agent.
        denied: How many of them have a denied call.
        complete: False if a search stopped once it had found enough. The figures then cover only what it found.
        names: The tenants, and the agents, statuses, verdicts, tools and rules within the tenant and time asked for.
        approvals: By trace id, the state of the approval that each listed run waits for.
        damaged: The ids of the runs whose summaries cannot be read, and which are therefore left out.
    """

    total: int
    runs: list[Summary]
    costs: list[Cost]
    denied: int = 0
    complete: bool = True
    names: Names = msgspec.field(default_factory=Names)
    approvals: dict[str, str] = {}
    damaged: list[str] = []


class _Seen(NamedTuple):
    agents: set[str]
    statuses: set[str]
    rulings: set[Ruled]

    def names(self) -> Names:
        return Names(
            agents=sorted(self.agents),
            statuses=[each for each in STATUSES if each in self.statuses],
            verdicts=sorted({each.verdict for each in self.rulings}),
            tools=sorted({each.tool for each in self.rulings if each.tool}),
            rules=sorted({each.rule for each in self.rulings if each.rule}),
        )


def select(runs: Iterable[Summary], wanted: TraceFilter, page: slice, search: Search | None = None) -> Traces:
    """A page of the runs that pass a filter. The caller has applied its tenant and time."""
    seen = _Seen(set(), set(), set())
    passed = _passing(runs, wanted, seen)
    complete = True
    if search:
        enough = None if page.stop is None else max(page.stop + 1, SEARCH_STOPS_AT)
        found = list(islice(search(list(passed)), enough))
        passed, complete = iter(found), len(found) != enough
    costs, denied = Costs(), 0
    newest: list[Summary] = []
    cutoff = datetime.min.replace(tzinfo=UTC)  # No older run can be on the page.
    while batch := list(islice(passed, SORTED_AT_ONCE)):
        for run in batch:
            costs.add(run)
            denied += run.denied > 0
        newest += [run for run in batch if run.started_at >= cutoff]
        if page.stop is not None and len(newest) > 2 * page.stop:
            newest = newest_first(newest)[: page.stop + 1]
            cutoff = newest[-1].started_at
    total = sum(each.runs for each in costs.listed())
    return Traces(total, newest_first(newest)[page], costs.listed(), denied, complete, seen.names())


def _passing(runs: Iterable[Summary], wanted: TraceFilter, seen: _Seen) -> Iterator[Summary]:
    """It also notes in `seen` what all the runs have."""
    is_about_calls = wanted.is_about_calls()
    has_call: dict[tuple[Ruled, ...], bool] = {}  # Most runs have the same verdicts as many others.
    for run in runs:
        seen.agents.add(run.agent)
        seen.statuses.add(run.status)
        verdicts = run.verdicts or ()
        passes = has_call.get(verdicts)
        if passes is None:
            seen.rulings.update(verdicts)
            passes = has_call[verdicts] = not is_about_calls or any(map(wanted.passes, verdicts))
        if passes and wanted.agent in (None, run.agent) and wanted.status in (None, run.status):
            yield run


def newest_first(runs: Iterable[Summary]) -> list[Summary]:
    """Runs in the order of a listing."""
    by_id = sorted(runs, key=attrgetter("trace_id"), reverse=True)  # Two sorts are quicker than one by a pair.
    return sorted(by_id, key=attrgetter("started_at"), reverse=True)


def stored_runs(store: Store, tenant: str, wanted: TraceFilter, damaged: list[str]) -> Iterator[Summary]:
    """A tenant's runs in the filter's time, in any order. The ids of those that cannot be read go into `damaged`."""
    tenant_store = TenantStore(store, tenant, None)
    for trace_id, stored in store.summaries(tenant, *wanted.window()):
        run = read_summary(stored)
        if run is None:
            damaged.append(trace_id)
        elif run.status == "running" or (run.verdicts is None and _needs_verdicts(run, wanted)):
            yield from_events(tenant_store, run)
        else:
            yield run


def read_summary(stored: str) -> Summary | None:
    """A run's summary as its head has it. None if that is damaged."""
    try:
        return _decode_summary(stored)
    except (*UNDECODABLE, TypeError):
        return None


def from_events(tenant_store: TenantStore, run: Summary) -> Summary:
    """A summary with what its head cannot say: whether it is still driven, and the verdicts of a run of evh 0.1."""
    with suppress(Refused):
        return msgspec.convert(read_current(tenant_store, run.trace_id).run, Summary, from_attributes=True)
    return msgspec.structs.replace(run, status="unfinished") if run.status == "running" else run  # It is damaged.


def _needs_verdicts(run: Summary, wanted: TraceFilter) -> bool:
    """Whether a run that has none in its head might pass the filter."""
    if wanted.verdict in ("would-deny", "would-ask") or (wanted.verdict == "denied" and not run.denied):
        return run.would_stop > 0
    return wanted.is_about_calls() and wanted.agent in (None, run.agent) and wanted.status in (None, run.status)
