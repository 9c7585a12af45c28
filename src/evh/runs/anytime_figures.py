"""The figures of a run whose own scores decided when it stopped, for which no fixed-size test or interval holds."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from evh.datasets import Dataset
from evh.labels.design import ItemDesign
from evh.runs.run import Run
from evh.scoring import ScorerSpec
from evh.stats import AnyTime, Estimate, estimate


def any_time_of(dataset: Dataset, clusters: Sequence[int] | None) -> AnyTime:
    """What the test must know of a dataset's items. Its `at` narrows it to some of them."""
    if not dataset.weighted and not clusters:
        return AnyTime()
    weights, totals = dataset.item_weights(), defaultdict[int, float](float)
    for position, is_picked in enumerate(dataset.keys.picked):
        if not is_picked:
            totals[clusters[position] if clusters else position] += weights[position]
    return AnyTime(max(totals.values(), default=1), weights if dataset.weighted else None)


def allows_a_test(run: Run, cluster_by: str | None, design: ItemDesign | None) -> bool:
    """False for such a run beside other groups than those that it drew whole, or beside a sample of labels."""
    if run.stopping is None:
        return True
    return not run.drew_other_groups(cluster_by) and not (design and design.has_draw)


def any_time_mean(
    run: Run,
    dataset: Dataset,
    spec: ScorerSpec,
    scores: Sequence[float | None],
    positions: Sequence[int],
    clusters: Sequence[int] | None,
    cluster_by: str | None,
) -> Estimate:
    """The mean over the items at `positions`. `scores` and `clusters` have an entry for every item of the dataset."""
    mean = estimate(
        [scores[at] for at in positions],
        clusters=clusters and [clusters[at] for at in positions],
        bounds=spec.bounds,
        any_time=any_time_of(dataset, clusters).at(positions),
    )
    has_interval = not run.is_rival(spec) and not run.drew_other_groups(cluster_by)
    return mean if has_interval else replace(mean, low=None, high=None)
