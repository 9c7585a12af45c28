"""The surface benchmark reaches everything that evh offers, and still runs."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import evh
from evh.cli.commands import COMMANDS
from evh.mcp.tools import TOOLS
from evh.web.rendering import STATIC
from evh.web.server import catalog_app

ROOT = Path(__file__).parent.parent


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"benchmarks.{name}")


@pytest.fixture
def families(benchmark):
    return benchmark("bench_surface").FAMILIES


@pytest.fixture
def every(families):
    return lambda interface: [work for _, works in families.values() for work in getattr(works, interface).values()]


def surface(folder, *words):
    """The names of each table's rows."""
    line = [sys.executable, "-m", "benchmarks.bench_surface", "--size", "20", *words]
    done = subprocess.run(line, cwd=ROOT, env=os.environ | {"EVH_BENCH_DIR": folder}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tables = [[row.split(" | ")[0][2:] for row in table.splitlines()] for table in done.stdout.split("\n\n")[1:-1]]
    return {title: set(rows) for title, _, *rows in tables}


def test_every_command_is_timed(every, benchmark):
    servers = benchmark("servers")
    timed = {words.split()[0] for words in every("commands")} | {servers.PAGES_COMMAND, servers.MCP_COMMAND}
    assert timed == {name for group in COMMANDS.values() for name, *_ in group}


def test_every_page_is_timed(every, project):
    routes = {route.path[1:] for route in catalog_app(project=project).routes}
    assert {path.partition("?")[0] for path in every("pages")} == routes - {path.name for path in STATIC.iterdir()}


def test_every_mcp_tool_is_timed(every):
    assert {name for name, _ in every("tools")} == set(TOOLS)


def test_every_function_at_the_top_of_the_library_is_timed(every):
    code = "\n".join(every("library"))
    assert [name for name in evh.__all__ if name.islower() and f"evh.{name}(" not in code] == []


@pytest.mark.parametrize(("family", "shape"), [("Records", "long texts"), ("Journals", "many runs")])
def test_every_work_runs_on_a_tiny_project(family, shape, families, tmp_path):
    tables, (_, works) = surface(tmp_path, "--shape", shape), families[family]
    assert tables[f"{family}: commands"] > set(works.commands)
    assert tables[f"{family}: library"] == set(works.library)
    for ending in ("", *(f", {how}" for how in works.hidden)):
        assert tables[f"{family}: pages{ending}"] > set(works.pages)
        assert tables[f"{family}: MCP{ending}"] > set(works.tools)


def test_one_row_is_timed_alone_on_other_shapes(tmp_path):
    tables = surface(tmp_path, "--shape", "fields|tools", "--only", "^export$")
    assert tables == {"Records: commands": {"export"}, "Journals: commands": {"export"}}


def test_growth_is_flagged_only_when_it_outruns_the_size(benchmark):
    cost, lines = benchmark("measure").Cost, benchmark("surface.tables").lines
    figures = {"flat": [(0.1, 20), (0.1, 20)], "linear": [(0.3, 40), (2.1, 220)], "steep": [(0.15, 30), (1.2, 220)]}
    table = {work: {"shape": [cost(s, mb, cpu=s) for s, mb in sizes]} for work, sizes in figures.items()}
    assert list(lines("Work", table))[2:] == [
        "| flat | 0.10 / 0.10 s, 20 / 20 MB |",
        "| linear | 0.30 / 2.10 s, 40 / 220 MB |",
        "| steep | **0.15 / 1.20 s**, **30 / 220 MB** |",
    ]
    assert "**" not in "".join(lines("Work", {"linear": table["linear"]}))


def test_the_summary_names_the_slowest_work_hidden_or_not(benchmark):
    def table(**works):
        return {work: {"wide, 1 / 10": [cost(s / 10, 20), cost(s, mb)]} for work, (s, mb) in works.items()}

    cost = benchmark("measure").Cost
    found = {"Records: pages": table(a=(1, 90), b=(2, 30)), "Records: pages, hidden": table(b=(6, 40))}
    assert list(benchmark("surface.tables").summary(found))[2:] == [
        "| wide | pages | 3 | 0.20 / 2.00 s | b, hidden | 0.60 / 6.00 s | 20 / 90 MB |"
    ]


def test_peak_memory_is_the_programs_own_however_large_the_benchmark_is(benchmark, tmp_path):
    ballast = b"x" * 200 * 2**20
    small, large = (
        benchmark("measure").timed([sys.executable, "-c", f"b'x' * {size}"], repeats=1, folder=tmp_path).megabytes
        for size in (1, len(ballast) // 2)
    )
    assert small < 100 < large < 200
