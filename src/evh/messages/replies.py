"""Taking a reply out of its envelope: an API's response, a batch's result, or a framework's."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from evh.messages.json_text import unwrap_json
from evh.messages.parts import kind_of
from evh.messages.turns import as_message, read_message, read_turns
from evh.messages.types import Reply, Status, Turn
from evh.project.values import as_text, first

Envelope = dict[str, Any]

_STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_STOPS: dict[str, Status] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "cut_off"),
    "model_context_window_exceeded": "cut_off",
    **dict.fromkeys(("refusal", "content_filter", "content-filter", "content_filtered"), "refused"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "refused"),
    **dict.fromkeys(("image_safety", "guardrail_intervened"), "refused"),
    "error": "failed",
}
_VERTEX_STOPS = {2: "max_tokens", 3: "safety", 4: "recitation", 6: "blocklist", 7: "prohibited_content", 8: "spii"}
_ERROR_NOTES = frozenset(("error", "type", "request_id", "user_id", "id", "status"))


def read_reply(value: Any) -> Reply | None:
    """Take a reply out of a message, a list of turns, a whole response or a batch's result, in any known shape.

    Args:
        value: A JSON value, or a text that holds one.

    Returns:
        The reply, or None if the value is no known envelope. It is then the answer itself: a text, or the
        application's own data.

    Example:
        >>> read_reply({"choices": [{"message": {"role": "assistant", "content": "4"}}]}).text
        '4'
        >>> read_reply({"custom_id": "a", "result": {"type": "expired"}}).status
        'failed'
    """
    value = unwrap_json(value)
    if isinstance(value, list):
        return _from_list(value)
    if not isinstance(value, dict):
        return None
    for keys, read in ENVELOPES:
        if not value.keys().isdisjoint(keys) and (reply := read(value)) is not None:
            model = first(value, "model", "modelVersion", "model_version")
            return replace(reply, model=model) if isinstance(model, str) and model else reply
    return None


def _from_list(value: list[Any]) -> Reply | None:
    """An agent's turns, the items of a response, or the parts of one message."""
    # Pairs stand for turns only in prompts. In an answer they are data.
    if not value or not all(isinstance(each, dict) for each in value):
        return None
    turns = [turn for _, turn in read_turns(value)]
    if turns:
        return _reply(turns, value[-1])
    kinds = [kind_of(each)[0] for each in value]
    is_content = all(kinds) and all(each.keys() != {"text"} and each.keys() != {"content"} for each in value)
    if "call" in kinds or (is_content and "text" in kinds):
        return _assistant(value, {})
    return None


def _reply(turns: list[Turn], envelope: Envelope) -> Reply | None:
    """The assistant's turns, with the status that the envelope gives them."""
    answered = tuple(turn for turn in turns if turn.role == "assistant")
    if not answered:
        return None
    notes = envelope.get("response_metadata")  # LangChain
    stop = first(notes if isinstance(notes, dict) else envelope, *_STOP_KEYS)
    reason = _VERTEX_STOPS.get(stop, "") if isinstance(stop, int) else as_text(stop).lower()
    status = "refused" if answered[-1].is_refusal else _STOPS.get(reason, "ok")
    return (
        _failure(envelope.get("error") or "the reply ended in an error")
        if status == "failed"
        else Reply(answered, status)
    )


def _assistant(content: Any, envelope: Envelope, **keys: Any) -> Reply | None:
    turns = read_message({"role": "assistant", "content": content, **keys})
    return _reply(turns, envelope)


def _failure(error: Any) -> Reply:
    while isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    if isinstance(error, dict):
        said = [first(error, "code", "type", "errorCode"), first(error, "message", "errorMessage")]
        error = ": ".join(map(as_text, filter(None, said))) or error
    return Reply(status="failed", error=as_text(error))


def _first_object(values: Any) -> Envelope | None:
    return values[0] if isinstance(values, list) and values and isinstance(values[0], dict) else None


def _objects(values: Any) -> list[Envelope]:
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def _message(value: Envelope) -> Reply | None:
    """An assistant's message of any shape, which is also Anthropic's whole response."""
    message = as_message(value)
    return _reply(read_message(message), message) if message else None


def _chat_completion(value: Envelope) -> Reply | None:
    """OpenAI's chat and text completions, and Inspect AI's output."""
    choice = _first_object(value["choices"])
    if choice is None:
        is_response = value["choices"] in ([], None) and "model" in value
        return _failure(value.get("error") or "the response has no choices") if is_response else None
    if choice.get("error") and "finish_reason" in choice:
        return _failure(choice["error"])
    if isinstance(choice.get("message"), dict):
        message = {"role": "assistant"} | choice["message"]
        return _reply(read_message(message), choice) if as_message(message) else None
    return _assistant(choice["text"], choice) if "text" in choice and "finish_reason" in choice else None


def _response(value: Envelope) -> Reply | None:
    """OpenAI's Responses API."""
    items, status = value["output"], value.get("status")
    if value.get("object") != "response":
        return _from_list(items) if isinstance(items, list) and read_turns(items) else _bedrock(value)
    if status not in (None, "completed", "incomplete"):
        return _failure(value.get("error") or f"the response is {status}")
    turns = [turn for _, turn in read_turns(items)]
    if not turns:  # An item of an unknown kind must hide no other.
        parts = [part for item in items or () for part in _item_parts(item)] if isinstance(items, list) else []
        turns = read_message({"role": "assistant", "content": parts})
    why = value.get("incomplete_details")
    reason = why.get("reason") if isinstance(why, dict) else None
    return _reply(turns, {"stop_reason": (reason or "length") if status == "incomplete" else None})


def _item_parts(item: Any) -> list[Any]:
    content = item.get("content") if isinstance(item, dict) and item.get("type") == "message" else None
    return content if isinstance(content, list) else [item]


def _bedrock(value: Envelope) -> Reply | None:
    output = value["output"]
    return _wrapped_message(value | output) if isinstance(output, dict) and "message" in output else None


def _wrapped_message(value: Envelope) -> Reply | None:
    """One choice, Ollama's and Cohere's responses, Strands' result, and a success in Anthropic's batches."""
    written = value["message"]
    if not isinstance(written, dict):
        return None
    if value.get("type") == "succeeded":
        return read_reply(written)
    message = as_message(written)
    return _reply(read_message(message), message | value) if message else None


def _gemini(value: Envelope) -> Reply | None:
    candidate = _first_object(value.get("candidates"))
    if candidate is None:
        feedback = first(value, "promptFeedback", "prompt_feedback")
        is_blocked = isinstance(feedback, dict) and first(feedback, "blockReason", "block_reason")
        return Reply(status="refused") if is_blocked else None
    content = candidate.get("content")
    parts = content.get("parts") if isinstance(content, dict) else None
    return _assistant(parts, candidate) if parts or first(candidate, *_STOP_KEYS) else None


def _event(value: Envelope) -> Reply | None:
    """An event of Google's ADK, or one of Gemini's candidates."""
    content = value["content"]
    if isinstance(content, dict) and content.get("role") == "model":
        return _assistant(content.get("parts"), value)
    return None


def _generations(value: Envelope) -> Reply | None:
    """LangChain's result, which has a list of choices for each prompt."""
    prompts = value["generations"]
    choice = _first_object(prompts[0]) if isinstance(prompts, list) and prompts else None
    if choice is None or "text" not in choice:
        return None
    return read_reply(choice.get("message")) or _assistant(choice["text"], {})


def _vercel_result(value: Envelope) -> Reply | None:
    if "text" not in value and "toolCalls" not in value:
        return None
    steps = _objects(value.get("steps")) or [value]
    messages = [
        {"role": "assistant", "content": _step_content(step), "toolCalls": step.get("toolCalls")} for step in steps
    ]
    return _reply([turn for message in messages for turn in read_message(message)], value)


def _step_content(step: Envelope) -> Any:
    return step.get("content") if step.get("text") is None else step["text"]


def _state(value: Envelope) -> Reply | None:
    """LangGraph's state, or a row of a chat dataset. With other keys, it is the application's own output."""
    turns = first(value, "messages", "conversations")
    return _from_list(turns) if len(value) == 1 and isinstance(turns, list) else None


def _agno(value: Envelope) -> Reply | None:
    if "content" not in value or "run_id" not in value:
        return None
    own = [each for each in _objects(value.get("messages")) if not each.get("from_history")]
    calling = [turn for _, turn in read_turns(own) if turn.calls]
    return Reply((*calling, Turn("assistant", as_text(value["content"]))))


def _crewai(value: Envelope) -> Reply | None:
    return _assistant(value["raw"], {}) if isinstance(value.get("raw"), str) else None


def _batch_line(value: Envelope) -> Reply | None:
    """A line of OpenAI's, Anthropic's, Gemini's, Vertex's or Bedrock's batch results."""
    result = first(value, "response", "result", "modelOutput")
    if not value.keys().isdisjoint(("custom_id", "recordId", "key", "request", "metadata")):
        reply = read_reply(result) if isinstance(result, dict) else None
        if reply:
            return reply
    error = value.get("error")
    is_line = not value.keys().isdisjoint(("custom_id", "recordId", "key"))
    if is_line and not result and error and isinstance(error, dict):
        return _failure(error)
    if not result and "request" in value and "processed_time" in value and value.get("status"):
        return _failure(unwrap_json(value["status"]))
    return None


def _batch_result(value: Envelope) -> Reply | None:
    """The `response` in a line of OpenAI's batch, or the `result` in one of Anthropic's."""
    if "body" in value and isinstance(value.get("status_code"), int):
        reply = read_reply(value["body"])
        is_vendors = "request_id" in value and value["status_code"] >= 400
        return _failure(f"HTTP {value['status_code']}") if reply is None and is_vendors else reply
    if value.get("type") in ("expired", "canceled") and len(value) == 1:
        return _failure(f"the batch's request {'expired' if value['type'] == 'expired' else 'was canceled'}")
    return None


def _error(value: Envelope) -> Reply | None:
    """The body of a failed request."""
    error = value["error"]
    if not isinstance(error, dict) or not value.keys() <= _ERROR_NOTES:
        return None
    is_vendors = "message" in error and not error.keys().isdisjoint(("type", "code"))
    return _failure(error) if is_vendors or value.get("type") == "errored" else None


# Each reader is tried on an object that has one of its keys. It gives None unless the object is surely its envelope,
# since a model's answer may be JSON with the same keys.
ENVELOPES: tuple[tuple[tuple[str, ...], Callable[[Envelope], Reply | None]], ...] = (
    (("choices",), _chat_completion),
    (("role", "type", "from", "message.role"), _message),
    (("output",), _response),
    (("candidates", "promptFeedback", "prompt_feedback"), _gemini),
    (("message",), _wrapped_message),
    (("content",), _event),
    (("generations",), _generations),
    (("finishReason",), _vercel_result),
    (("messages", "conversations"), _state),
    (("content_type",), _agno),
    (("tasks_output", "output_format"), _crewai),
    (("response", "result", "modelOutput", "error", "processed_time"), _batch_line),
    (("status_code", "type"), _batch_result),
    (("error",), _error),
)
