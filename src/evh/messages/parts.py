"""Reading one part of a turn: a text, an image, reasoning, a call or a result."""

from typing import Any

from evh.messages.shapes import ARGUMENT_KEYS, ID_KEYS, KEYED_PARTS, NAME_KEYS, TYPED_PARTS, Kind
from evh.messages.types import Call, Part
from evh.project.values import as_text, first

_SIGNATURES = ("thoughtSignature", "thought_signature")
_CALL_WRAPPERS = ("function", "custom", "tool_call", "toolInvocation", "functionCall", "function_call", "toolUse")
_CALL_KEYS = frozenset(
    (*NAME_KEYS, *ARGUMENT_KEYS, *ID_KEYS, "type", "index", "state", "status", "verdict", "rule", "result", "output")
)
_HOSTED_ARGUMENTS = ("action", "operation", "queries", "code", "server_tool_call")
_REASONING_TEXTS = ("thinking", "reasoning", "reasoningText", "text", "content", "summary")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType", "mediaType")
_IMAGE_PLACES = ("image_url", "image", "source", "url", "uri", "fileUri", "file_uri")
_IMAGE_BYTES = ("data", "base64", "bytes", "content")
_URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/")
_BASE64_OPENINGS = {"/9j/": "image/jpeg", "R0lG": "image/gif", "UklG": "image/webp"}


def kind_of(part: Any) -> tuple[Kind | None, Any]:
    """A part's kind, or None if it is of no known kind, and the object that holds its content."""
    if not isinstance(part, dict):
        return None, part
    stated = part.get("type")
    if isinstance(stated, str):
        if stated == "tool_use" and "tool_type" in part:  # Inspect AI's name for a hosted call
            return "hosted_call", part
        if stated not in TYPED_PARTS and stated.startswith("tool-") and "toolCallId" in part:
            return "call_and_result", part | {"toolName": stated.removeprefix("tool-")}
        return TYPED_PARTS.get(stated), part
    if part.get("thought") is True:
        return "reasoning", part
    for key, inner in part.items():
        if key in KEYED_PARTS and isinstance(inner, dict):
            return KEYED_PARTS[key], inner
    # Gemini may sign a text, and its SDK writes the keys of every other kind as null.
    filled = [key for key, value in part.items() if value not in (None, False) and key not in _SIGNATURES]
    return ("text" if filled in (["text"], ["content"]) else None), part


def content_part(kind: Kind | None, inner: Any, written: Any) -> Part:
    """A part that stays in the turn's content."""
    if kind in ("text", "refusal"):
        text = first(inner, "text", "content", "refusal")
        return Part("text", written, text) if isinstance(text, str) else Part("data", written)
    if kind is None:
        return Part("data", written)
    if kind == "image" or _media_type(inner).startswith("image/"):
        address = _image_address(inner)
        if address:
            return Part("image", written, address)
    return Part("attachment", written)


def read_call(written: Any) -> Call | None:
    """A call that has its name under a known key, perhaps inside a wrapper. None for anything else.

    A name with no arguments is a call only if no unknown key is beside it, since that key may hold them.
    """
    if not isinstance(written, dict):
        return None
    inner = call_fields(written)
    name = first(inner, *NAME_KEYS)
    if not name or not isinstance(name, str):
        return None
    arguments = first(inner, *ARGUMENT_KEYS)
    if arguments is None and any(key not in _CALL_KEYS and value not in (None, "") for key, value in inner.items()):
        return None
    call_id = first(written, *ID_KEYS) or first(inner, *ID_KEYS)
    return Call(name, arguments, as_text(call_id))


def call_fields(written: dict[str, Any]) -> dict[str, Any]:
    """The object that holds a call's name and arguments."""
    for key in _CALL_WRAPPERS:
        if isinstance(written.get(key), dict):
            return call_fields(written[key])
    return written


def read_hosted_call(written: dict[str, Any]) -> Call:
    """A call of one of the vendor's own tools, which may be named only by its type, as in `web_search_call`."""
    name = as_text(written.get("name")) or written["type"].removesuffix("_call")
    arguments = first(written, *ARGUMENT_KEYS, *_HOSTED_ARGUMENTS)
    return Call(name, arguments, as_text(first(written, *ID_KEYS)), hosted=True)


def reasoning_text(value: Any) -> str:
    """The readable text in some reasoning. What is encrypted has none."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(reasoning_text, value)))
    if isinstance(value, dict):
        keys = ("summary",) if value.get("redacted") else _REASONING_TEXTS
        texts = (reasoning_text(value.get(key)) for key in keys)
        return next(filter(None, texts), "")
    return value if isinstance(value, str) else ""


def _media_type(part: dict[str, Any]) -> str:
    if isinstance(part.get("format"), str):
        return f"{'image' if part['format'] in ('png', 'jpeg', 'gif', 'webp') else 'application'}/{part['format']}"
    return as_text(first(part, *_MEDIA_TYPES))


def _image_address(part: dict[str, Any], media_type: str = "") -> str | None:
    """Sources nest the address or the bytes at any depth, with the media type somewhere on the way."""
    media_type = _media_type(part) or media_type
    if not (media_type or "image/").startswith("image/") or part.get("modality") not in (None, "image"):
        return None
    place = first(part, *_IMAGE_PLACES)
    if isinstance(place, dict):
        return _image_address(place, media_type)
    found = place or first(part, *_IMAGE_BYTES)
    if not found or not isinstance(found, str):
        return None
    if ":" in found[:16] or "." in found:  # Base64 has neither.
        return found
    media_type = media_type or _BASE64_OPENINGS.get(found[:4], "image/png")
    return f"data:{media_type};base64,{found.translate(_URL_SAFE_TO_STANDARD)}"
