"""A model that follows a script."""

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
    """A turn that proposes one call. A list of these is one turn that proposes them all.

    Args:
        tool: The tool's name.
        **arguments: Its arguments, which are written as JSON.

    Returns:
        The turn, for a `ScriptedModel`'s script.
    """
    return raw_call(tool, json.dumps(arguments, default=partial(to_jsonable_python, fallback=msgspec.to_builtins)))


def raw_call(tool: str, arguments: str, id: str = "") -> Reply:
    """A call whose arguments are any text, JSON or not.

    Args:
        tool: The tool's name.
        arguments: The text that the model is to have written.
        id: The call's id. By default, one made from its place in the script.

    Returns:
        The turn, for a `ScriptedModel`'s script.
    """
    return Reply(tool_calls=(ToolCall(id, tool, arguments),))


def say(text: str) -> Reply:
    """A turn that answers.

    Args:
        text: The answer.

    Returns:
        The turn, for a `ScriptedModel`'s script.
    """
    return Reply(text)


class ScriptedModel:
    """Answers by the turn that it is asked for, so a script carries on in a resumed run, and serves many runs at once.

    In a conversation, the turns count on from one run to the next.

    Args:
        script: Its turns. Each is a reply, a list of calls, an exception to raise, or a function from the request to a
            reply.
        name: The model's name in journals and spans.
        usage: The tokens of each reply that states none.
        price_per_token: US dollars for each token in or out. By default the cost is unknown.

    Example:
        >>> model = ScriptedModel([call("lookup", order="A1"), say("It has shipped.")])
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
        self.script = list(script)
        self.name = name
        self._usage = usage
        self._price = None if price_per_token is None else Decimal(price_per_token)
        self._turns_used = 0
        self._last_request: tuple[list[Message], int] = ([], 0)

    @property
    def shown(self) -> list[Message]:
        """The messages of the last request."""
        messages, length = self._last_request
        return messages[:length]

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs at `price_per_token`, or None without one."""
        return None if self._price is None else self._price * (usage.input_tokens + usage.output_tokens)

    async def complete(self, request: Request) -> Reply:
        """The turn that follows those in the request. Raises `ModelError` past the end of the script."""
        messages = request.messages
        turn = getattr(messages, "turns", None) or sum(each.role == "assistant" for each in messages)
        self._last_request = (messages, len(messages))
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
        """Check that every turn was asked for.

        Raises:
            AssertionError: If the run ended before the script did.
        """
        if self._turns_used < len(self.script):
            raise AssertionError(f"Only {self._turns_used} of the script's {len(self.script)} turns were asked for.")


def _reply(turn: Turn, request: Request) -> Reply:
    if isinstance(turn, Reply):
        return turn
    if isinstance(turn, BaseException):
        raise turn
    if callable(turn):
        return _reply(turn(request), request)
    return Reply("".join(each.text for each in turn), tuple(made for each in turn for made in each.tool_calls))
