"""Runs the examples of a page of the manual, and compares what they print with what the page shows.

A comment on the line before a block says how to treat it:

    (none), on `console`    Each `$` line is run. The lines under it, if any, are all that it prints.
    (none), on `python`     The block is run.
    <!-- output -->         The block is all that the last command or program printed.
    <!-- exit: 1 -->        The block's commands end with this code.
    <!-- file: NAME -->     The block is written to a file.
    <!-- not run -->        The block needs something that a test does not have. It may show no output.
    <!-- diagram -->        The block is a drawing.

`<!-- in: examples/NAME -->`, anywhere on the page, starts it in a copy of that folder instead of an empty one.
`<!-- model: stand-in -->` makes examples/stand_in.py answer the page's calls to `openai:` models.

In shown output, a line of `...` stands for any lines, and `...` within a line for any text, such as a time or an id.
Standard output and standard error are read together, as in a terminal, and the page's folder reads `/project`.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:^<!-- ([^\n]*?) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
SOURCE_LANGUAGES = {"python", "sh", "yaml", "json", "toml", "sql", "cedar"}
GAP = "..."


@dataclass
class Output:
    """Output that a page shows from the offset `start`, and what was really printed."""

    start: int
    shown: str
    printed: str

    def is_current(self):
        pattern = "".join("(?:.*\n)*?" if line == GAP else _line_pattern(line) + "\n" for line in _lines(self.shown))
        return re.fullmatch(pattern, _text(_lines(self.printed))) is not None

    def renewed(self):
        """What was printed, with the page's gaps kept as near as possible to where they were."""
        shown, printed = _lines(self.shown), _lines(self.printed)
        passages = [passage.splitlines() for passage in re.split(r"(?m)^\.\.\.\n", _text(shown))]
        lines, position = [], 0
        for number, passage in enumerate(passages):
            if number > 0:
                lines.append(GAP)
            if passage:
                first = 0 if number == 0 else _most_alike(passage[0], printed, position, position)
                is_last = number == len(passages) - 1
                last = (
                    len(printed) - 1 if is_last else _most_alike(passage[-1], printed, first, first + len(passage) - 1)
                )
                lines += printed[first : last + 1]
                position = last + 1
        with_gaps = [line for line in shown if GAP in line and line != GAP]
        return _text(next((old for old in with_gaps if re.fullmatch(_line_pattern(old), new)), new) for new in lines)


def _lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def _text(lines):
    return "".join(line + "\n" for line in lines)


def _line_pattern(line):
    return ".*".join(map(re.escape, line.split(GAP)))


def _most_alike(line, printed, start, expected):
    """The index, from `start` on, of the printed line that is most like `line`. A tie goes to the nearest."""

    def likeness(index):
        return SequenceMatcher(None, line, printed[index]).ratio(), -abs(index - expected)

    return max(range(start, len(printed)), key=likeness, default=start)


def has_examples(text):
    return any(language in ("console", "python") and note != "not run" for note, language, _ in BLOCK.findall(text))


def unchecked_blocks(text):
    """The blocks that may show output which nothing compares with a real run."""
    return [body for note, language, body in BLOCK.findall(text) if not _is_checked(note, language, body)]


def _is_checked(note, language, body):
    if note in ("output", "diagram") or note.startswith("file: ") or language in SOURCE_LANGUAGES:
        return True
    if language != "console" or not body.startswith("$ "):
        return False
    return note != "not run" or not any(shown.strip() for _, shown in COMMAND.findall(body))


def run_examples(text, folder):
    """Runs a page's examples in order, checks their exit codes, and returns each Output that the page shows."""
    for source in re.findall(r"<!-- in: (\S+) -->", text):
        shutil.copytree(ROOT / source, folder, dirs_exist_ok=True)
    with _environment(text) as environment:
        return _run_blocks(text, folder, environment)


@contextmanager
def _environment(text):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1", "COLUMNS": "100", "LOGNAME": "you"}
    if "<!-- model: stand-in -->" not in text:
        yield environment
        return
    with subprocess.Popen([sys.executable, ROOT / "examples/stand_in.py"], stdout=subprocess.PIPE, text=True) as server:
        try:
            variables = dict(re.findall(r"(\w+)=(\S+)", server.stdout.readline()))
            assert variables, "The stand-in did not start."
            yield environment | variables
        finally:
            server.terminate()


def _run_blocks(text, folder, environment):
    outputs, printed = [], ""
    for block in BLOCK.finditer(text):
        note, language, body = block.groups("")
        code = int(note.removeprefix("exit: ")) if note.startswith("exit: ") else 0
        if note == "output":
            outputs.append(Output(block.start(3), body, printed))
        elif note.startswith("file: "):
            file = folder / note.removeprefix("file: ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(body)
        elif note != "not run" and language == "python":
            (folder / "example.py").write_text(body)
            printed = _run("python example.py", folder, environment, code)
        elif note != "not run" and language == "console":
            for command in COMMAND.finditer(body):
                printed = _run(command[1], folder, environment, code)
                if command[2].strip():
                    outputs.append(Output(block.start(3) + command.start(2), command[2], printed))
    return outputs


def _run(command, folder, environment, code):
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert done.returncode == code, f"{command}\n{done.stdout}"
    assert "Traceback" not in done.stdout, f"{command}\n{done.stdout}"
    return done.stdout.replace(str(folder.resolve()), "/project")


def with_renewed_outputs(text, outputs):
    """The page, with each of these outputs replaced by what was printed."""
    for output in reversed(outputs):
        text = text[: output.start] + output.renewed() + text[output.start + len(output.shown) :]
    return text
