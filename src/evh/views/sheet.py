"""The sheet: each run's verdicts, and the rows with items down and runs across."""

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

from msgspec.structs import replace

from evh.labels import LabelSet, align_labels
from evh.project import ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.ids import written_id
from evh.project.values import as_key, as_list
from evh.runs import read_scorecard
from evh.runs.scorecard import margin_spans_scores
from evh.runs.staleness import changes_since, scored_by_old_readers
from evh.views.changed_slices import SliceFinder
from evh.views.class_figures import why_no_classes
from evh.views.item_values import ItemValues, in_order
from evh.views.positions import at, unpicked
from evh.views.python_sheet import Behind, Sheet
from evh.views.rows import rows_at
from evh.views.run_figures import run_figures
from evh.views.run_table import RunTable
from evh.views.score_figures import measure_named, sheet_measures
from evh.views.score_filters import ScoreFilters
from evh.views.search import Search
from evh.views.sheet_data import SIGNALS, ChangedSlices, Group, RunFigures, Selection, SetSummary, Subject
from evh.views.signals import Signals
from evh.views.tries import Tries

MOST_GROUPS = 200
FILTERS_KEPT = 32
EVERY_ROW = Selection()


class Inspector:
    """Answers any number of selections over the same runs, working out each column and each figure once.

    `open_sheet` makes one.
    """

    def __init__(self, run_table: RunTable) -> None:
        self.run_table, self.signals = run_table, Signals(run_table)
        self._values = ItemValues(run_table, self.visible)
        self._passing = lru_cache(FILTERS_KEPT)(self._values.passing)
        self._found = lru_cache(FILTERS_KEPT)(Search(run_table, self.visible).matching)
        self._slice_finder = SliceFinder(run_table, self._values)
        self._run_figures: dict[Hashable, list[RunFigures]] = {}
        self._changed_slices: dict[Hashable, ChangedSlices | None] = {}

    def visible(
        self, values: Sequence[Any], positions: Sequence[int] | None = None, *, label_sets: Sequence[LabelSet] = ()
    ) -> Sequence[Any]:
        """Give what filters, groups, slices and search may see of some values. Here that is all of them.

        Args:
            values: Inputs, outputs or labels.
            positions: The item that each belongs to. Default: all the items, in order.
            label_sets: For labels, the sets that they come from.

        Returns:
            The values. The pages and MCP put None in place of what is hidden.
        """
        return values

    def sheet(self, selection: Selection = EVERY_ROW, *, classes: bool = True, brief: bool = False) -> Sheet:
        """Give the figures, and the rows of a selection.

        Args:
            selection: Which rows. Default: the first twenty.
            classes: Work out precision and recall for each class.
            brief: Work out the figures for the matching rows alone. It is quick, and they are then no fair comparison.

        Returns:
            The sheet, as plain data.

        Raises:
            Refused: The selection names an unknown signal, field, item, arm, scorer or outcome.
        """
        if selection.limit < 0 or selection.offset < 0:
            raise Refused("The number of rows cannot be negative.")
        run_table, measures = self.run_table, sheet_measures(self.run_table)
        primary = measures[0]
        is_taken_as_0_to_1 = primary.has_range and run_table.scorecard.primary.bounds is None
        if is_taken_as_0_to_1 and primary.margin and primary.margin >= 1:
            raise margin_spans_scores(run_table.dataset.name, run_table.scorecard.primary, primary.margin)
        subset, matched = self.subset(selection.where), self.matching(selection)
        key = (selection if brief else selection.where, classes)
        if key not in self._run_figures:
            self._run_figures[key] = run_figures(run_table, sorted(matched) if brief else subset, classes=classes)
        runs = zip(self._run_figures[key], self.staleness(), strict=True)
        sheet = Sheet(
            dataset=run_table.dataset.name,
            dataset_hash=run_table.dataset.hash,
            labels=run_table.labels.name if run_table.labels else None,
            labels_hash=run_table.labels.hash if run_table.labels else None,
            scorer=primary.name if run_table.columns else None,
            lower_is_better=primary.lower_is_better,
            is_share=primary.is_share and bool(run_table.columns),
            margin=primary.margin,
            measures=measures,
            classes_left_out=why_no_classes(run_table) if classes else None,
            cluster_by=run_table.scorecard.cluster_by,
            items=run_table.dataset.items,
            in_subset=len(subset),
            picked=len(subset) - len(unpicked(run_table.dataset, subset)),
            matched=len(matched),
            signals={name: at(flags, subset).count(True) for name, flags in self.signals.all().items()},
            sets=list(map(self._set_summary, run_table.sets)),
            runs=[replace(figures, stale=stale) for figures, stale in runs],
            by=selection.by,
            groups=self._groups(selection.by, subset) if selection.by else [],
            slices=self._slices(selection, self._run_figures[key]) if selection.slices and not brief else None,
            rows=rows_at(run_table, self.signals, matched[selection.offset : selection.offset + selection.limit]),
        )
        return sheet._backed_by(Behind(cache(partial(Tries.read, run_table, subset))))

    def _set_summary(self, label_set: LabelSet) -> SetSummary:
        labelled = sum(map(bool, align_labels(label_set, self.run_table.dataset)))
        return SetSummary(label_set.name, label_set.source, labelled, label_set.verdicts_on)

    def staleness(self) -> list[list[str]]:
        """For each run, what has changed since it was made. Files are looked at anew each time."""
        project = self.run_table.project
        in_force = read_scorecard(self.run_table.dataset, project=project)
        columns = self.run_table.columns
        by_old_readers = scored_by_old_readers([column.reader.scorings for column in columns])
        return [
            [*changes_since(project, column.run, column.reader.scorings, in_force), *(["readers"] if is_old else [])]
            for column, is_old in zip(columns, by_old_readers, strict=True)
        ]

    def subset(self, where: tuple[str, ...]) -> Sequence[int]:
        """The positions of the items that pass these `where` filters, and so are those that the figures cover."""
        return self._passing(where)

    def matching(self, selection: Selection) -> Sequence[int]:
        """The positions of the rows that pass every filter, in the order asked for."""
        positions = ScoreFilters(self.run_table, selection, self.visible).passing(self.subset(selection.where))
        if selection.search and selection.search.strip():
            found = set(self._found(selection.search))
            positions = [each for each in positions if each in found]
        if selection.items:
            named = set(map(self.run_table.dataset.position, selection.items))
            positions = [each for each in positions if each in named]
        for name in selection.signals:
            flags = self._signal(name)
            positions = [each for each in positions if flags[each]]
        if selection.sort:
            ranks = self._ranks(selection.sort.removeprefix("-"))
            ranked: list[int] = [each for each in positions if ranks[each] is not None]
            ranked.sort(key=ranks.__getitem__, reverse=selection.sort.startswith("-"))
            return ranked + [each for each in positions if ranks[each] is None]
        return positions

    def ids(self, selection: Selection) -> list[str]:
        """List every row that passes a selection, whatever its limit.

        Args:
            selection: Which rows, in what order.

        Returns:
            Their ids as they were written, which `evh.datasets.pick` takes.

        Raises:
            Refused: The selection names something unknown.
        """
        stored = self.run_table.dataset.keys.ids
        return [written_id(stored[position]) for position in self.matching(selection)]

    def _signal(self, name: str) -> list[bool]:
        if name not in SIGNALS:
            raise unknown("signal", name, SIGNALS)
        if name == "new" and self.run_table.new_vs is None:
            raise Refused("The signal `new` needs a dataset to compare with.", "Choose one with --new-vs.")
        primary = self.run_table.scorecard.primary
        if (
            name == "wrong"
            and self.run_table.wrong_labels is None
            and primary.needs_labels
            and primary.type != "adapter"
        ):
            raise Refused("The signal `wrong` needs labels.", "Choose a label set with --wrong-against.")
        return self.signals.all()[name]

    def _ranks(self, name: str) -> Sequence[Any]:
        """Rows with a signal, with most signals, or with a run's worst scores come first. None is last either way."""
        run_table, runs = self.run_table, [column.name for column in self.run_table.columns]
        is_run = name == "new" and name in runs and run_table.new_vs is None  # as in old and new
        if (name in SIGNALS and not is_run) or name == "signals":
            columns = self.signals.all().values() if name == "signals" else [self._signal(name)]
            return [-sum(row) for row in zip(*columns, strict=True)]
        if name in runs:
            sign = -1 if run_table.columns[0].primary.lower_wins else 1
            return [None if score is None else sign * score for score in run_table.scores[runs.index(name)]]
        if name != "id" and name.partition(".")[0] != "fields" and name not in self._values.names:
            raise unknown("sort key", name, [*SIGNALS, "signals", "id", *runs, *self._values.names])
        texts = run_table.dataset.keys.ids if name == "id" else list(map(as_key, self._values.columns([name])[0]))
        ranks = {text: rank for rank, text in enumerate(in_order(set(texts))) if text}
        return list(map(ranks.get, texts))

    def _groups(self, field: str, positions: Sequence[int]) -> list[Group]:
        parts = self._values.parts(field, positions, most=MOST_GROUPS, most_numbers=MOST_GROUPS)
        if parts is None:
            values = len(set(map(as_key, at(self._values.columns([field])[0], positions))))
            raise Refused(f"The field {field!r} has {values:,} values, and --by shows at most {MOST_GROUPS}.")
        return [
            Group(value, len(members), run_figures(self.run_table, members, classes=False), where)
            for value, where, members in parts
        ]

    def _slices(self, selection: Selection, runs: Sequence[RunFigures]) -> ChangedSlices | None:
        measure = measure_named(self.run_table, selection.scorer)
        key = (selection.where, measure.name)
        if key not in self._changed_slices:
            positions = self.subset(selection.where)
            self._changed_slices[key] = self._slice_finder.find(measure, positions, runs)
        return self._changed_slices[key]


def open_sheet(
    dataset: str | None = None,
    runs: Sequence[str] = (),
    *,
    baseline: str | None = None,
    labels: str | None = None,
    wrong_against: str | None = None,
    new_vs: str | None = None,
    margin: float | None = None,
    cluster_by: str | None = None,
    project: ProjectLike = None,
) -> Inspector:
    """Lay runs beside their dataset, measured by its scorecard. The keywords override that for this one look.

    Args:
        dataset: The dataset. Default: the only one that has these runs.
        runs: Run ids, or arms for their latest run. The first is the baseline. Default: every arm.
        baseline: The run or arm that the others are compared with.
        labels: The label set to score against.
        wrong_against: The label set for the signal `wrong`, and for the scores unless `labels` is given.
        new_vs: The dataset for the signal `new`.
        margin: Call an arm no worse on the primary scorer if it is shown to lose less than this.
        cluster_by: Treat the items that share this field's value as one.
        project: The project, or its folder. Default: the nearest.

    Returns:
        An inspector, whose `sheet` gives the figures and rows. Nothing is written, and no judge is asked.

    Raises:
        Refused: A dataset, run, label set or field is unknown.

    Example:
        >>> open_sheet("tickets").sheet().runs[1].summary  # doctest: +SKIP
        'cheaper is no worse on right, worse on polite, and costs 61% less.'
    """
    subject = Subject(
        dataset=dataset,
        runs=tuple(as_list(runs)),
        baseline=baseline,
        labels=labels,
        wrong_against=wrong_against,
        new_vs=new_vs,
        margin=margin,
        cluster_by=cluster_by,
    )
    return Inspector(RunTable.open(subject, project))
