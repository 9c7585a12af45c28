"""What every benchmark shares: timing a whole process, and one row of the report."""

import csv
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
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
    cpu: float = 0  # seconds, with those of its children


@dataclass(frozen=True)
class Row:
    work: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None


def timed(
    line: Sequence[object], *, before: Callable[[], object] = lambda: None, repeats: int = 3, folder: Path = WORK
) -> Cost:
    """The cost of a whole process, run in `folder`. `before` resets its state, untimed."""
    costs = []
    for _ in range(repeats):
        before()
        os.sync()  # One side's unwritten pages must not slow the other.
        with launch(line) as process:
            done = subprocess.run(process.line, capture_output=True, text=True, cwd=folder, env=environment())
            if done.returncode:
                raise SystemExit(
                    f"{' '.join(map(str, line))} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
                )
            costs.append(process.cost(done.stdout))
    return typical(costs)


def typical(costs: Sequence[Cost]) -> Cost:
    """The median times and the highest peak."""
    seconds, cpu = statistics.median(cost.seconds for cost in costs), statistics.median(cost.cpu for cost in costs)
    return Cost(seconds, max(cost.megabytes or 0 for cost in costs), costs[-1].output, cpu)


@dataclass(frozen=True)
class Launch:
    """A command line that runs a program through launcher.py, and what that reports."""

    line: list[str]
    report: Path

    def pid(self) -> int:
        return int(self.report.read_text().split()[0])

    def cost(self, output: str = "") -> Cost:
        _, seconds, cpu, megabytes = map(float, self.report.read_text().split())
        return Cost(seconds, megabytes, output, cpu)


@contextmanager
def launch(line: Sequence[object]) -> Iterator[Launch]:
    with tempfile.NamedTemporaryFile() as report:
        words = (sys.executable, "-IS", HERE / "launcher.py", report.name, *line)
        yield Launch([str(word) for word in words], Path(report.name))


def environment() -> dict[str, str]:
    """Both sides run from cached bytecode, as installed programs do."""
    return {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}


def evh(root: Path, words: str, *more: object) -> None:
    """Run a command in a project, untimed. `words` are split as a shell would split them."""
    line = [EVH, *shlex.split(words), *map(str, more), "--project", root]
    if (done := subprocess.run(line, cwd=root, capture_output=True, text=True)).returncode:
        raise SystemExit(f"evh {words} ended with {done.returncode}:\n{done.stderr}")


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


def write_csv(path: Path, rows: Iterator[Mapping[str, object]]) -> None:
    """The first row names the columns."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(first := next(rows)))
        writer.writeheader()
        writer.writerows(chain([first], rows))
