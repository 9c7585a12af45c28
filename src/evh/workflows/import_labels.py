"""Reading people's labels back from a label sheet, or from a file of their own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from evh.datasets import Dataset, find_dataset
from evh.datasets.dataset import matching_ids
from evh.labels import Accepts, LabelSet, sheet_keys
from evh.labels.sets import set_name, write_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.embedded_json import parse_cell
from evh.project.errors import listed, unknown
from evh.project.hashing import hash_file
from evh.project.manifests import Link
from evh.project.progress import note
from evh.project.sampling import DrawnRow, SampleDesign, Stratum
from evh.project.values import as_key, as_text, is_blank, lookup, members
from evh.runs import read_scorecard
from evh.runs.run import Run, find_run
from evh.scoring.built_in import normalized_text
from evh.tables import match_column, read_rows
from evh.tables.csv_writer import uncell
from evh.views.columns import Column
from evh.workflows.label_sheets import judges_words

NEARLY_ALL = 0.95  # Rows that people skip are the hard ones, so a sample with more gaps is no longer random.
USUAL_VERDICTS = (["pass", "fail"], ["correct", "incorrect"])

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?")
_LOOKS_LIKE_LIST = re.compile(r'\[\s*".*|\[.*,.*\]', re.DOTALL)
_STRAIGHT = str.maketrans("“”„", '"""')  # A spreadsheet curls the quotes that are typed into it.
_KEEP_KEYS = "A spreadsheet changes ids such as 007; a sheet from `evh label-sheet` has keys that survive it."


def import_labels(
    file: StrPath,
    dataset: Dataset | str | None,
    name: str,
    *,
    by: str,
    id: str = sheet_keys.ID,
    label: str = sheet_keys.LABEL,
    run: str | None = None,
    rows: str | None = None,
    encoding: str | None = None,
    project: ProjectLike = None,
) -> LabelSet:
    """Make a `person` set from a table. A row meets its item by the sheet's key, else by the column `id`.

    A blank label is no label. Several answers are a JSON list, or stand in further columns such as `label 2`.
    `run` says that the labels are verdicts on that run's outputs; a sheet that showed one run says so itself.
    `rows` names the sheet to read, in a workbook that has the column `label` in several.
    """
    project, path = Project.find(project), Path(file)
    dataset = find_dataset(project, dataset)
    made = LabelSet(name=set_name(project, dataset, name), dataset=dataset.link(), source="person", by=by.strip())
    if not made.by:
        raise Refused("Say who labelled the file, with --by.")
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    written = list(_rows(path, id, label, rows, encoding))
    items = _Items(dataset, {row.id for row in written if not row.key})
    column, notes = _place(path, written, items)
    labelled = {at for at, accepts in enumerate(column) if accepts}
    if not labelled:
        raise Refused(f"{path} has no label in its column {label!r}.", "Fill it in, and save the file.")
    made.counts = {"labelled": len(labelled), "blank": sum(not row.accepts for row in written)}
    made.made_from = {"file": Link(project.relative(path), hash_file(path))}
    if judged := _judged_run(project, dataset, run, {each.run for each in items.origins}):
        made.made_from["run"] = judged.link()
        if _are_verdicts(path, [row for row in written if row.accepts], _scales(project, dataset, judged)):
            made.verdicts_on = judged.name
    draws = {(origin.size, origin.seed) for origin in items.origins}
    size, seed = draws.pop() if len(draws) == 1 else (None, 0)
    drawn = _record_design(made, dataset, labelled, size, seed) if size else []
    return write_labels(project, made, dataset, column, notes, drawn)


class _Row:
    __slots__ = ("accepts", "id", "key", "line", "note")

    def __init__(self, line: int, key: Any, id: Any, note: Any, accepts: Accepts) -> None:
        self.line, self.accepts = line, accepts
        self.key, self.id, self.note = as_text(key).strip(), uncell(as_text(id)).strip(), uncell(as_text(note)).strip()


def _rows(path: Path, id: str, label: str, rows: str | None, encoding: str | None) -> Iterator[_Row]:
    further = re.compile(rf"{re.escape(label.strip())}([ _-]?\d+)?", re.IGNORECASE)
    layouts: dict[tuple[str, ...], tuple[list[str | None], list[str]]] = {}
    for line, row in read_rows(path, encoding=encoding, expect=[label], rows=rows):
        if (names := tuple(row)) not in layouts:
            others = [match_column(each, names) for each in (sheet_keys.KEY, id, sheet_keys.NOTE)]
            labels = [each for each in names if further.fullmatch(each.strip())]
            layouts[names] = others, labels or list(filter(None, [match_column(label, names)]))
            if not any(others[:2]):
                raise _no_column(id, names, f"{path}, line {line}", "--id")
        others, labels = layouts[names]
        try:
            accepts = [answer for each in labels for answer in _answers(lookup(row, each))]
        except ValueError as error:
            hint = 'Write several answers as ["a", "b"], or put each in a column of its own: label, label 2.'
            raise Refused(f"{path}, line {line}: {error}.", hint) from None
        key, item_id, remark = (each and lookup(row, each) for each in others)
        yield _Row(line, key, item_id, remark, list({as_text(each): each for each in accepts}.values()))
    if layouts and not any(labels for _, labels in layouts.values()):
        raise _no_column(label, dict.fromkeys(name for names in layouts for name in names), str(path), "--label")


def _no_column(name: str, known: Iterable[str], where: str, flag: str) -> Refused:
    error = unknown("column", name, known, where)
    return Refused(error.message, f"Name it with {flag}. {error.hint}")


def _answers(value: Any) -> Accepts:
    if type(value) is str and (value := uncell(value).strip().replace("\r\n", "\n")).startswith("["):
        cells = map(parse_cell, (value, value.translate(_STRAIGHT)))
        value = next((cell for cell in cells if type(cell) is list), value)
        if type(value) is str and _LOOKS_LIKE_LIST.fullmatch(value.translate(_STRAIGHT)):
            raise ValueError(f"the label {value[:60]!r} looks like a list, but is not JSON")
    return [each for each in members(value) if not is_blank(each)]


class _Items:
    """Finds each row's item, and gathers how the rows' sheets were made."""

    def __init__(self, dataset: Dataset, written_ids: set[str]) -> None:
        self.dataset, self._written = dataset, written_ids
        self.origins: set[sheet_keys.Origin] = set()

    def position(self, row: _Row) -> int:
        if not row.key:
            self.origins.add(sheet_keys.Origin())
            return self._by_id(row.id)
        if not (key := sheet_keys.parse_key(row.key)):
            raise Refused(f"its {sheet_keys.KEY} is damaged", "Copy it from the sheet as it was first written.")
        if (at := self._keys.get(key[0])) is None:
            hint = "Give the --dataset-id that the sheet was made from."
            raise Refused(f"{self.dataset.name!r} does not hold item {row.id!r} with the body that was shown", hint)
        own = self.dataset.keys.ids[at]
        if row.id != own and row.id[:1].isalpha() and row.id.lower() != own.lower() and self.dataset.hash_of(row.id):
            raise Refused(f"its id is {row.id!r}, but its key is that of {own!r}", "Were only some columns sorted?")
        self.origins.add(key[1])
        return at

    @cached_property
    def _keys(self) -> dict[str, int]:
        keys = self.dataset.keys
        return {key: at for at, key in enumerate(map(sheet_keys.item_key, keys.ids, keys.hashes))}

    def _by_id(self, written: str) -> int:
        """A spreadsheet writes both 007 and 7 as 7. That is safe to undo if just one id has that value."""
        alike = self._numbers.get(Decimal(written), []) if _NUMBER.fullmatch(written) else []
        if written in alike and (written != as_key(str(Decimal(written))) or self._written.issuperset(alike)):
            alike = [written]
        if len(alike) > 1:
            raise Refused(f"the id {written!r} could be any of {listed(alike)}", _KEEP_KEYS)
        if len(found := alike or matching_ids(written, self.dataset.positions)) != 1:
            what = f"{self.dataset.name!r} has no item {written!r}" if written else "it has a label, but no id"
            raise Refused(what, _KEEP_KEYS)
        return self.dataset.positions[found[0]]

    @cached_property
    def _numbers(self) -> dict[Decimal, list[str]]:
        found = defaultdict(list)
        for item_id in filter(_NUMBER.fullmatch, self.dataset.keys.ids):
            found[Decimal(item_id)].append(item_id)
        return found


def _place(path: Path, rows: Sequence[_Row], items: _Items) -> tuple[list[Accepts | None], dict[int, str]]:
    placed: dict[int, _Row] = {}
    for row in rows:
        if not row.accepts:
            continue
        try:
            at = items.position(row)
        except Refused as error:
            raise Refused(f"{path}, line {row.line}: {error.message}.", error.hint) from None
        if (first := placed.setdefault(at, row)).accepts != row.accepts:
            item_id = items.dataset.keys.ids[at]
            raise Refused(f"{path}: lines {first.line} and {row.line} give item {item_id!r} different labels.")
    column = [placed[at].accepts if at in placed else None for at in range(items.dataset.items)]
    return column, {at: row.note for at, row in placed.items() if row.note}


def _judged_run(project: Project, dataset: Dataset, name: str | None, shown: set[str | None]) -> Run | None:
    """The run whose outputs the labels are about. Rows from sheets of different runs are about no one run."""
    if name is not None:
        _, run = find_run(project, name, dataset)
        if any(each and not run.hash.startswith(each) for each in shown):
            raise Refused(f"The sheet showed the outputs of another run than {run.name}.", "Leave out --run.")
        return run
    start = shown.pop() if len(shown) == 1 else None
    return next((run for run in project.load_all(Run) if run.hash.startswith(start)), None) if start else None


def _scales(project: Project, dataset: Dataset, run: Run) -> list[list[str]]:
    """The words of verdicts on a run: its judges', and the usual ones unless the run itself answers in them."""
    column = Column(project, run, dataset, run.arm, read_scorecard(dataset, project=project))
    said = {normalized_text(each) for each in set(column.facts.decisions)}
    return judges_words(project, run) + [words for words in USUAL_VERDICTS if said.isdisjoint(words)]


def _are_verdicts(path: Path, rows: list[_Row], scales: list[list[str]]) -> bool:
    """One mistyped verdict must not turn them all into answers."""
    strays = {
        tuple(words): [
            row for row in rows if not {*map(normalized_text, words)}.issuperset(map(normalized_text, row.accepts))
        ]
        for words in scales
    }
    words, others = min(strays.items(), key=lambda each: len(each[1]), default=((), rows))
    if 0 < len(others) < len(rows) / 2:
        label = ", ".join(map(as_text, others[0].accepts))
        raise Refused(
            f"{path}, line {others[0].line}: {label[:60]!r} is not a verdict, as most of the labels are.",
            f"Write {' or '.join(words)}, or leave it blank. "
            f"If the labels are the right answers, give no --run and delete the column {sheet_keys.KEY}.",
        )
    return not others


def _record_design(made: LabelSet, dataset: Dataset, labelled: set[int], size: int, seed: int) -> list[DrawnRow]:
    """Draws the sheet's sample again, so that neither rows deleted nor rows added can pass for it."""
    population = sheet_keys.unpicked(dataset)
    drawn = population if size >= len(population) else sheet_keys.sample(dataset, population, size, seed)
    done = labelled.intersection(population)
    is_that_sample = bool(done) and done.issubset(drawn)
    made.how = {"sample": size, "seed": seed}
    made.random_sample = is_that_sample and len(done) >= NEARLY_ALL * len(drawn)
    if not made.random_sample:
        share = f"{len(done.intersection(drawn)):,} of the {len(drawn):,}"
        note(f"{share} rows drawn are labelled, so this is not a random sample.")
    if not is_that_sample:
        return []
    stratum = Stratum(population=len(population), drawn=len(drawn), chance=len(drawn) / len(population))
    made.design = SampleDesign(method="fixed_size", strata=(stratum,), seed=seed)
    return [DrawnRow(dataset.keys.ids[at]) for at in drawn]
