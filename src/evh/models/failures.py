"""What a failed call means: wait and try again, give up on this call, or give up on the model."""

import random
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from evh.models.interface import Reply, ToolCall
from evh.project.retry_after import retry_after
from evh.project.values import TOO_LARGE, as_text, first, members, parse_json

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0
LONGEST_RETRY_AFTER = 120.0
LONGEST_BODY = 100_000  # of an error, as much as is searched and quoted
FAILED_ENDINGS = ("error", "abort", "aborted", "insufficient_system_resource")  # as a `finish_reason`

Kind = Literal["temporary", "failed", "refused", "key", "quota", "address", "setting", "schema"]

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
# The status that an error stands for when it arrives inside a 200.
_STATUS_BY_CODE = {
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "overloaded_error": 529,
}
_STATUSES_AFTER_WORK = {408, 500, 502, 504, 520, 524}  # The model may have answered a gateway that had given up.
_BAD_REQUEST_STATUSES = {400, 415, 422, 501}
_NAMES_SCHEMA = re.compile(
    r"response[_ ]?(format|(json)?_?schema|mime)|json[_ ](schema|mode)|output_?config|output[_ ]format|text\.format"
    r"|(structured|native)[_ ]?output",
    re.IGNORECASE,
)


class Failure(NamedTuple):
    """One try that gave no reply.

    Args:
        kind: `temporary` is worth another try, and `failed` ends this call. The rest need a person.
        text: What happened. It may repeat a secret.
        retry_after: The seconds that the server asked to be left alone.
        unreached: Whether the connection failed, so that the server may be gone.
        rate_limited: Whether the server asked for fewer calls.
        billed: Whether the vendor may charge for the try. False only if it was never sent, or was turned away.
        about_schema: Whether the server rejected the request for its structured output.
        bad_request: Whether the server could not take the request as it was written, whatever reason it gave.
    """

    kind: Kind
    text: str
    retry_after: float | None = None
    unreached: bool = False
    rate_limited: bool = False
    billed: bool = False
    about_schema: bool = False
    bad_request: bool = False

    def pause(self, retries_made: int) -> float | None:
        """The seconds to wait before the next try, or None if there should be none."""
        if self.kind != "temporary":
            return None
        if self.retry_after is not None:
            return self.retry_after * random.uniform(1, 1.1)  # Calls refused together should not return together.
        return min(FIRST_PAUSE * 2.0 ** min(retries_made, 16), LONGEST_PAUSE) * random.uniform(0.75, 1)


REPLY_TOO_LARGE = Failure("failed", f"a reply that cannot be kept: {TOO_LARGE}", billed=True)


def timed_out(seconds: float) -> Failure:
    """A try that was sent and not answered in time."""
    return Failure("temporary", f"timed out ({seconds:g} s allowed)", billed=True)


def names_schema(message: str) -> bool:
    """Whether an error's message is about structured output."""
    return _NAMES_SCHEMA.search(message) is not None


class ErrorInReply(ValueError):
    """A reply that began well holds an error, whose JSON is this exception's text."""


def read_response(
    status: int, headers: Mapping[str, str], body: bytes, read: Callable[[bytes], Reply]
) -> Reply | Failure:
    """What a response comes to, given the function that reads its API's answers."""
    if not 200 <= status < 300:
        return read_error(status, headers, body.decode(errors="replace"))
    try:
        return read(body)
    except ErrorInReply as error:
        return read_failure(status, headers, str(error))._replace(billed=True)
    except (ValueError, RecursionError) as error:
        failure = read_failure(status, headers, body.decode(errors="replace"))
        return failure._replace(text=f"a reply that cannot be read ({error}), {failure.text}")


def read_error(status: int, headers: Mapping[str, str], body: str) -> Reply | Failure:
    """What an error response comes to. Some are the model's doing, and so are answers."""
    error = _error_object(parse_json(body))
    if error.get("code") in ("tool_use_failed", "json_validate_failed", "output_parse_failed"):
        return _rejected_generation(as_text(error.get("failed_generation")))
    failure = read_failure(status, headers, body)
    return Reply(status="refused") if failure.kind == "refused" else failure


def read_failure(status: int, headers: Mapping[str, str], body: str) -> Failure:
    """The meaning of a response that holds no answer."""
    if 300 <= status < 400:
        return Failure("address", f"HTTP {status}: a redirect to {headers.get('location')}, which evh does not follow")
    document = parse_json(body)
    error = _error_object(document)
    message = (as_text(error.get("message") or error.get("detail")) or body)[:LONGEST_BODY]
    text = f"HTTP {status}: {message}" if message.strip() else f"HTTP {status}"
    began_answering = isinstance(document, dict) and bool(first(document, "choices", "output"))
    if status < 300:
        status = _inner_status(document, error) or status
    wait = retry_after(headers)
    if wait is None:
        wait = _retry_delay(error)
    budget_in_flight = status == 402 and wait is not None  # OpenRouter's, which frees as calls end
    kind = None if budget_in_flight else _lasting_kind(status, error, message)
    rate_limited = status == 429 or budget_in_flight
    billed = began_answering or status < 300 or status in _STATUSES_AFTER_WORK
    about_schema = status in (400, 404, 422, 501) and names_schema(f"{error.get('param')} {message}")
    bad_request = status in _BAD_REQUEST_STATUSES and kind in (None, "setting") and not began_answering
    failure = Failure(kind or "failed", text, billed=billed, about_schema=about_schema, bad_request=bad_request)
    if kind or not _is_temporary(status, headers, rate_limited):
        return failure
    if wait is not None and wait > LONGEST_RETRY_AFTER:
        return Failure(
            "failed", f"a request to wait {wait:,.0f} s, {text}", wait, rate_limited=rate_limited, billed=billed
        )
    return failure._replace(kind="temporary", retry_after=wait, rate_limited=rate_limited)


def _is_temporary(status: int, headers: Mapping[str, str], rate_limited: bool) -> bool:
    told = headers.get("x-should-retry")
    if told in ("true", "false"):
        return told == "true"
    return rate_limited or status in (408, 409) or status >= 500


def _first_choice(document: Any) -> dict[str, Any]:
    choices = members(document.get("choices")) if isinstance(document, dict) else []
    return choices[0] if choices and isinstance(choices[0], dict) else {}


def _error_object(document: Any) -> dict[str, Any]:
    if isinstance(document, list) and document:
        document = document[0]
    if isinstance(document, dict):
        document = document.get("error") or _first_choice(document).get("error") or document
    return document if isinstance(document, dict) else {"message": document}


def _inner_status(document: Any, error: dict[str, Any]) -> int | None:
    """A gateway may pass an error on inside a 200, and a server that gives up part-way has already sent one."""
    code = error.get("code")
    if type(code) is int:
        return code if 400 <= code < 600 else None
    for name in (code, error.get("type")):
        if isinstance(name, str) and name in _STATUS_BY_CODE:
            return _STATUS_BY_CODE[name]
    return 500 if _first_choice(document).get("finish_reason") in FAILED_ENDINGS else None


def _retry_delay(error: dict[str, Any]) -> float | None:
    """The wait that Google's APIs ask for in an error's details, as "37s"."""
    for detail in members(error.get("details")):
        delay = as_text(detail.get("retryDelay")) if isinstance(detail, dict) else ""
        if re.fullmatch(r"\d{1,9}(\.\d+)?s", delay):
            return float(delay[:-1])
    return None


def _rejected_generation(generation: str) -> Reply:
    """Groq checks what the model wrote. A call that can be read is passed on, so that an agent can be told why not."""
    call = parse_json(generation)
    if not isinstance(call, dict) or not isinstance(call.get("name"), str) or "arguments" not in call:
        return Reply(generation, status="empty", malformed=True)
    return Reply(tool_calls=(ToolCall("call_0", call["name"], as_text(call["arguments"])),), malformed=True)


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
    if status == 429 and message.startswith("Request too large"):  # for a whole minute's allowance, so no wait helps
        return "failed"
    if status == 403 and "input was flagged" in message:  # a gateway's moderation of this one prompt
        return "refused"
    return _BY_STATUS.get(status)
