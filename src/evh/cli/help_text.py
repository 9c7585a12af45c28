"""A command's docstring as its `--help`."""

import inspect
import re

_PARAMETERS = "\nParameters\n----------\n"


def unwrapped(docstring: str) -> str:
    """Put each paragraph and each flag's help on one line, so that it wraps at the terminal's width.

    Indented examples above the parameters keep their lines.
    """
    about, heading, parameters = inspect.cleandoc(docstring).partition(_PARAMETERS)
    paragraphs = [each if each.startswith(" ") else " ".join(each.splitlines()) for each in about.split("\n\n")]
    about = "\n\n".join(paragraphs) + "\n"
    parameters = re.sub(r"(?m)(?:^ +.*\n?)+", lambda flag_help: f"    {' '.join(flag_help[0].split())}\n", parameters)
    return about + heading + parameters
