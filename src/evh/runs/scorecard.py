"""The scorecard: what is measured on a dataset. Every command, page and tool reads it through `read_scorecard`.

Every version is kept, and the newest is in force. Besides `evh scorecard`, these change it: `evh eval` (what its flags
name), a run (its config's scorers, and its adapter's `score` and `same`), `--scorer` on other commands (the primary),
and a dataset's first label set or a promoted reference (the labels). A new version or split starts with a copy.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from evh.datasets import Dataset, find_dataset
from evh.datasets.scorecard_versions import latest_scorecard, write_scorecard_version
from evh.labels import Labels, LabelSet, find_labels
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import command, unknown
from evh.project.progress import note
from evh.runs.adapters import Adapter, AdapterSource
from evh.runs.run import Run
from evh.scoring import ScorerSpec
from evh.scoring.spec import check_margin
from evh.stats import decide

DEFAULT_SCORER = ScorerSpec(name="match", type="match")
ADAPTER_SCORER = ScorerSpec(name="adapter", type="adapter")


class Scorecard(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """How every run on one dataset is measured and compared.

    Attributes:
        labels: The label set to score against, as DATASET/SET. Several are joined by commas, and the earlier wins.
        named_scorers: The scorers that someone has named, the primary first. `scorers` is what to score with.
        margins: By name, the largest loss that is acceptable, in the score's own units. Beside the scorers' names
            there may be `cost_name`, in US dollars an answer, and `latency_name`, in seconds.
        code: For each scorer of the type `adapter`, the module whose `score` measures every arm.
        same: The adapter, by its path, whose `same` says whether any two arms' outputs are one decision.
        cluster_by: The field whose equal values make items count as one.
        baseline: The arm that the others are compared with.
        run_parts: By scorer and run, the `path`, `extract` and `or_whole` that a format 1 run was read by, where
            they are not the scorer's. They hold until that scorer changes.
        version: The stored version that this was read from, if there is one.
    """

    labels: str | None = None
    named_scorers: list[ScorerSpec] = []
    margins: dict[str, float] = {}
    code: dict[str, AdapterSource] = {}
    same: str | None = None
    cluster_by: str | None = None
    baseline: str | None = None
    run_parts: dict[str, dict[str, dict[str, str | bool]]] = {}
    version: str | None = None

    @property
    def scorers(self) -> list[ScorerSpec]:
        """The primary first. Until someone names a scorer, it is `match`."""
        return self.named_scorers or [DEFAULT_SCORER]

    @property
    def primary(self) -> ScorerSpec:
        """The scorer that the rows, the signals and the top-level figures follow."""
        return self.scorers[0]

    @property
    def cost_name(self) -> str:
        """What the answers' cost is called among the scores."""
        return "cost_usd" if self.scorer("cost") else "cost"

    @property
    def latency_name(self) -> str:
        """What the answers' latency is called among the scores."""
        return "latency_seconds" if self.scorer("latency") else "latency"

    def scorer(self, name: str) -> ScorerSpec | None:
        """The scorer of this name, if there is one."""
        return next((spec for spec in self.scorers if spec.name == name), None)

    def known_scorer(self, name: str) -> ScorerSpec:
        """The scorer of this name, or a refusal that lists those that there are."""
        if spec := self.scorer(name):
            return spec
        raise unknown("scorer", name, [each.name for each in self.scorers], "the scorecard")

    def load_labels(self, project: Project, dataset: Dataset) -> Labels | None:
        """Its labels, laid beside a dataset's items."""
        if self.labels is None:
            return None
        names = self.labels.split(",")
        for name in names:
            if not project.has(LabelSet, name):
                choose = command("scorecard", "--dataset-id", dataset.name, "--labels", "SET")
                problem = f"The scorecard of {dataset.name!r} names the label set {name!r}, which is missing."
                raise Refused(problem, f"Restore it, or choose another: {choose}")
        return Labels([project.load(LabelSet, name) for name in names], dataset)

    def joined_by(self, scorers: Sequence[ScorerSpec], adapter: Adapter | None) -> "Scorecard":
        """With one arm's scorers added under their names. One that reuses a name takes that scorer's place,
        as its adapter's `same` takes that of an earlier one.

        Only that arm has said that its answer lies in a part of its output, so the others may give theirs bare.
        """
        named = {spec.name: spec for spec in self.named_scorers}
        code = dict(self.code)
        for spec in scorers_named(scorers, adapter):
            if named.get(spec.name) != spec:
                named[spec.name] = spec.or_whole_output()
            if spec.type == "adapter" and adapter:
                code[spec.name] = adapter.source
        same = adapter.ref.path if adapter and adapter.has("same") else self.same
        return replace(self, named_scorers=list(named.values()), code=code, same=same)

    def with_primary(self, primary: ScorerSpec, adapter: Adapter | None = None) -> "Scorecard":
        """With this scorer first. The one that it displaces stays on, unless that was the plain `match`."""
        kept = self.named_scorers
        if self.primary == DEFAULT_SCORER and self.scorer(primary.name) is None:
            kept = kept[1:]
        others = [spec for spec in kept if spec.name != primary.name]
        code = self.code
        if primary.type == "adapter" and adapter and primary.name not in code:
            code = code | {primary.name: adapter.source}
        return replace(self, named_scorers=[primary, *others], code=code)

    def without(self, names: Collection[str]) -> "Scorecard":
        """Less the scorers of these names."""
        return replace(self, named_scorers=[spec for spec in self.named_scorers if spec.name not in names])

    def with_margins(self, margins: Mapping[str, float | None]) -> "Scorecard":
        """With these margins, by name. None takes one away."""
        merged = {**self.margins, **margins}
        return replace(self, margins={name: margin for name, margin in merged.items() if margin is not None})

    def with_flags(
        self, *, margin: float | None = None, cluster_by: str | None = None, baseline: str | None = None
    ) -> "Scorecard":
        """With whichever of these are given. The margin is the primary scorer's."""
        margins = self.margins
        if margin is not None:
            margins = margins | {self.primary.name: checked_margin(margin, self.primary.bounds)}
        return replace(
            self, margins=margins, cluster_by=cluster_by or self.cluster_by, baseline=baseline or self.baseline
        )


def scorers_named(scorers: Sequence[ScorerSpec], adapter: Adapter | None) -> Sequence[ScorerSpec]:
    """A config's scorers. If it lists none and its adapter has a function `score`, it names that."""
    if not scorers and adapter and adapter.has("score"):
        return [ADAPTER_SCORER]
    return scorers


def checked_margin(margin: float, bounds: tuple[float, float] | None) -> float:
    """Return a margin, or refuse one that is negative or that any arm would pass."""
    decide([], margin=margin)
    check_margin(margin, bounds)
    return margin


def range_keyword(scorer: str) -> str:
    """How a caller of `evaluate` declares a scorer's range."""
    return f'scorers={{"{scorer}": {{..., "range": (LOW, HIGH)}}}}'


def margin_spans_scores(dataset: str, scorer: ScorerSpec, margin: float) -> Refused:
    """The refusal of a margin of 1 or more for a scorer that has no range, and whose scores lie from 0 to 1."""
    edit = command("scorecard", "--dataset-id", dataset, "--edit", scorer.name)
    narrow, widen = f"{edit} --margin 0.02", f"{edit} --range LOW HIGH --margin {margin:g}"
    if scorer.type == "function":
        narrow, widen = "0.02", range_keyword(scorer.name)
    return Refused(
        f"A margin of {margin:g} spans every score of {scorer.name}, from 0 to 1, so any arm would pass.",
        f"A margin is in the score's own units, so for two points: {narrow}\n"
        f"If its scores can lie further apart: {widen}",
    )


def read_scorecard(
    dataset: Dataset | str | None = None,
    *,
    labels: str | None = None,
    margin: float | None = None,
    cluster_by: str | None = None,
    baseline: str | None = None,
    project: ProjectLike = None,
) -> Scorecard:
    """Read the scorecard in force. The keywords override it for this one look, and nothing is written.

    Args:
        dataset: The dataset, or its name. Default: the only one.
        labels: Another label set to score against.
        margin: Another margin for the primary scorer.
        cluster_by: Another field to cluster the items by.
        baseline: Another arm to compare with.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The scorecard. For a dataset that has none, it has no labels and scores by `match`.

    Raises:
        Refused: There is no such dataset or label set, or the margin is of no use.

    Example:
        >>> read_scorecard("tickets").primary.name  # doctest: +SKIP
        'match'
    """
    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    scorecard = Scorecard()
    if stored := latest_scorecard(project, dataset):
        identity = {"labels": ",".join(stored.labels) or None, "version": stored.name}
        scorecard = msgspec.convert(stored.settings | identity, Scorecard)
    if labels:
        scorecard = replace(scorecard, labels=find_labels(project, dataset, labels).name)
    return scorecard.with_flags(margin=margin, cluster_by=cluster_by, baseline=baseline)


def update_scorecard(
    project: Project, dataset: Dataset, change: Callable[[Scorecard], Scorecard], reason: str
) -> Scorecard:
    """Apply a change to the scorecard in force, store the result if it differs, and say what changed for every arm."""
    with project.lock():
        before = read_scorecard(dataset, project=project)
        after = _without_leftovers(_with_field_scorers(project, dataset, change(before), before), before)
        if after == before:
            return before
        labels = None
        if after.labels != before.labels:
            labels = after.labels.split(",") if after.labels else []
        settings = msgspec.json.decode(msgspec.json.encode(replace(after, labels=None, version=None)))
        stored = write_scorecard_version(project, dataset, reason, labels=labels, settings=settings)
    if any(run.dataset.name == dataset.name for run in project.load_all(Run)):
        for sentence in _changes_for_every_arm(dataset, before, after):
            note(sentence)
    return replace(after, version=stored.name)


def _with_field_scorers(project: Project, dataset: Dataset, scorecard: Scorecard, before: Scorecard) -> Scorecard:
    """Each field that the scorer `fields` finds in the labels is a scorer too, so it gets its own mean and verdict."""
    if not any(spec.has_fields for spec in (*scorecard.scorers, *before.scorers)):
        return scorecard
    from evh.scoring.json_scorers import with_field_scorers

    labels = scorecard.load_labels(project, dataset)
    scorers = with_field_scorers(scorecard.named_scorers, labels.column if labels else (), before.named_scorers)
    return replace(scorecard, named_scorers=scorers)


def _without_leftovers(scorecard: Scorecard, before: Scorecard) -> Scorecard:
    """A margin or a module goes when its scorer does."""
    names = {scorecard.cost_name, scorecard.latency_name, *(spec.name for spec in scorecard.scorers)}
    coded = {spec.name for spec in scorecard.scorers if spec.type == "adapter"}
    return replace(
        scorecard,
        margins={name: margin for name, margin in scorecard.margins.items() if name in names},
        code={name: source for name, source in scorecard.code.items() if name in coded},
        run_parts={
            name: parts for name, parts in before.run_parts.items() if scorecard.scorer(name) == before.scorer(name)
        },
    )


def _changes_for_every_arm(dataset: Dataset, before: Scorecard, after: Scorecard) -> Iterator[str]:
    where = f"for every arm on {dataset.name}"
    if after.primary.name != before.primary.name:
        yield f"The primary scorer is now {after.primary.name} {where}."
    for spec in after.scorers:
        earlier = before.scorer(spec.name)
        if earlier and (earlier != spec or before.code.get(spec.name) != after.code.get(spec.name)):
            yield f"The scorer {spec.name} has changed: its new version holds {where}."
    if after.same and after.same != before.same:
        yield f"The `same` in {after.same} now says which outputs agree, {where}."
    if before.labels and after.labels != before.labels:
        yield f"The labels are now {after.labels or 'none'} {where}."
