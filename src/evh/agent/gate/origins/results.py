"""What a result vouches for, by its tool's `trusted`, `lists` and `authors`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from evh.agent.gate.origins.links import bare_address, fold_case
from evh.agent.gate.origins.matching import SEPARATOR
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Source
from evh.agent.journal.state import Result

_decode = msgspec.json.Decoder().decode


def sources_in(result: Result) -> Iterator[Source]:
    """The parts of a successful result that can be the source of a value."""
    trust, call = result.trust, result.call
    if not (result.trusted or trust):
        return
    data = parse(call.result)
    place: dict[str, Any] = {"run": result.run, "step": call.step, "tool": call.tool, "arguments": arguments_text(call)}
    if result.trusted:
        yield Source("trusted", joined(leaves(data)), **place)
    elif trust:
        if trust.fields:
            yield Source("trusted", joined(leaves(values_of_fields(data, trust.fields))), **place)
        if trust.lists:
            yield Source("listed", joined(leaves(data)), names=trust.lists, **place)
        if trust.authors:
            yield Source("authored", joined(_written_by(data, trust.authors)), **place)


def parse(text: str) -> Any:
    """The JSON in a text, or else the text."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def arguments_text(call: Call) -> str:
    """All that a call was given, as the model wrote it and as the tool got it."""
    written = parse(call.arguments)
    forms = [written] if call.validated in (None, written) else [written, call.validated]
    values = [list(form.values()) if isinstance(form, dict) else form for form in forms]
    return joined(leaves(values, with_keys=True))


def leaves(data: Any, *, with_keys: bool = False) -> list[Any]:
    """The strings, numbers and booleans in some JSON, at any depth."""
    found: list[Any] = []
    waiting = [data]
    for each in waiting:
        if type(each) is dict:
            waiting += each.values()
            if with_keys:
                found += each.keys()
        elif type(each) is list:
            waiting += each
        elif each is not None:
            found.append(each)
    return found


def as_text(leaf: Any) -> str:
    """A string as it is, and a number as people write it."""
    return str(int(leaf) if type(leaf) is float and leaf.is_integer() else leaf)


def joined(values: list[Any]) -> str:
    """Values as one text, in which no value can pass for two."""
    texts = [each if type(each) is str else as_text(each) for each in values]
    return SEPARATOR.join([each.replace(SEPARATOR, "\ufffd") for each in texts])


def values_of_fields(data: Any, fields: Collection[str]) -> list[Any]:
    """The value of each field that has one of these names, at any depth."""
    found, waiting = [], [data]
    for each in waiting:
        if type(each) is dict:
            for name in fields:
                if name in each:
                    found.append(each[name])
            each = each.values()
        elif type(each) is not list:
            continue
        for inner in each:
            if type(inner) is dict or type(inner) is list:
                waiting.append(inner)
    return found


def _written_by(data: Any, authors: Mapping[str, Sequence[str]]) -> list[str]:
    """The strings in the records by these authors. Nothing inside anyone else's record counts, as it may be forged."""
    found, waiting = [], [(data, False)]
    for each, is_authored in waiting:
        if type(each) is dict:
            verdicts = [is_author(each[field], patterns) for field, patterns in authors.items() if field in each]
            if all(verdicts):
                waiting += [(inner, is_authored or bool(verdicts)) for inner in each.values()]
        elif type(each) is list:
            waiting += [(inner, is_authored) for inner in each]
        elif is_authored and type(each) is str:
            found.append(each)
    return found


def is_author(value: Any, patterns: Sequence[str]) -> bool:
    """Whether the field names only authors that match. A `*` stands for part of one name, never for a second one."""
    names = value if type(value) is list else [value]
    pattern = _author_pattern(tuple(patterns))
    for name in names:
        if type(name) not in (str, int):
            return False
        if not pattern.fullmatch(bare_address(str(name)) or fold_case(str(name))):
            return False
    return bool(names)


@lru_cache(64)
def _author_pattern(patterns: tuple[str, ...]) -> re.Pattern[str]:
    escaped = (re.escape(fold_case(each)).replace(r"\*", r"[a-z0-9_.+'-]*") for each in patterns)
    return re.compile("|".join(escaped))
