from support.commands import write_jsonl
from support.owner import read_csv, write_csv


def fill_sheet(path, answer=lambda _: "yes", column="label"):
    """Write answer(row) in each row, as a labeller would. Returns the rows."""
    rows = read_csv(path)
    write_csv(path, [row | {column: answer(row)} for row in rows])
    return rows


def number(row):
    return int(row["id"])


def two_arms(evh, *flags, items=500, gained=30, lost=10, both_wrong=60):
    """Evaluate a synthetic file with no labels, in which the right answer is always yes."""
    rows = [
        {
            "id": n,
            "q": f"question {n}",
            "team": f"t{n % 25}",
            "old": "no" if n < gained or gained + lost <= n < gained + lost + both_wrong else "yes",
            "new": "no" if gained <= n < gained + lost + both_wrong else "yes",
        }
        for n in range(items)
    ]
    write_jsonl("d.jsonl", rows)
    evh("eval", "d.jsonl", "--id", "id", "--input", "q", "--output", "old", "new", "--field", "team", *flags)


def label(evh, name, *flags, answer=lambda _: "yes"):
    """Draw a sheet, fill it in and import it. Returns what label-sheet reported, and the rows."""
    made = evh("label-sheet", *flags, "--out", f"{name}.csv", "--json").json
    rows = fill_sheet(f"{name}.csv", answer)
    evh("label-import", f"{name}.csv", "--dataset-id", made["dataset"], "--set", name, "--by", "maya")
    return made, rows


def arms(evh, *flags):
    return {run["name"]: run for run in evh("inspect", *flags, "--json").json["runs"]}
