"""The sheet as plain data. The terminal, the pages, the CSV and MCP all show these.

`evh inspect --json` prints a `Sheet`. Its keys are the attributes, which each class describes.
"""

from typing import Any, Literal

import msgspec

from evh.labels.design import Basis
from evh.runs.metrics import MetricResult
from evh.runs.run import Stopping
from evh.stats import ClassReport, Estimate
from evh.stats.classes import Confusion

Signal = Literal["wrong", "disagree", "split", "new", "unlabelled"]
SIGNALS: tuple[Signal, ...] = ("wrong", "disagree", "split", "new", "unlabelled")


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    """What is compared, and against what. Whatever is None is as the dataset's scorecard has it.

    Attributes:
        dataset: The dataset. Default: the only one that has these runs.
        runs: Run ids, or arms for their latest run. The first is the baseline. Default: every arm.
        baseline: The run or arm to put first.
        labels: The label set to score against.
        wrong_against: The label set for the signal `wrong`, and for the scores unless `labels` is given.
        new_vs: The dataset for the signal `new`.
        margin: The primary scorer's margin.
        cluster_by: The field whose equal values make items count as one.
    """

    dataset: str | None = None
    runs: tuple[str, ...] = ()
    baseline: str | None = None
    labels: str | None = None
    wrong_against: str | None = None
    new_vs: str | None = None
    margin: float | None = None
    cluster_by: str | None = None


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which rows to show. They pass every filter, and only `where` narrows the figures too.

    Attributes:
        signals: Only rows that have all of these.
        where: Only items that pass all of these, each FIELD:VALUE, FIELD!=VALUE or FIELD:LOW..HIGH. FIELD may also be
            `expected` for the label, or `input_length`.
        items: Only the items with these ids.
        search: Only rows whose input, outputs and labels hold all these words. Double quotes make a phrase.
        worse: Only rows where an arm scores worse than the baseline. Repeats count by their mean.
        better: Only rows where one scores better.
        outcome: Only rows that an arm has `scored` or `unscored`, has at `all`, or has a fault on, such as `failed`.
        truth: Only rows in this true class of an arm's confusion table.
        answer: Only rows where it answered this class.
        arm: The arm that those five look at. Default: any.
        scorer: What `worse`, `better`, `outcome` and the slices go by: a scorer, or cost or latency. Default: the
            primary.
        counted: Only rows that the figures count, so none that was picked.
        picked: Only picked rows.
        by: Repeat the figures for each value of this field, or of `expected` or `input_length`.
        slices: Whether to look for the slices in which an arm gained or lost most.
        sort: A signal, `signals`, `id`, a run or a field. A leading - reverses it.
        offset: How many matching rows to skip.
        limit: The most rows to give.

    Example:
        >>> Selection(worse=True, arm="new", search="refund").worse
        True
    """

    signals: tuple[Signal, ...] = ()
    where: tuple[str, ...] = ()
    items: tuple[str, ...] = ()
    search: str | None = None
    worse: bool = False
    better: bool = False
    outcome: str | None = None
    truth: str | None = None
    answer: str | None = None
    arm: str | None = None
    scorer: str | None = None
    counted: bool = False
    picked: bool = False
    by: str | None = None
    slices: bool = True
    sort: str | None = None
    offset: int = 0
    limit: int = 20

    def of_figures(self) -> "Selection":
        """Keep only what changes the figures.

        Returns:
            A selection with the same figures, groups and slices, and no rows.
        """
        return Selection(where=self.where, by=self.by, scorer=self.scorer, slices=self.slices, limit=0)


class AttemptScore(msgspec.Struct, omit_defaults=True):
    """What one scorer made of one output. `answer` is what it read, where that is not the whole output."""

    score: float | None
    right: bool | None = None
    answer: Any = None
    reason: str | None = None
    fault: str | None = None


class Attempt(msgspec.Struct):
    """One try of one run at one item, with its scores by scorer."""

    repeat: int
    status: str
    output: Any
    decision: Any
    scores: dict[str, AttemptScore]
    error: str | None
    tool_calls: list[dict[str, Any]] | None
    cost: float | None
    latency: float | None
    context: Any = None  # what it retrieved, if that was recorded apart from the output
    history: list[dict[str, Any]] | None = None  # the turns before the output, if the item was played
    reasoning: str | None = None  # what the model thought, if that was recorded apart from the output


class Cell(msgspec.Struct):
    """One run on one item. It has no attempts if the run does not have the item."""

    run: str
    score: float | None  # the primary one, averaged over repeats
    attempts: list[Attempt]
    right: int = 0  # how many tries the primary scorer found right
    scored: int = 0  # of how many that it judged


class RowLabel(msgspec.Struct):
    """What one set accepts for an item."""

    set: str
    source: str
    accepts: list[Any]
    decisions: list[Any]  # as the primary scorer reads them


class Row(msgspec.Struct):
    """One item, with its labels and a cell for each run.

    Attributes:
        id: The item's id as it is stored, which is percent-encoded. Commands take it either way.
        signals: Those that the row has.
        picked: Whether it was picked, and so stays out of the figures.
        body: What the arms were given.
        fields: What else is known of it.
        source: A link to where it came from.
        new_fields: The fields that give it the signal `new`.
        labels: What each label set accepts.
        cells: For each run, its primary `score`, and its `attempts` with their outputs and scores.
        winners: The runs with the best score; none when all are level.
    """

    id: str
    signals: list[Signal]
    picked: bool
    body: Any
    fields: dict[str, Any]
    source: str | None
    new_fields: list[str]
    labels: list[RowLabel]
    cells: list[Cell]
    winners: list[str]


class Picked(msgspec.Struct):
    """A run's primary scores on the picked items, which stay out of its other figures."""

    mean: float | None = None
    scored: int = 0
    right: int = 0
    total: int = 0


class Latency(msgspec.Struct):
    """In seconds."""

    median: float
    p95: float


class Calibration(msgspec.Struct):
    """A judge beside one set of people's labels."""

    labels: str
    of_verdicts: bool  # else the set holds accepted answers
    items: int
    agreed: float | None  # a share
    kappa: float | None
    corrected: Estimate | None  # the prediction-powered mean, which needs a random sample
    weighted: bool = False  # whether `agreed` and `kappa` allow for unequal chances of being labelled


class JudgeNote(msgspec.Struct):
    """What stands beside one judge's mean for one run."""

    scorer: str
    against: str | None  # the run that a pairwise judge compares with
    is_rival: bool  # This is that run, so it ties with itself.
    rescore: str | None = None  # the command that judges this run, if it has not been
    calibration: Calibration | None = None  # None is "not calibrated"


class Measure(msgspec.Struct):
    """Something that runs are compared on: one of the scorecard's scorers, or cost, or latency."""

    name: str
    kind: Literal["scorer", "cost", "latency"]  # Cost is in US dollars an answer, and latency in seconds.
    lower_is_better: bool
    is_share: bool  # whether a mean is a share of right answers
    has_range: bool  # Without one, a verdict says only which arm won most items.
    margin: float | None
    reads_labels: bool = False
    is_function: bool = False  # Its options are given to `evaluate`, and no command can change them.


class MoreItems(msgspec.Struct):
    """About what would decide a comparison, were the difference as it looks now."""

    items: int
    calls: int  # to the two arms, for the answers that they lack
    cost: float | None  # of those answers and their judging, in US dollars; None is unknown


class Figures(msgspec.Struct, kw_only=True):
    """A mean with its 95% interval, and the comparison with the baseline on the items that both runs have.

    Attributes:
        mean: Of the scored items. A share is from 0 to 1.
        low: The lower end of its interval.
        high: The upper end.
        scored: How many items have a score.
        total: How many the run answers for.
        verdict: `baseline`, `better`, `worse`, `no_worse`, `undecided` or `stopped_early`. With no known range it
            is `better_on_most` or `worse_on_most` in place of `better` or `worse`.
        reason: Why it is undecided.
        pairs: How many items both runs scored.
        difference: This run's mean less the baseline's, on those.
        difference_low: The lower end of its 95% interval.
        difference_high: The upper end.
        detectable: About the smallest difference that so many items can show.
        win_rate: The share of those items that it won. A tie counts half.
        better: On how many it did better.
        worse: On how many it did worse.
        p: The paired test's p-value, Holm-adjusted over the arms.
        bad_answers: By kind, the tries that count as wrong for giving no usable answer.
        unscored: By kind, those that have no score.
        basis: What the figures speak for, if items are weighted or not all are labelled.
        more_labels: If it is undecided, about how many more disagreements to label.
        more_items: If it is too close and some difference shows, about what would decide it.
    """

    mean: float | None
    low: float | None
    high: float | None
    scored: int
    total: int
    verdict: str = "baseline"
    reason: str | None = None
    pairs: int | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    detectable: float | None = None
    win_rate: float | None = None
    better: int | None = None
    worse: int | None = None
    p: float | None = None
    bad_answers: dict[str, int] = {}
    unscored: dict[str, int] = {}
    basis: Basis | None = None
    more_labels: int | None = None
    more_items: MoreItems | None = None


class Example(msgspec.Struct):
    """An item that a scorer could not read or failed on, and why."""

    id: str
    reason: str


class ScoreFigures(Figures, kw_only=True):
    """One run on one measure. Only cost and latency have the last three."""

    fault_rows: dict[str, int] = {}  # by kind; `bad_answers` and `unscored` count tries, and this rows
    unscored_example: Example | None = None
    unscored_share: float | None = None  # where items are weighted, the share that those it failed on stand for
    median: float | None = None
    p95: float | None = None
    ratio: float | None = None  # its total over the baseline's, on the items that both have


class RunFigures(Figures, kw_only=True):
    """One run's figures, without picked items. The `Figures` at this level are the primary scorer's.

    Attributes:
        name: What the sheet calls it, which is mostly its arm.
        run: Its id.
        partial: Whether it has only some of the items.
        stopping: How it stopped, if it was asked until it was decided.
        promoted: Whether it is the run that is promoted now.
        summary: One plain sentence.
        scores: Its `Figures` on each measure, by name.
        stale: What has changed since: config, prompt, adapter or labels.
        picked: Its scores on the picked items.
        pass_k: With repeats, the chance that k tries are all right, for k = 1, 2 and so on.
        classes: Precision, recall and confusion.
        confusion_rows: The rows behind each cell of the confusion, which itself counts tries, or is weighted.
        cost: Of these answers together, in US dollars. None is unknown.
        spent: On the whole run.
        latency: Its median and 95th percentile.
        frontier: Whether no other arm beats it on both score and cost. None without such a rival.
        metrics: From plugins.
        judges: How far each judge agrees with people's labels.
    """

    name: str
    run: str
    partial: bool
    stopping: Stopping | None = None
    promoted: bool = False
    summary: str = ""
    scores: dict[str, ScoreFigures]
    stale: list[str] = []
    picked: Picked
    pass_k: list[float]
    classes: ClassReport | None
    confusion_rows: Confusion | None = None
    cost: float | None
    spent: float | None
    latency: Latency | None
    frontier: bool | None = None
    metrics: list[MetricResult] = []
    judges: list[JudgeNote] = []


class Group(msgspec.Struct):
    """The figures for the items that share one value of a field.

    Attributes:
        value: In words. It is empty for the items that have none.
        items: How many there are.
        runs: Each run's figures on them.
        where: The filter that keeps exactly these items.
    """

    value: str
    items: int
    runs: list[RunFigures]
    where: str


class ChangedSlice(msgspec.Struct, kw_only=True):
    """One arm against the baseline, on the items that share a value of a field, a label or a range of input lengths.

    Attributes:
        value: In words. It is empty for the items that have none.
        where: The filter that keeps exactly these items.
        difference: The arm's mean less the baseline's, on this slice.
        overall: The same on all the items.
        better: On how many of the slice's items the arm did better.
        worse: On how many it did worse.
        verdict: On this slice, corrected for all that were looked at.
        marked: Whether there is a verdict. The arm then differs from the baseline here, and may do so elsewhere too.
    """

    arm: str
    field: str
    value: str
    where: str
    items: int
    difference: float
    overall: float | None
    better: int
    worse: int
    verdict: str
    marked: bool


class ChangedSlices(msgspec.Struct):
    """The slices in which an arm gained or lost most by one scorer, the marked ones first."""

    scorer: str
    tested: int  # the slices that were looked at, times the arms
    slices: list[ChangedSlice]


class SetSummary(msgspec.Struct):
    """A label set, and how many of this dataset's items it labels."""

    name: str
    source: str
    labelled: int
    verdicts_on: str | None  # a run; nothing can be scored against such a set


class Sheet(msgspec.Struct, kw_only=True):
    """Runs compared on one dataset.

    Attributes:
        dataset: Its name.
        dataset_hash: The hash of its items.
        labels: The label set that the scores are against.
        labels_hash: The hash of its labels.
        scorer: The primary scorer's name.
        lower_is_better: Its direction.
        is_share: Whether its mean is a share of right answers.
        margin: Its margin.
        cluster_by: The field whose equal values make items count as one.
        measures: What the runs are compared on: each scorer, then cost and latency.
        classes_left_out: Why there are no figures by class, if they were asked for.
        items: How many the dataset has.
        in_subset: How many of them `where` leaves. The figures cover these.
        picked: How many of those were picked.
        matched: How many rows pass every filter.
        signals: How many rows of the subset have each.
        sets: The label sets, with how many items each labels.
        runs: Each run's `RunFigures`, the baseline first. `runs[1].scores[NAME].verdict` is a verdict on one measure.
        by: The field that the groups go by.
        groups: A `Group` for each of its values.
        slices: Where it changed, as `ChangedSlices`. None if that was not asked for, or no arm can be compared.
        rows: A `Row` for each of the first matching rows, up to the limit.
    """

    dataset: str
    dataset_hash: str
    labels: str | None
    labels_hash: str | None
    scorer: str | None
    lower_is_better: bool
    is_share: bool
    margin: float | None
    cluster_by: str | None
    measures: list[Measure]
    classes_left_out: str | None
    items: int
    in_subset: int
    picked: int = 0
    matched: int
    signals: dict[Signal, int]
    sets: list[SetSummary]
    runs: list[RunFigures]
    by: str | None
    groups: list[Group]
    slices: ChangedSlices | None = None
    rows: list[Row]
