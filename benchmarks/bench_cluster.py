"""Capturing 1M synthetic records (1 GB in 20 objects) from SeaweedFS, on one and on two Dask workers.

Every server runs on this machine, and shares its cores with the workers. See .ci/tools/seaweedfs.sh.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.bench_capture import PROJECT, RARE, RECORDS, clear
from benchmarks.measure import EVH, HERE, WORK, Cost, Row, synthetic, timed

sys.path.append(str(HERE.parent / "tests"))

from support.clusters import Dask, aws_settings, free_ports, s3_server

OBJECTS = 20


def measured(work: str, rate: float, *flags: str) -> Row:
    line = [EVH, "capture", "--json", "--project", PROJECT, "--importer", "jsonl", "--sample-rate", rate, *flags]
    cost = timed([*line, "--query", "path=s3://logs/records"], before=clear)
    clear()
    if (read := json.loads(cost.output)["read"]) != RECORDS:
        raise SystemExit(f"{work}: evh read {read} records")
    # No memory figure: the command's own would leave out the workers'.
    return Row(f"1M records from S3, {work} ({RECORDS / cost.seconds:,.0f} a second)", Cost(cost.seconds))


def rows() -> Iterator[Row]:
    tools = Path(os.environ.get("EVH_TOOLS", Path.home() / ".cache" / "evh-tools"))
    if not (weed := shutil.which("weed", path=f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}")):
        raise SystemExit("SeaweedFS is not installed. Run: bash -euo pipefail .ci/tools/seaweedfs.sh")
    [port] = free_ports(1)
    os.environ.update(aws_settings(port))
    with (
        tempfile.TemporaryDirectory(dir=WORK) as folder,
        s3_server(weed, folder, port) as store,
        Dask(Path(folder, "dask"), aws_settings(port)) as dask,
    ):
        with synthetic("records", RECORDS).open("rb") as file:
            for number in range(OBJECTS):
                data = b"".join(islice(file, RECORDS // OBJECTS))
                # Given no type, SeaweedFS compresses text, and unpacking it would be most of what is timed.
                store.pipe_file(f"logs/records/{number:02}.jsonl", data, ContentType="application/x-ndjson")
        dask.begin(workers=1)
        for workers, name in ((1, "1 worker"), (2, "2 workers")):
            dask.restore(workers)
            yield measured(f"{name}, keep 1 in 1,000", RARE, "--scheduler", dask.address)
            yield measured(f"{name}, keep all", 1, "--scheduler", dask.address)
        yield measured("no cluster, keep 1 in 1,000", RARE)
