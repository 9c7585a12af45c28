"""The red team and the gate for CI. Each name is loaded on first use, so a check loads only what it runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evh.suites.attacking import attack, redteam
    from evh.suites.checking import check
    from evh.suites.incidents import case_from_trace

__all__ = ["attack", "case_from_trace", "check", "redteam"]

_HOMES = {"attack": "attacking", "redteam": "attacking", "check": "checking", "case_from_trace": "incidents"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
