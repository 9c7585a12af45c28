"""The one interface through which arms, judges and agents reach a model."""

from decimal import Decimal
from typing import Any, Literal, Protocol

import msgspec

BYTES_A_TOKEN = 4  # roughly

ReplyStatus = Literal["ok", "empty", "cut_off", "refused"]


class ToolCall(msgspec.Struct, frozen=True):
    """A model's request to run a tool.

    Args:
        id: What the tool's result must name as its `tool_call_id`.
        name: The tool.
        arguments: As the model wrote them, so perhaps not JSON.
    """

    id: str
    name: str
    arguments: str


class Image(msgspec.Struct, frozen=True, omit_defaults=True):
    """A picture in a message.

    Args:
        url: A web address, which the vendor fetches, or the picture itself as `data:image/png;base64,...`.
        detail: OpenAI's `low`, `high` or `auto`.
        position: How many characters of the message's text come before it. By default, all of them.
    """

    url: str
    detail: str | None = None
    position: int | None = None


class OpaqueState(msgspec.Struct, frozen=True):
    """What a vendor needs back with a reply in the next request, such as signed thinking or encrypted reasoning.

    Args:
        source: The API and the host that it came from. It is sent to no other.
        data: JSON that only the reader of that API looks into.
    """

    source: str
    data: str


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    """One turn of a conversation.

    Args:
        role: Whose turn it is.
        content: Its text.
        tool_calls: The calls that an assistant's turn asks for.
        tool_call_id: The call that a tool's turn answers.
        name: Who spoke, where several share a role.
        is_error: Whether a tool's result is a failure.
        images: The pictures in a user's or a tool's turn.
        state: From the reply that an assistant's turn repeats. It can hold the whole turn, so drop it with any edit.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False
    images: tuple[Image, ...] = ()
    state: OpaqueState | None = None


class ToolSpec(msgspec.Struct, frozen=True):
    """A tool that a model is offered.

    Args:
        name: What the model calls it by.
        description: What it does, and when to use it.
        parameters: The JSON Schema of its arguments.
    """

    name: str
    description: str
    parameters: dict[str, Any]


class Request(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a model is asked.

    Args:
        messages: The conversation so far.
        tools: What the model may call.
        response_schema: A JSON Schema for the reply's text, in place of any in the model's settings.

    Example:
        >>> Request([Message("user", "Is this a bug?")])
    """

    messages: list[Message]
    tools: tuple[ToolSpec, ...] = ()
    response_schema: dict[str, Any] | None = None


class Usage(msgspec.Struct, frozen=True, omit_defaults=True):
    """The tokens that a call is billed for.

    Args:
        input_tokens: All input, cached or not.
        output_tokens: All output, reasoning included.
        cache_read_tokens: The part of the input that was read from the vendor's cache.
        cache_write_tokens: The part of the input that was written to it.
        cache_write_1h_tokens: The part of those writes that is kept for an hour, which costs more.
    """

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a model answered.

    Args:
        text: The answer, without any reasoning.
        tool_calls: The calls that it asks for. Only an `ok` reply has any.
        status: `ok`, or what is wrong with the answer.
        model: The model that really answered.
        usage: None if the server did not count.
        cost: In US dollars, or None if it is unknown.
        priced_as: Where the cost came from: `server`, `config`, or an entry in the price list.
        fingerprint: The server's `system_fingerprint`.
        state: What the vendor needs back in the next request. `as_message` carries it there.
        service_tier: The tier that served the call, if the server says.
        malformed: Whether the vendor rejected the model's tool call, which `tool_calls` then holds if it can be read.
    """

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    status: ReplyStatus = "ok"
    model: str | None = None
    usage: Usage | None = None
    cost: Decimal | None = None
    priced_as: str | None = None
    fingerprint: str | None = None
    state: OpaqueState | None = None
    service_tier: str | None = None
    malformed: bool = False

    def as_message(self) -> Message:
        """The assistant's turn that stands for this reply in the next request."""
        return Message("assistant", self.text, self.tool_calls, state=self.state)


class Model(Protocol):
    """What an agent needs of a model. `open_model` makes one, and so does `evh.testing.ScriptedModel`."""

    name: str
    provider: str

    async def complete(self, request: Request) -> Reply:
        """Answer one request, retrying temporary errors. Raises `ModelError` or `ModelUnusable`."""

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs in US dollars, or None if the model has no known price."""


class ModelError(Exception):
    """This call failed, even after retries. Others may work.

    Args:
        message: What failed, and where.
        unreached: Whether the connection failed, so that the server may be gone.
        bad_request: Whether the server could not take the request as it was written, so that a plainer one may work.
    """

    def __init__(self, message: str, *, unreached: bool = False, bad_request: bool = False) -> None:
        super().__init__(message)
        self.unreached = unreached
        self.bad_request = bad_request


class ModelUnusable(ModelError):
    """No call can work until a person acts: a bad key, an exhausted quota, an unknown model."""


class SchemaRejected(ModelUnusable):
    """The server does not take the `response_schema`. The same request may work without it."""
