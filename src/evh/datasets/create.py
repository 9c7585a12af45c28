"""Making a dataset straight from ready rows, or from a folder of text files."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evh.datasets.dataset import Dataset, Item, MadeFrom, find_dataset
from evh.datasets.write import freeze, item_of
from evh.importers.record import Record
from evh.importers.registry import find_importer
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import listed
from evh.project.ids import safe_id, written_id
from evh.project.progress import note, progress
from evh.project.text import suffix_of
from evh.project.urls import is_url, without_secrets
from evh.project.values import MAX_RECORD_BYTES
from evh.tables import SUFFIXES, read_text, table_format
from evh.tables.hugging_face import without_side_files

TEXT_SUFFIXES = (".txt", ".md", ".text", ".markdown", ".rst", ".eml", ".log", ".html", ".xml", "")
BATCH = 500


class SideColumns(NamedTuple):
    """Columns to keep out of the items. `take` is given each record, with them as its outcome."""

    columns: dict[str, str]
    take: Callable[[Record], None]


def create_dataset(
    source: StrPath,
    name: str,
    *,
    id: str | None = None,
    body: Sequence[str] | None = None,
    messages: str | None = None,
    fields: Sequence[str] | None = None,
    created_at: str | None = None,
    date_order: str | None = None,
    rows: str | None = None,
    encoding: str | None = None,
    tags: Mapping[str, str] | None = None,
    parent: Dataset | str | None = None,
    fieldset: StrPath | None = None,
    hide_text: bool = False,
    aside: SideColumns | None = None,
    project: ProjectLike = None,
) -> Dataset:
    """Freeze a table, a folder of tables or a folder of text files as a dataset.

    Args:
        source: A path, or a table's URL. A text file is one item, whose id is its path in the folder, less the suffix.
        name: The new dataset's name.
        id: The column of ids. By default `id`, else a hash of the row.
        body: The columns that an arm is given. By default, `body`.
        messages: Or a column that holds a conversation.
        fields: The columns to keep as fields. By default, all the others.
        created_at: The column of times.
        date_order: "dmy" or "mdy", for a date such as 03/04/2026.
        rows: Which rows, if there are several tables: a list's path in JSON, a sheet, or a dataset's split.
        encoding: The files' encoding, if it is not UTF-8.
        tags: Your own labels for the dataset.
        parent: A dataset of which this is a new version.
        fieldset: A YAML file that declares the fields' types.
        hide_text: Keep its text off the pages, MCP and exports.
        aside: Columns to hand to a function, and keep out of the items.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored dataset.

    Raises:
        Refused: The source cannot be read, two different items share an id, or the name is taken.

    Example:
        >>> create_dataset("questions.csv", "questions_v1", body=["question"]).items
    """
    project, path = Project.find(project), os.fspath(source)
    project.check_free(Dataset, name)
    given = {"id": id, "body": body, "messages": messages, "fields": fields, "created_at": created_at}
    more = {"date_order": date_order, "rows": rows, "outcome": aside and aside.columns}
    mapping = {key: value for key, value in (given | more).items() if value}
    kind, files = (table_format(path), []) if is_url(path) else _contents(Path(path), wants_rows=bool(mapping))
    shown = without_secrets(path)
    if kind == "text":
        records = _texts(Path(path), files, encoding)
    else:
        records = _rows(project, kind, {"path": path, "encoding": encoding, **mapping})
    dataset = Dataset(
        name=name,
        text="hidden" if hide_text else "open",
        tags=dict(tags or {}),
        made_from=MadeFrom(source=shown if is_url(path) else project.relative(path), selection=mapping),
    )
    earlier = None if parent is None else find_dataset(project, parent)
    return freeze(project, dataset, _items(records, shown, aside), parent=earlier, fieldset=fieldset)


def _contents(path: Path, *, wants_rows: bool) -> tuple[str, list[Path]]:
    """Whether a source is "text" or a format of table, and its files of that kind."""
    if not path.exists():
        raise Refused(f"There is no file or folder {path}.")
    if path.is_file():
        return table_format(path), [path]
    kinds = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
    kinds |= {} if wants_rows else dict.fromkeys(TEXT_SUFFIXES, "text")
    found: dict[str | None, list[Path]] = {}
    for file in map(Path, without_side_files([str(each) for each in sorted(path.rglob("*"))])):
        if file.is_file() and not any(step.startswith(".") for step in file.relative_to(path).parts):
            found.setdefault(kinds.get(suffix_of(file)), []).append(file)
    others = found.pop(None, [])
    if not found:
        raise Refused(f"{path} holds no {'table' if wants_rows else 'table or text file'}.")
    if len(found) > 1:
        examples = listed([files[0].name for files in found.values()])
        raise Refused(f"{path} holds several kinds of file, such as {examples}.", "Give a folder of one kind.")
    if others:
        note(f"Left out, being of another kind: {listed([each.name for each in others])}.")
    ((kind, files),) = found.items()
    return str(kind), files


def _texts(folder: Path, files: list[Path], encoding: str | None) -> Iterator[Record]:
    for file in files:
        if file.stat().st_size > MAX_RECORD_BYTES:
            raise Refused(f"{file} is larger than 64 MB, which is the limit for one item.")
        # A file saved on Windows is the same item as one saved elsewhere.
        text = read_text(file, encoding).replace("\r\n", "\n")
        if not text.strip():
            raise Refused(f"{file} is empty.", "Remove it, or write the item in it.")
        yield Record(safe_id(file.relative_to(folder).with_suffix("").as_posix()), text)


def _rows(project: Project, importer: str, query: dict[str, Any]) -> Iterator[Record]:
    try:
        yield from find_importer(importer, project).build().records(query)  # type: ignore[misc]
    except Refused as error:  # The importer speaks of its query, where this command has flags.
        hint = error.hint or ""
        for key in ("body=COLUMN", "created_at=COLUMN", "date_order=dmy", "date_order=mdy", "encoding=shift_jis"):
            hint = hint.replace(key, "--" + key.replace("=", " ").replace("_", "-"))
        raise Refused(error.message, hint.replace(" to the query", "") or None) from None


def _items(records: Iterator[Record], source: str, aside: SideColumns | None) -> Iterator[list[Item]]:
    """The same id twice is kept once if the two are identical, and refused if not."""
    seen: dict[str, tuple[str, int]] = {}
    with progress(f"Reading {Path(source).name}") as task:
        while batch := list(islice(records, BATCH)):
            items = []
            for record in batch:
                item = item_of(record)
                content = (item.sha256, hash(repr((item.fields, aside and record.outcome))))
                first = seen.setdefault(record.id, content)
                if first is content:
                    items.append(item)
                    if aside:
                        aside.take(record)
                elif first != content:
                    raise Refused(
                        f"{source} has two different items with the id {written_id(record.id)!r}.",
                        "Ids must be unique.",
                    )
            task.done += len(batch)
            yield items
    if repeats := int(task.done) - len(seen):
        note(f"Left out {repeats:,} that repeat an earlier item, id and all.")
