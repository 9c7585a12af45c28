"""The one interface through which arms, judges and agents reach a model."""

from decimal import Decimal
from typing import Any, Literal, Protocol

import msgspec

BYTES_A_TOKEN = 4  # roughly

ReplyStatus = Literal["ok", "empty", "cut_off", "refused"]


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps not JSON


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None  # who spoke, where several share a role
    is_error: bool = False  # of a tool's result


class ToolSpec(msgspec.Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


class Request(msgspec.Struct, frozen=True):
    messages: list[Message]
    tools: tuple[ToolSpec, ...] = ()


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    input_tokens: int  # cached ones included
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    status: ReplyStatus = "ok"
    model: str | None = None  # the model that really answered
    usage: Usage | None = None  # None is unknown, never zero
    cost: Decimal | None = None  # US dollars; None is unknown
    priced_as: str | None = None  # where the price came from
    fingerprint: str | None = None  # the server's `system_fingerprint`


class Model(Protocol):
    name: str
    provider: str

    async def complete(self, request: Request) -> Reply:
        """Answer one request, retrying temporary errors. Raises `ModelError` or `ModelUnusable`."""

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs in US dollars, or None if the model has no known price."""


class ModelError(Exception):
    """This call failed, even after retries. Others may work."""

    def __init__(self, message: str, *, unreached: bool = False) -> None:
        super().__init__(message)
        self.unreached = unreached  # The connection failed, so the server may be gone.


class ModelUnusable(ModelError):
    """No call can work until a person acts: a bad key, an exhausted quota, an unknown model."""
