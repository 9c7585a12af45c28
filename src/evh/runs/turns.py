"""Playing an item that has several user turns: the arm answers each in turn, and sees its own earlier replies."""

import inspect
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from evh.project.values import as_text, is_blank, parsed
from evh.runs.arms.base import Question
from evh.scoring import Output

Turn = dict[str, Any]
Play = Generator[Question, Output, Output]

_OPENING_ROLES = ("system", "developer")


def turns_to_play(body: Any, *, plain_texts: bool = False) -> list[Turn] | None:
    """A conversation's turns, if it has several from the user and none from anyone else but an opening system turn.

    With `plain_texts`, a list of texts is such a conversation too.
    """
    turns = body.get("messages") if isinstance(body, dict) else body
    if not isinstance(turns, list) or len(turns) < 2:
        return None
    if plain_texts and all(isinstance(turn, str) for turn in turns):
        return [{"role": "user", "content": turn} for turn in turns]
    roles = [turn.get("role") if isinstance(turn, dict) and "content" in turn else None for turn in turns]
    asked = roles.count("user")
    return turns if asked > 1 and all(role in _OPENING_ROLES for role in roles[:-asked]) else None


def playing(ask: Callable[[Question], Any]) -> Callable[[Question], Any]:
    """An arm's `ask`, plain or async, made to play the questions that have `turns`."""

    def play(question: Question) -> Any:
        if question.turns is None:
            return ask(question)
        steps = _steps(question)
        step = next(steps)
        while True:
            try:
                step = steps.send(ask(step))
            except StopIteration as end:
                return end.value

    async def play_async(question: Question) -> Any:
        if question.turns is None:
            return await ask(question)
        steps = _steps(question)
        step = next(steps)
        while True:
            reply = await ask(step)
            try:
                step = steps.send(reply)
            except StopIteration as end:
                return end.value

    return play_async if inspect.iscoroutinefunction(ask) else play


def first_call(question: Question) -> Question:
    """What the arm is asked first."""
    return question if question.turns is None else next(_steps(question))


def calls_for(question: Question, reply: str) -> Iterator[Question]:
    """The calls that a question would take if each were given this reply."""
    if question.turns is None:
        yield question
        return
    steps = _steps(question)
    yield next(steps)
    for _ in range(sum(turn["role"] == "user" for turn in question.turns) - 1):
        yield steps.send(Output(question.item.id, reply or "x"))


def _steps(question: Question) -> Play:
    """Yields each call and is sent its reply. A failed call or an empty reply ends the conversation there."""
    history: list[Turn] = []
    replies: list[Output] = []
    for turn in question.turns or ():
        if replies:
            history.append({"role": "assistant", "content": as_text(replies[-1].output, sort_keys=False)})
        history.append(turn)
        if turn["role"] != "user":
            continue
        item = replace(question.item, body=_body_with(question.item.body, history))
        replies.append((yield Question(item, question.repeat, question.key)))
        if replies[-1].status == "failed" or is_blank(replies[-1].output):
            break
    return _whole(replies, history)


def _body_with(body: Any, history: Sequence[Turn]) -> Any:
    """The body in its own shape, with these turns in place of its own."""
    if isinstance(body, str):
        played = _body_with(parsed(body), history)
        return as_text(played, sort_keys=False) if turns_to_play(parsed(body)) else played
    return {**body, "messages": list(history)} if isinstance(body, dict) else list(history)


def _whole(replies: Sequence[Output], history: list[Turn]) -> Output:
    """The last reply, with what led to it, and the cost, time and tool calls of them all."""
    answered = [reply for reply in replies if reply.status != "failed"]
    totals = {}
    for name in ("cost", "latency", "input_tokens", "output_tokens"):
        amounts = [getattr(reply, name) for reply in answered]
        totals[name] = sum(amounts) if amounts and None not in amounts else None
    calls = [reply.tool_calls for reply in replies if reply.tool_calls is not None]
    return replace(replies[-1], history=history, tool_calls=list(chain(*calls)) if calls else None, **totals)
