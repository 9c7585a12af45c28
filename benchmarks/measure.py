"""What every benchmark shares: timing a whole process, and one row of the report."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
WORK = Path(os.environ.get("EVH_BENCH_DIR", HERE.parent / ".bench")).absolute()
EVH = Path(sys.executable).with_name("evh")
PEERS = HERE / "peers"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None  # the peak of the largest process
    output: str = ""


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None


def timed(line: Sequence[object], *, before: Callable[[], object] = lambda: None, repeats: int = 3) -> Cost:
    """The median time and the highest peak of a whole process. `before` resets its state, untimed."""
    costs = []
    for _ in range(repeats):
        before()
        os.sync()  # One side's unwritten pages must not slow the other.
        costs.append(_once([str(word) for word in line]))
    peak = max(cost.megabytes or 0 for cost in costs)
    return Cost(statistics.median(cost.seconds for cost in costs), peak, costs[-1].output)


def _once(line: list[str]) -> Cost:
    # Both sides run from cached bytecode, as installed programs do.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(line, stdout=out, stderr=err, cwd=WORK, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(line)} ended with {process.returncode}:\n{err.read()}")
        return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), out.read())


def peer_python() -> Path:
    """The Python of the peers' own environment, which is made on first use."""
    folder, wanted = WORK / "peers", PEERS / "requirements.txt"
    installed = folder / "requirements.txt"
    if not installed.is_file() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "-qq", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return folder / "bin" / "python"


def synthetic(kind: str, count: int) -> Path:
    """A cached file of synthetic `items` or `records`."""
    path = WORK / f"{kind}-{count}.jsonl"
    if not path.is_file():
        partial = path.with_suffix(".partial")
        subprocess.run([sys.executable, PEERS / "make_data.py", kind, str(count), partial], check=True)
        partial.rename(path)
    return path
