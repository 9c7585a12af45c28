"""The local pool, and a worker's process from start to end."""

import os
import subprocess
import sys

import pytest

from evh.execution.executor import LocalPool
from evh.project import Refused

from support.captures import ledger, write_table

# Prints whether a pool on macOS forks, after the lines that the test puts before it.
FORKS_ON_MACOS = """
import os, sys, types
from evh.execution import executor

def process_id(_):
    return os.getpid()

executor.sys = types.SimpleNamespace(platform="darwin", modules=sys.modules)
print(os.getpid() not in executor.LocalPool(2).map(process_id, range(4)))
"""

WORKER_WITH_CODE = """
import pickle, zlib
from importlib.metadata import version
from evh.execution.cluster_worker import WorkerJob, run_job
from evh.execution.source_files import SourceFiles

source = b"def place(_):\\n    return __file__\\n"
code = zlib.compress(pickle.dumps(SourceFiles({"/app/own.py": source}, ["/app"], {"own": "/app/own.py"})))
call = pickle.dumps((eval, "__import__('own').place(0)"))
print(pickle.loads(run_job(WorkerJob(version("evh"), code, call, None))).result)
"""


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("client", ["s3fs", "httpx2"])
def test_a_pool_on_macos_does_not_fork_beside_a_network_client(client):
    assert python(f"import {client}\n{FORKS_ON_MACOS}").stdout == "False\n"


def test_a_pool_on_macos_still_forks_after_reading_files_on_a_disk(project):
    write_table("log.parquet", ledger(5))
    reading = "import evh.cli.captures, evh.tables.csv_block\nevh.captures.capture(None, {'path': 'log.parquet'})"
    assert python(f"import evh.captures\n{reading}\n{FORKS_ON_MACOS}").stdout == "True\n"


def test_a_pool_that_cannot_fork_keeps_the_order_and_raises_a_jobs_error(monkeypatch):
    def double(number):
        if number == 20:
            raise Refused("Twenty.")
        return 2 * number, os.getpid()

    monkeypatch.setattr("evh.execution.executor._can_fork", lambda: False)
    assert list(LocalPool(3).map(double, range(20))) == [(2 * number, os.getpid()) for number in range(20)]
    with pytest.raises(Refused, match="Twenty"):
        list(LocalPool(3).map(double, range(99)))


def test_a_worker_that_holds_a_projects_code_ends_quietly_and_deletes_it():
    done = python(WORKER_WITH_CODE)
    assert done.stderr == ""
    assert done.stdout.endswith("/app/own.py\n")
    assert not os.path.exists(done.stdout.strip())
