"""What a verifier is given, and what it says."""

from collections.abc import Awaitable
from typing import Protocol

import msgspec
from msgspec.structs import replace

from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Document
from evh.agent.journal.state import State


class Attempt(msgspec.Struct, frozen=True):
    """An answer, with all that it could rest on.

    Attributes:
        goal: What the user asked for in this turn.
        answer: The answer to check.
        calls: Every call so far, a conversation's earlier turns included. `Call.visible` is what the model saw.
        documents: The documents that the model was given, in this turn and earlier ones.
        instructions: The agent's instructions.
        earlier_goals: What the user said in the conversation's earlier turns, oldest first.
        earlier_answers: The answers that those turns ended in.
    """

    goal: str
    answer: str
    calls: tuple[Call, ...] = ()
    documents: tuple[Document, ...] = ()
    instructions: str = ""
    earlier_goals: tuple[str, ...] = ()
    earlier_answers: tuple[str, ...] = ()


class Verdict(msgspec.Struct, frozen=True):
    """A verifier's word on an answer.

    Args:
        accepted: Whether the answer may stand.
        reason: Why not. The model is shown it, and tries again.
    """

    accepted: bool
    reason: str = ""  # shown to the model, which then tries again


class Verifier(Protocol):
    """Anything with this one method, sync or async, can be an agent's `verifier`."""

    def verify(self, attempt: Attempt) -> Verdict | Awaitable[Verdict]:
        """Judge an answer."""


def attempt(state: State) -> Attempt:
    """The answer that waits to be verified, with all that it could rest on."""
    calls = (*state.earlier_calls, *state.calls)
    if state.start.as_of:  # A verifier's reason goes to the model, so it may know no more than the model does.
        calls = tuple(replace(call, result=call.visible or "", documents=None, message=None) for call in calls)
    start = state.start
    documents = tuple(state.documents)
    return Attempt(
        start.goal,
        state.candidate or "",
        calls,
        documents,
        start.instructions,
        state.earlier_goals,
        state.earlier_answers,
    )
