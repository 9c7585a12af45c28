"""An input or an output as the turns that a page shows. `evh.messages` reads it; this only lays it out.

Give it nothing but what the catalog returned, as that has had hidden text taken out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from evh.messages import Call, Part, Turn, read_conversation, read_reply, split_reasoning, unwrap_json
from evh.messages.parts import read_call
from evh.project.hashing import hash_value
from evh.project.values import MAX_NESTING, MISSING, as_text, members
from evh.web.formatting import whole

# Only these are drawn. An SVG is a document, and any other address would be loaded from elsewhere.
_RASTER_IMAGE = re.compile(r"data:image/(?:png|jpe?g|gif|webp);base64,[A-Za-z0-9+/=\s]+")
_KEYS_OF_A_BARE_CALL = frozenset({"id", "type", "function", "name", "arguments", "args", "input"})
_LONGEST_ADDRESS = 200
_LONGEST_LINE = 60


class Block(NamedTuple):
    """One thing in a turn.

    Attributes:
        kind: An `image` has a `data:` address for its text. `named` stands for what is not drawn or played.
        text: What to show. That of `data` and of a `call` is JSON.
        title: A tool's name, a field's name, or the sort of thing that is named.
    """

    kind: Literal["text", "data", "reasoning", "call", "image", "named"]
    text: str
    title: str = ""


@dataclass
class ShownTurn:
    """A turn's blocks. A value that is no conversation is one turn with no role."""

    role: str = ""
    blocks: list[Block] = field(default_factory=list)
    name: str = ""  # of the speaker, or of the tool whose result this is
    warning: str = ""  # `error` or `refusal`


def shown_turns(value: Any, calls: Sequence[Any] = (), *, is_output: bool = False) -> list[ShownTurn]:
    """Lay out any value.

    Args:
        value: An input, an output or a label.
        calls: The tool calls that were stored beside an output.
        is_output: Whether the value may be a model's whole response, or a text with reasoning in it.

    Returns:
        At least one turn.
    """
    return _turns(value, calls, is_output=is_output, by_key=True)


def _turns(value: Any, calls: Sequence[Any], *, is_output: bool, by_key: bool) -> list[ShownTurn]:
    data = unwrap_json(value)
    conversation = read_conversation(data)
    reply = read_reply(data) if is_output and not conversation else None
    if conversation:
        turns = _of_turns(conversation.turns)
        if conversation.tools:
            turns.insert(0, ShownTurn("tools", [Block("text", ", ".join(tool.name for tool in conversation.tools))]))
        if conversation.details:
            turns.insert(0, ShownTurn("details", list(_plain_blocks(conversation.details, by_key=by_key))))
    elif reply and reply.turns:
        turns = _of_turns(reply.turns)
    elif is_output and isinstance(data, str):
        turns = [ShownTurn(blocks=list(_spoken_blocks(data)))]
    else:
        turns = [ShownTurn(blocks=list(_plain_blocks(data, by_key=by_key)))]
    if not any(block.kind == "call" for turn in turns for block in turn.blocks):
        for written in calls:
            call = read_call(written)
            turns[-1].blocks.append(_call_block(call) if call else Block("data", whole(written)))
    return turns


def comparable_text(value: Any, calls: Sequence[Any] = ()) -> str:
    """What a diff compares of an output: its words, calls and data, without its envelope, ids or reasoning.

    JSON has a value on each line, and its keys in order, so that neither its layout nor its order is a change.
    """
    turns = _turns(value, calls, is_output=True, by_key=False)
    lines = []
    for turn in turns:
        if len(turns) > 1:
            lines.append(f"{turn.role}:")
        for block in turn.blocks:
            text = block.text
            if block.kind in ("data", "call"):
                text = whole(_sorted(unwrap_json(text)))
            elif block.kind == "image":
                text = f"image {hash_value(text)[:8]}"
            if block.kind != "reasoning":
                lines.append(f"{block.title}: {text}" if block.title else text)
    return "\n".join(lines)


def _json_text(value: Any) -> str:
    """On one line if that is short."""
    text = whole(value)
    if len(text) > 2 * _LONGEST_LINE or not isinstance(value, dict | list):
        return text
    one_line = msgspec.json.format(text, indent=0)
    return one_line if len(one_line) <= _LONGEST_LINE else text


def _sorted(value: Any, depth: int = 0) -> Any:
    """With its keys in order, and with the JSON that is stored in its texts taken out."""
    if depth > MAX_NESTING:
        return value
    if isinstance(value, dict):
        return {key: _sorted(unwrap_json(value[key]), depth + 1) for key in sorted(value)}
    return [_sorted(unwrap_json(each), depth + 1) for each in value] if isinstance(value, list) else value


def _of_turns(turns: Sequence[Turn]) -> list[ShownTurn]:
    tool_names: dict[str, str] = {}
    shown = []
    for turn in turns:
        details = dict(turn.details or {})
        name = as_text(details.pop("name", None)) or tool_names.get(turn.call_id, "")
        tool_names |= {call.id: call.name for call in turn.calls if call.id}
        blocks = list(_turn_blocks(turn))
        if details:
            blocks.append(Block("data", whole(details), "details"))
        warning = "error" if turn.is_error else "refusal" if turn.is_refusal else ""
        shown.append(ShownTurn(turn.role, blocks, name, warning))
    return shown


def _turn_blocks(turn: Turn) -> Iterator[Block]:
    if turn.reasoning:
        yield Block("reasoning", turn.reasoning)
    for part in turn.parts or [Part("text", turn.text, turn.text)]:
        if part.kind == "image":
            yield _image_block(part.value)
        elif part.kind == "attachment":
            yield _attachment_block(part.written)
        elif part.kind == "data":
            yield Block("data", whole(part.written))
        elif part.value and turn.role == "assistant":
            yield from _spoken_blocks(part.value)
        elif part.value:
            yield _text_block(part.value)
    yield from map(_call_block, turn.calls)


def _spoken_blocks(text: str) -> Iterator[Block]:
    reasoning, rest = split_reasoning(text)
    if reasoning:
        yield Block("reasoning", reasoning)
    if rest:
        yield _text_block(rest)


def _plain_blocks(value: Any, *, by_key: bool) -> Iterator[Block]:
    """Of a value that is no conversation. `by_key` allows an object to be shown a key at a time, and not as JSON."""
    if value is None or value == "":
        return
    calls = _bare_calls(value)
    parts = read_conversation([{"role": "user", "content": value}]) if isinstance(value, list) and value else None
    if calls:
        yield from map(_call_block, calls)
    elif parts and len(parts.turns) == 1 and parts.turns[0].images:
        yield from _turn_blocks(parts.turns[0])
    elif by_key and isinstance(value, dict) and any(map(_is_unfit_for_json, value.values())):
        for key, each in value.items():
            yield _text_block(each if isinstance(each, str) else _json_text(each))._replace(title=key)
    elif isinstance(value, str):
        yield _text_block(value)
    else:
        yield Block("data", _json_text(value))


def _is_unfit_for_json(value: Any) -> bool:
    """A text of several lines, or an image, is better shown under its key."""
    return isinstance(value, str) and ("\n" in value or value.startswith("data:image/"))


def _bare_calls(value: Any) -> list[Call]:
    """The value as calls, if it holds nothing else, as a label for tool calls does."""
    calls = []
    for written in members(value):
        call = read_call(written) if isinstance(written, dict) and written.keys() <= _KEYS_OF_A_BARE_CALL else None
        if call is None or call.arguments is MISSING:
            return []
        calls.append(call)
    return calls


def _text_block(text: str) -> Block:
    if _RASTER_IMAGE.fullmatch(text):
        return Block("image", text)
    data = unwrap_json(text)
    return Block("text", text) if isinstance(data, str) else Block("data", _json_text(data))


def _call_block(call: Call) -> Block:
    return Block("call", "" if call.arguments is MISSING else _json_text(call.arguments), call.name)


def _image_block(address: str) -> Block:
    if _RASTER_IMAGE.fullmatch(address):
        return Block("image", address)
    if address.startswith("data:"):
        return Block("named", re.split("[;,]", address[5:_LONGEST_ADDRESS])[0], "image, not drawn")
    return Block("named", address, "image, not loaded")


def _attachment_block(written: Any) -> Block:
    """A file's bytes are of no use to a reader."""
    text = msgspec.json.encode(written).decode()
    return Block("named", re.sub(r"[A-Za-z0-9+/=]{200,}", "…", text), "attachment")
