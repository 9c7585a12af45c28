"""Finding words in runs: in the goal, what the model said, and each call's tool, arguments and result."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from typing import Any

import msgspec

from evh.agent.journal.calls_and_runs import Summary
from evh.agent.journal.listing import newest_first
from evh.agent.stores import Store
from evh.project.files import UNDECODABLE

RUNS_AT_ONCE = 500
SHORTEST_ID = 8  # A shorter word, such as an order's number, would begin some trace id by chance.


class _Call(msgspec.Struct, gc=False):
    name: str = ""
    arguments: str = ""


class _Text(msgspec.Struct, gc=False):
    text: str = ""
    tool_calls: tuple[_Call, ...] = ()


class _Texts(msgspec.Struct, gc=False):
    """The parts of any event that `texts_in` finds in a trace."""

    goal: str = ""
    user: str | None = None
    conversation: str | None = None
    text: str = ""
    result: str = ""
    message: str | None = None
    reply: _Text | None = None
    call: _Call | int = 0
    documents: tuple[_Text, ...] | None = None


_decode_events = msgspec.json.Decoder(_Texts).decode_lines


def words_of(search: str | None) -> list[str]:
    """The words that must all be found, whatever their case."""
    return (search or "").lower().split()


def holds(trace_id: str, texts: Iterable[str | None], words: Sequence[str]) -> bool:
    """Whether every word is in one of a run's texts, or begins its id."""
    joined = "\n".join(map(_unescaped, filter(None, texts))).lower()
    return all(word in joined or (len(word) >= SHORTEST_ID and trace_id.startswith(word)) for word in words)


def texts_in(trace: dict[str, Any]) -> Iterator[str | None]:
    """What is searched of a trace, given as JSON values. So a search finds only what its reader may be shown."""
    run = trace["run"]
    yield from (run.get("conversation"), run.get("error"), trace["goal"], trace.get("user"))
    yield from _texts_of(trace.get("documents"))
    for step in trace["steps"]:
        yield step["text"]
        for call in step["calls"]:
            yield from (call["tool"], call["arguments"], call["result"])
            if call["code"] != "run_stopped":  # That message is in no event.
                yield call["message"]
            yield from _texts_of(call["documents"])


def _texts_of(documents: Any) -> Iterator[str | None]:
    """Hiding may have put a text in place of a document, or of the whole list."""
    return (each.get("text") for each in documents or () if isinstance(each, dict))


def candidates(store: Store, runs: Sequence[Summary], words: Sequence[str]) -> Iterator[Summary]:
    """The runs whose events hold the words, newest first. This is many times quicker than reading each trace."""
    if not runs:
        return
    cutoff = nlargest(RUNS_AT_ONCE, (run.started_at for run in runs))[-1]
    newest = [run for run in runs if run.started_at >= cutoff]
    yield from _holding(store, newest_first(newest), words)  # A common word needs no more than these.
    older = [run for run in runs if run.started_at < cutoff]
    if len(older) > RUNS_AT_ONCE:
        older = _narrowed(store, older, words)
    yield from _holding(store, newest_first(older), words)


def _narrowed(store: Store, runs: list[Summary], words: Sequence[str]) -> list[Summary]:
    """Less most of the runs that cannot match, by one scan inside the store."""
    pieces = "".join(each if _can_be_scanned_for(each) else " " for each in " ".join(words)).split()
    if not pieces:
        return runs
    piece = max(pieces, key=lambda each: len(each.encode()))
    holders: set[str] = set()
    for tenant in {run.tenant for run in runs}:
        found = store.runs_holding(tenant, _spellings(piece))
        if found is None:
            return runs
        holders |= found
        if len(piece) >= SHORTEST_ID:
            holders.update(store.trace_ids(tenant, piece))
    return [run for run in runs if run.trace_id in holders]


def _can_be_scanned_for(character: str) -> bool:
    """JSON may escape other ASCII characters in several ways, and a store knows the cases of ASCII letters only."""
    if character.isascii():
        return character.isalnum() or character in "._@-"
    return character.isprintable() and character.upper() == character and not unicodedata.combining(character)


def _spellings(piece: str) -> list[str]:
    """As it stands in an event: plainly, or escaped by the JSON that an argument or a result is written in."""
    if piece.isascii():
        return [piece]
    escaped = json.dumps(piece).strip('"').removeprefix("\\u")
    return [piece, escaped.replace("\\", "__")]  # The event's own JSON doubles each backslash.


def _holding(store: Store, runs: Sequence[Summary], words: Sequence[str]) -> Iterator[Summary]:
    for start in range(0, len(runs), RUNS_AT_ONCE):
        batch = runs[start : start + RUNS_AT_ONCE]
        tenants = {run.tenant for run in batch}
        bodies = {each: store.bodies(each, [run.trace_id for run in batch if run.tenant == each]) for each in tenants}
        for run in batch:
            if holds(run.trace_id, _event_texts(bodies[run.tenant].get(run.trace_id) or ""), words):
                yield run


def _event_texts(lines: str) -> list[str | None]:
    try:
        events = _decode_events(lines)
    except UNDECODABLE:  # A damaged run shows no text.
        return []
    texts: list[str | None] = []
    for event in events:
        texts += (event.goal, event.user, event.conversation, event.text, event.result, event.message)
        if event.reply:
            texts.append(event.reply.text)
            for call in event.reply.tool_calls:
                texts += (call.name, call.arguments)
        elif isinstance(event.call, _Call):
            texts += (event.call.name, event.call.arguments)
        elif event.documents:
            texts += [document.text for document in event.documents]
    return texts


def _unescaped(text: str) -> str:
    """Arguments and results are often JSON, in which `é` may be written `\\u00e9`."""
    if "\\u" in text:
        with suppress(ValueError, RecursionError):
            return f"{text}\n{json.dumps(json.loads(text), ensure_ascii=False)}"
    return text
