"""A dataset's runs for an export, with all that its sheet could ask of a scorer, a judge or a plugin."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import compress, count, islice, permutations
from operator import ne, not_
from typing import Any, TypeVar

import msgspec

from evh.datasets import Dataset
from evh.datasets.scorecard_versions import write_scorecard_version
from evh.labels import Labels, LabelSet, align_labels, find_labels, sets_on
from evh.project import Project, Refused
from evh.project.folder import Draft
from evh.project.manifests import Link
from evh.project.values import as_list
from evh.runs import Config, Run, Scorecard, read_scorecard
from evh.runs.output_columns import Chunk, Key, write_chunks
from evh.runs.same_decision import same_function
from evh.runs.staleness import changes_since
from evh.runs.stored_scores import write_scores
from evh.scoring import Output, Score, ScorerSpec, decision_reader
from evh.scoring.text_scorers import normalized_text
from evh.views.columns import Column
from evh.views.public.allowlist import KEPT
from evh.views.public.exported_project import NO_LABELS, LabelScore, Scored, StoredRun, label_scores_role
from evh.views.public.exported_sheet import NOT_RUN_BY_THE_SHEET
from evh.views.public.masked_project import MaskedDataset, MaskedProject
from evh.views.run_figures import run_figures
from evh.views.run_table import RunTable
from evh.views.sheet_data import Subject
from evh.views.signals import differ, wrong_scorer
from evh.workflows.export_items import ItemExporter, KnownLabel, through_net

Line = TypeVar("Line", Output, Score)

MATCHES_NOTHING = "$^"
LINES_AT_ONCE = 4096
RUN_FACTS = (
    "name", "created_at", "arm", "repeats", "limit", "stopping", "items", "outputs", "statuses", "spent", "cost",
)  # fmt: skip


class RunExporter:
    """Writes one dataset's runs and its scorecard to an export.

    Args:
        project: The project that is exported.
        target: The export.
        dataset: The dataset whose runs to write.
        items: It has written every dataset and label set.
        has_metrics: Whether a plugin with an outcome metric is installed.
    """

    def __init__(
        self, project: MaskedProject, target: Project, dataset: MaskedDataset, items: ItemExporter, *, has_metrics: bool
    ) -> None:
        self._project, self._target, self._dataset, self._items = project, target, dataset, items
        self._has_metrics = has_metrics
        self.scorecard = read_scorecard(dataset, project=project)
        runs = [run for run in project.load_all(Run) if run.dataset.name == dataset.name]
        self._columns = [Column(project, run, dataset, run.name, self.scorecard) for run in runs]
        self._same = same_function(project, dataset, self.scorecard)
        self._decisions: dict[tuple[int, str | int], int] = {}

    def write(self, exported: Dataset) -> dict[str, StoredRun]:
        """Put the scorecard and every run on the export's dataset, and give what was worked out for each."""
        own = self.scorecard
        scorers = list(map(self._outline, own.named_scorers))
        shown = Scorecard(named_scorers=scorers, margins=own.margins, cluster_by=own.cluster_by, baseline=own.baseline)
        settings = msgspec.json.decode(msgspec.json.encode(shown))
        labels = own.labels.split(",") if own.labels else []
        write_scorecard_version(self._target, exported, "export", labels=labels, settings=settings)
        return {column.run.name: self._write_run(column, exported.link()) for column in self._columns}

    def differences(self) -> list[list[tuple[int, int]]]:
        """For each item, the pairs of its outputs that the scorecard's `same` tells apart. Empty if it has none."""
        same, found = self._same, []
        if same:
            for outputs in self._distinct_outputs[1]:
                pairs = permutations(enumerate(outputs), 2)
                found.append([(i, j) for (i, a), (j, b) in pairs if differ(same, a, b, set())])
        return found

    def _write_run(self, column: Column, dataset: Link) -> StoredRun:
        run, scorings = column.run, column.reader.scorings
        facts = {key: getattr(run, key) for key in RUN_FACTS}
        config = Config(provider=run.config.provider)
        exported = Run(**facts, dataset=dataset, config=config, config_hash="", answers_hash="", request_hash="")
        with self._target.draft(Run, run.name) as draft:
            self._write_outputs(draft, exported, column)
            against: dict[str, Scored] = {}
            for labels in self._label_choices(column):
                usual = next(iter(against.values()), None)
                against[labels.name if labels else NO_LABELS] = self._scored(draft, exported, column, labels, usual)
            for place, spec in _scorers_by_place(column).items():
                if chosen := self._labels_to_score(column, spec):
                    role = label_scores_role(place)
                    exported.files[role] = draft.write(role, self._label_scores(column, spec, chosen))
            draft.commit(exported)
        return StoredRun(
            scorers=list(map(self._outline, column.scorers)),
            wrong_scorer=self._outline(wrong_scorer(column.primary)),
            against=against,
            result_fields=column.result_fields,
            stale=list(changes_since(self._project, run, scorings, self.scorecard)),
            old_readers=bool(scorings) and scorings[-1].format == 1,
        )

    def _outline(self, spec: ScorerSpec) -> ScorerSpec:
        """A pattern may list a hidden dataset's classes."""
        path, field, *patterns = self._project.net([spec.path, spec.field, *as_list(spec.extract)])
        is_withheld = patterns and (self._dataset.hidden or patterns != list(as_list(spec.extract)))
        extract = MATCHES_NOTHING if is_withheld else spec.extract
        return msgspec.structs.replace(spec.outline(), path=path, field=field, extract=extract)

    def _write_outputs(self, draft: Draft, exported: Run, column: Column) -> None:
        if self._project.hides_anything:
            part, positions = draft.part("outputs"), iter(column.index.positions)
            for batch in column.run.batches("outputs", Output):
                for output in batch:
                    output.key = None  # a hash of the question, which may be withheld
                part.write(self._shown(batch, [next(positions) for _ in batch]))
            exported.files["outputs"] = [part.finish()]
            write_chunks(draft, exported, self._shown_decisions(column))
        else:
            exported.files["outputs"] = draft.copy("outputs", column.run, "outputs")
            write_chunks(draft, exported, column.reader.output_chunks())
        if self._same:
            exported.files["output_numbers"] = draft.write("output_numbers", self._distinct_outputs[0][column.run.name])

    def _shown(self, lines: list[Line], positions: Sequence[int], hidden: Sequence[bool] = ()) -> list[Line]:
        """Outputs or scores, less hidden text. `hidden` says which lines lose their text though their item has not."""
        if not self._project.hides_anything:
            return lines
        flags = hidden or [False] * len(lines)
        is_hidden = [flag or at in self._dataset.masks for flag, at in zip(flags, positions, strict=True)]
        netted = iter(through_net(self._project, list(compress(lines, map(not_, is_hidden)))))
        shown = []
        for line, at, flag in zip(lines, positions, is_hidden, strict=True):
            if flag:
                figures = {key: getattr(line, key) for key in KEPT[type(line).__name__]}
                shown.append(type(line)(self._ids[at], **figures))
            else:
                shown.append(msgspec.structs.replace(next(netted), id=self._ids[at]))
        return shown

    def _shown_decisions(self, column: Column) -> Iterator[Chunk]:
        """A hash, or a hidden or withheld decision, becomes a number that says only which runs were alike there."""
        masks, positions = self._dataset.masks, iter(column.index.positions)
        for chunk in column.reader.output_chunks():
            decisions, rulings = [], []
            netted = self._project.net(list(chunk["decision"]))
            for decision, shown, calls, at in zip(chunk["decision"], netted, chunk["rulings"], positions, strict=False):
                is_hidden = at in masks or shown != decision or (at, decision) in self._withheld_decisions
                stays = decision is None or (type(decision) is str and not is_hidden)
                decisions.append(decision if stays else self._number(at, decision))
                rulings.append(calls and {self._number(at, call): said for call, said in calls.items()})
            yield chunk | {"decision": decisions, "rulings": rulings}

    @cached_property
    def _withheld_decisions(self) -> set[tuple[int, Key]]:
        """Each decision that a run read from a withheld output, with its item's position. A shown class may stay."""
        found = set[tuple[int, Key]]()
        for column in self._columns:
            decisions = column.output_columns.decisions
            lines = self._withheld_lines[column.run.name]
            classes = self._shown_classes(column.primary) if lines else set()
            for line in lines:
                if normalized_text(decisions[line]) not in classes:
                    found.add((column.index.positions[line], decisions[line]))
        return found

    def _shown_classes(self, spec: ScorerSpec) -> set[str]:
        read = decision_reader(spec, or_whole=True)
        answers = (answer for labels in self._all_labels.values() for label in labels for answer in label.shown)
        return {normalized_text(read(answer) if read else answer) for answer in answers}

    @cached_property
    def _withheld_lines(self) -> dict[str, set[int]]:
        """By run, the lines whose outputs the net withholds, in whole or in part."""
        found = {column.run.name: set[int]() for column in self._columns}
        for column in self._columns if self._project.hides_anything and not self._dataset.hidden else ():
            start = 0
            for batch in column.run.batches("outputs", Output):
                outputs = [each.output for each in batch]
                found[column.run.name].update(compress(count(start), map(ne, outputs, self._project.net(outputs))))
                start += len(batch)
        return found

    def _number(self, position: int, key: str | int) -> int:
        return self._decisions.setdefault((position, key), len(self._decisions))

    def _label_choices(self, column: Column) -> list[Labels | None]:
        """The scorecard's labels, and those that the run was scored with. A plugin or a judge may need every set."""
        project, dataset = self._project, self._dataset
        names = [scoring.labels.name for scoring in column.reader.scorings if scoring.labels]
        if self._has_metrics or any(spec.model and spec.needs_labels for spec in column.scorers):
            names += [each.name for each in sets_on(project, dataset) if not each.verdicts_on]
        choices = [self._usual_labels]
        for name in dict.fromkeys(names):
            if self._usual_labels is None or name != self._usual_labels.name:
                with suppress(Refused):  # The sheet refuses these labels too.
                    choices.append(find_labels(project, dataset, name))
        return choices

    @cached_property
    def _usual_labels(self) -> Labels | None:
        with suppress(Refused):  # The sheet is refused then too.
            return self.scorecard.load_labels(self._project, self._dataset)
        return None

    def _scored(
        self, draft: Draft, exported: Run, column: Column, labels: Labels | None, usual: Scored | None
    ) -> Scored:
        """Against the scorecard's labels every scorer has a table, and against others those that the project stores."""
        scored = Scored({})
        for place, spec in _scorers_by_place(column).items():
            table, role = column.stored(spec, labels), f"scores-{len(exported.files)}"
            if usual and not spec.needs_labels:
                scored.tables[place] = usual.tables[place]
            elif table and table.owner.format > 1 and not self._project.hides_anything:
                exported.files[role] = draft.copy(role, table.owner, table.role)
                scored.tables[place] = role
            elif table or not usual:
                write_scores(draft, exported, role, self._shown_scores(column, spec, labels))
                scored.tables[place] = role
        scored.judging_costs = {spec.name: column.judging_cost(spec, labels) for spec in column.scorers if spec.model}
        if self._has_metrics or scored.judging_costs:
            run_table = copy(self._run_table)
            run_table.columns, run_table.labels = [column], labels
            (figures,) = run_figures(run_table, range(self._dataset.items), classes=False)
            scored.metrics, scored.judges = figures.metrics, figures.judges
        return scored

    def _shown_scores(self, column: Column, spec: ScorerSpec, labels: Labels | None) -> Iterator[list[Score]]:
        """A scorer's answer and reason may quote the label or the output, so they are hidden with either."""
        hidden_labels = [self._project.hidden_labels(each) for each in (labels.sets if labels else ())]
        accepts = list(labels.column) if labels else [None] * self._dataset.items
        withheld = zip(self._dataset.keys.hashes, map(ne, accepts, self._project.net(accepts)), strict=True)
        hides_label = [flag or any(digest in each for each in hidden_labels) for digest, flag in withheld]
        lines = enumerate(column.index.positions)
        for batch in column.reader.batches(spec, labels):
            places = list(islice(lines, len(batch)))
            hidden = [hides_label[at] or line in self._withheld_lines[column.run.name] for line, at in places]
            yield self._shown(batch, [at for _, at in places], hidden)

    def _labels_to_score(self, column: Column, spec: ScorerSpec) -> list[tuple[int, KnownLabel]]:
        """The lines, each with a label, whose scores the table against the scorecard's labels does not give."""
        if not spec.needs_labels or spec.type in NOT_RUN_BY_THE_SHEET:
            return []
        table = column.stored(spec, self._usual_labels)
        # Without a range, what is right depends on the other scores; and evh 0.1 read answers in its own way.
        is_reusable = spec.bounds and not (table and table.owner.format == 1)
        by_position = self._all_labels if not is_reusable and self._has_other_labels else self._further_labels
        return [
            (line, label) for at, labels in by_position.items() for line in column.index.lines(at) for label in labels
        ]

    @cached_property
    def _all_labels(self) -> dict[int, list[KnownLabel]]:
        known = self._items.labels
        return {at: list(known[each].values()) for at, each in enumerate(self._dataset.keys.hashes) if each in known}

    @cached_property
    def _further_labels(self) -> dict[int, list[KnownLabel]]:
        """Those of the items that have a label beside the scorecard's."""
        known, usual = self._items.labels, self._usual_labels
        in_force = usual.column if usual else [None] * self._dataset.items
        return {
            at: list(known[digest].values())
            for at, (digest, accepts) in enumerate(zip(self._dataset.keys.hashes, in_force, strict=True))
            if len(known.get(digest, ())) > bool(accepts)
        }

    @cached_property
    def _has_other_labels(self) -> bool:
        usual = self._usual_labels and self._usual_labels.name
        others = (each for each in self._project.load_all(LabelSet) if each.name != usual)
        return any(any(align_labels(each, self._dataset)) for each in others)

    def _label_scores(
        self, column: Column, spec: ScorerSpec, chosen: list[tuple[int, KnownLabel]]
    ) -> Iterator[LabelScore]:
        for start in range(0, len(chosen), LINES_AT_ONCE):
            lines, labels = zip(*chosen[start : start + LINES_AT_ONCE], strict=True)
            positions = [column.index.positions[line] for line in lines]
            outputs = column.run.take("outputs", lines, Output)
            scores = column.reader.score_with(spec, [each.accepts for each in labels], outputs, positions)
            withheld = self._withheld_lines[column.run.name]
            hidden = [
                label.shown != label.accepts or line in withheld for line, label in zip(lines, labels, strict=True)
            ]
            shown = self._shown(scores, positions, hidden)
            yield from map(LabelScore, (each.shown for each in labels), shown)

    @cached_property
    def _ids(self) -> list[str]:
        return self._items.ids(self._dataset)

    @cached_property
    def _run_table(self) -> RunTable:
        """With no runs, so that it has worked out no scores for its copies to inherit."""
        return RunTable(self._project, self._dataset, [], Subject())

    @cached_property
    def _distinct_outputs(self) -> tuple[dict[str, list[int]], list[list[Any]]]:
        """By run, each line's place among the different outputs on its item; and those, by item."""
        numbers, distinct = {}, [list[Any]() for _ in range(self._dataset.items)]
        for column in self._columns:
            numbers[column.run.name] = places = list[int]()
            for at, line in zip(column.index.positions, column.run.lines("outputs", Output), strict=True):
                if line.output not in distinct[at]:
                    distinct[at].append(line.output)
                places.append(distinct[at].index(line.output))
        return numbers, distinct


def _scorers_by_place(column: Column) -> dict[int, ScorerSpec]:
    """As in `StoredRun.all_scorers`. The scorer for `wrong_against` is mostly the primary."""
    wrong = wrong_scorer(column.primary)
    return dict(enumerate(column.scorers if wrong is column.primary else [*column.scorers, wrong]))
