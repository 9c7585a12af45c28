"""Reading what a model was given: a list of turns, or a whole request."""

from typing import Any

from evh.messages.json_text import unwrap_json
from evh.messages.shapes import INSTRUCTION_KEYS, REQUEST_KEYS, REQUESTS
from evh.messages.turns import as_message, read_message, read_turns
from evh.messages.types import Conversation, Tool, Turn
from evh.project.values import as_text, first, members

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def read_conversation(value: Any, instructions: Any = None) -> Conversation | None:
    """Read a list of turns, or a request that holds one, in any known shape.

    Args:
        value: A JSON value. A text is never a conversation, since a user may have typed it: see `unwrap_json`.
        instructions: A system prompt that was recorded apart from the value.

    Returns:
        The conversation, or None if the value is not one.

    Example:
        >>> read_conversation([{"from": "human", "value": "2+2?"}]).turns[0].role
        'user'
    """
    if not isinstance(value, dict):
        turns = _turns_in(value)
        return Conversation(_with_instructions(turns, [instructions])) if turns else None
    if "custom_id" in value and isinstance(first(value, "body", "params"), dict):  # a batch's request
        return read_conversation(first(value, "body", "params"), instructions)
    for request in REQUESTS:
        if request.turns not in value:
            continue
        written = value[request.turns]
        if isinstance(written, str) and request.text_beside in value and value.keys() <= REQUEST_KEYS[request.turns]:
            written = [{"role": "user", "content": written}]
        turns = _turns_in(written if isinstance(written, list) else [written])
        if turns:
            return _request(value, turns, REQUEST_KEYS[request.turns], instructions)
    return None


def split_last_reply(value: Any) -> tuple[Any, Turn | None]:
    """Split a recorded conversation into what the model was last given, and what it answered.

    Args:
        value: A list of turns, or an object that holds one.

    Returns:
        The conversation as it was written, up to the assistant's last turn, and that turn. If the assistant never
        answers the user, the whole conversation and None.

    Raises:
        ValueError: The value is no conversation, or nothing comes before the answer.
    """
    keys = [key for key in REQUEST_KEYS if isinstance(value.get(key), list)] if isinstance(value, dict) else []
    written = value[keys[0]] if keys else value
    placed = read_turns(written)
    if not placed:
        raise ValueError("is not a list of turns, each with a role and content")
    first_question = next((place for place, turn in placed if turn.role == "user"), 0)
    # A greeting before the user's first turn answers nothing.
    answers = [(place, turn) for place, turn in placed if turn.role == "assistant" and place >= first_question]
    end, answer = answers[-1] if answers else (len(written), None)
    if end == 0:
        raise ValueError("has only the assistant's turn, and nothing that it answers")
    has_other_keys = keys and len(value) > 1
    return value | {keys[0]: written[:end]} if has_other_keys else written[:end], answer


def read_tools(value: Any) -> tuple[Tool, ...]:
    """Read the definitions of tools, in any known shape.

    Args:
        value: One definition or a list of them, perhaps as JSON text.

    Returns:
        The functions among them. A vendor's hosted tools have no definition, and are left out.
    """
    tools: list[Tool] = []
    for written in members(unwrap_json(value)):
        if not isinstance(written, dict):
            continue
        inner = first(written, "function", "toolSpec", "tools", "functionDeclarations", "function_declarations")
        if inner:
            tools += read_tools(inner)
        elif isinstance(written.get("name"), str):
            schema = first(written, *_SCHEMA_KEYS)
            if isinstance(schema, dict) and schema.keys() == {"json"}:  # Bedrock
                schema = schema["json"]
            parameters = schema if schema and isinstance(schema, dict) else {"type": "object"}
            tools.append(Tool(written["name"], as_text(written.get("description")), parameters))
    return tuple(tools)


def _turns_in(value: Any) -> list[Turn]:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and not as_message(value[0]):
        value = value[0]  # LangChain sends a batch of one.
    return [turn for _, turn in read_turns(value)]


def _request(body: dict[str, Any], turns: list[Turn], known: frozenset[str], instructions: Any) -> Conversation:
    config = body.get("config")  # Gemini's SDK keeps the instructions and the tools there.
    settings = config | body if "config" in known and isinstance(config, dict) else body
    return Conversation(
        _with_instructions(turns, [instructions, *map(settings.get, INSTRUCTION_KEYS)]),
        read_tools(first(settings, "tools", "functions", "toolConfig")),
        {key: value for key, value in body.items() if key not in known},
    )


def _with_instructions(turns: list[Turn], instructions: list[Any]) -> list[Turn]:
    """The turns after the instructions that were given apart from them, less any that they repeat."""
    for given in filter(None, reversed(instructions)):
        content = given["parts"] if isinstance(given, dict) and "parts" in given else given
        present = [turn.text for turn in turns if turn.role == "system"]
        new = read_message({"role": "system", "content": content})
        turns = [turn for turn in new if turn.text not in present] + turns
    return turns
