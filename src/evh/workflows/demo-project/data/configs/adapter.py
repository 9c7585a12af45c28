"""How evh reads this agent's answers."""

import re

from evh.importers import Record


def recorded_output(record: Record) -> object:
    return record.fields["output"]


def same(a: str, b: str) -> bool:
    """Two answers are one decision when their dispositions agree, whatever their reasons."""
    return re.findall(r'"disposition": *"(\w+)"', a) == re.findall(r'"disposition": *"(\w+)"', b)
