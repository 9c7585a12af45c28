"""Reading people's labels back from a label sheet, or from a file of their own."""

from collections.abc import Sequence
from pathlib import Path

from evh.datasets import Dataset, find_dataset
from evh.labels import Accepts, LabelSet, sheet_keys
from evh.labels.draws import Draw, load_draw, whole_population
from evh.labels.sets import Label, set_name, write_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.hashing import hash_file
from evh.project.ids import written_id
from evh.project.manifests import Link, numbered_names
from evh.project.progress import note
from evh.runs import read_scorecard
from evh.runs.run import Run, find_run
from evh.workflows.label_rows import ItemFinder, LabelColumn, LabelRow, read_label_rows
from evh.workflows.verdict_columns import Labelled, judge_of_verdicts, look_like_verdicts, named_judge

NEARLY_ALL = 0.95  # Rows that people skip are the hard ones, so a set with more gaps is not called random.


def import_labels(
    file: StrPath,
    dataset: Dataset | str | None,
    name: str,
    *,
    by: str,
    id: str = sheet_keys.ID,
    label: str = sheet_keys.LABEL,
    run: str | None = None,
    judge: str | None = None,
    rows: str | None = None,
    encoding: str | None = None,
    project: ProjectLike = None,
) -> list[LabelSet]:
    """Make `person` label sets from a table: one for each column of labels or verdicts that is filled in.

    A row meets its item by the sheet's key, else by its id. A blank label is no label. Several answers are a JSON
    list, or stand in further columns such as `label 2`.

    Args:
        file: The table.
        dataset: The dataset, or its name. Default: the only one.
        name: The new set's name. Where several columns are filled in, each judge's set is named NAME.JUDGE.
        by: Who labelled it.
        id: The column of ids, in a file of your own.
        label: The column of labels.
        run: The labels are verdicts on this run's outputs. A sheet that showed one run says so itself.
        judge: The one judge that the column `label` is to check. A column `verdict: JUDGE` says so itself.
        rows: The sheet to read, in a workbook that has the column `label` in several.
        encoding: The file's encoding, if it cannot be told.
        project: The project, or its folder. Default: the nearest.

    Returns:
        The sets, with that of the column `label` first.

    Raises:
        Refused: A row has no item, a verdict is not one of its judge's words, or a name is taken. Nothing is written.
    """
    project, path = Project.find(project), Path(file)
    dataset = find_dataset(project, dataset)
    set_name(project, dataset, name)
    if not by.strip():
        raise Refused("Say who labelled the file, with --by.")
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    written = list(read_label_rows(path, id, label, rows, encoding))
    columns = sorted(dict.fromkeys(column for row in written for column in row.labels), key=bool)
    if not columns:
        raise Refused(f"{path} has no label in its column {label!r}.", "Fill it in, and save the file.")
    importer = _Importer(project, dataset, path, written, by.strip(), run, judge)
    with project.batch():
        return [importer.write(column, _set_name(name, column, len(columns))) for column in columns]


def _set_name(name: str, column: LabelColumn, columns: int) -> str:
    return ".".join(filter(None, (name, *column))) if column and columns > 1 else name


class _Importer:
    """Makes a label set of each column of one file."""

    def __init__(
        self,
        project: Project,
        dataset: Dataset,
        path: Path,
        rows: Sequence[LabelRow],
        by: str,
        run: str | None,
        judge: str | None,
    ) -> None:
        self._project, self._dataset, self._path, self._rows = project, dataset, path, rows
        self._by, self._named_run, self._named_judge = by, run, judge
        self._finder = ItemFinder(dataset, rows)
        self._scorecard = read_scorecard(dataset, project=project)

    def write(self, column: LabelColumn, name: str) -> LabelSet:
        project, dataset = self._project, self._dataset
        made = LabelSet(name=set_name(project, dataset, name), dataset=dataset.link(), source="person", by=self._by)
        placed, origins = self._place(column)
        filled = {row.line: row.labels[column] for row in self._rows if column in row.labels}
        made.counts = {"labelled": len(placed), "blank": len(self._rows) - len(filled)}
        made.made_from = {"file": Link(project.relative(self._path), hash_file(self._path))}
        self._record_subject(made, column, Labelled(str(self._path), filled), {origin.run for origin in origins})
        labels: list[Accepts | None] = [None] * dataset.items
        for position, row in placed.items():
            labels[position] = row.labels[column]
        notes = {position: row.note for position, row in placed.items() if row.note}
        draw = self._draw(made, origins, set(placed))
        if draw:
            self._add_earlier_labels(made, draw, labels, notes)
            _count_drawn(made, dataset, draw, labels)
        return write_labels(project, made, dataset, labels, notes, draw)

    def _draw(self, made: LabelSet, origins: set[sheet_keys.Origin], labelled: set[int]) -> Draw | None:
        """How the sheet's rows were drawn. Neither rows that were added nor several sheets can pass for one draw."""
        dataset = self._dataset
        origin, *others = {each._replace(run=None) for each in origins}
        draw = None
        if origin.size and not others:
            made.how = {"sample": origin.size, "seed": origin.seed}
            drawn = sheet_keys.sample(dataset, sheet_keys.unpicked(dataset), origin.size, origin.seed)
            draw = Draw.of(whole_population(dataset), drawn, seed=origin.seed)
        elif origin.draw and not others:
            draw = load_draw(self._project, dataset, origin.draw)
        unpicked = {at for at in labelled if not dataset.keys.picked[at]}
        if draw and unpicked and unpicked.issubset(draw.drawn):
            return draw
        if origin.draw and not others and draw is None:
            note(f"This sheet's draw is not in data/draws/{dataset.name}, so its labels speak only for their items.")
        elif any(each.size or each.draw for each in origins):
            note("These are not the rows of one sheet as it was drawn, so this is not a random sample.")
        return None

    def _add_earlier_labels(
        self, made: LabelSet, draw: Draw, labels: list[Accepts | None], notes: dict[int, str]
    ) -> None:
        """A set that builds on another holds its labels too, so that it is the whole sample by itself."""
        dataset = self._dataset
        for link in draw.design.builds_on:
            earlier = self._project.load(LabelSet, link.name)
            if not earlier.is_comparable_with(made):
                continue
            made.made_from |= dict(zip(numbered_names("earlier"), [link, *earlier.links("earlier")], strict=False))
            for label in earlier.lines("labels", Label):
                position = dataset.positions[label.id]
                if label.accepts and not labels[position]:
                    labels[position] = label.accepts
                    made.counts["earlier"] = made.counts.get("earlier", 0) + 1
                    if label.note:
                        notes[position] = label.note

    def _place(self, column: LabelColumn) -> tuple[dict[int, LabelRow], set[sheet_keys.Origin]]:
        """By item, the row that labels it in this column; and how those rows' sheets were made."""
        placed: dict[int, LabelRow] = {}
        origins = set()
        for row in self._rows:
            if column not in row.labels:
                continue
            try:
                position, origin = self._finder.find(row)
            except Refused as error:
                raise Refused(f"{self._path}, line {row.line}: {error.message}.", error.hint) from None
            origins.add(origin)
            first = placed.setdefault(position, row)
            if first.labels[column] != row.labels[column]:
                item_id = self._dataset.keys.ids[position]
                lines = f"lines {first.line} and {row.line}"
                raise Refused(f"{self._path}: {lines} give item {written_id(item_id)!r} different labels.")
        return placed, origins

    def _record_subject(self, made: LabelSet, column: LabelColumn, labelled: Labelled, shown: set[str | None]) -> None:
        """Record whether the labels are answers or verdicts, and then on which run and for which judge."""
        project, dataset, scorecard = self._project, self._dataset, self._scorecard
        run = self._judged_run(column, shown)
        judge_name = column.judge if column else self._named_judge
        judge = named_judge(scorecard, dataset, judge_name) if judge_name else None
        made.judge = judge_name
        if run is None:
            if column:
                raise Refused(f"Nothing says which run the column {column.heading!r} is about.", "Give --run.")
            return
        made.made_from["run"] = run.link()
        if column or self._named_run or look_like_verdicts(project, dataset, labelled, scorecard, run):
            made.verdicts_on = run.name
            if judge:
                labelled.require(list(judge.verdicts))
            else:
                made.judge = judge_of_verdicts(labelled, scorecard, run)

    def _judged_run(self, column: LabelColumn, shown: set[str | None]) -> Run | None:
        """The run whose outputs the labels are about. Rows from sheets of different runs are about no one run."""
        if column and column.run:
            run = find_run(self._project, column.run, self._dataset)[1]
            if self._named_run not in (None, run.name, run.arm):
                raise Refused(f"The column {column.heading!r} is not about {self._named_run}.", "Leave out --run.")
            return run
        if self._named_run is not None:
            run = find_run(self._project, self._named_run, self._dataset)[1]
            if any(start and not run.hash.startswith(start) for start in shown):
                raise Refused(f"The sheet showed the outputs of another run than {run.name}.", "Leave out --run.")
            return run
        start = next(iter(shown)) if len(shown) == 1 else None
        if start is None:
            return None
        return next((run for run in self._project.load_all(Run) if run.hash.startswith(start)), None)


def _count_drawn(made: LabelSet, dataset: Dataset, draw: Draw, labels: Sequence[Accepts | None]) -> None:
    """A row that was drawn and then deleted is as blank as one that was left empty."""
    done = sum(bool(labels[at]) for at in draw.drawn)
    made.counts["blank"] = max(made.counts["blank"], len(draw.drawn) - done)
    is_of_all = draw.reaches_every_stratum and draw.strata.count(None) == dataset.picked
    made.random_sample = is_of_all and done >= NEARLY_ALL * len(draw.drawn)
    if is_of_all and not made.random_sample:
        note(f"{done:,} of the {len(draw.drawn):,} rows drawn are labelled. Verdicts allow for any label on the rest.")
