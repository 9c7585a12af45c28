"""Every command, page, MCP tool and main library call, on six shapes of project, at the usual size and ten times it.

To time a few rows again: python -m benchmarks.bench_surface --shape fields --only '^label-sheet'
The projects are kept under the benchmarks' folder, in surface/, and each work gets a copy of its own.
"""

import json
import os
import re
import shlex
import shutil
import sys
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import EVH, WORK, Cost, evh, timed
from benchmarks.servers import call_tools, visit_pages
from benchmarks.surface import tables
from benchmarks.surface.journals import Journal
from benchmarks.surface.projects import Facts, Records
from benchmarks.surface.works import ON_JOURNALS, ON_RECORDS, PUBLISHING, Works

FOLDER = WORK / "surface"
RECORDS = {
    "long texts": Records(300, characters=12_000, reasoning=12_000),
    "many fields": Records(1_000, fields=200),
    "many arms": Records(1_000, arms=39),
}
JOURNALS = {
    "many runs": Journal(500, "runs"),
    "long runs": Journal(40, "reads", characters=10_000),
    "many tools": Journal(20, "tools", runs=100, arguments=20),
}
FAMILIES = {"Records": (RECORDS, ON_RECORDS), "Journals": (JOURNALS, ON_JOURNALS)}


def main(words: Sequence[str]) -> None:
    parser = ArgumentParser(prog="python -m benchmarks.bench_surface", description=__doc__)
    parser.add_argument("--shape", default="", metavar="REGEX", help=f"of: {', '.join(RECORDS | JOURNALS)}")
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to time, as they are named in the tables")
    parser.add_argument("--size", type=int, help="one size, in place of the usual and ten times it")
    parser.add_argument("--cpu", action="store_const", const="cpu", default="seconds", dest="clock", help="CPU time")
    asked = parser.parse_args(words)
    print(tables.LEGEND)
    found = {}
    for title, table in measured(asked.shape, asked.only, asked.size):
        found[title] = table
        print("", *tables.lines(title, table, asked.clock), sep="\n", flush=True)
    print("", *tables.summary(found, asked.clock), sep="\n")


def measured(wanted: str, only: str, one_size: int | None) -> Iterator[tuple[str, tables.Table]]:
    for family, (shapes, works) in FAMILIES.items():
        found: dict[str, tables.Table] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        for name in filter(re.compile(wanted).search, shapes):
            shape = shapes[name]
            sizes = [one_size] if one_size else [shape.usual, 10 * shape.usual]
            column = f"{name}, {' / '.join(f'{size:,}' for size in sizes)} {shape.unit}"
            for size in sizes:
                print(f"Timing {name} at {size:,} {shape.unit}", file=sys.stderr)
                for interface, work, cost in Sitting(name, shape, size, only).costs(works):
                    found[f"{family}: {interface}"][work][column].append(cost)
        yield from found.items()


class Sitting:
    """The chosen works, on one project."""

    def __init__(self, name: str, shape: Records | Journal, size: int, only: str) -> None:
        self._name, self._only = name, re.compile(only)
        self._original, self._copy = FOLDER / f"{name.replace(' ', '-')}-{size}", FOLDER / f"copy-{os.getpid()}"
        if not (facts := self._original / "facts.json").is_file():
            shutil.rmtree(self._original, ignore_errors=True)
            self._original.mkdir(parents=True)
            facts.write_text(json.dumps(shape.build(self._original, size)))
        self._facts: Facts = json.loads(facts.read_text())

    def costs(self, works: Works) -> Iterator[tuple[str, str, Cost]]:
        """The interface, name and cost of each work."""
        commands = {work: each for work, each in works.commands.items() if works.shapes.get(work) in (None, self._name)}
        try:
            for work, code in self._chosen(works.library).items():
                yield "library", work, self._timed([sys.executable, "-c", f"import evh; {code}"])
            for ending, hidden in {"": None, **{f", {how}": name for how, name in works.hidden.items()}}.items():
                for work, words in self._chosen(PUBLISHING if hidden else commands, ending).items():
                    line = shlex.split(words)
                    hidden_first = line[1] if line[0] == "dataset-unhide" else hidden
                    yield "commands", work + ending, self._timed([EVH, *line], hidden_first)
                for interface, visit, every in (("pages", visit_pages, works.pages), ("MCP", call_tools, works.tools)):
                    if requests := self._chosen(every, ending):
                        self._renew(hidden)
                        for work, cost in visit(self._copy, requests).items():
                            yield interface + ending, work, cost
        finally:
            shutil.rmtree(self._copy, ignore_errors=True)

    def _chosen(self, works: Mapping[str, Any], ending: str = "") -> dict[str, Any]:
        return {work: _filled(each, self._facts) for work, each in works.items() if self._only.search(work + ending)}

    def _timed(self, line: Sequence[object], hidden: str | None = None) -> Cost:
        return timed(line, before=partial(self._renew, hidden), repeats=1, folder=self._copy)

    def _renew(self, hidden: str | None) -> None:
        shutil.rmtree(self._copy, ignore_errors=True)
        shutil.copytree(self._original, self._copy, copy_function=_share)
        if hidden:
            evh(self._copy, f"dataset-hide {hidden}")


def _filled(work: Any, facts: Facts) -> Any:
    if isinstance(work, dict):
        return {key: _filled(value, facts) for key, value in work.items()}
    return work.format_map(facts) if isinstance(work, str) else [_filled(each, facts) for each in work]


def _share(source: str, target: str) -> None:
    """Link a file, unless evh changes it in place."""
    (shutil.copy2 if Path(source).name.startswith("journal.db") else os.link)(source, target)


if __name__ == "__main__":
    main(sys.argv[1:])
