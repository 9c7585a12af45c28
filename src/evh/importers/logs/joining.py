"""Joining several logs: which of their items are the same, and what each arm is called."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from evh.importers.logs.log import Log, LoggedItem
from evh.project.errors import Refused
from evh.project.manifests import name_from, numbered_names

# What an arm may be named after. The first that tells the logs apart is taken.
_NAMINGS = (
    ("short_model",),
    ("model",),
    ("variant",),
    ("short_model", "variant"),
    ("folder",),
    ("folder", "short_model"),
    ("run",),
    ("run", "short_model"),
    ("run", "variant"),
    ("run", "model", "variant"),
)


@dataclass(eq=False)
class JoinedItem:
    """One question, as each log that has it holds it."""

    task: str
    first: LoggedItem
    by_log: dict[int, LoggedItem] = field(default_factory=dict)  # by the log's place


def join_items(logs: list[Log], *, by_id: bool) -> list[JoinedItem]:
    """Items are the same if their content is, whatever their order. With `by_id`, if their ids are."""
    joined: list[JoinedItem] = []
    by_key: dict[str, dict[str, JoinedItem]] = defaultdict(dict)  # by content and then by id
    first_paths: dict[tuple[str, str], str] = {}
    for place, log in enumerate(logs):
        counts = Counter(item.content for item in log.items.values())
        for item in log.items.values():
            alike = by_key[item.id if by_id else item.content]
            same = alike.get(item.id)
            if same is None and len(alike) == counts[item.content] == 1:  # The samples were numbered in another order.
                same = next(iter(alike.values()))
            if same is None:
                if (log.task, item.id) in first_paths:
                    raise _different_samples(item.id, first_paths[log.task, item.id], log.path)
                first_paths[log.task, item.id] = log.path
                same = alike[item.id] = JoinedItem(log.task, item)
                joined.append(same)
            same.by_log[place] = item
    return joined


def _different_samples(id: str, first: str, second: str) -> Refused:
    return Refused(
        f"The sample {id!r} has another input or target in {second} than in {first}.",
        "If it is the same question in other words, pair the samples by their ids: --id id",
    )


def name_arms(logs: list[Log], items: list[JoinedItem], given: list[str | None]) -> list[str]:
    """Each log's arm. Logs that share no item, such as one model's tasks, may be one arm.

    Args:
        logs: The logs.
        items: Their joined items.
        given: For each log, the name that the user gave its file, if any.
    """
    rivals = {tuple(item.by_log) for item in items}  # the places of logs that answer the same item

    def tells_apart(names: list[str]) -> bool:
        return all(len({names[place] for place in places}) == len(places) for places in rivals)

    logs_in_file = Counter(zip((log.path for log in logs), given, strict=True))
    names: list[str] = []
    for naming in _NAMINGS:
        names = []
        for log, name in zip(logs, given, strict=True):
            is_enough = name and logs_in_file[log.path, name] == 1
            words = [name] if is_enough else [name, *(_facets(log)[facet] for facet in naming)]
            names.append(name_from("-".join(filter(None, words))))
        if tells_apart(names):
            return names
    taken: list[str] = []
    for name in names:
        taken.append(next(each for each in numbered_names(name) if each not in taken))
    return taken


def _facets(log: Log) -> dict[str, str]:
    return {
        "short_model": log.model.rstrip("/").rpartition("/")[2],
        "model": log.model,
        "variant": log.variant,
        "folder": os.path.basename(os.path.dirname(os.path.abspath(log.path))),
        "run": log.run,
    }
