"""Labelling a dataset's items by rules over their records."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from evh.captures import Capture
from evh.datasets import Dataset, find_dataset
from evh.datasets.selecting import find_capture, meet, timestamp
from evh.datasets.where import known_paths, record_reader, require_path
from evh.importers.record import Record
from evh.labels.rules import Rule, compile_rules
from evh.labels.sets import Accepts, LabelSet, set_name, write_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.errors import unknown
from evh.project.hashing import hash_file, hash_value
from evh.project.manifests import Link
from evh.project.progress import note
from evh.project.times import parse_time
from evh.project.values import MISSING, as_key
from evh.project.yamlfiles import read_yaml

Meeting = Callable[[], Iterator[tuple[Sequence[int], Sequence[Record]]]]


def label_from_capture(
    dataset: Dataset | str | None,
    capture: Capture | str | None,
    rules: StrPath | list[dict[str, Any]],
    name: str,
    *,
    outcomes: str | None = None,
    join: str | None = None,
    project: ProjectLike = None,
) -> LabelSet:
    """Make a `rule` set. `rules` is a YAML file or its content; the first rule that matches a record decides.

    With `outcomes` and `join="F=G"`, a record's outcome comes from the record of that capture whose G equals its F.
    """
    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    label_set = LabelSet(name=set_name(project, dataset, name), dataset=dataset.link(), source="rule")
    source = find_capture(project, capture, dataset)
    if (outcomes is None) != (join is None):
        raise Refused("--outcomes and --join go together.", "For example: --outcomes issues --join issue=number")
    joined = project.load(Capture, outcomes) if outcomes else None
    written, origin = _read_rules(project, rules)
    compiled = compile_rules(written, origin.name, parse_time((joined or source).created_at))
    paths = [path for rule in compiled for path in rule.paths]

    same_bodies = dataset.made_from is not None and dataset.made_from.capture == source.link()
    bodies = not same_bodies or any(path.startswith("body") for path in [*paths, join or ""])
    attach = _joiner(source, joined, join) if joined and join else None

    def meeting() -> Iterator[tuple[Sequence[int], Sequence[Record]]]:
        for positions, records in meet(dataset, source, bodies=bodies):
            yield positions, list(map(attach, records)) if attach else records

    column, label_set.counts = _apply(compiled, meeting, dataset, compare_bodies=not same_bodies)
    if label_set.counts["missing"] == dataset.items:
        raise Refused(f"No item of {dataset.name!r} has a record in the capture {source.name!r}.")
    _check_spelling(paths, meeting, origin.name)
    label_set.made_from = {"capture": source.link(), "rules": origin, **({"outcomes": joined.link()} if joined else {})}
    label_set.how = {"rules": written, **({"join": join} if join else {})}
    return write_labels(project, label_set, dataset, column)


def _read_rules(project: Project, rules: StrPath | list[dict[str, Any]]) -> tuple[Any, Link]:
    if isinstance(rules, list):
        return rules, Link("the rules", hash_value(rules))
    return read_yaml(Path(rules), all_text=True), Link(project.relative(rules), hash_file(Path(rules)))


def _apply(
    rules: list[Rule], meeting: Meeting, dataset: Dataset, *, compare_bodies: bool
) -> tuple[list[Accepts | None], dict[str, int]]:
    column: list[Accepts | None] = [None] * dataset.items
    deciders, hashes, counts = [rule.decide for rule in rules], dataset.keys.hashes, Counter[str]()
    for positions, records in meeting():
        counts["met"] += len(records)
        for at, record in zip(positions, records, strict=True):
            for decide in deciders:
                try:
                    accepts = decide(record)
                except ValueError as error:
                    raise Refused(f"Rule {deciders.index(decide) + 1}, record {record.id!r}: {error}.") from None
                if accepts:
                    column[at] = accepts
                    break
                if accepts is not None:
                    counts["skipped"] += 1
                    break
        if compare_bodies:
            counts["changed"] += sum(hash_value(r.body) != hashes[at] for at, r in zip(positions, records, strict=True))
    matched = dataset.items - column.count(None)
    return column, {
        "matched": matched,
        "skipped": counts["skipped"],
        "unmatched": counts["met"] - matched - counts["skipped"],
        "changed": counts["changed"],
        "missing": dataset.items - counts["met"],
    }


def _joiner(source: Capture, outcomes: Capture, join: str) -> Callable[[Record], Record]:
    """Gives a record the outcome and tags of its newest partner."""
    ours, _, theirs = join.partition("=")
    if not ours or not theirs:
        raise Refused(f"--join takes FIELD=FIELD, one from each capture, not {join!r}.")
    require_path(ours, lambda: source.lines("records", Record), f"the capture {source.name!r}")
    require_path(theirs, lambda: outcomes.lines("records", Record), f"the capture {outcomes.name!r}")
    our_key, their_key = record_reader(ours), record_reader(theirs)
    wanted = {as_key(our_key(record)) for record in source.lines("records", Record)} - {""}
    partners: dict[str, tuple[float, dict[str, Any]]] = {}
    for record in outcomes.lines("records", Record):
        key = as_key(their_key(record))
        if key in wanted and (time := timestamp(record.created_at)) >= partners.get(key, (float("-inf"),))[0]:
            partners[key] = (time, {"labels": record.labels, **record.outcome})
    if not partners:
        raise Refused(f"No {ours!r} in {source.name!r} equals any {theirs!r} in {outcomes.name!r}.", "Check --join.")

    def attach(record: Record) -> Record:
        partner = partners.get(as_key(our_key(record)))
        return msgspec.structs.replace(record, outcome={**record.outcome, **partner[1]}) if partner else record

    return attach


def _check_spelling(paths: list[str], meeting: Meeting, where: str) -> None:
    """One month's records may all lack an outcome that the rules allow for, so only a near miss is refused."""
    for path in dict.fromkeys(paths):
        read = record_reader(path)
        if all(read(record) is MISSING for _, records in meeting() for record in records):
            known = known_paths(record for _, records in meeting() for record in records)
            last_steps = [each.removeprefix("outcome.").lower() for each in known]
            if get_close_matches(path.removeprefix("outcome.").removeprefix("fields.").lower(), last_steps, 1, 0.85):
                raise unknown("field", path, known, f"these records, yet {where} names it")
            note(f"No record has {path}, which {where} names.")
