"""How the flags of `evh eval` change a dataset's scorecard."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from evh.datasets import Dataset
from evh.labels import Labels
from evh.labels.sets import EXPECTED
from evh.runs.scorecard import DEFAULT_SCORER, Scorecard
from evh.scoring import ScorerSpec

# Scores that come with a call. If the next does not bring them, they would be blank for its arms.
_BROUGHT_ALONG = ("recorded", "function")


@dataclass(frozen=True)
class ScorecardFlags:
    """What the flags say of the scorecard. What they leave out stays as it is."""

    scorers: list[ScorerSpec]  # the primary first
    margin: float | None = None
    cluster_by: str | None = None
    baseline: str | None = None

    def primary(self, scorecard: Scorecard) -> ScorerSpec:
        """The scorer that will be the primary."""
        if self.scorers:
            return _as_stored(self.scorers[0], scorecard)
        return DEFAULT_SCORER if scorecard.primary.type in _BROUGHT_ALONG else scorecard.primary

    def apply(self, scorecard: Scorecard, dataset: Dataset, labels: Labels | None) -> Scorecard:
        """The scorecard after the flags, with the labels that the source had, if it had any."""
        primary, earlier = self.primary(scorecard), scorecard.primary
        if self.scorers or labels or primary != earlier:
            named = [primary, *(_as_stored(spec, scorecard) for spec in self.scorers[1:])]
            names = {spec.name for spec in named}
            kept = scorecard.named_scorers if earlier.model else scorecard.named_scorers[1:]
            others = [spec for spec in kept if spec.name not in names and spec.type not in _BROUGHT_ALONG]
            scorecard = replace(scorecard, named_scorers=named + others)
        scorecard = replace(scorecard, labels=labels.name if labels else _without_old_answers(scorecard, dataset))
        return scorecard.with_flags(margin=self.margin, cluster_by=self.cluster_by, baseline=self.baseline)

    def for_configs(self, primary: ScorerSpec) -> list[ScorerSpec]:
        """The scorers to write in the arms' configs, which are the same whether or not a flag repeats them."""
        if self.scorers:
            return [spec for spec in self.scorers if spec.type != "function"]
        if primary == DEFAULT_SCORER or primary.type in ("judge", "adapter"):
            return []
        return [replace(primary, or_whole=None)]


def _as_stored(named: ScorerSpec, scorecard: Scorecard) -> ScorerSpec:
    """A recorded score keeps the range and direction that the scorecard gives it, unless a flag declares a range."""
    known = scorecard.scorer(named.name)
    return known if known and known.type == named.type == "recorded" and not named.range else named.or_whole_output()


def _without_old_answers(scorecard: Scorecard, dataset: Dataset) -> str | None:
    """The scorecard's labels, less the column of answers that an earlier version of the file had."""
    kept = []
    for name in (scorecard.labels or "").split(","):
        owner, _, short_name = name.partition("/")
        if owner == dataset.name or not re.fullmatch(rf"{EXPECTED}(_\d+)?", short_name):
            kept.append(name)
    return ",".join(kept) or None
