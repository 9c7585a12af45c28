"""Capturing 1M synthetic records (1 GB), beside DuckDB keeping and hashing the same ones."""

import json
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.measure import EVH, PEERS, WORK, Cost, Row, peer_python, synthetic, timed, write_csv

RECORDS = 1_000_000
RARE = 0.001
WINDOW = ("2026-10-08T00:00:00Z", "2026-10-11T00:00:00Z")
MAPPING = ("id=id", "body=input", "outcome=expected")
PROJECT, OUT = WORK / "capture", WORK / "capture.parquet"


def clear() -> None:
    shutil.rmtree(PROJECT, ignore_errors=True)
    OUT.unlink(missing_ok=True)


def converted(source: Path, suffix: str) -> Path:
    path = source.with_suffix(suffix)
    if not path.is_file():
        partial = path.with_name(f"partial{suffix}")
        subprocess.run([peer_python(), PEERS / "duckdb_convert.py", source, partial], check=True)
        partial.rename(path)
    return path


def short(count: int) -> Path:
    """Records of 35 bytes. Memory that grew with their number would show as it does with long ones."""
    path = WORK / f"short-{count}.jsonl"
    if not path.is_file():
        with (partial := path.with_suffix(".partial")).open("w") as file:
            file.writelines(f'{{"id":"rec-{number:09d}","body":"b"}}\n' for number in range(count))
        partial.rename(path)
    return path


def wide_row(number: int) -> dict[str, object]:
    figures = {f"c{at}": number * (at + 7) % 9973 for at in range(60)}
    return {"id": f"r{number}", "body": f"text {number}", **figures}


def quoted_row(number: int) -> dict[str, object]:
    body = 'naïve 日本語 said "no",\nplain words ' * (3 + number % 7)
    return {"id": f"r{number}", "body": body, "created_at": f"2026-10-{1 + number % 28:02} 12:{number % 60:02}:00"}


def csv_of(row: Callable[[int], dict[str, object]]) -> Path:
    path = WORK / f"{row.__name__}s-{RECORDS}.csv"
    if not path.is_file():
        partial = path.with_suffix(".partial")
        write_csv(partial, map(row, range(RECORDS)))
        partial.rename(path)
    return path


def ours(source: Path, rate: float, query: Sequence[str] = ()) -> Cost:
    line = [EVH, "capture", "--json", "--project", PROJECT, "--sample-rate", rate, "--query", f"path={source}", *query]
    return timed(line, before=clear)


def compare(work: str, source: Path, rate: float, query: Sequence[str] = (), peer: Sequence[str] = ()) -> Row:
    mine = ours(source, rate, query)
    theirs = timed([peer_python(), PEERS / "duckdb_capture.py", source, OUT, rate, *peer], before=clear)
    clear()
    if (kept := json.loads(mine.output)["kept"]) != int(theirs.output):
        raise SystemExit(f"{work}: evh kept {kept}, and DuckDB {theirs.output}")
    return Row(work, mine, "DuckDB", theirs)


def rows() -> Iterator[Row]:
    records = synthetic("records", RECORDS)
    yield compare("1M records, keep 1 in 1,000", records, RARE)
    yield compare("1M records, keep all", records, 1)
    yield compare("1M records, a window of 3 days", records, 1, [f"since={WINDOW[0]}", f"until={WINDOW[1]}"], WINDOW)
    yield compare("1M rows, columns mapped, keep all", synthetic("items", RECORDS), 1, MAPPING, ["mapped"])
    for name, suffix in (("CSV", ".csv"), ("gzip", ".jsonl.gz"), ("Parquet", ".parquet")):
        yield compare(f"1M records as {name}, keep 1 in 1,000", converted(records, suffix), RARE)
        yield compare(f"1M records as {name}, keep all", converted(records, suffix), 1)

    yield compare("1M CSV rows of 62 columns, keep 1 in 1,000", csv_of(wide_row), RARE)
    yield compare("1M CSV rows with quotes, line breaks and Japanese, keep 1 in 1,000", csv_of(quoted_row), RARE)
    yield compare("1M short records, keep 1 in 1,000", short(RECORDS), RARE)
    yield compare("10M short records, keep 1 in 1,000", short(10 * RECORDS), RARE)
