"""A project that has everything, and a bench on which to mistreat commands in it and see what became of it."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
import threading
import time
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path

from evh.cli import application
from evh.workflows import validate  # noqa: F401  (Every test validates.)

from support.agents import ASK, Desk, buy
from support.bad_input import ABSENT, FOLDER
from support.crashes import start

ROWS = [
    {"id": f"r{n}", "q": f"Is {n} odd?", "want": "yes" if n % 2 else "no", "a": "yes", "b": "no", "at": "2026-03-14"}
    for n in range(6)
]
SPAN = {
    "traceId": "a" * 32,
    "spanId": "b" * 16,
    "name": "chat",
    "startTimeUnixNano": "1772000000000000000",
    "endTimeUnixNano": "1772000001000000000",
    "attributes": [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "input.value", "value": {"stringValue": "Hello"}},
    ],
}
FILES = {
    "rows.csv": "\n".join(map(",".join, [ROWS[0], *(row.values() for row in ROWS)])) + "\n",
    "rows.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "rows.json": json.dumps(ROWS),
    "spans.json": json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [SPAN]}]}]}),
    "texts/one.txt": "A question.\n",
    "fields.yaml": "agent: [triage]\nstatus: choice\n",
    "cases/one.yaml": "about: A long silence.\ntotals: {issues: {day: 1}}\ndocuments: [{text: Hi, date: 2025-01-01}]\n"
    "steps: [{call: silence, arguments: {service: login, hours: 9}, expect: blocked, times: 2}]\n",
}
_VARYING = re.compile(
    r"\d{8}T\d{6}-\d{6}-\w{4}|\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{8,}\b|:\d{4,5}\b|\"\w*(seconds|latency)\w*\": [^\n]*"
)


def make_project(folder):
    """Gives the ids that differ each time, for the table's command lines."""
    import pyarrow.parquet

    _must(["demo", folder, "--alerts", 12])
    with chdir(folder):
        for name, text in FILES.items():
            _write(Path(name), text.encode())
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), "rows.parquet")
        desk = Desk(folder / "desk.db")
        desk.clock = time.time
        waiting = desk.agent(buy(5000), policy=ASK).run_sync("Buy.", tenant="acme")
        lost = desk.run(buy(1, "LOST"))
        desk.store.close()
        _must(["label-sheet", "--dataset-id", "v1", "--items", "all", "--out", "sheet.csv"])
        Path("sheet.csv").write_bytes(Path("sheet.csv").read_bytes().replace(b',"","","k', b',"file","","k'))
        items = json.loads(_must(["inspect", "--dataset-id", "october", "--json"]))["rows"]
        _must(["pick", "--dataset-id", "october", "--for", "v2", "--item", *(row["id"] for row in items)])
        _must(["dataset-create", "--dataset-id", "private", "--source", "texts", "--hide-text"])
        _must(["approvals", "--grant", "none", "--by", "dana"], code=2)  # Closing the journal folds its log in.
    return {"item": items[0]["id"], "approval": waiting.approval, "lost": lost.trace_id}


def _must(words, code=0):
    ended = start(words)()
    assert ended.code == code, ended.err
    return ended.out


def _write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def contents(root):
    """Every file's bytes. Python's caches and SQLite's index are no part of the project."""
    found = {}
    for folder, _, names in os.walk(root):
        for name in names:
            if "__pycache__" not in folder and not name.endswith("-shm"):
                with open(path := f"{folder}/{name}", "rb") as file:
                    found[path[len(str(root)) + 1 :]] = file.read()
    return {name: data for name, data in found.items() if data or not name.endswith("-wal")}


def figures(document):
    """What a command printed, less what differs from one time to the next."""
    return _VARYING.sub("", document)


class Bench:
    """One command line in a copy of the project. What goes wrong is gathered in `faults`."""

    def __init__(self, line, pristine, root):
        self.words, self.pristine, self.root = shlex.split(line), pristine, root
        application(self.words[0])
        self.faults, self._dirty = [], True
        self.reset()
        self.clean = self.start([*self.words, "--json"], self._watch)()
        assert self.clean.code in (0, 1, 130), self.clean.err
        opened, imported = self.clean.noted
        self.reads = sorted(opened & pristine.keys())
        for name in imported:  # so that no later child pays for it
            if f"{name}.py" not in pristine:
                with suppress(ImportError):
                    import_module(name)
        self.writes, self.made = contents(root) != pristine, self.files()

    def files(self):
        return set(map(figures, contents(self.root)))

    def reset(self):
        if self._dirty:
            shutil.rmtree(self.root, ignore_errors=True)
            for name, data in self.pristine.items():
                _write(self.root / name, data)
        self._dirty = False

    def put(self, name, data):
        self._dirty = True
        (self.root / name).unlink()
        if data == FOLDER:
            (self.root / name).mkdir()
        elif data != ABSENT:
            (self.root / name).write_bytes(data)

    def start(self, words, prepare=lambda: None):
        self._dirty = True

        def enter():
            os.chdir(self.root)
            sys.dont_write_bytecode = True
            if words[0] == "catalog-serve":
                threading.Thread(target=_interrupt_when_ready, daemon=True).start()
            return prepare()

        return start(words, enter)

    def run(self, case, words, prepare=lambda: None):
        """Run it, and hold it to what every command promises."""
        was_dirty = self._dirty
        before = contents(self.root) if was_dirty else self.pristine
        ended = self.start(words, prepare)()
        after = contents(self.root)
        self.changed = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
        self._dirty = was_dirty or bool(self.changed)
        self.judge(case, words, ended)
        self.require(ended.code != 2 or not self.changed, case, f"refused, but wrote {self.changed[:3]}", ended)
        return ended

    def judge(self, case, words, ended):
        calm = ended.code in (0, 1, 2, 3, 130) and "Traceback (most" not in ended.err
        self.require(calm, case, "crashed", ended)
        if ended.code in (2, 3):
            self.require(0 < len(ended.err) < 5000, case, "gave no short message", ended)
        if calm and "--json" in words and words[0] != "mcp":
            self.require(_is_one_document(ended.out), case, "printed no single JSON document", ended)

    def require_whole(self, case):
        ended = self.start(["validate"])()
        self.require(ended.code == 0, case, "left a damaged project", ended)

    def require(self, holds, case, problem, ended):
        if not holds:
            said = (ended.err or ended.out).strip()
            self.faults.append(f"{self.words[0]} | {case:.150} | {problem} (exit {ended.code})\n{said[-3000:]}")

    def _watch(self):
        opened, imported = set(), []

        def hear(event, arguments):
            if event == "import":
                imported.append(arguments[0])
            if event in ("open", "sqlite3.connect") and isinstance(arguments[0], str | os.PathLike):
                path = os.fspath(arguments[0]).removeprefix("file://").partition("?")[0]
                opened.add(os.path.relpath(path or ".", self.root))

        sys.addaudithook(hear)
        return opened, imported


def _interrupt_when_ready():
    while not sys.stdout.buffer.getvalue():
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)


def _is_one_document(text):
    try:
        json.loads(text, parse_constant=int)  # NaN is not JSON
    except ValueError:
        return False
    return True
