"""The command that tells the whole story in a small synthetic project."""

import contextlib
import io
import runpy
import shlex
import sys
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from evh.cli import main
from evh.cli.options import Options
from evh.cli.terminal import console, text
from evh.project import Stopped
from evh.project.errors import command

if TYPE_CHECKING:
    from rich.console import Console

    from evh.workflows.demo import Step


def demo(
    folder: Path | None = None,
    /,
    *,
    model: str | None = None,
    max_tokens: int = 1000,
    alerts: int | None = None,
    options: Options = Options(),
) -> None:
    """Make a small synthetic project, and take its agent from production to the next version.

    Example: evh demo my-demo

    Parameters
    ----------
    folder
        A new or empty folder. Default: evh-demo.
    model
        A real model, as PROVIDER:MODEL or PROVIDER:MODEL@URL. Default: a few rules stand in, with no key or network.
    max_tokens
        The longest reply of a real model.
    alerts
        How many alerts the agent handles. Default: 300, or 20 with a real model.
    """
    from evh.workflows.demo import new_project, story

    folder = folder or options.project or Path("evh-demo")
    alerts = (20 if model else 300) if alerts is None else alerts
    out, steps = console(), []
    out.quiet = options.json
    player = f"The model is {model}." if model else "A few rules stand in for the model; --model swaps in a real one."
    with new_project(folder, model, max_tokens, alerts), contextlib.chdir(folder):
        out.print(text(f"The project is in {folder}. Its alerts and issues are synthetic.\n{player}"))
        for step in story(alerts):
            if isinstance(step, str):
                out.print(text(f"\n{step}", "bold"))
            else:
                steps.append(_perform(step, out, as_json=options.json))
    pages = command("catalog-serve", "--project", folder)
    out.print(text("\nSee all of it, down to each trace:", "bold"), text(f"  {pages}"), sep="\n")
    options.show({"project": str(folder), "model": model, "steps": steps, "next": pages}, lambda _: None)


def _perform(step: "Step", out: "Console", *, as_json: bool) -> dict[str, Any]:
    line, (program, *words) = shlex.join(step.words), step.words
    out.print(text(_wrapped(f"$ {line}", out.width), "cyan"))
    printed, notes = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(notes):
        code = main(words + ["--json"] * as_json) if program == "evh" else _run_script(words)
    if code == 130:
        raise KeyboardInterrupt
    if code and not (code == 1 and step.may_fail):
        raise Stopped(f"The demo stopped at: {line}", notes.getvalue().strip())
    filled = [each.rstrip() for each in printed.getvalue().splitlines() if each.strip()]
    shown = list(dropwhile(lambda each: step.first not in each, filled))[: step.lines]
    out.print(text("\n".join(shown)), end="\n" * bool(shown), soft_wrap=True)
    result = msgspec.json.decode(printed.getvalue()) if as_json and program == "evh" else printed.getvalue().strip()
    return {"command": line, "exit_code": code, "result": result}


def _wrapped(line: str, width: int) -> str:
    """Broken before a flag, so that it can still be pasted."""
    at = line.rfind(" --", 0, width)
    if len(line) <= width or at < len("    "):
        return line
    return line[:at] + " \\\n" + _wrapped("   " + line[at:], width)


def _run_script(words: list[str]) -> int:
    arguments, sys.argv = sys.argv, words
    sys.path.insert(0, str(Path.cwd()))
    try:
        runpy.run_path(words[0], run_name="__main__")
    finally:
        sys.argv = arguments
    return 0
