"""A span's input as a record's body, and its output as an answer. What is not a conversation stays as it is."""

from typing import Any, NamedTuple

from evh.messages import Turn, read_conversation, read_reply, read_tools, stored_calls
from evh.messages.turns import join_split_replies
from evh.project.values import parts

REDACTED = "__REDACTED__"

# Langfuse's decorator writes the last for a function without arguments.
_EMPTY: tuple[Any, ...] = (None, [], {}, {"messages": []}, {"args": [], "kwargs": {}})
_CREWAI_TASK_KEYS = frozenset(("agent", "context", "tools"))


class Answer(NamedTuple):
    """What a span or a trace answered."""

    output: Any = None  # of a reply that only asks for tools, those calls
    calls: list[dict[str, Any]] = []  # noqa: RUF012
    details: dict[str, Any] | None = None  # the reply's reasoning, and its own keys, such as a confidence


def body_of(value: Any, instructions: Any = None) -> Any:
    """An input as a record's body, or None if it holds nothing."""
    if _holds_no_input(value):
        return None
    is_prompt = instructions and isinstance(value, str)
    conversation = read_conversation([{"role": "user", "content": value}] if is_prompt else value, instructions)
    # An object with keys that no request has is the application's own input.
    if conversation is None or conversation.details:
        return value
    turns = join_split_replies([turn for turn in conversation.turns if not _is_tool_definition(turn)])
    if any(map(_is_redacted, turns)):
        return None
    if not any(turn.text or turn.parts for turn in turns if turn.role != "system"):
        return None
    return [turn.as_json() for turn in turns]


def answer_of(value: Any, from_model: bool) -> Answer:
    """An output's reply, out of its envelope."""
    if value is None or value == REDACTED:
        return Answer()
    if from_model and isinstance(value, str):  # It may have calls in tags.
        value = {"role": "assistant", "content": value}
    reply = read_reply(value)
    if reply is None:
        return Answer(value)
    if reply.status == "failed":
        return Answer()
    # A model lists its choices, and an agent its turns.
    turn = join_split_replies(list(reply.turns))[0] if from_model and reply.turns else reply.last
    calls = [{"name": call["name"]} if call.get("arguments") == REDACTED else call for call in stored_calls([turn])]
    if _is_redacted(turn):
        return Answer(None, calls, turn.details)
    output = turn.content if turn.parts and all(part.kind == "data" for part in turn.parts) else turn.text
    return Answer(output or (calls if turn.calls else turn.content), calls, _details_of(turn))


def _details_of(turn: Turn) -> dict[str, Any] | None:
    """What a reply holds beside its text and calls, for a record's `output_details`."""
    details = dict(turn.details or {})
    if turn.reasoning:
        details["reasoning"] = turn.reasoning
    if turn.images and (turn.text or turn.calls):
        details["images"] = turn.images
    return details or None


def _holds_no_input(value: Any) -> bool:
    if isinstance(value, str):
        return value == REDACTED or not value.strip()
    if not isinstance(value, dict):
        return value in _EMPTY
    is_empty_request = value.get("messages") == [] and "model" in value
    # CrewAI logs a task's agent as Python prints it, and leaves out the task, which only the model's prompt has.
    is_crewai_task = value.keys() <= _CREWAI_TASK_KEYS and str(value.get("agent")).startswith("id=UUID(")
    return value in _EMPTY or is_empty_request or is_crewai_task


def _is_tool_definition(turn: Turn) -> bool:
    """Langfuse's handler for LangChain lists the tools on offer as turns."""
    return turn.role == "tool" and not turn.call_id and '"parameters"' in turn.text and bool(read_tools(turn.text))


def _is_redacted(turn: Turn) -> bool:
    """Whether any part of a turn was."""
    if turn.parts:
        return REDACTED in parts(turn.content)
    return REDACTED in turn.text and REDACTED in turn.text.split("\n")
