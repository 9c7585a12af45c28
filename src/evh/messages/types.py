"""What every shape is read into."""

from typing import Any, Literal

import msgspec

from evh.messages.json_text import unwrap_json
from evh.project.values import MISSING, as_text

Status = Literal["ok", "cut_off", "refused", "failed"]


class Call(msgspec.Struct, frozen=True):
    """A model's request for a tool.

    Attributes:
        name: The tool's name.
        written_arguments: The arguments as the source has them, often as JSON text. None if it gives none.
        id: What links the call to its result, or the empty text.
        hosted: Whether the vendor ran the tool, as with its web search. No turn answers such a call.
    """

    name: str
    written_arguments: Any = None
    id: str = ""
    hosted: bool = False

    @property
    def arguments(self) -> Any:
        """The arguments as a JSON value, or MISSING. A text that is not JSON stays a text."""
        if self.written_arguments is None:
            return MISSING
        return {} if self.written_arguments == "" else unwrap_json(self.written_arguments)

    def as_json(self) -> dict[str, Any]:
        """The call as records and outputs store it: `name`, and `arguments` if they are known."""
        arguments = self.arguments
        return {"name": self.name} if arguments is MISSING else {"name": self.name, "arguments": arguments}


class Part(msgspec.Struct, frozen=True):
    """One piece of a turn that holds more than text.

    Attributes:
        kind: An `attachment` is a file, a sound or a hosted tool's work. `data` is any JSON of no known kind.
        written: The piece as the source has it.
        value: A text's words, or an image's address: a URL, or a `data:` URL with its bytes. Otherwise empty.
    """

    kind: Literal["text", "image", "attachment", "data"]
    written: Any
    value: str = ""


class Turn(msgspec.Struct, frozen=True):
    """One message of a conversation. Each tool's result is a turn of its own.

    Attributes:
        role: `system`, `user`, `assistant` or `tool`. A role that no known source uses stays as it is.
        text: Its words, and any data as JSON. Images, attachments and reasoning parts are not in it.
        parts: All its content in order, if that is more than text. Otherwise empty.
        reasoning: What the model thought, where the source keeps that apart from the text.
        calls: The tools that it asks for.
        call_id: The call that a tool's result answers, or the empty text.
        is_error: Whether a tool's result is a failure.
        is_refusal: Whether the source marks the text as a refusal.
        details: The application's own keys, such as a speaker's `name`.
    """

    role: str
    text: str = ""
    parts: tuple[Part, ...] = ()
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""
    is_error: bool = False
    is_refusal: bool = False
    details: dict[str, Any] | None = None

    @property
    def images(self) -> list[str]:
        """The address of each image."""
        return [part.value for part in self.parts if part.kind == "image"]

    @property
    def content(self) -> str | list[Any]:
        """The text, or the list of parts as they were written if there is more than text."""
        return [part.written for part in self.parts] if self.parts else self.text

    def as_json(self) -> dict[str, Any]:
        """The turn as records store it, which `read_conversation` reads back."""
        stored: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.reasoning:
            stored["reasoning"] = self.reasoning
        if self.calls:
            # A hosted call is among the parts already.
            requested = [call for call in self.calls if not call.hosted]
            if requested:
                stored["tool_calls"] = [
                    {"id": call.id, "name": call.name, "arguments": as_text(call.written_arguments)}
                    for call in requested
                ]
        if self.call_id:
            stored["tool_call_id"] = self.call_id
        if self.is_error:
            stored["is_error"] = True
        return stored | self.details if self.details else stored


class Tool(msgspec.Struct, frozen=True):
    """A function that a request offers.

    Attributes:
        name: What the model calls it by.
        description: What it does, or the empty text.
        parameters: The JSON Schema of its arguments.
    """

    name: str
    description: str
    parameters: dict[str, Any]


class Conversation(msgspec.Struct, frozen=True):
    """What a model was given.

    Attributes:
        turns: Every turn. Instructions that were given apart from the turns come first, as system turns.
        tools: The functions that it offers.
        details: The keys beside the turns that are no part of a request, and so are the application's own.
    """

    turns: list[Turn]
    tools: tuple[Tool, ...] = ()
    details: dict[str, Any] = {}


class Reply(msgspec.Struct, frozen=True):
    """What a model or an agent answered, out of its envelope.

    Attributes:
        turns: The assistant's turns. A model's response has one, an agent's several, and a failure none.
        status: `failed` means that there is no answer to score, as when a batch's request expired.
        error: Why it failed.
        model: The model that answered, if the envelope says.
    """

    turns: tuple[Turn, ...] = ()
    status: Status = "ok"
    error: str | None = None
    model: str | None = None

    @property
    def last(self) -> Turn:
        """The turn that holds the answer."""
        return self.turns[-1] if self.turns else Turn("assistant")

    @property
    def text(self) -> str:
        """The answer's text."""
        return self.last.text

    @property
    def calls(self) -> list[Call]:
        """The calls of all its turns, in order."""
        return [call for turn in self.turns for call in turn.calls]
