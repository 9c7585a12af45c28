"""Each tool is its arguments, its description and one call on the catalog."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from evh.mcp.replies import MOST_BYTES, fitted, paged, size
from evh.project.ids import written_id
from evh.views.public import Catalog, Json
from evh.views.sheet_data import Selection, Signal, Subject

Offset = Annotated[int, Meta(ge=0, description="How many to skip. A reply gives `next_offset` while there are more.")]
Limit = Annotated[int, Meta(ge=0, le=200, description="The most to give. Fewer come if they are long.")]
Start = Annotated[int, Meta(ge=0, description="The character from which to give texts that are too long.")]
OnDataset = Annotated[str | None, Meta(description="Only those of this dataset.")]

FEW_SLICES = 20  # The list has the clearest first.
BRIEF_SCORE = ("mean", "verdict", "difference")


class Tool(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A tool's arguments. Each subclass's docstring is the description that the model reads."""

    def call(self, catalog: Catalog) -> Json:
        """The reply, as JSON values."""
        raise NotImplementedError


class Listing(Tool, frozen=True, kw_only=True):
    """A tool that gives a page of a list."""

    offset: Offset = 0
    limit: Limit = 20

    def page(self, catalog: Catalog, key: str, every: list[Any]) -> Json:
        """The page asked for, under `key`, with the total, where the next one starts, and what cannot be read."""
        faults = catalog.listing("faults")[:20]
        reply = {"total": len(every), "faults": faults, key: every[self.offset : self.offset + self.limit]}
        return paged(reply, key, self.offset, len(every))


def _on(catalog: Catalog, dataset: str | None, entries: list[Json]) -> list[Json]:
    name = None if dataset is None else catalog.dataset(dataset)["name"]
    return [each for each in entries if name in (None, each["dataset"]) or each["dataset"] is None]


def _as_written(entries: list[Json]) -> list[Json]:
    """With each id as its source wrote it. A hidden entry may have none."""
    return [each | {"id": each["id"] and written_id(each["id"])} for each in entries]


class ListCaptures(Listing, frozen=True, kw_only=True):
    """List the captures: records as they were read from production, oldest first."""

    def call(self, catalog: Catalog) -> Json:
        return self.page(catalog, "captures", catalog.listing("captures"))


class GetCapture(Listing, frozen=True, kw_only=True):
    """Say how one capture was made, and page through its records."""

    name: str

    def call(self, catalog: Catalog) -> Json:
        found = catalog.capture(self.name, offset=self.offset, limit=self.limit)
        return paged(found | {"records": _as_written(found["records"])}, "records", self.offset, found["kept"])


class ListDatasets(Listing, frozen=True, kw_only=True):
    """List the datasets, oldest first, with origin, lineage, fields, label sets and scorecard. Start here."""

    def call(self, catalog: Catalog) -> Json:
        return self.page(catalog, "datasets", catalog.listing("datasets"))


class ListLabels(Listing, frozen=True, kw_only=True):
    """List the label sets, each with its agreement (Cohen's kappa) with the earlier ones."""

    dataset: OnDataset = None

    def call(self, catalog: Catalog) -> Json:
        found = catalog.listing("labels")
        sets = [
            {**each, "agreement": [pair for pair in found["agreement"] if pair["second"] == each["name"]]}
            for each in _on(catalog, self.dataset, found["sets"])
        ]
        return self.page(catalog, "sets", sets)


class ListRuns(Listing, frozen=True, kw_only=True):
    """List the runs, oldest first, each with its mean score, 95% interval and cost.

    `state` is running, stopped, partial, damaged or finished; `detail` says why, and `command` carries it on.
    """

    dataset: OnDataset = None

    def call(self, catalog: Catalog) -> Json:
        return self.page(catalog, "runs", _on(catalog, self.dataset, catalog.listing("runs")))


class ListPicks(Listing, frozen=True, kw_only=True):
    """List the items that were set aside for a later version of a dataset, and still wait."""

    target: Annotated[str | None, Meta(description="Only those for this dataset's next version.")] = None

    def call(self, catalog: Catalog) -> Json:
        target = None if self.target is None else catalog.dataset(self.target)["name"]
        groups = [group for group in catalog.listing("picks") if target in (None, group["target"])]
        picks = {(each["dataset"], each["id"]): each for group in groups for each in group["picks"]}
        return self.page(catalog, "picks", _as_written(list(picks.values())))


class ListTraces(Listing, frozen=True, kw_only=True):
    """List agents' runs, newest first, with costs by tenant and agent. A run whose mode is shadow was not guarded.

    `verdict`, `rule` and `tool` must hold of the same call; `names` lists what there is to filter by. A run whose
    process died is `interrupted`. If `complete` is false, the search stopped early and `total` is a lower bound.
    """

    tenant: str | None = None
    agent: str | None = None
    status: Annotated[
        str | None,
        Meta(description="finished, stopped, failed, waiting, unknown, running, open, interrupted or unfinished"),
    ] = None
    verdict: Annotated[str | None, Meta(description="denied, asked, allowed, or shadow's would-deny, would-ask")] = None
    rule: Annotated[str | None, Meta(description="The rule, or the check's code, that decided a call.")] = None
    tool: str | None = None
    since: Annotated[str | None, Meta(description="Began at or after: an ISO time in UTC, or 24h or 7d ago.")] = None
    until: Annotated[str | None, Meta(description="Began before this time.")] = None
    search: Annotated[str | None, Meta(description="Words in the goal, answers, arguments or results.")] = None

    def call(self, catalog: Catalog) -> Json:
        found = catalog.traces(**msgspec.structs.asdict(self))
        short = {name: found[name][:100] for name in ("costs", "damaged")}
        short["names"] = {kind: names[:100] for kind, names in found["names"].items()}
        return paged(found | short, "traces", self.offset, found["total"])


class GetTrace(Listing, frozen=True, kw_only=True):
    """Page through one agent run's steps: what the model said and proposed, and what the gate decided."""

    trace_id: str
    start: Start = 0

    def call(self, catalog: Catalog) -> Json:
        found = catalog.trace(self.trace_id)
        steps = found["steps"]
        reply = {**found, "tools": None, "steps": steps[self.offset : self.offset + self.limit]}
        return paged(fitted(reply, self.start), "steps", self.offset, len(steps), most=None)


class Comparing(Tool, frozen=True, kw_only=True):
    """A tool about a comparison of runs."""

    dataset: Annotated[str | None, Meta(description="Default: the only one that has these runs.")] = None
    runs: Annotated[tuple[str, ...], Meta(description="Run ids or arms. The first is the baseline.")] = ()
    baseline: Annotated[str | None, Meta(description="The arm to compare with. Default: the scorecard's.")] = None
    labels: Annotated[str | None, Meta(description="The label set to score against. Default: the scorecard's.")] = None
    wrong_against: Annotated[str | None, Meta(description="The label set for the signal `wrong`.")] = None
    new_vs: Annotated[str | None, Meta(description="The dataset for the signal `new`.")] = None
    margin: Annotated[float | None, Meta(description="An arm shown to lose less than this is no worse.")] = None
    cluster_by: Annotated[str | None, Meta(description="Items that share this field's value count as one.")] = None

    def subject(self) -> Subject:
        """The comparison, for the catalog."""
        return msgspec.convert(self, Subject, from_attributes=True)


class GetSheet(Comparing, frozen=True, kw_only=True):
    """Compare runs on a dataset: each one's means and verdicts against the baseline, and a page of rows.

    `runs[].scores` has every scorer on the dataset's scorecard, and cost and latency; `summary` says it in a sentence.
    The figures cover the whole dataset, or the `where` slice. `slices` lists where an arm gained or lost most; only
    those `marked` are more than luck. To see what a change broke, set `worse`. Texts in rows are cut; get_item gives
    them whole. With very many runs, `scores` and `slices` are brief: name fewer runs for the rest.
    """

    signals: Annotated[tuple[Signal, ...], Meta(description="Only rows that have all of these.")] = ()
    where: Annotated[
        tuple[str, ...],
        Meta(
            description="Each is FIELD:VALUE, FIELD!=VALUE or FIELD:LOW..HIGH. FIELD may be expected or input_length."
        ),
    ] = ()
    search: Annotated[str | None, Meta(description="Words that a row's input, outputs or labels must hold.")] = None
    worse: Annotated[bool, Meta(description="Only rows where an arm scores worse than the baseline.")] = False
    better: Annotated[bool, Meta(description="Only rows where an arm scores better than the baseline.")] = False
    outcome: Annotated[str | None, Meta(description="Only rows: scored, unscored, or with a fault, as failed.")] = None
    truth: Annotated[str | None, Meta(description="Only rows in this true class of the confusion table.")] = None
    answer: Annotated[str | None, Meta(description="Only rows where an arm answered this class.")] = None
    arm: Annotated[str | None, Meta(description="The arm for the last five filters. Default: any.")] = None
    scorer: Annotated[str | None, Meta(description="For worse, better, outcome and slices. Default: primary.")] = None
    counted: Annotated[bool, Meta(description="Only rows that the figures count, so no picked ones.")] = False
    picked: Annotated[bool, Meta(description="Only picked rows.")] = False
    by: Annotated[str | None, Meta(description="Repeat the figures for each value of a field, or expected.")] = None
    sort: Annotated[str | None, Meta(description="A signal, signals, id, a run or a field; - first reverses.")] = None
    offset: Offset = 0
    limit: Limit = 20

    def call(self, catalog: Catalog) -> Json:
        found = catalog.sheet(self.subject(), msgspec.convert(self, Selection, from_attributes=True))
        if size(found["runs"]) > MOST_BYTES // 2:
            found["runs"] = [each | {"classes": None, "confusion_rows": None} for each in found["runs"]]
        if size(found["runs"]) > MOST_BYTES // 2:
            found["runs"] = [each | {"scores": _brief_scores(each["scores"])} for each in found["runs"]]
        if found["slices"] and size(found["slices"]) > MOST_BYTES // 8:
            found["slices"] = found["slices"] | {"slices": found["slices"]["slices"][:FEW_SLICES]}
        return paged(found | {"rows": _as_written(found["rows"])}, "rows", self.offset, found["matched"])


def _brief_scores(scores: Json) -> Json:
    return {name: {key: each[key] for key in BRIEF_SCORE} for name, each in scores.items() if each["scored"]}


class GetItem(Comparing, frozen=True, kw_only=True):
    """Give one item in full: its input, fields and labels, and each run's output, scores and reasons."""

    id: str
    start: Start = 0

    def call(self, catalog: Catalog) -> Json:
        (row,) = _as_written([catalog.item(self.subject(), self.id)])
        return fitted(row, self.start)


TOOLS: dict[str, type[Tool]] = {
    "list_captures": ListCaptures,
    "get_capture": GetCapture,
    "list_datasets": ListDatasets,
    "list_labels": ListLabels,
    "list_runs": ListRuns,
    "list_picks": ListPicks,
    "get_sheet": GetSheet,
    "get_item": GetItem,
    "list_traces": ListTraces,
    "get_trace": GetTrace,
}
