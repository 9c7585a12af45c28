"""Word by word, how one output differs from another."""

import re
from difflib import SequenceMatcher

MOST_WORDS = 1500  # Matching is quadratic, so a longer middle is shown as replaced whole.

_WORDS = re.compile(r"\S+\s*|\s+")


def diff(old: str, new: str) -> list[tuple[str, str]]:
    """Pieces of text, each with the element that marks it: `del`, `ins`, or `span` for what is unchanged."""
    a, b = _WORDS.findall(old), _WORDS.findall(new)
    head = _shared_start(a, b)
    tail = _shared_start(a[head:][::-1], b[head:][::-1])
    before, after, a, b = a[:head], a[len(a) - tail :], a[head : len(a) - tail], b[head : len(b) - tail]
    edits: list[tuple[str, int, int, int, int]] = [("replace", 0, len(a), 0, len(b))]
    if max(len(a), len(b)) <= MOST_WORDS:
        edits = list(SequenceMatcher(None, a, b, autojunk=False).get_opcodes())
    pieces = [("span", before)]
    for kind, i, j, k, m in edits:
        pieces += [("span", a[i:j])] if kind == "equal" else [("del", a[i:j]), ("ins", b[k:m])]
    return [(tag, "".join(words)) for tag, words in (*pieces, ("span", after)) if words]


def _shared_start(a: list[str], b: list[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
