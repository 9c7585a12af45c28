"""What every API has in common: the interface that a wire uses, and the pieces of a request and a reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import msgspec

from evh.models.endpoint import Endpoint
from evh.models.failures import Failure
from evh.models.interface import Image, Message, OpaqueState, Reply, ReplyStatus, Request, ToolCall, Usage
from evh.models.spec import ModelSpec
from evh.project.values import too_deep

MOST_TOKENS = 10**10  # A count past this is a server's mistake.


class EncodedRequest(NamedTuple):
    """A request, with the JSON that is sent for it."""

    request: Request
    body: bytes


class Connection(Protocol):
    """One event loop's way to a server."""

    async def send(self, encoded: EncodedRequest) -> Reply | Failure:
        """Make exactly one try."""

    async def close(self) -> None:
        """Close its sockets."""


class Api(ABC):
    """One model's settings in one API's format."""

    name: str

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self.spec = spec
        self.endpoint = endpoint
        self.max_tokens = spec.max_tokens
        self._source = f"{self.name}@{endpoint.host}"

    @abstractmethod
    def write(self, request: Request) -> dict[str, Any]:
        """The request's body, settings included."""

    @abstractmethod
    def connect(self) -> Connection:
        """A connection for the running event loop. Raises `Refused` for a missing key."""

    def check_key(self) -> None:
        """Raise `Refused` if a call would be refused for want of a key."""
        self.endpoint.key()

    def new_state(self, data: object) -> OpaqueState:
        """State for a reply, which only this API at this host will be given back."""
        return OpaqueState(self._source, msgspec.json.encode(data).decode())

    def state_of(self, message: Message) -> Any:
        """The data in a message's state, or None if it has none from here. Another vendor would reject it."""
        if message.state is None or message.state.source != self._source:
            return None
        return msgspec.json.decode(message.state.data)

    def body_settings(self, **named: object) -> dict[str, Any]:
        """The settings that are given, under this API's names for them, and then `params`."""
        spec = self.spec
        settings = {"model": spec.model, "temperature": spec.temperature, "top_p": spec.top_p, **named}
        return {key: value for key, value in settings.items() if value is not None} | spec.params


def content_parts(text: str, images: Iterable[Image]) -> Iterator[str | Image]:
    """A message's text and images, in their order."""
    start = 0
    for image in images:
        end = len(text) if image.position is None else max(start, image.position)
        if text[start:end].strip():
            yield text[start:end]
        yield image
        start = end
    if text[start:].strip():
        yield text[start:]


def inline_image(image: Image) -> tuple[str, str] | None:
    """The media type and the base64 text of an image that its `data:` URL holds, or None for a web address."""
    if not image.url.startswith("data:"):
        return None
    header, _, data = image.url.partition(",")
    return header.removeprefix("data:").partition(";")[0], data


def arguments_object(arguments: str) -> dict[str, Any]:
    """A call's arguments as the object that servers insist on in a conversation's history, whatever the model wrote."""
    return {"arguments": arguments} if (found := _json_object(arguments or "{}")) is None else found


def arguments_json(arguments: str) -> str:
    """The same as JSON text. Valid arguments keep their very bytes, so that the vendor's cache still matches."""
    if _json_object(arguments) is not None:
        return arguments
    return msgspec.json.encode(arguments_object(arguments)).decode()


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not too_deep([value]) else None


def system_text(request: Request) -> str:
    """The system turns as one text, for an API that takes them apart from the conversation."""
    return "\n\n".join(message.content for message in request.messages if message.role == "system")


def result_text(message: Message) -> str:
    """A tool's result, for an API with no flag for a failure."""
    return f"Error: {message.content}" if message.is_error else message.content


def parts_with_speaker(message: Message) -> list[str | Image]:
    """A message's parts, for an API with no place for a speaker's name."""
    parts = list(content_parts(message.content, message.images))
    if not message.name or message.role != "user":
        return parts
    if parts and isinstance(parts[0], str):
        return [f"{message.name}: {parts[0]}", *parts[1:]]
    return [f"{message.name}:", *parts]


def final_status(status: ReplyStatus, text: str, calls: tuple[ToolCall, ...]) -> ReplyStatus:
    """A reply that ended well is still `empty` if it holds nothing."""
    return "empty" if status == "ok" and not calls and not text.strip() else status


def counted_usage(input_tokens: int | None, output_tokens: int | None, *cached: int | None) -> Usage | None:
    """The usage, or None if the server has not counted: no prompt has zero tokens, or ten billion."""
    if not input_tokens or output_tokens is None:
        return None
    counts = (input_tokens, output_tokens, *(count or 0 for count in cached))
    return Usage(*counts) if min(counts) >= 0 and max(counts) <= MOST_TOKENS else None
