"""Tracing a call's targets and links back to the user's goal, or to a result that vouches for them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evh.agent.gate.origins import laundering, results
from evh.agent.gate.origins.arguments import other_links, targets_of
from evh.agent.gate.origins.explanations import describe
from evh.agent.gate.origins.index import Entry, SourceIndex
from evh.agent.gate.origins.links import Link, as_link, find_links
from evh.agent.gate.origins.matching import Text, nouns_of
from evh.agent.journal.events import Origin, Source, ToolInfo
from evh.agent.journal.state import Result, State, Use

LONGEST_PHRASE = 20  # words of the goal that may stand before a sourced value


class Wanted(NamedTuple):
    """A value to find, with what decides where it may be found."""

    argument: str
    value: str
    link: Link | None  # if the value is a link, domain or address
    nouns: frozenset[str] = frozenset()  # the words that can name it, if it is a short number

    def is_in(self, entry: Entry) -> bool:
        """Whether a source holds the value in a way that its kind allows."""
        kind, text = entry.source.kind, entry.text
        if kind == "listed":
            return is_listed_for(entry.source, self.argument) and text.has_whole_value(self.value)
        if self.link:
            return text.has_link(self.link)
        return kind != "authored" and text.has_value(self.value, self.nouns)


class Tracer:
    """One run's sources. It reads only the run's state, so a resumed run traces as a live one does."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._seen = 0  # how much of the state's history has been taken in
        self._sources: list[Source] = []
        self._goals: list[Entry] = []
        self._index = SourceIndex()
        self._listed_arguments: set[str] = set()
        self._found: dict[Wanted, Entry] = {}
        self._used = laundering.UsedValues()

    def catch_up(self) -> None:
        """Take in what has happened since the last time."""
        history = self._state.history
        for item in history[self._seen :]:
            for source in _sources_of(item):
                self._add(source)
        self._seen = len(history)

    def sources(self) -> tuple[Source, ...]:
        """All that a sub-agent needs to trace values as this run would."""
        self.catch_up()
        return tuple(self._sources)

    def trace(self, tool: ToolInfo, arguments: dict[str, Any]) -> tuple[Origin, ...]:
        """The origin of each target of a write or fetch, and of each link in its other arguments."""
        origins = []
        targets = targets_of(tool, arguments)
        for argument, value in targets:
            nouns = nouns_of(tool.name, argument)
            source = self._find(Wanted(argument, value, as_link(value), nouns))
            if source is None and not tool.irreversible:
                source = self._find_after_phrase(argument, value, nouns)
            origins.append(self._origin(argument, value, "target", source))
        for argument, value, link in other_links(tool, arguments, targets):
            source = self._find(Wanted(argument, link.text, link)) or self._find_listed(argument, value)
            origins.append(self._origin(argument, link.text, "link", source))
        return tuple(origins)

    def _add(self, source: Source) -> None:
        if source.kind == "untrusted" or not source.text:
            return
        self._sources.append(source)
        if source.kind == "used":
            self._used.add(source.text)
        elif source.kind == "goal":
            self._goals.append(Entry(source, Text(source.text), len(self._used)))
        else:
            self._index.add(source, len(self._used))
            self._listed_arguments.update(source.names)

    def _origin(self, argument: str, value: str, role: Any, source: Source | None) -> Origin:
        if source is None:
            return Origin(argument, value, role)
        return Origin(argument, value, role, source.kind, describe(source, self._state.trace_id))

    def _find(self, wanted: Wanted) -> Source | None:
        """The goal if it holds the value, else the last result that held it before any write used it."""
        self.catch_up()
        goal = next(filter(wanted.is_in, self._goals), None)
        if goal and not self._is_laundered(wanted, goal):
            return goal.source
        result = self._found.get(wanted) or self._find_result(wanted)
        if result is None:
            return None
        self._found[wanted] = result  # This call is about to use the value, so no later result will count.
        return (goal or result).source

    def _find_result(self, wanted: Wanted) -> Entry | None:
        for entry in self._index.holding(wanted.link.key if wanted.link else wanted.value):
            if not wanted.is_in(entry) or self._is_laundered(wanted, entry):
                continue
            if not laundering.echoes(entry.source.arguments, _bare(wanted)):
                return entry
        return None

    def _is_laundered(self, wanted: Wanted, entry: Entry) -> bool:
        return self._used.among_first(entry.uses_before, _bare(wanted))

    def _find_listed(self, argument: str, value: str) -> Source | None:
        """A whole value from a list may be used as it is, with any link that it holds."""
        if argument not in self._listed_arguments:
            return None
        source = self._find(Wanted(argument, value, None))
        return source if source and source.kind == "listed" else None

    def _find_after_phrase(self, argument: str, value: str, nouns: frozenset[str]) -> Source | None:
        """The source of `PLACE` in `Dinner at PLACE`, where the goal has `Dinner at`."""
        for phrase, rest in _splits(value):
            if any(find_links(phrase)):  # Whatever followed a link would be sent to it.
                return None
            is_from_goal = any(goal.text.has_value(phrase, nouns) for goal in self._goals)
            if is_from_goal and (source := self._find(Wanted(argument, rest, as_link(rest), nouns))):
                return source
        return None


def is_listed_for(source: Source, argument: str) -> bool:
    """A list's values serve only the arguments that its tool names."""
    return argument in source.names or argument.rpartition(".")[2] in source.names


def _sources_of(item: Source | Result | Use) -> Iterator[Source]:
    if isinstance(item, Result):
        yield from results.sources_in(item)
    elif isinstance(item, Use):
        yield Source("used", results.arguments_text(item.call))
    else:
        yield item


def _bare(wanted: Wanted) -> str:
    """A link without its scheme or `www.`, which a tool may have added."""
    return wanted.link.key.removeprefix("www.") if wanted.link else wanted.value


def _splits(value: str) -> Iterator[tuple[str, str]]:
    words = value.split(" ", LONGEST_PHRASE)
    for length in range(1, len(words)):
        phrase, rest = " ".join(words[:length]), " ".join(words[length:])
        if phrase.strip() and rest.strip():
            yield phrase, rest
