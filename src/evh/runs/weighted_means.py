"""A run's mean where items are weighted: by a stratified capture, or by how their labels were drawn."""

from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from evh.labels.design import ItemDesign
from evh.runs.run import Run
from evh.scoring import ScorerSpec
from evh.stats import Estimate, weighted_estimate


def weighted_mean_score(
    run: Run,
    spec: ScorerSpec,
    scores: Sequence[float | None],
    positions: Sequence[int],
    design: ItemDesign,
    clusters: Sequence[Hashable] | None,
) -> Estimate:
    """The mean over the items at `positions`. `scores` and `clusters` have an entry for every item of the dataset."""
    described = design.described(positions)
    mean = weighted_estimate(
        [scores[at] for at in described],
        design.whole.take(described),
        clusters=clusters and [clusters[at] for at in described],
        bounds=spec.bounds,
    )
    mean = replace(mean, total=len(positions))
    # A rival's ties with itself are certain, and no fixed-size interval holds for a run with a stopping rule.
    has_interval = not run.is_rival(spec) and not run.stopping
    return mean if has_interval else replace(mean, low=None, high=None)
