"""Ids are stored percent-encoded, so that they could name a file, and shown as their source wrote them."""

import re
from typing import Any
from urllib.parse import unquote

from evh.project.hashing import hash_value

ID_BYTES = 255
_HASH_DIGITS = 32
# What no file system minds. The percent sign is left out, so that encoding can be undone.
_UNSAFE = re.compile(r"[^\w.~+=@,:-]+|\A\.")
_PLAIN = bytes(byte for byte in range(128) if not _UNSAFE.search(f"a{byte:c}"))


def safe_id(text: str) -> str:
    """Percent-encode what could not stand in a file's name.

    Args:
        text: An id as the source has it.

    Returns:
        An id for a record, from which `urllib.parse.unquote` gives the text back. Only one too long to name a file
        cannot be given back: its end is replaced by its hash.

    Example:
        >>> safe_id("shop/17")
        'shop%2F17'
    """
    safe = _UNSAFE.sub(_percent_encoded, text)
    if len(safe.encode()) <= ID_BYTES:
        return safe
    start = safe.encode()[: ID_BYTES - _HASH_DIGITS - 1].decode(errors="ignore")
    return f"{start}~{hash_value(text)[:_HASH_DIGITS]}"


def _percent_encoded(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode())


def are_safe(ids: list[Any]) -> bool:
    """A quick test of many ids at once. True means that each is a text, not empty, which `safe_id` leaves alone."""
    try:
        plain = not "".join(ids).encode().translate(None, _PLAIN)
    except TypeError:
        return False
    # The empty text, and one that starts with a dot, sort before the slash.
    return plain and min(ids, default="/") >= "/" and max(map(len, ids), default=0) <= ID_BYTES


def written_id(item_id: str) -> str:
    """A stored id as its source wrote it, such as a/b."""
    if "%" not in item_id:
        return item_id
    written = unquote(item_id)
    return written if safe_id(written) == item_id else item_id
