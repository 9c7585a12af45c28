"""A dataset and its labels from one table, in which a column holds the right answers."""

from datetime import UTC, datetime
from typing import Any

from evh.datasets import Dataset, create_dataset
from evh.datasets.create import SideColumns
from evh.importers.record import Record
from evh.labels import Accepts, LabelSet
from evh.labels.rules import compile_rules
from evh.labels.sets import EXPECTED, set_name, write_labels
from evh.project import Project, ProjectLike, Refused, StrPath
from evh.project.values import as_list
from evh.tables import match_column


def create_labelled_dataset(
    source: StrPath, name: str, expected: str, *, project: ProjectLike = None, **options: Any
) -> tuple[Dataset, LabelSet]:
    """As `create_dataset`, with its options, but the column `expected` becomes a rule label set and not a field."""
    project, rules = Project.find(project), [{"label_from": f"outcome.{EXPECTED}"}]
    for flag, key in (("--body", "body"), ("--field", "fields")):
        if match_column(expected, dict.fromkeys(as_list(options.get(key)))):
            raise Refused(f"{flag} names {expected!r}, which would put the answer into the item.", "Leave it out.")
    (rule,) = compile_rules(rules, "--expected", datetime.now(UTC))
    column, empty_lists = list[Accepts | None](), 0

    def take(record: Record) -> None:
        nonlocal empty_lists
        empty_lists += (record.outcome or {}).get(EXPECTED) == []
        column.append(rule.decide(record))

    with project.batch():
        dataset = create_dataset(
            source, name, aside=SideColumns({EXPECTED: expected}, take), project=project, **options
        )
        if not any(column):
            raise Refused(f"The column {expected!r} is blank in every row.")
        if empty_lists:
            raise Refused(
                f"The column {expected!r} is an empty list in {empty_lists:,} of its rows, which can mean two things.",
                'Write null for "no label", or the text "[]" for an answer such as "no tool call".',
            )
        labels = LabelSet(name=set_name(project, dataset, EXPECTED), dataset=dataset.link(), source="rule")
        labels.how = {"rules": rules}
        return dataset, write_labels(project, labels, dataset, column)
