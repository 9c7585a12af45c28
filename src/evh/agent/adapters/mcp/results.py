"""Tool results, between the protocol's form and the journal's."""

import msgspec

from evh.agent.adapters.mcp.pipes import Json


def tool_error(text: str) -> Json:
    """A result that tells the model why its call has no other."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def journal_text(result: Json) -> str:
    """A result as the journal keeps it and values are traced in it: its structured part, or else its text.

    Images and other media are only named.
    """
    text = "\n".join(map(_block_text, result.get("content", ())))
    structured = result.get("structuredContent")
    only_wraps_text = isinstance(structured, dict) and list(structured.values()) == [text]
    if structured is None or only_wraps_text or result.get("isError"):
        return text
    return msgspec.json.encode(structured).decode()


def _block_text(block: Json) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}} | {"uri": str(text)}:
            return text
    return f"[{block.get('type')}]"
