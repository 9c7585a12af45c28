"""A streamed reply from Anthropic, joined into the message that it would have been unstreamed."""

from collections import defaultdict
from typing import Any

import msgspec

from evh.models.failures import ErrorInReply

# The key that holds a piece in each kind of delta. All but the last extend the block's key of the same name.
_PIECE_KEYS = ("text", "thinking", "signature", "partial_json")


class _Event(msgspec.Struct):
    type: str
    index: int = 0
    message: dict[str, Any] = {}
    content_block: dict[str, Any] = {}
    delta: dict[str, Any] = {}
    usage: dict[str, Any] = {}


_decode = msgspec.json.Decoder(_Event).decode


def join_events(stream: bytes) -> bytes:
    """The message's JSON. Raises ValueError if the stream holds an error or ends early."""
    try:
        return _join(stream)
    except (KeyError, TypeError):
        raise ValueError("its events are out of order") from None


def _join(stream: bytes) -> bytes:
    message: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    for line in stream.splitlines():
        if not line.startswith(b"data:"):
            continue
        data = line.removeprefix(b"data:")
        event = _decode(data)
        if event.type == "error":
            raise ErrorInReply(data.decode())
        if event.type == "message_start":
            message = event.message
        elif event.type == "content_block_start":
            blocks[event.index] = event.content_block
        elif event.type == "content_block_delta":
            for key in event.delta.keys() & _PIECE_KEYS:
                pieces[event.index, key].append(event.delta[key])
        elif event.type == "message_delta":
            counts = {key: value for key, value in event.usage.items() if value is not None}
            message |= {**event.delta, "usage": {**message.get("usage", {}), **counts}}
        elif event.type == "message_stop":
            for (index, key), texts in pieces.items():
                _extend(blocks[index], key, "".join(texts))
            return msgspec.json.encode({**message, "content": list(blocks.values())})
    raise ErrorInReply('{"error": {"type": "api_error", "message": "The stream ended early."}}')


def _extend(block: dict[str, Any], key: str, text: str) -> None:
    if key != "partial_json":
        block[key] = block.get(key, "") + text
    elif text:
        try:
            block["input"] = msgspec.json.decode(text, type=msgspec.Raw)
        except msgspec.DecodeError:  # The output cap fell inside it, or the model wrote it wrongly.
            block["input"] = {"arguments": text}
