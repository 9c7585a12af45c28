"""A tiny issue tracker in one CSV file."""

import csv
from pathlib import Path

FILE = Path(__file__).with_name("tracker.csv")
COLUMNS = ["number", "title", "run", "state", "close_comment"]


def issues() -> list[dict[str, str]]:
    if not FILE.exists():
        return []
    with FILE.open(newline="") as file:
        return list(csv.DictReader(file))


def save(rows: list[dict[str, str]]) -> None:
    with FILE.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)


def file(title: str, *, run: str) -> str:
    """Open an issue about an agent's run, and give its number."""
    rows = issues()
    number = str(len(rows) + 1)
    save([*rows, {"number": number, "title": title, "run": run, "state": "open"}])
    return number


def close(comments: dict[str, str]) -> None:
    """Close the issues about these runs, each with its comment."""
    closed = {run: {"state": "closed", "close_comment": comment} for run, comment in comments.items()}
    save([row | closed.get(row["run"], {}) for row in issues()])
