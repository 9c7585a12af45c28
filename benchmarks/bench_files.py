"""Users' files: a JSON array, a gzip record past the limit, a file for each arm, and Inspect's logs."""

import gzip
import json
import shutil
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import EVH, WORK, Row, synthetic, timed

PROJECT = WORK / "files"
REFUSED = """"$@" 2>&1 | grep -q '64 MB'"""

afresh = partial(shutil.rmtree, PROJECT, ignore_errors=True)


def command(*words: object):
    return timed([EVH, *words, "--project", PROJECT], before=afresh)


def json_array(count: int) -> Path:
    path = WORK / f"array-{count}.json"
    if not path.is_file():
        with synthetic("items", count).open() as lines, path.open("w") as file:
            file.writelines(("," if number else "[") + line for number, line in enumerate(lines))
            file.write("]")
    return path


def huge_record(suffix: str, start: bytes) -> Path:
    path = WORK / f"huge.{suffix}.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(b"x" * 2**20) * 10_240)
    return path


def inspect_log(model: str, count: int) -> Path:
    path = WORK / f"{model}-{count}.eval"
    with synthetic("items", count).open() as lines, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"status": "success", "eval": {"task": "t", "model": model}}))
        for item in map(json.loads, lines):
            reply = {"choices": [{"message": {"role": "assistant", "content": item["output"]}}]}
            score = {"value": "C" if item["output"] == item["expected"] else "I"}
            sample = {"id": item["id"], "input": item["input"], "target": item["expected"], "output": reply}
            archive.writestr(f"samples/{item['id']}_epoch_1.json", json.dumps(sample | {"scores": {"match": score}}))
    return path


def rows() -> Iterator[Row]:
    for count in (100_000, 1_000_000):
        query = [f"path={json_array(count)}", "body=input"]
        yield Row(f"Capture a JSON array of {count:,} rows", command("capture", "--query", *query))
    for suffix, start in (("jsonl", b'{"body":"'), ("json", b'[{"body":"'), ("csv", b"body\n")):
        line = [EVH, "capture", "--query", f"path={huge_record(suffix, start)}", "--project", PROJECT]
        yield Row(f"Refuse a record of 10 GB in .{suffix}.gz", timed(["sh", "-c", REFUSED, "sh", *line]))
    file = synthetic("items", 100_000)
    columns = ["--input", "input", "--expected", "expected", "--output", "output"]
    yield Row("Two files of 100,000 rows, an arm each", command("eval", f"old={file}", f"new={file}", *columns))
    yield Row("Two Inspect logs of 10,000 samples", command("eval", *(inspect_log(each, 10_000) for each in "ab")))
    afresh()
