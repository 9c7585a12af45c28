"""What captures and label sets record of how their rows came to be."""

import csv
import shlex
import sys
from pathlib import Path

from evh.captures import Capture, capture
from evh.captures.manifest import ScrubbedRecord
from evh.labels import LabelSet
from evh.project.sampling import DRAWN, DrawnRow, Stratum

from support.commands import write_jsonl
from support.runs import tickets


def import_sheet(evh, project, labels, name="people"):
    """Fill in sheet.csv by `labels(rows)`, and import it."""
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    write_jsonl("filled.jsonl", labels(rows))
    evh("label-import", "filled.jsonl", "--set", name, "--by", "me")
    return rows, project.load(LabelSet, f"tickets/{name}")


def test_a_random_sheets_set_keeps_every_row_drawn_even_those_left_blank(evh, project):
    tickets(evh, 20)
    evh("label-sheet", "--sample", 5, "--seed", 3, "--out", "sheet.csv")
    rows, made = import_sheet(evh, project, lambda rows: [row | {"label": "bug"} for row in rows[:2]])
    assert (made.labelled, made.design.seed, made.design.strata) == (2, 3, (Stratum(20, 5, 0.25),))
    assert [row.id for row in made.lines(DRAWN, DrawnRow)] == [row["id"] for row in rows]


def test_a_file_of_ones_own_has_no_design(evh, project):
    tickets(evh)
    write_jsonl("own.jsonl", [{"id": "t1", "label": "bug"}])
    evh("label-import", "own.jsonl", "--set", "own", "--by", "me")
    assert project.load(LabelSet, "tickets/own").design is None


def test_a_capture_records_each_records_chance(project):
    path = write_jsonl("log.jsonl", [{"id": f"r{number}", "body": "text"} for number in range(100)])
    sampled, whole = capture(query={"path": path}, sample_rate=0.2, seed=7), capture(query={"path": path})
    assert (sampled.design.seed, sampled.design.strata) == (7, (Stratum(100, sampled.kept, 0.2),))
    assert whole.design.strata == (Stratum(100, 100, 1.0),)


def test_each_scrub_adds_the_records_that_it_changed(evh, project):
    path = write_jsonl("log.jsonl", [{"id": name, "body": f"{name}-secret"} for name in "abc"])
    Path("scrub.py").write_text(
        "import pathlib, sys\npath = pathlib.Path(sys.argv[2])\n"
        "path.write_text(path.read_text().replace(sys.argv[1], 'gone'))\n"
    )
    hashes = [capture(query={"path": path}, name="log").hash]
    for text in ("a-secret", "c-secret"):
        evh("capture-scrub", "log", "--command", f"{shlex.quote(sys.executable)} scrub.py {text} {{records}}")
        hashes.append(project.load(Capture, "log").hash)
    changed = list(project.load(Capture, "log").lines("scrubbed", ScrubbedRecord))
    assert changed == [ScrubbedRecord("a", hashes[0]), ScrubbedRecord("c", hashes[1])]
    evh("validate")
