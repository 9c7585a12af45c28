"""Labelling a dataset's items by rules over their records."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from evh.captures import Capture
from evh.datasets import Dataset, find_dataset
from evh.datasets.from_capture import timestamp
from evh.datasets.source_records import MatchedRecords, find_captures, match_records, named, records_in
from evh.importers.record import Record
from evh.importers.record_paths import OPTIONAL_PARTS, known_paths, record_reader, require_path
from evh.labels.rules import Rule, compile_rules
from evh.labels.sets import Accepts, LabelSet, set_name, write_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.hashing import hash_file, hash_value
from evh.project.ids import written_id
from evh.project.manifests import Link, numbered_names
from evh.project.progress import note
from evh.project.values import MISSING, as_key
from evh.project.yaml_files import read_yaml
from evh.tables.times import parse_time

Matches = Callable[[], Iterator[MatchedRecords]]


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
    """Label a dataset's items by rules over their records. The first rule that matches a record decides.

    Args:
        dataset: The dataset. None means the only one.
        capture: The capture that holds the records. None means, for each item, the one that it came from.
        rules: A YAML file of rules, or its content.
        name: The new set's name.
        outcomes: Another capture to read the outcomes from.
        join: "F=G": a record's outcome is that of the record in `outcomes` whose G equals its F.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored set, whose source is "rule".

    Raises:
        Refused: A rule is not valid, no item has a record, or the name is taken.

    Example:
        >>> label_from_capture("alerts_v1", None, [{"label_from": "outcome.verdict"}], "outcomes").labelled
    """
    project = Project.find(project)
    dataset = find_dataset(project, dataset)
    label_set = LabelSet(name=set_name(project, dataset, name), dataset=dataset.link(), source="rule")
    sources = find_captures(project, capture, dataset)
    if (outcomes is None) != (join is None):
        raise Refused("--outcomes and --join go together.", "For example: --outcomes issues --join issue=number")
    joined = project.load(Capture, outcomes) if outcomes else None
    written, origin = _read_rules(project, rules)
    compiled = {
        each.name: compile_rules(written, origin.name, parse_time((joined or each).created_at)) for each in sources
    }
    paths = [path for rule in compiled[sources[0].name] for path in rule.paths]

    made = dataset.made_from
    same_bodies = made is not None and not made.carried and [made.capture] == [each.link() for each in sources]
    bodies = not same_bodies or any(path.startswith("body") for path in [*paths, join or ""])
    attach = _joiner(sources, joined, join) if joined and join else None

    def matches() -> Iterator[MatchedRecords]:
        for batch in match_records(project, dataset, sources, bodies=bodies, own=capture is None):
            yield batch._replace(records=list(map(attach, batch.records))) if attach else batch

    column, label_set.counts, decided = _apply(compiled, matches, dataset, compare_bodies=not same_bodies)
    if label_set.counts["missing"] == dataset.items:
        raise Refused(f"No item of {dataset.name!r} has a record in {named(sources)}.")
    _check_spelling(paths, lambda: (record for batch in matches() for record in batch.records), origin.name)
    captures = {role: each.link() for role, each in zip(numbered_names("capture"), sources, strict=False)}
    label_set.made_from = {**captures, "rules": origin, **({"outcomes": joined.link()} if joined else {})}
    label_set.how = {"rules": written, "decided": decided, **({"join": join} if join else {})}
    return write_labels(project, label_set, dataset, column)


def _read_rules(project: Project, rules: StrPath | list[dict[str, Any]]) -> tuple[Any, Link]:
    if isinstance(rules, list):
        return rules, Link("the rules", hash_value(rules))
    return read_yaml(Path(rules), all_text=True), Link(project.relative(rules), hash_file(Path(rules)))


def _apply(
    rules: dict[str, list[Rule]], matches: Matches, dataset: Dataset, *, compare_bodies: bool
) -> tuple[list[Accepts | None], dict[str, int], list[int]]:
    """The labels, their counts, and how many records each rule decided. Ages differ by capture, so rules do too."""
    column: list[Accepts | None] = [None] * dataset.items
    hashes, counts, decided = dataset.keys.hashes, Counter[str](), [0] * max(map(len, rules.values()))
    for capture, positions, records in matches():
        deciders = list(enumerate(rule.decide for rule in rules[capture.name]))
        counts["found"] += len(records)
        for at, record in zip(positions, records, strict=True):
            for number, decide in deciders:
                try:
                    accepts = decide(record)
                except ValueError as error:
                    raise Refused(f"Rule {number + 1}, record {written_id(record.id)!r}: {error}.") from None
                if accepts is not None:
                    column[at] = accepts or None
                    decided[number] += 1
                    break
        if compare_bodies:
            counts["changed"] += sum(hash_value(r.body) != hashes[at] for at, r in zip(positions, records, strict=True))
    matched = dataset.items - column.count(None)
    totals = {
        "matched": matched,
        "skipped": sum(decided) - matched,
        "unmatched": counts["found"] - sum(decided),
        "changed": counts["changed"],
        "missing": dataset.items - counts["found"],
    }
    return column, totals, decided


def _joiner(sources: Sequence[Capture], outcomes: Capture, join: str) -> Callable[[Record], Record]:
    """Gives a record the outcome and tags of its newest partner."""
    ours, _, theirs = join.partition("=")
    if not ours or not theirs:
        raise Refused(f"--join takes FIELD=FIELD, one from each capture, not {join!r}.")
    require_path(ours, lambda: records_in(sources), named(sources))
    require_path(theirs, lambda: records_in([outcomes]), named([outcomes]))
    our_key, their_key = record_reader(ours), record_reader(theirs)
    wanted = {as_key(our_key(record)) for record in records_in(sources)} - {""}
    partners: dict[str, tuple[float, dict[str, Any]]] = {}
    for record in outcomes.lines("records", Record):
        key = as_key(their_key(record))
        if key in wanted and (time := timestamp(record.created_at)) >= partners.get(key, (float("-inf"),))[0]:
            partners[key] = (time, {"labels": record.labels, **record.outcome})
    if not partners:
        raise Refused(f"No {ours!r} in {named(sources)} equals any {theirs!r} in {outcomes.name!r}.", "Check --join.")

    def attach(record: Record) -> Record:
        partner = partners.get(as_key(our_key(record)))
        return msgspec.structs.replace(record, outcome={**record.outcome, **partner[1]}) if partner else record

    return attach


def _check_spelling(paths: list[str], records: Callable[[], Iterator[Record]], where: str) -> None:
    """One month's records may all lack an outcome that the rules allow for, so only a near miss is refused."""

    def bare(path: str) -> str:
        return path.lower().removeprefix("outcome.").removeprefix("fields.")

    for path in dict.fromkeys(paths):
        values = map(record_reader(path), records())
        if all(value is MISSING or (path in OPTIONAL_PARTS and not value) for value in values):
            known = known_paths(records())
            near = get_close_matches(bare(path), map(bare, known), 1, 0.85)
            if meant := [repr(each) for each in known if bare(each) in near]:
                raise Refused(f"No record has {path!r}, which {where} names.", f"Did you mean {' or '.join(meant)}?")
            note(f"No record has {path}, which {where} names.")
