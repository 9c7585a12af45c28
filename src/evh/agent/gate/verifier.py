"""What a verifier is given, and what it says."""

from collections.abc import Awaitable
from typing import Protocol

import msgspec

from evh.agent.journal.events import Document
from evh.agent.journal.state import Call


class Attempt(msgspec.Struct, frozen=True):
    """An answer, with all that it could rest on. In a conversation, the earlier turns' calls and documents too."""

    goal: str
    answer: str
    calls: tuple[Call, ...] = ()  # `Call.visible` is the part of a result that the model saw
    documents: tuple[Document, ...] = ()


class Verdict(msgspec.Struct, frozen=True):
    accepted: bool
    reason: str = ""  # shown to the model, which then tries again


class Verifier(Protocol):
    def verify(self, attempt: Attempt) -> Verdict | Awaitable[Verdict]: ...
