"""Origins in words, for the person who is asked to approve a call."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evh.agent.gate.origins import laundering, results
from evh.agent.gate.origins.links import as_link, fold_case
from evh.agent.gate.origins.matching import Text
from evh.agent.journal.calls_and_runs import SHORT_ID
from evh.agent.journal.events import Origin, Source
from evh.agent.journal.state import Result, State, Use

NOT_FOUND = "is in nothing that this run was given or has read"
MOST_EXPLAINED = 50  # of one call's values, since each takes a search through all that the run has read
LONGEST_FIELD = 40

_WORD = re.compile(r"[a-z0-9]+")  # what no JSON escapes
_VOUCHING = {
    "trusted": "a trusted value in the result of",
    "listed": "a value listed by",
    "authored": "a known author's record in the result of",
}


def describe(source: Source, run: str) -> str:
    """Where a value that has a source came from, as the run with this id would say it."""
    if source.kind == "goal":
        return "came from the user's goal"
    return f"came from {_VOUCHING[source.kind]} {source.tool}, {_when(source.step, source.run, run)}"


def explain(origins: tuple[Origin, ...], state: State) -> tuple[Origin, ...]:
    """The same origins, with the place where each value that has no source was first seen."""
    explained = list(origins)
    unsourced = [at for at, origin in enumerate(origins) if origin.source is None]
    for at in unsourced[:MOST_EXPLAINED]:
        explained[at] = replace(origins[at], explanation=next(_sightings(origins[at].value, state), NOT_FOUND))
    return tuple(explained)


def _sightings(value: str, state: State) -> Iterator[str]:
    link = as_link(value)
    longest_word = max(_WORD.findall(fold_case(link.key if link else value)), key=len, default="")

    def holds(text: str) -> bool:
        return Text(text).has_link(link) if link else Text(text).has_value(value)

    for item in state.history:
        if isinstance(item, Use):
            continue
        if isinstance(item, Source):
            if item.kind == "untrusted" and holds(item.text):
                yield f"came from {item.tool}"
        elif longest_word in fold_case(item.call.result):
            fields = (name for name, leaf in _fields(results.parse(item.call.result)) if holds(leaf))
            if (field := next(fields, None)) is not None:
                yield _in_result(value, field, item, state.trace_id)


def _in_result(value: str, field: str, result: Result, run: str) -> str:
    call = result.call
    when = _when(call.step, result.run, run)
    if laundering.echoes(results.arguments_text(call), value):
        return f"was given to {call.tool}, and came back in its result, {when}"
    is_plain_name = (
        field.isascii() and field.isidentifier() and len(field) <= LONGEST_FIELD
    )  # An outsider may choose it.
    part = f'the "{field}" field in the result' if is_plain_name else "the result"
    return f"came from {part} of {call.tool}, {when}"


def _fields(data: Any) -> Iterator[tuple[str, str]]:
    """Each value in some JSON, with the name of the nearest field around it."""
    waiting = [("", data)]
    for name, each in waiting:
        if isinstance(each, dict):
            waiting += each.items()
        elif isinstance(each, list):
            waiting += [(name, member) for member in each]
        elif each is not None:
            yield name, results.as_text(each)


def _when(step: int, read_in: str, run: str) -> str:
    return f"read at step {step}" if read_in == run else f"read at step {step} of run {read_in[:SHORT_ID]}"
