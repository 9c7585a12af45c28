"""Which tool wrote a file, told by its keys."""

import os
from collections.abc import Callable
from itertools import islice

from evh.importers.logs import inspect_ai, lm_eval, promptfoo
from evh.importers.logs.log import Log
from evh.project.errors import Refused
from evh.project.text import PEEK_BYTES, Text, list_files, suffix_of
from evh.tables.json_stream import JsonStream

Reader = Callable[[str], list[Log]]

TOOLS = "Inspect AI, promptfoo or lm-evaluation-harness"
_MOST_KEYS = 40


def find_reader(path: str) -> Reader | None:
    """What reads this file, or None if it is no tool's log."""
    suffix = suffix_of(path)
    if suffix == ".eval":
        return inspect_ai.read_archive
    if suffix not in (".json", ".jsonl"):
        return None
    stream = JsonStream(Text.of(path), PEEK_BYTES)
    keys: set[str] = set()
    for key in islice(stream.members(), _MOST_KEYS) if stream.peek() == "{" else ():
        keys.add(key)
        is_object = stream.peek() == "{"
        if key == "eval" and is_object:
            return inspect_ai.read_json if {"task", "model"} <= stream.value().keys() else None
        if key == "results" and is_object:
            return promptfoo.read_json if _is_promptfoo_summary(stream) else None
        if keys.issuperset(lm_eval.SAMPLE_KEYS):
            return lm_eval.read_samples
        if keys.issuperset(promptfoo.RESULT_KEYS):
            return promptfoo.read_lines
        stream.skip()
    return None


def _is_promptfoo_summary(stream: JsonStream) -> bool:
    for key in stream.members():
        if key == "results":
            return stream.peek() == "["
        stream.skip()
    return False


def find_logs(pattern: str) -> list[str]:
    """Find the logs that other evaluation tools wrote.

    Args:
        pattern: A file, a glob or a folder.

    Returns:
        The logs' paths, in order. Empty if no file is a tool's log.
    """
    files, _ = list_files(os.path.expanduser(pattern))
    return [file for file in files if find_reader(file)]


def read_logs(path: str) -> list[Log]:
    """The logs in a file: one, or for promptfoo one for each provider and prompt."""
    reader = find_reader(path)
    if reader is None:
        raise Refused(f"{path} is not a log of {TOOLS}.")
    return reader(path)
