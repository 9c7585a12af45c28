import csv
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from evh.captures import shards
from evh.project import text

FORMATS = ["jsonl", "json", "csv", "tsv", "parquet", "jsonl.gz", "csv.gz"]


def stored(capture):
    return [record for batch in capture.batches("records", dict) for record in batch]


def ids(capture):
    return [record["id"] for record in stored(capture)]


def day(number):
    return f"2026-03-{number:02d}T00:00:00Z"


def ledger(count, first=0):
    return [
        {"id": f"r{at}", "body": f"text {at}", "created_at": day(at % 28 + 1)} for at in range(first, first + count)
    ]


def write_table(path, rows):
    """Flat rows, in the format that the name says."""
    path = Path(path)
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(write_table(path.with_suffix(""), rows).read_bytes()))
        path.with_suffix("").unlink()
    elif path.suffix == ".parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    else:
        lines = [json.dumps(rows, indent=1)] if path.suffix == ".json" else map(json.dumps, rows)
        path.write_text("".join(f"{line}\n" for line in lines))
    return path


@contextmanager
def small_shards(size):
    """Cut small files as large ones are cut."""
    with (
        mock.patch.object(shards, "SHARD_BYTES", size),
        mock.patch.object(shards, "OWN_FILE_BYTES", size // 4),
        mock.patch.object(text, "BLOCK_BYTES", max(size // 2, 200)),
    ):
        yield


class Elsewhere:
    """An executor whose workers cannot write into the project, as a cluster's cannot."""

    shares_files = False

    def map(self, function, jobs):
        with ThreadPoolExecutor(2) as pool:
            yield from pool.map(function, jobs)


def write_importer(project, name, body):
    """A project's own importer, whose `records` has these lines."""
    folder = project.data / "importers"
    folder.mkdir(parents=True, exist_ok=True)
    lines = "".join(f"        {line}\n" for line in body.splitlines())
    (folder / f"{name}.py").write_text(f"class Mine:\n    def records(self, query):\n{lines}")
