"""The command line: parse, call one function, render.

Start with `commands`, which lists every command and its module. `options` has what all commands share, and each
`*_text` module renders results for a person.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from evh import __version__
from evh.cli.commands import COMMANDS

if TYPE_CHECKING:
    from cyclopts import App

    from evh.project import EvhError

SUMMARY = "Gate, record and evaluate LLM systems in production."
OUTPUT_LOST = 3
INTERRUPTED = 130
CLOSED_PIPE = 141
LONGEST_LINE = 1200
SAVED_HINT = "What was saved before this is whole. Mend the cause, and run the same command to finish."


def run() -> None:
    """Run the `evh` program on the process's arguments, and exit."""
    # Work allocates millions of small objects with no cycles, which the default threshold would scan again and again.
    gc.set_threshold(200_000, 20, 20)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115  (It is None if the caller closed it.)
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8; a terminal shows what it can.
        sys.stdout.reconfigure(encoding="utf-8" if "--json" in sys.argv else None, errors="replace")
    code = main(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def main(words: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        code = _dispatch(list(words))
        sys.stdout.flush()
    except KeyboardInterrupt:
        _warn("Interrupted.")
        return INTERRUPTED
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again as it exits.
        if isinstance(error, BrokenPipeError):
            return CLOSED_PIPE
        with suppress(OSError):
            _warn(f"error: The output could not be written: {error.strerror}.")
        return OUTPUT_LOST
    return code


def overview() -> str:
    """The text of `evh --help`: every command, by group."""
    lines = ["Usage: evh COMMAND [OPTIONS]", "", SUMMARY]
    for group, commands in COMMANDS.items():
        lines += ["", group, *(f"  {name:<22}{summary}" for name, _, summary in commands)]
    lines += ["", "Example:  evh eval results.csv --input question --expected answer --output a b"]
    return "\n".join([*lines, "Each command has its options and an example:  evh COMMAND --help"])


def application(name: str) -> "App":
    """The parser of one command."""
    from importlib import import_module

    from cyclopts import App, Parameter

    from evh.cli.help_text import unwrapped
    from evh.project.errors import unknown

    targets = {name: target for commands in COMMANDS.values() for name, target, _ in commands}
    if name not in targets:
        raise unknown("command", name, targets)
    module, function = targets[name].split(":")
    command = getattr(import_module(f"evh.cli.{module}"), function)
    command.__doc__ = unwrapped(command.__doc__ or "")
    return App(
        name=f"evh {name}",
        default_command=command,
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
        version_flags=(),
        help_format="plaintext",
    )


def _dispatch(words: list[str]) -> int:
    if not words or words[0] in ("--help", "-h", "--version"):
        print(__version__ if words == ["--version"] else overview())
        return 0

    from evh.cli.options import json_only
    from evh.project import EvhError, Refused
    from evh.project.command_line import command_line
    from evh.project.files import changes
    from evh.project.progress import listener
    from evh.project.progress_bar import ProgressBar

    listening, watching = listener.set(ProgressBar()), changes.set(set())
    typed = command_line.set(words)
    with json_only() if _wants_json(words) and "mcp" not in words[:3] else nullcontext():
        try:
            return _call(words) or 0
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            return _report(Refused(f"{error.strerror or error}{place}."), words)
        except EvhError as error:
            return _report(error, words)
        finally:
            listener.reset(listening)
            changes.reset(watching)
            command_line.reset(typed)


def _wants_json(words: list[str]) -> bool:
    """The words after -- are another program's."""
    return "--json" in (words[: words.index("--")] if "--" in words else words)


def _call(words: list[str]) -> int | None:
    from cyclopts import CycloptsError

    from evh.cli.long_lists import parse
    from evh.project import Refused

    for number, word in enumerate(words, 1):
        if not word.isascii() and any("\ud800" <= each <= "\udfff" for each in word):
            raise Refused(f"Argument {number} is not UTF-8 text.")
    at = 0  # --json and --project may also stand before the command.
    while at < len(words) and words[at].partition("=")[0] in ("--json", "--project"):
        at += 2 if words[at] == "--project" else 1
    name, *arguments = words[at : at + 1] + words[:at] + words[at + 1 :]
    try:
        function, bound = parse(application(name), arguments)
    except CycloptsError as error:
        from evh.project.urls import without_secrets

        message = str(error)
        for word in (each.partition("=")[2] if each.startswith("--") else each for each in arguments):
            message = message.replace(word, without_secrets(word))
        raise Refused(message, f"See: evh {name} --help") from None
    code: int | None = function(*bound.args, **bound.kwargs)
    return code


def _report(error: "EvhError", words: list[str]) -> int:
    from evh.cli.options import print_json
    from evh.project import Refused, Stopped
    from evh.project.files import changes

    if isinstance(error, Refused) and any(map(os.path.exists, changes.get() or ())):  # Scratch has gone by now.
        error = Stopped(error.message, "\n".join(filter(None, [error.hint, SAVED_HINT])))
    _warn(_shortened(f"error: {error}"))
    if _wants_json(words):
        print_json({"error": _shortened(error.message).encode(errors="replace").decode(), "exit_code": error.exit_code})
    return error.exit_code


def _shortened(message: str) -> str:
    """A message may quote a value of any size. Its two ends say what and why."""
    return "\n".join(
        line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE // 4]} … {line[-LONGEST_LINE // 4 :]}"
        for line in message.split("\n")
    )


def _warn(message: str) -> None:
    from evh.cli.terminal import warn  # It loads the project package, which `evh --help` does without.

    warn(message)
