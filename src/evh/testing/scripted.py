"""A model that follows a script, and a clock that moves when it is told to."""

import json
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from evh.models.interface import Message, ModelError, Reply, Request, ToolCall, Usage

Turn = Reply | BaseException | Sequence[Reply] | Callable[[Request], Reply]

USAGE = Usage(10, 5)


def call(tool: str, /, **arguments: Any) -> Reply:
    """A turn that proposes one call. A list of these is one turn that proposes them all."""
    return raw_call(tool, json.dumps(arguments, default=partial(to_jsonable_python, fallback=msgspec.to_builtins)))


def raw_call(tool: str, arguments: str, id: str = "") -> Reply:
    """A call whose arguments are any text, JSON or not."""
    return Reply(tool_calls=(ToolCall(id, tool, arguments),))


def say(text: str) -> Reply:
    """A turn that answers."""
    return Reply(text)


class ScriptedModel:
    """Answers by the turn that it is asked for, so a script carries on in a resumed run, and serves many runs at once.

    A turn is a reply, a list of calls, an exception to raise, or a function from the request to a reply. In a
    conversation, the turns count on from one run to the next.
    """

    provider = "scripted"

    def __init__(
        self,
        script: Iterable[Turn],
        *,
        name: str = "scripted",
        usage: Usage | None = USAGE,
        price_per_token: Decimal | str | None = None,
    ) -> None:
        self.script, self.name, self._usage = list(script), name, usage
        self._price = None if price_per_token is None else Decimal(price_per_token)
        self._turns_used = 0
        self._last: tuple[list[Message], int] = ([], 0)

    @property
    def shown(self) -> list[Message]:
        """The messages of the last request."""
        messages, length = self._last
        return messages[:length]

    def price(self, usage: Usage) -> Decimal | None:
        return None if self._price is None else self._price * (usage.input_tokens + usage.output_tokens)

    async def complete(self, request: Request) -> Reply:
        messages = request.messages
        turn = getattr(messages, "turns", None) or sum(each.role == "assistant" for each in messages)
        self._last = (messages, len(messages))
        if turn >= len(self.script):
            raise ModelError(f"The script has {len(self.script)} turns, and turn {turn + 1} was asked for.")
        self._turns_used = max(self._turns_used, turn + 1)
        reply = _reply(self.script[turn], request)
        calls = tuple(
            ToolCall(each.id or f"call_{turn + 1}_{place}", each.name, each.arguments)
            for place, each in enumerate(reply.tool_calls, 1)
        )
        usage = reply.usage or self._usage
        cost = self.price(usage) if reply.cost is None and usage else reply.cost
        return msgspec.structs.replace(reply, tool_calls=calls, model=reply.model or self.name, usage=usage, cost=cost)

    def assert_used_up(self) -> None:
        if self._turns_used < len(self.script):
            raise AssertionError(f"Only {self._turns_used} of the script's {len(self.script)} turns were asked for.")


class ManualClock:
    """For `Agent(clock=...)`, to test expiry, daily totals and time limits."""

    def __init__(self, now: float = 1_767_268_800) -> None:
        """It starts at noon UTC on 1 January 2026."""
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds


def _reply(turn: Turn, request: Request) -> Reply:
    if isinstance(turn, Reply):
        return turn
    if isinstance(turn, BaseException):
        raise turn
    if callable(turn):
        return _reply(turn(request), request)
    return Reply("".join(each.text for each in turn), tuple(made for each in turn for made in each.tool_calls))
