"""Print the command reference, from the commands' own help: make reference."""

import inspect
import re

from evh.cli import application
from evh.cli.commands import COMMANDS

INTRODUCTION = """\
# Command reference

`make reference` generates this page from the commands' help.

Every command takes `--json`, which prints one JSON document, and `--project DIR`. Notes and progress go to stderr.
`X…` takes several values, after one flag or by repeating it.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | A check failed |
| 2 | Refused; nothing was written |
| 3 | Stopped part-way; the same command resumes |
| 130 | Interrupted |
"""


def section(name):
    app = application(name)
    about = inspect.getdoc(app.default_command).partition("\nParameters\n")[0]
    about = re.sub(r"Example: (.*?)(\n\n|\n?\Z)", lambda found: f"```sh\n{found[1]}\n```\n\n", about, flags=re.DOTALL)
    rows = []
    for argument in app.assemble_argument_collection(parse_docstring=True):
        if argument.show and argument.name not in ("--json", "--project"):
            flag = argument.name + "…" * bool(argument.parameter.consume_multiple)
            default = argument.field_info.default
            has_default = default and default is not inspect.Parameter.empty
            notes = "Required." if argument.required else f"Default: {default}." if has_default else ""
            meaning = " ".join(f"{argument.parameter.help} {notes}".split()).replace("|", "\\|")
            rows.append(f"| `{flag}` | {meaning} |")
    table = ["", "| Option | Meaning |", "|---|---|", *rows] if rows else []
    return "\n".join([f"### {name}", "", about.strip(), *table, ""])


parts = [INTRODUCTION]
for group, commands in COMMANDS.items():
    parts += [f"## {group}\n", *(section(name) for name, _, _ in commands)]
print("\n".join(parts), end="")
