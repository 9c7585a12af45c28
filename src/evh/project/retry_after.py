"""How long a server asks its client to wait."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from math import inf


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds, or None if it does not say."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) * unit) < inf:
                return seconds
    date = _date(headers.get("retry-after", ""))
    return seconds_until(date.timestamp(), headers) if date else None


def seconds_until(time: float, headers: Mapping[str, str]) -> float:
    """On the server's clock, since ours may be off."""
    return max(0.0, time - (_date(headers.get("date", "")) or datetime.now(UTC)).timestamp())


def _date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(text)
        return date if date.tzinfo else date.replace(tzinfo=UTC)
    return None
