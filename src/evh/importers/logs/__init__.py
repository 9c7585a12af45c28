"""The importer `logs`: results that Inspect AI, promptfoo or lm-evaluation-harness wrote.

Start with `log.Log`, into which each tool's module reads its files. `formats` picks the module, `joining` pairs the
logs' items and names their arms, and `ToolLogs` below makes a record of each item, in the shape that the importer
`long` gives.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from evh.importers.logs.formats import TOOLS, find_logs, read_logs
from evh.importers.logs.joining import JoinedItem, join_items, name_arms
from evh.importers.logs.log import Answer, Log, is_number
from evh.importers.query import Query, parse_query
from evh.importers.record import Record
from evh.importers.trials import ARMS, trial_list
from evh.project.errors import Refused, listed
from evh.project.ids import safe_id
from evh.project.manifests import name_from
from evh.project.progress import progress
from evh.project.values import as_list, as_number, as_text, folded_key

__all__ = ["SUMMARY", "LogSummary", "ToolLogs", "find_logs"]

SUMMARY = "summary"  # the key of a capture's details that holds its LogSummary, as JSON
MOST_CATEGORIES = 60
ITEMS_PER_CATEGORY = 5

_scorer_name = lru_cache(256)(name_from)


class LogQuery(Query, frozen=True, kw_only=True):
    """Which logs to read."""

    path: str | list[str]
    arms: tuple[str, ...] = ()  # a name for each path, or the empty text to name it after its model
    by_id: bool = False  # whether samples with one id are one item, even if their inputs differ
    score_map: dict[str, float] | None = None  # the scores of words that the tool's own metrics do not know
    fields: tuple[str, ...] = ()  # parts of the input, such as promptfoo's variables, to keep as fields too


class LogSummary(msgspec.Struct):
    """What a capture of logs holds, beyond its records.

    Attributes:
        arms: The arms, in the order of their logs.
        scorers: The recorded scores. The first is one that every log has, if there is any such.
        lower_is_better: Those of them that the tool says are losses.
        shares: Those of them that cannot lie outside 0 to 1.
        has_expected: Whether any item has a right answer.
        tasks: The tasks that the items come from.
        notes: What the user should know about the figures.
        categories: The keys of the metadata, or of the input, that sort the items into a few groups.
    """

    arms: list[str]
    scorers: list[str]
    lower_is_better: list[str]
    shares: list[str]
    has_expected: bool
    tasks: list[str]
    notes: list[str]
    categories: list[str] = []


class ToolLogs:
    """Gives a record for each item, with every arm's tries in the field `arms`. The answers are held in memory."""

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """The records that a `LogQuery` asks for."""
        asked = parse_query(query, LogQuery)
        logs, given_names = _read(asked)
        score_map = {folded_key(word): score for word, score in (asked.score_map or {}).items()}
        shares = _shares(logs, score_map)
        scorers = [_make_scores_numbers(log, score_map) for log in logs]
        items = join_items(logs, by_id=asked.by_id)
        arms = name_arms(logs, items, given_names)
        tasks = list(dict.fromkeys(item.task for item in items))
        notes = [note for log in logs for note in log.notes]
        if len(tasks) > 1:
            notes.append(f"The items of {listed(tasks)} count alike. For each task's figures, inspect with --by task.")
        every_scorer = list(dict.fromkeys(name for names in scorers for name in names))
        summary = LogSummary(
            arms=list(dict.fromkeys(arms)),
            scorers=sorted(every_scorer, key=lambda name: not all(name in names for names in scorers)),
            lower_is_better=sorted({name_from(name) for log in logs for name in log.lower_is_better}),
            shares=shares,
            has_expected=any(item.first.expected is not None for item in items),
            tasks=tasks,
            notes=list(dict.fromkeys(notes)),
            categories=_categories(items),
        )
        self.details = {SUMMARY: msgspec.json.encode(summary).decode()}
        for item in items:
            yield _record(item, arms, asked.fields, with_task=len(tasks) > 1)


def _read(asked: LogQuery) -> tuple[list[Log], list[str | None]]:
    """The logs, and for each the name that its path was given."""
    patterns = as_list(asked.path)
    if asked.arms and len(asked.arms) != len(patterns):
        raise Refused("The query needs one of `arms` for each `path`.")
    files: list[tuple[str, str]] = []
    for pattern, name in zip(patterns, asked.arms or [""] * len(patterns), strict=True):
        found = find_logs(pattern)
        if not found:
            raise Refused(f"{pattern} holds no log of {TOOLS}.")
        files += [(path, name) for path in found]
    logs: list[Log] = []
    names: list[str | None] = []
    with progress("Reading the logs", len(files), "files") as task:
        for path, name in files:
            in_file = read_logs(path)
            logs += in_file
            names += [name or None] * len(in_file)
            task.done += 1
    return logs, names


def _shares(logs: list[Log], score_map: dict[str, float]) -> list[str]:
    """The scores that are only ever booleans, or words that are worth 0 to 1."""
    is_share: dict[str, bool] = {}
    for log in logs:
        words = log.score_words | score_map
        words_are_shares = all(0 <= score <= 1 for score in words.values())
        for answer in log.answers():
            for name, value in answer.scores.items():
                is_word = words_are_shares and isinstance(value, str) and folded_key(value) in words
                fits = is_word or isinstance(value, bool) or _number(value, words) is None
                is_share[name] = is_share.get(name, True) and fits
    return [name_from(name) for name, fits in is_share.items() if fits]


def _make_scores_numbers(log: Log, score_map: dict[str, float]) -> list[str]:
    """Put numbers in place of a log's scores, leaving out what is none. Returns the names that have any."""
    words = log.score_words | score_map
    names: dict[str, None] = {}
    unread: dict[str, None] = {}
    for answer in log.answers():
        written, answer.scores = answer.scores, {}
        for name, value in written.items():
            score = _number(value, words)
            if score is not None:
                answer.scores[_scorer_name(name)] = score
                names[_scorer_name(name)] = None
            elif value is not None:
                unread[name] = None
                answer.error = answer.error or f"The score {name} is {as_text(value)[:60]!r}, which is no number."
    if unread:
        hint = "Say what their words are worth, as in --score-map good=1 bad=0"
        log.notes.append(f"Some values of {listed(list(unread))} are no numbers, and so are unscored. {hint}")
    return list(names)


def _number(value: Any, words: dict[str, float]) -> float | None:
    if is_number(value):
        return float(value)
    if not isinstance(value, str):
        return None
    try:
        return words[folded_key(value)] if folded_key(value) in words else as_number(value)
    except ValueError:
        return None


def _input_parts(item: JoinedItem) -> dict[str, Any]:
    return item.first.body if isinstance(item.first.body, dict) else {}


def _categories(items: list[JoinedItem]) -> list[str]:
    """The keys with at least two values, and on average several items of each."""
    most = min(MOST_CATEGORIES, len(items) // ITEMS_PER_CATEGORY)
    values: dict[str, set[str | int]] = defaultdict(set)
    for item in items:
        for name, value in (_input_parts(item) | item.first.fields).items():
            if isinstance(value, str | int) and len(values[name]) <= most:
                values[name].add(value)
    return [name for name, found in values.items() if 2 <= len(found) <= most]


def _record(item: JoinedItem, arms: list[str], wanted: tuple[str, ...], *, with_task: bool) -> Record:
    first = item.first
    tries = {arms[place]: trial_list(_rows(logged.answers)) for place, logged in item.by_log.items()}
    from_input = {name: value for name, value in _input_parts(item).items() if name in wanted}
    fields = from_input | first.fields | ({"task": item.task} if with_task else {}) | {ARMS: tries}
    outcome = {} if first.expected is None else {"expected": first.expected}
    return Record(safe_id(f"{item.task}:{first.id}" if with_task else first.id), first.body, fields, outcome=outcome)


def _rows(answers: dict[int, Answer]) -> dict[int, dict[str, Any]]:
    return {repeat: msgspec.to_builtins(answer) for repeat, answer in answers.items()}
