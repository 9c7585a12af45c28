"""How the terminal and the pages word an agent's run."""

from collections.abc import Mapping
from typing import Any

_STATUS_MEANINGS = {
    "running": "a live process is driving it",
    "open": "a live process has its session open, and no call is in progress",
    "interrupted": "no process is driving it",
    "unfinished": "it has not ended, and whether its process is alive cannot be seen from here",
    "unknown": "a write may or may not have happened",
}
_VERDICT_WORDS = {"would-deny": "would be denied", "would-ask": "would ask"}


def status_meaning(status: str) -> str | None:
    """What a run's status means, if the word alone may not say."""
    return _STATUS_MEANINGS.get(status)


def verdict_words(verdict: str) -> str:
    """A call's verdict, to follow its tool's name."""
    return _VERDICT_WORDS.get(verdict, verdict)


def ruled_words(ruled: Mapping[str, Any]) -> str:
    """What the gate did with a call, as in "refund denied: daily-cap"."""
    words = f"{ruled['tool'] or '(unknown tool)'} {verdict_words(ruled['verdict'])}"
    return f"{words}: {ruled['rule']}" if ruled["rule"] else words


def duration(seconds: float) -> str:
    """A length of time, in the unit that suits it."""
    if seconds < 0.0005:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
