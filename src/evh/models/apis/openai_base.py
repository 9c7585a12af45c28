"""What OpenAI's two APIs share: headers, the form of a response schema, and the costs that gateways report."""

import os
from abc import abstractmethod
from decimal import Decimal
from typing import Any

import msgspec

from evh.models.apis.base import Api, Connection
from evh.models.interface import Reply
from evh.project.values import members, parts

TICKS_A_DOLLAR = 10**10
MOST_DOLLARS = 10**6  # A call's cost past this is a server's mistake.
_VENDOR_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
_NOT_STRICT = {
    "allOf",
    "oneOf",
    "not",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "uniqueItems",
}


class OpenAiApi(Api):
    """An API that is spoken over plain HTTP, with OpenAI's headers."""

    path: str

    @abstractmethod
    def read(self, body: bytes) -> Reply:
        """The reply in a successful response. Raises ValueError if it holds no answer."""

    def connect(self) -> Connection:
        from evh.models.apis.http import HttpConnection

        headers = {"accept": "application/json", "content-type": "application/json", "user-agent": "evh"}
        if self.endpoint.is_vendor:
            headers |= _headers_from_environment()
        headers |= self.endpoint.key_header()
        return HttpConnection(self.endpoint, self.path, headers, self.spec.timeout, self.read)


def _headers_from_environment() -> dict[str, str]:
    """Those that OpenAI's SDK would send, apart from a second key."""
    headers = {name: os.environ.get(variable, "").strip() for name, variable in _VENDOR_HEADERS.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        headers[name.strip().lower()] = value.strip()
    return {name: value for name, value in headers.items() if value and name != "authorization"}


def named_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A response schema as both APIs take it. OpenAI enforces only a strict one, and rejects a loose one called so."""
    strict = schema.get("type") == "object" and all(_is_strict(part) for part in parts(schema) if type(part) is dict)
    return {"name": "result", "schema": schema, "strict": strict}


def _is_strict(schema: dict[str, Any]) -> bool:
    if _NOT_STRICT & schema.keys():
        return False
    kind = schema.get("type")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        return True
    properties, required = schema.get("properties", {}), members(schema.get("required", []))
    all_required = isinstance(properties, dict) and all(name in required for name in properties)
    return all_required and schema.get("additionalProperties") is False


def all_output(input_tokens: int | None, output_tokens: int | None, total_tokens: int | None) -> int | None:
    """The output tokens with reasoning, which Gemini and xAI count in the total alone."""
    if not input_tokens or not total_tokens or total_tokens <= input_tokens:
        return output_tokens
    return max(output_tokens or 0, total_tokens - input_tokens)


class BilledUsage(msgspec.Struct):
    """The keys of `usage` in which a server says what it charged."""

    cost: Any = None  # OpenRouter's is a number, and Perplexity's an object
    cost_details: Any = None
    is_byok: bool | None = None
    cost_in_usd_ticks: Any = None  # xAI

    def reported_cost(self) -> Decimal | None:
        """In US dollars, or None if the server does not say."""
        if (ticks := _amount(self.cost_in_usd_ticks, MOST_DOLLARS * TICKS_A_DOLLAR)) is not None:
            return ticks / TICKS_A_DOLLAR
        cost = _amount(self.cost.get("total_cost") if isinstance(self.cost, dict) else self.cost, MOST_DOLLARS)
        if cost is None or not self.is_byok:
            return cost
        # With the user's own key behind the gateway, `cost` is only the gateway's fee.
        details = self.cost_details if isinstance(self.cost_details, dict) else {}
        upstream = _amount(details.get("upstream_inference_cost"), MOST_DOLLARS)
        return None if upstream is None else cost + upstream


def _amount(value: Any, most: int) -> Decimal | None:
    return Decimal(str(value)) if type(value) in (int, float) and 0 <= value <= most else None
