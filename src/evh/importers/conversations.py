"""Splitting a recorded conversation into a record's body and the fields of its answer."""

from typing import Any

from evh.messages import split_last_reply, stored_calls, unwrap_json
from evh.project.embedded_json import python_literal
from evh.project.values import is_blank


def split_conversation(value: Any) -> tuple[Any, dict[str, Any]]:
    """Split the conversation in a cell.

    Args:
        value: A conversation in any known shape, or a list of texts, which are the user's turns. It may be JSON text.

    Returns:
        The turns before the assistant's last one, as written, and that one as the fields `output` and `tool_calls`.

    Raises:
        ValueError: It is no conversation. The message goes after the column's name.
    """
    whole = unwrap_json(value)
    if isinstance(whole, str):
        whole = python_literal(whole.strip()) or whole
    if is_blank(whole) or whole == []:
        raise ValueError("is empty, so there is no conversation to read")
    if isinstance(whole, list) and all(isinstance(each, str) for each in whole):
        return [{"role": "user", "content": text} for text in whole], {}
    body, answer = split_last_reply(whole)
    if answer is None:
        return body, {}
    fields: dict[str, Any] = {"output": answer.text}
    if calls := stored_calls([answer]):
        fields["tool_calls"] = calls
    if answer.reasoning:
        fields["output_details"] = {"reasoning": answer.reasoning}
    return body, fields
