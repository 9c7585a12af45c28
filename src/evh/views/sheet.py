"""The sheet: each run's verdicts, and the rows with items down and runs across."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from evh.datasets.filters import Where
from evh.labels import LabelSet, align_labels
from evh.project import ProjectLike, Refused
from evh.project.errors import unknown
from evh.project.values import MISSING, as_key, as_list, as_number
from evh.runs import read_scorecard
from evh.runs.scorecard import margin_spans_scores
from evh.runs.staleness import changes_since, scored_by_old_readers
from evh.views.class_figures import why_no_classes
from evh.views.positions import at
from evh.views.python_sheet import Behind, Sheet
from evh.views.rows import rows_at
from evh.views.run_figures import run_figures
from evh.views.run_table import RunTable
from evh.views.score_figures import sheet_measures
from evh.views.sheet_data import SIGNALS, Group, RunFigures, Selection, SetSummary, Subject
from evh.views.signals import Signals
from evh.views.tries import Tries

MOST_GROUPS = 200
EVERY_ROW = Selection()


class Inspector:
    """Answers any number of selections over the same runs, working out each column and each figure once.

    `open_sheet` makes one.
    """

    def __init__(self, run_table: RunTable) -> None:
        self.run_table, self.signals = run_table, Signals(run_table)
        self._slices: dict[tuple[str, ...], Sequence[int]] = {}
        self._run_figures: dict[Hashable, list[RunFigures]] = {}

    def sheet(self, selection: Selection = EVERY_ROW, *, classes: bool = True, brief: bool = False) -> Sheet:
        """Give the figures, and the rows of a selection.

        Args:
            selection: Which rows. Default: the first twenty.
            classes: Work out precision and recall for each class.
            brief: Work out the figures for the matching rows alone. It is quick, and they are then no fair comparison.

        Returns:
            The sheet, as plain data.

        Raises:
            Refused: The selection names an unknown signal, field or item.
        """
        if selection.limit < 0 or selection.offset < 0:
            raise Refused("The number of rows cannot be negative.")
        run_table, measures = self.run_table, sheet_measures(self.run_table)
        primary = measures[0]
        is_taken_as_0_to_1 = primary.has_range and run_table.scorecard.primary.bounds is None
        if is_taken_as_0_to_1 and primary.margin and primary.margin >= 1:
            raise margin_spans_scores(run_table.dataset.name, run_table.scorecard.primary, primary.margin)
        sliced, matched = self.slice(selection.where), self.matching(selection)
        key = (selection if brief else selection.where, classes)
        if key not in self._run_figures:
            self._run_figures[key] = run_figures(run_table, sorted(matched) if brief else sliced, classes=classes)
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
            in_slice=len(sliced),
            matched=len(matched),
            signals={name: at(flags, sliced).count(True) for name, flags in self.signals.all().items()},
            sets=list(map(self._set_summary, run_table.sets)),
            runs=[replace(figures, stale=stale) for figures, stale in runs],
            by=selection.by,
            groups=self._groups(selection.by, sliced) if selection.by else [],
            rows=rows_at(run_table, self.signals, matched[selection.offset : selection.offset + selection.limit]),
        )
        return sheet._backed_by(Behind(cache(partial(Tries.read, run_table, sliced))))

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

    def slice(self, where: tuple[str, ...]) -> Sequence[int]:
        """The positions of the items that pass these filters on their fields."""
        if where not in self._slices:
            filters, positions = list(map(Where, where)), range(self.run_table.dataset.items)
            kept: Sequence[int] = positions
            for each, values in zip(filters, self.run_table.fields([each.field for each in filters]), strict=True):
                kept = _passing(each, values, kept)
            self._slices[where] = kept
        return self._slices[where]

    def matching(self, selection: Selection) -> Sequence[int]:
        """The positions of the rows that pass every filter, in the order asked for."""
        positions = self.slice(selection.where)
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

    def _signal(self, name: str) -> list[bool]:
        if name not in SIGNALS:
            raise unknown("signal", name, SIGNALS)
        if name == "new" and self.run_table.new_vs is None:
            raise Refused("The signal `new` needs a dataset to compare with.", "Give --new-vs DATASET.")
        primary = self.run_table.scorecard.primary
        if (
            name == "wrong"
            and self.run_table.wrong_labels is None
            and primary.needs_labels
            and primary.type != "adapter"
        ):
            raise Refused("The signal `wrong` needs labels.", "Give --wrong-against SET.")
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
        if name != "id" and name.partition(".")[0] != "fields" and name not in run_table.dataset.fields:
            raise unknown("sort key", name, [*SIGNALS, "signals", "id", *runs, *run_table.dataset.fields])
        texts = run_table.dataset.keys.ids if name == "id" else list(map(as_key, run_table.fields([name])[0]))
        ranks = {text: rank for rank, text in enumerate(_in_order(set(texts))) if text}
        return list(map(ranks.get, texts))

    def _groups(self, field: str, positions: Sequence[int]) -> list[Group]:
        values, members = self.run_table.fields([field])[0], defaultdict[str, list[int]](list)
        for position in positions:
            value = values[position]
            for key in {*map(as_key, value or [None])} if type(value) is list else [as_key(value)]:
                members[key].append(position)
        if len(members) > MOST_GROUPS:
            raise Refused(f"The field {field!r} has {len(members):,} values, and --by shows at most {MOST_GROUPS}.")
        return [
            Group(k, len(members[k]), run_figures(self.run_table, members[k], classes=False))
            for k in _in_order(members)
        ]


def _passing(where: Where, values: Sequence[Any], positions: Sequence[int]) -> list[int]:
    """Each different value is tested once, where the types are such that equal values read alike."""
    if not {*map(type, values)} <= {str, int, type(None), type(MISSING)}:
        return [position for position in positions if where.passes(values[position])]
    passing = set(filter(where.passes, set(values)))
    return [position for position in positions if values[position] in passing]


def _in_order(texts: Collection[str]) -> list[str]:
    """By value if all are numbers, else alphabetically. A blank comes last."""
    filled = sorted(filter(None, texts))
    with suppress(ValueError):
        filled = sorted(filled, key=as_number)
    return filled + [""] * ("" in texts)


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
