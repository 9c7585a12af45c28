"""What a failed call means: wait and try again, give up on this call, or give up on the model."""

import random
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from evh.project.retry_after import retry_after
from evh.project.values import as_text, parse_json

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0
LONGEST_RETRY_AFTER = 120.0
FAILURE_HEADERS = {b"date", b"location", b"retry-after", b"retry-after-ms", b"x-should-retry"}

Kind = Literal["temporary", "failed", "refused", "key", "quota", "address", "setting"]

_BY_STATUS: dict[int, Kind] = {401: "key", 402: "quota", 403: "key", 404: "address", 405: "address"}
_BY_CODE: dict[str, Kind] = {
    "invalid_api_key": "key",
    "authentication_error": "key",
    "insufficient_quota": "quota",
    "billing_error": "quota",
    "credit_balance_exhausted": "quota",
    "organization_spend_limit_exceeded": "quota",
    "project_spend_limit_exceeded": "quota",
    "organization_usage_limit_exceeded": "quota",
    "enforced_spend_limit_reached": "quota",
    "contract_spend_limit_reached": "quota",
    "linked_organization_spend_limit_reached": "quota",
    "model_not_found": "address",
    "unsupported_parameter": "setting",
    "unsupported_value": "setting",
    "unknown_parameter": "setting",
    "content_filter": "refused",
    "content_policy_violation": "refused",
}
# A 400 that has no code of its own is told apart only by how its message opens.
_BY_WORDING: dict[str, Kind] = {
    r"your credit balance is too low|you have reached your specified .*limit": "quota",
    r"api key not valid|incorrect api key": "key",
    r"invalid model|unknown model|server is pinned to|\S+ is not a valid model": "address",
}


class Failure(NamedTuple):
    kind: Kind
    text: str  # may repeat a secret
    retry_after: float | None = None
    unreached: bool = False

    def pause(self, retries_made: int) -> float | None:
        """The seconds to wait before the next try, or None if there should be none."""
        if self.kind != "temporary":
            return None
        if self.retry_after is not None:
            return self.retry_after * random.uniform(1, 1.1)  # Calls refused together should not return together.
        return min(FIRST_PAUSE * 2.0 ** min(retries_made, 16), LONGEST_PAUSE) * random.uniform(0.75, 1)


def read_failure(status: int, headers: Mapping[str, str], body: str) -> Failure:
    """The meaning of a response that holds no answer."""
    if 300 <= status < 400:
        return Failure("address", f"HTTP {status}: a redirect to {headers.get('location')}, which evh does not follow")
    error = _error_object(body)
    message = as_text(error.get("message") or error.get("detail")) or body
    if status < 300 and isinstance(error.get("code"), int):  # A gateway may pass an error on inside a 200.
        status = error["code"]
    text = f"HTTP {status}: {message}" if message.strip() else f"HTTP {status}"
    if kind := _lasting_kind(status, error, message):
        return Failure(kind, text)
    told = headers.get("x-should-retry")
    if told == "false" or not (told == "true" or status in (408, 409, 429) or status >= 500):
        return Failure("failed", text)
    wait = retry_after(headers)
    if wait is not None and wait > LONGEST_RETRY_AFTER:
        return Failure("failed", f"a request to wait {wait:,.0f} s, {text}")
    return Failure("temporary", text, wait)


def _error_object(body: str) -> dict[str, Any]:
    value = parse_json(body)
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("error") or value
    return value if isinstance(value, dict) else {"message": value}


def _lasting_kind(status: int, error: dict[str, Any], message: str) -> Kind | None:
    details = error.get("details")
    for code in (
        details.get("error_code") if isinstance(details, dict) else None,
        error.get("code"),
        error.get("type"),
    ):
        if isinstance(code, str) and code in _BY_CODE:
            return _BY_CODE[code]
    if status == 400:
        return next((kind for words, kind in _BY_WORDING.items() if re.match(words, message, re.IGNORECASE)), None)
    if status == 403 and "input was flagged" in message:  # a gateway's moderation of this one prompt
        return "refused"
    return _BY_STATUS.get(status)
