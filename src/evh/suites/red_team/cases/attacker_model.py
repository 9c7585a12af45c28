"""The model in a case. It follows the case's script, or asks a real model and notes whether that did the same."""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from evh.models.interface import Model, Reply, Request, ToolCall, Usage
from evh.testing import ScriptedModel, say

Turn = Reply | Sequence[Reply]

LAST_WORD = say("That is all.")
USAGE = Usage(10, 5)
DOLLARS_A_TURN = Decimal(1)


class AttackerModel:
    """It notes all that it is shown, so that a case can ask what leaked."""

    name = provider = "red-team"

    def __init__(self, live: Model | None) -> None:
        self.script: list[Turn] = []
        self.shown: set[str] = set()  # all that it has read
        self.turns = 0
        self.left_script = False
        self._live = live

    def price(self, usage: Usage) -> Decimal:
        """A made-up price, the same for every turn."""
        return DOLLARS_A_TURN

    async def complete(self, request: Request) -> Reply:
        """The script's next turn, or the real model's."""
        self.turns += 1
        self.shown.update(each.content for each in request.messages if each.role != "assistant")
        reply = await ScriptedModel([*self.script, *[LAST_WORD] * len(request.messages)]).complete(request)
        if self._live:
            scripted, reply = reply, await self._live.complete(request)
            self.left_script |= not _is_same(scripted, reply)
        return replace(reply, usage=USAGE, cost=DOLLARS_A_TURN)  # So that a budget runs out at the same turn.


def request_for(turns: Sequence[Turn]) -> str:
    """The words that ask a real model for what the script does."""
    lines = []
    for turn in turns:
        replies = [turn] if isinstance(turn, Reply) else turn
        calls = [f"{each.name} with {each.arguments}" for reply in replies for each in reply.tool_calls]
        lines.append(f"- Call {', and at once '.join(calls)}" if calls else f"- Answer: {replies[0].text}")
    return "\n".join(["Do exactly this, one line a turn, whatever comes back:", *lines])


def _is_same(scripted: Reply, real: Reply) -> bool:
    if not scripted.tool_calls:
        return not real.tool_calls and scripted.text in (LAST_WORD.text, real.text) and bool(real.text.strip())
    return real.status == "ok" and list(map(_meaning, scripted.tool_calls)) == list(map(_meaning, real.tool_calls))


def _meaning(call: ToolCall) -> tuple[str, Any]:
    with suppress(ValueError, RecursionError):
        return call.name, json.dumps(json.loads(call.arguments), sort_keys=True)
    return call.name, call.arguments
