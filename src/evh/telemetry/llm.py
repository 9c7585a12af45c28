"""A model whose calls are traced, and charged to the run that makes them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from opentelemetry.trace import SpanKind

from evh.models.interface import Message, Model, Reply, Request, Usage
from evh.telemetry import names
from evh.telemetry.tracing import Telemetry

FINISH_REASONS = {"ok": "stop", "empty": "stop", "cut_off": "length", "refused": "content_filter"}

MaskArguments = Callable[[str, str], str]  # from a tool's name and a call's arguments, those that a span may carry


class _Payer(NamedTuple):
    tenant: str | None = None
    agent: str | None = None
    mask_arguments: MaskArguments | None = None


_NO_PAYER = _Payer()
_payer: ContextVar[_Payer] = ContextVar("payer", default=_NO_PAYER)


@contextmanager
def charged_to(tenant: str, agent: str, mask_arguments: MaskArguments | None = None) -> Iterator[None]:
    """Count the model calls made within the block as this tenant's and this agent's, and mask their tool calls."""
    outer, payer = _payer.get(), _Payer(tenant, agent, mask_arguments)
    _payer.set(payer)
    try:
        yield
    finally:
        if _payer.get() is payer:  # Not `reset`: a web framework may end the block on another thread.
            _payer.set(outer)


class InstrumentedLLM:
    """A model whose calls each get a span, and count towards the usage of the run that makes them.

    An agent wraps its own model in this. Wrap others, such as one that a tool calls, yourself.

    Such a model's usage goes to `telemetry.spend` and the metrics, but does not count towards the run's limits.

    Args:
        model: The model to call.
        telemetry: Where the spans and the usage go. By default, to the application's providers.

    Example:
        >>> summariser = InstrumentedLLM(open_model("openai:gpt-5-mini"), telemetry)
    """

    def __init__(self, model: Model, telemetry: Telemetry | None = None) -> None:
        self.model = model
        self.telemetry = telemetry or Telemetry()
        self.name = model.name
        self.provider = model.provider

    def price(self, usage: Usage) -> Decimal | None:
        """The wrapped model's price for that usage."""
        return self.model.price(usage)

    async def complete(self, request: Request) -> Reply:
        """The wrapped model's reply, priced. Raises what that model raises."""
        if not self.telemetry.is_tracing:
            return await self._complete(request)
        tenant, agent, mask = _payer.get()
        attributes = {
            names.OPERATION: names.CHAT,
            names.PROVIDER: self.provider,
            names.REQUEST_MODEL: self.name,
            names.TENANT: tenant,
            names.AGENT: agent,
        }
        with self.telemetry.span(f"{names.CHAT} {self.name}", attributes, kind=SpanKind.CLIENT) as span:
            reply = await self._complete(request)
            if span.is_recording():
                self.telemetry.describe(span, _facts(reply), lambda: _content(request, reply, mask))
            return reply

    async def _complete(self, request: Request) -> Reply:
        reply = await self.model.complete(request)
        if reply.cost is None and reply.usage:
            reply = msgspec.structs.replace(reply, cost=self.model.price(reply.usage))
        payer = _payer.get()
        self.telemetry.record_usage(payer.tenant, payer.agent, self.provider, self.name, reply)
        return reply


def _facts(reply: Reply) -> dict[str, Any]:
    reason = "tool_calls" if reply.tool_calls and reply.status == "ok" else FINISH_REASONS[reply.status]
    facts: dict[str, Any] = {names.RESPONSE_MODEL: reply.model, names.FINISH_REASONS: (reason,)}
    if usage := reply.usage:
        facts |= {names.INPUT_TOKENS: usage.input_tokens, names.OUTPUT_TOKENS: usage.output_tokens}
        facts[names.CACHE_READ_TOKENS] = usage.cache_read_tokens or None
        facts[names.CACHE_WRITE_TOKENS] = usage.cache_write_tokens or None
    if reply.cost is not None:
        facts[names.COST] = float(reply.cost)
    return facts


def _content(request: Request, reply: Reply, mask: MaskArguments | None) -> dict[str, Any]:
    return {
        names.INPUT_MESSAGES: [_message(each, mask) for each in request.messages],
        names.OUTPUT_MESSAGES: [_message(reply.as_message(), mask)],
    }


def _message(message: Message, mask: MaskArguments | None) -> dict[str, Any]:
    """Its text and calls alone: images and a model's opaque state never reach a span."""
    if message.role == "tool":
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": message.content}]
    else:
        parts = [{"type": "text", "content": message.content}] if message.content else []
    for call in message.tool_calls:
        arguments = mask(call.name, call.arguments) if mask else call.arguments
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    return {"role": message.role, "parts": parts}
