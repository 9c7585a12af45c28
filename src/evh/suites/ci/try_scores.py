"""An arm's tries as the gate compares them, and as a baseline keeps them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from evh.datasets.dataset import Keys
from evh.labels import Accepts
from evh.labels.design import ItemDesign
from evh.project.hashing import hash_value
from evh.runs.item_index import ItemIndex
from evh.runs.scorecard import Scorecard
from evh.scoring import Output, Score, ScorerSpec
from evh.stats.tries import tries_to_confirm
from evh.suites.ci.baseline import AcceptedRun, ItemScores

PLACES = 12

TryScores = dict[str, dict[str, float]]  # by scorer, then by item
LabelColumn = Sequence[Accepts | None] | None


class Measure(NamedTuple):
    """A score that the gate holds an arm to."""

    name: str
    margin: float
    lower_is_better: bool
    spec: ScorerSpec | None = None  # None for cost and latency


class Weighting(NamedTuple):
    """How the sheet weights a dataset's items. The gate checks that mean too, as the plain one can hide a loss.

    Attributes:
        keys: The dataset's items.
        of_items: The design behind a measure that needs no labels, if there is one.
        of_labels: That behind one that does.
    """

    keys: Keys
    of_items: ItemDesign | None
    of_labels: ItemDesign | None

    def weights(self, measure: Measure, ids: Sequence[str]) -> list[float] | None:
        """How much each of these scored items stands for. None if they support no weighted mean."""
        design = self.of_labels if measure.spec and measure.spec.needs_labels else self.of_items
        if design is None:
            return None
        position_of = {id: at for at, id in enumerate(self.keys.ids)}
        unpicked = [at for at, is_picked in enumerate(self.keys.picked) if not is_picked]
        return design.weights_of([position_of[id] for id in ids], among=unpicked)

    def most_tries(self, accepted: AcceptedRun) -> int:
        """How many tries in a row must show a loss. Each mean is a measure, and so is the count of scored items."""
        means_each = 2 if self.of_items or self.of_labels else 1
        return tries_to_confirm(means_each * len(accepted.scores) + 1)


def gated_measures(scorecard: Scorecard, usual_margin: float) -> list[Measure]:
    """Every scorer; and cost and latency where the scorecard gives them a margin."""
    margins = scorecard.margins
    scorers = [
        Measure(spec.name, margins.get(spec.name, usual_margin), spec.lower_wins, spec) for spec in scorecard.scorers
    ]
    usage = (scorecard.cost_name, scorecard.latency_name)
    return scorers + [Measure(name, margins[name], lower_is_better=True) for name in usage if name in margins]


def try_scores(
    scores: Mapping[str, Iterable[Score]], outputs: Iterable[Output], index: ItemIndex, keys: Keys, scorecard: Scorecard
) -> TryScores:
    """One try's scores of the items that were not picked. Repeats within the try are averaged."""
    columns = {name: [each.score for each in by_output] for name, by_output in scores.items()}
    usage = {scorecard.cost_name: "cost", scorecard.latency_name: "latency"}
    gated = {name: attribute for name, attribute in usage.items() if name in scorecard.margins}
    read = list(outputs) if gated else []
    for name, attribute in gated.items():
        columns[name] = [getattr(output, attribute) for output in read]
    found = {}
    for name, values in columns.items():
        rows = zip(keys.ids, index.means(values), keys.picked, strict=True)
        found[name] = {id: round(score, PLACES) for id, score, picked in rows if score is not None and not picked}
    return found


def items_fingerprint(ids: Iterable[str], keys: Keys, labels: LabelColumn) -> str:
    """Scores can be compared only while these items, and their labels, are what they were."""
    positions = {id: position for position, id in enumerate(keys.ids)}
    places = (positions.get(id) for id in sorted(ids))
    return hash_value([None if at is None else (keys.hashes[at], labels and labels[at]) for at in places])


def accept_tries(tries: list[TryScores], keys: Keys, labels: LabelColumn, scorecard: Scorecard) -> AcceptedRun:
    """Tries as a baseline keeps them, without outcome metrics."""
    by_scorer = {name: _by_item([each[name] for each in tries], keys.ids) for name in tries[0]}
    scores = {name: items for name, items in by_scorer.items() if items}
    run = AcceptedRun(scorecard=scorecard, tries=len(tries), fingerprint="", metrics={}, scores=scores)
    return replace(run, fingerprint=items_fingerprint(run.ids, keys, labels))


def _by_item(tries: list[dict[str, float]], ids: list[str]) -> dict[str, ItemScores]:
    items: dict[str, ItemScores] = {}
    for id in ids:
        scores = [each.get(id) for each in tries]
        if len(set(scores)) > 1:
            items[id] = scores
        elif scores[0] is not None:
            items[id] = scores[0]
    return items
