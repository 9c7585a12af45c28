"""The red team and the gate for CI. Each name is loaded on first use, so a check loads only what it runs."""

from typing import TYPE_CHECKING

from evh.lazy import exports

if TYPE_CHECKING:
    from evh.suites.attacking import attack, redteam
    from evh.suites.checking import check
    from evh.suites.incidents import case_from_trace

__all__ = ["attack", "case_from_trace", "check", "redteam"]
__getattr__ = exports(
    __name__, {"attacking": ["attack", "redteam"], "checking": ["check"], "incidents": ["case_from_trace"]}
)
