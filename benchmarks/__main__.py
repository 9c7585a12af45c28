"""Run evh and its peers side by side, and print Markdown tables: python -m benchmarks [NAME ...].

Each bench_NAME.py has a `rows()` that yields its measurements, or a `main()` that prints tables of its own.
"""

import compileall
import sys
from importlib import import_module

from benchmarks.measure import HERE, WORK, Cost, Row


def cells(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["", ""]
    time = f"{cost.seconds:.2f} s" if cost.seconds >= 0.1 else f"{cost.seconds * 1e3:.3g} ms"
    return [time, f"{cost.megabytes:,.0f} MB" if cost.megabytes else ""]


def line(row: Row) -> str:
    ratio = f"{row.theirs.seconds / row.ours.seconds:.1f}x" if row.theirs else ""
    return "| " + " | ".join([row.work, *cells(row.ours), row.peer, *cells(row.theirs), ratio]) + " |"


def main(chosen: list[str]) -> None:
    names = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    if unknown := set(chosen) - set(names):
        raise SystemExit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(names)}.")
    WORK.mkdir(exist_ok=True)
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    for name in chosen or names:
        print(f"\n### {name}\n", flush=True)
        if hasattr(benchmark := import_module(f"benchmarks.bench_{name}"), "main"):
            benchmark.main([])
            continue
        print("| Work | evh | Memory | Peer | Its time | Its memory | Speed-up |\n" + "|---" * 7 + "|")
        for row in benchmark.rows():
            print(line(row), flush=True)


main(sys.argv[1:])
