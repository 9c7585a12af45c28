"""Which runs a listing shows. The terminal, Python, the pages and MCP all ask with a `TraceFilter`."""

import re
import time
from datetime import UTC, datetime
from math import inf
from typing import get_args

import msgspec

from evh.agent.journal.calls_and_runs import CallVerdict, Ruled, RunStatus
from evh.project.errors import Refused, unknown

STATUSES: tuple[str, ...] = get_args(RunStatus)
VERDICTS: tuple[str, ...] = get_args(CallVerdict)

_AGO = re.compile(r"(\d{1,6}) ?([mhdw])")
_SECONDS_IN = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class TraceFilter(msgspec.Struct, frozen=True, kw_only=True):
    """What a run must match, as `traces` describes it. `verdict`, `rule` and `tool` must hold of the same call."""

    tenant: str | None = None
    agent: str | None = None
    status: str | None = None
    verdict: str | None = None
    rule: str | None = None
    tool: str | None = None
    since: datetime | str | None = None
    until: datetime | str | None = None
    search: str | None = None

    def fault(self) -> Refused | None:
        """The refusal for a status, verdict or time that there cannot be, if it has one."""
        if self.status is not None and self.status not in STATUSES:
            return unknown("status", self.status, STATUSES)
        if self.verdict is not None and self.verdict not in VERDICTS:
            return unknown("verdict", self.verdict, VERDICTS)
        for when in (self.since, self.until):
            try:
                _seconds(when, 0)
            except ValueError:
                hint = "Write it as 2026-03-01 or 2026-03-01T09:30 (UTC), or as a time ago: 30m, 24h, 7d."
                return Refused(f"{when!r} is not a time.", hint)
        return None

    def window(self) -> tuple[float, float]:
        """`since` and `until`, in seconds since 1970."""
        return _seconds(self.since, -inf), _seconds(self.until, inf)

    def is_about_calls(self) -> bool:
        """Whether a run passes only if one of its calls does."""
        return (self.verdict, self.rule, self.tool) != (None, None, None)

    def passes(self, call: Ruled) -> bool:
        """Whether a call has the verdict, rule and tool that are asked for."""
        return (
            self.verdict in (None, call.verdict) and self.rule in (None, call.rule) and self.tool in (None, call.tool)
        )


def _seconds(when: datetime | str | None, otherwise: float) -> float:
    if when is None:
        return otherwise
    if isinstance(when, str):
        if ago := _AGO.fullmatch(when.strip()):
            return time.time() - int(ago[1]) * _SECONDS_IN[ago[2]]
        when = datetime.fromisoformat(when.strip())
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
