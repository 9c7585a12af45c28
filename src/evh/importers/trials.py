"""The shape of a record that holds several arms' tries at one item, which the importers `long` and `logs` give."""

from typing import Any

ARMS = "arms"  # the field that maps each arm to its `trial_list`
ONLY_ARM = "all"  # where nothing says which arm a row is of


def trial_list(rows: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    """An arm's rows, by their repeat, as a record holds them."""
    return [{"repeat": repeat, "row": rows[repeat]} for repeat in sorted(rows)]
