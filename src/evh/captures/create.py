"""Making a capture."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, cast

import msgspec

from evh.captures import shards
from evh.captures.chain import inherited_query, load_chain, move_paths, start_of_next
from evh.captures.duplicate_ids import DuplicateIds
from evh.captures.manifest import Capture, IndexEntry, Stratify
from evh.captures.shards import FilePair, PairWriter, ReadCounts
from evh.captures.stratify import stratify as keep_stratified
from evh.execution.executor import Executor, LocalPool
from evh.importers import Importer, Sample, Window
from evh.importers.contract import validate_record, window_fault
from evh.importers.query import plain_query
from evh.importers.record import RecordBatch
from evh.importers.registry import Plugin, find_importer
from evh.importers.rows import ReadPlan, Rows
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import Taken, command
from evh.project.files import read_parts
from evh.project.manifests import name_from, numbered_names
from evh.project.progress import note, progress
from evh.project.sampling import DRAWN, SampleDesign, Stratum
from evh.project.urls import without_secrets
from evh.tables import table_format
from evh.tables.times import DateOrder, format_time, parse_time

_BATCH_RECORDS = 64


def capture(
    importer: str | None = None,
    query: Mapping[str, Any] | None = None,
    name: str | None = None,
    *,
    sample_rate: float | None = None,
    stratify: str | None = None,
    per: int | None = None,
    seed: int | None = None,
    since_capture: str | None = None,
    late: bool = False,
    force: bool = False,
    executor: Executor | None = None,
    scheduler: str | None = None,
    stored_query: Mapping[str, Any] | None = None,
    project: ProjectLike = None,
) -> Capture:
    """Read the records that a query asks of an importer into a new capture.

    Args:
        importer: A built-in's name, a project's own, or `path.py:Class`. By default, the one for the query's `path`.
        query: What to read, in the importer's own keys. Every importer takes `since` and `until`.
        name: The capture's name. By default, one after its source.
        sample_rate: The share of records to keep, from 0 to 1, drawn by id.
        stratify: A field. Up to `per` records of each of its values are kept, with weights that stand for the rest.
        per: How many records to keep for each value.
        seed: The sample's seed, 0 by default.
        since_capture: A capture to continue. Whatever is not given is inherited from it.
        late: With `since_capture`, also keep older records that the chain never saw.
        force: Replace a capture of the same name.
        executor: What reads a large file's pieces. By default, a process for each core.
        scheduler: The address of a Dask scheduler, whose workers then read in place of an `executor`.
        stored_query: What to record as the query instead, as when its path is a temporary file's.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored capture.

    Raises:
        Refused: The query, a record or the name cannot be used. Nothing is written.

    Example:
        >>> capture("csv", {"path": "log.csv", "body": "question"}, "october", sample_rate=0.1).kept
    """
    project, query = Project.find(project), plain_query(query or {})
    if late and since_capture is None:
        raise Refused("--late looks for what earlier captures missed, so it needs --since-capture.")
    chain = [] if since_capture is None else load_chain(project, since_capture)
    if chain:
        query = inherited_query(project, chain, late=late) | query
    plugin = _plugin(project, importer, query, chain)
    sample, window = _sample(sample_rate, seed, chain), Window.of(query)
    rule = _stratify_rule(stratify, per, chain, late=late)
    name = _capture_name(project, name, plugin, without_secrets(query), chain, force)
    duplicates, start = DuplicateIds(chain), start_of_next(chain) if chain else None
    with ExitStack() as stack:
        executor = executor or LocalPool() if scheduler is None else stack.enter_context(_cluster(scheduler, plugin))
        source = plugin.build(sample, executor)
        plan = _plan(source, query, executor, chain)
        draft = stack.enter_context(project.draft(Capture, name, replace=force))
        writer = stack.enter_context(PairWriter(draft.folder))
        if plan:
            seen = _read_shards(plan, executor, writer, duplicates)
        else:
            seen = _read_stream(plugin, _record_batches(plugin, source, query, sample), writer, duplicates)
        pairs = duplicates.resolve(draft.folder, writer.finish(), number=bool(plan and plan.derives_ids))
        read, counts, details = _importer_report(plugin, source, seen, duplicates)
        design, drawn = _design(sample, read, _records_in(pairs)), {}
        if rule:
            pairs, design, rows = keep_stratified(draft.folder, pairs, rule, sample or Sample(1, _seed(seed, chain)))
            drawn = {DRAWN: draft.write(DRAWN, rows)}
        made = Capture(
            name=name,
            files=shards.files(pairs) | drawn,
            importer=plugin.name,
            importer_sha256=plugin.code_hash(),
            query=without_secrets(dict(stored_query or move_paths(query, Path(), project.relative))),
            window=window,
            sample=sample,
            stratify=rule,
            design=design,
            read=read,
            kept=_records_in(pairs),
            newest=format_time(seen.newest) if seen.newest else None,
            counts=counts,
            details=without_secrets(details),
            continues=chain[-1].link() if chain else None,
            starts_at=format_time(start) if start else None,
            late=list(_ids_before(draft.folder, pairs, start)) if late and start else [],
        )
        return draft.commit(made)


def _plugin(project: Project, importer: str | None, query: dict[str, Any], chain: list[Capture]) -> Plugin:
    if importer is not None:
        return find_importer(importer, project)
    if chain:
        return find_importer(chain[-1].importer, project, project.root)
    try:
        return find_importer(table_format(query["path"]), project)
    except (KeyError, TypeError, Refused):
        example = command("capture", "--importer", "csv", "--query", "path=log.csv", "body=question")
        raise Refused("Name an --importer, or continue with --since-capture.", f"For example: {example}") from None


def _cluster(scheduler: str, plugin: Plugin) -> AbstractContextManager[Executor]:
    from evh.execution.cluster import connect

    if not issubclass(plugin.kind, Rows) and "executor" not in plugin.options():
        note(f"The importer {plugin.name} takes no executor, so it reads on this machine.")
    return connect(scheduler, plugin.code())


def _plan(source: Importer, query: dict[str, Any], executor: Executor, chain: list[Capture]) -> ReadPlan | None:
    if chain and isinstance(source, Rows):
        source.usual_order = cast(DateOrder | None, chain[-1].details.get("date_order"))
    if not isinstance(source, Rows) or type(source).records is not Rows.records:
        return None
    return source.plan(query if executor.shares_files else move_paths(query, Path(), os.path.abspath), executor)


def _sample(rate: float | None, seed: int | None, chain: list[Capture]) -> Sample | None:
    if rate is None and chain and chain[-1].sample:
        rate = chain[-1].sample.rate
    return None if rate is None else Sample(float(rate), _seed(seed, chain))


def _seed(seed: int | None, chain: list[Capture]) -> int:
    inherited = (chain[-1].sample or chain[-1].design) if chain else None
    return inherited.seed if seed is None and inherited else seed or 0


def _stratify_rule(field: str | None, per: int | None, chain: list[Capture], *, late: bool) -> Stratify | None:
    if any(each.stratify for each in chain) and (late or start_of_next(chain) is None):
        problem = "This would read records again that a stratified capture has already counted in its weights."
        raise Refused(problem, "Continue it by time and without --late, or capture everything under a new name.")
    if chain and (inherited := chain[-1].stratify):
        field = inherited.field if field is None else field
        per = inherited.per if per is None and field else per
    if not field and per is None:
        return None
    if not field or per is None:
        raise Refused(
            "--stratify and --per go together.", "For 100 records of each kind, give --stratify kind --per 100."
        )
    if per < 2:
        raise Refused(
            f"--per is {per}, and must be at least 2.", "One record cannot show how much a value's records vary."
        )
    return Stratify(field, per)


def _records_in(pairs: list[FilePair]) -> int:
    return sum(pair.index.lines for pair in pairs)


def _design(sample: Sample | None, read: int, kept: int) -> SampleDesign:
    everything = Stratum(population=read, drawn=kept, chance=sample.rate if sample else 1.0)
    return SampleDesign(method="independent", strata=(everything,), seed=sample.seed if sample else 0)


def _capture_name(
    project: Project, name: str | None, plugin: Plugin, query: dict[str, Any], chain: list[Capture], force: bool
) -> str:
    if name is None:
        file = os.path.basename(path).partition(".")[0] if isinstance(path := query.get("path"), str) else ""
        stem = name_from(chain[0].name if chain else file.strip("*") or plugin.name.rpartition(":")[2])
        names = islice(numbered_names(stem, "-"), len(chain), None)
        return next(each for each in names if not project.has(Capture, each))
    if any(each.name == name for each in chain):
        raise Refused(f"The capture {name!r} is part of the chain that it would continue.", "Choose another name.")
    if not force and project.has(Capture, name):
        raise Taken(f"The capture {name!r} already exists.", "Choose another name, or replace it with --force.")
    return name


def _read_shards(plan: ReadPlan, executor: Executor, writer: PairWriter, duplicates: DuplicateIds) -> ReadCounts:
    seen = ReadCounts()
    jobs = shards.jobs(plan.pieces(shards.SHARD_BYTES, executor), writer.folder if executor.shares_files else None)
    with progress("Capturing", plan.size, "bytes") as task, closing(executor.map(shards.read_shard, jobs)) as results:
        for result in results:
            result.store(writer)
            duplicates.add(result.ids)
            seen.add(result.counts)
            task.done += result.size
    return seen


def _read_stream(
    plugin: Plugin, batches: Iterator[RecordBatch], writer: PairWriter, duplicates: DuplicateIds
) -> ReadCounts:
    seen = ReadCounts()
    with progress(f"Capturing from {plugin.name}") as task:
        for found in batches:
            writer.write(shards.encode(found.records))
            duplicates.add(record.id for record in found.records)
            seen.add(found)
            task.done = seen.read
    return seen


def _record_batches(
    plugin: Plugin, source: Importer, query: dict[str, Any], sample: Sample | None
) -> Iterator[RecordBatch]:
    """An importer's records, checked and sampled whether or not it did so itself."""
    window, hint = Window.of(query), f"Test it with: {command('importer-check', plugin.name)} --query …"
    offered = plugin.records(source, query)
    while True:
        try:
            batch = list(map(validate_record, islice(offered, _BATCH_RECORDS)))
            for record, time in batch:
                if fault := window_fault(record, time, window):
                    raise ValueError(fault)
        except ValueError as error:
            raise Refused(f"From the importer {plugin.name}, {error}.", hint) from None
        if not batch:
            return
        kept = sample.choose([record.id for record, _ in batch]) if sample else range(len(batch))
        yield RecordBatch(
            [batch[at][0] for at in kept], len(batch), max((time for _, time in batch if time), default=None)
        )


def _importer_report(
    plugin: Plugin, source: Importer, seen: ReadCounts, duplicates: DuplicateIds
) -> tuple[int, dict[str, int], dict[str, str]]:
    """How many records were read, the counts by reason that are not zero, and the importer's details."""
    with plugin.blamed():
        counts = msgspec.convert(dict(getattr(source, "counts", {})), dict[str, int])
        details = msgspec.convert(dict(getattr(source, "details", {})), dict[str, str])
    counts |= {"without_time": seen.without_time} | duplicates.left_out
    read = max(counts.pop("read", 0), seen.read)
    return read, {reason: number for reason, number in counts.items() if number}, details


def _ids_before(folder: Path, pairs: list[FilePair], start: datetime) -> Iterator[str]:
    for batch in read_parts(folder, [pair.index for pair in pairs], IndexEntry):
        yield from (entry.id for entry in batch if entry.created_at and parse_time(entry.created_at) < start)
