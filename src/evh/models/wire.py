"""The way to one model: it encodes a request, bounds its cost, makes exactly one try, and prices the reply."""

import asyncio
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import NamedTuple

import msgspec

from evh.models.apis.base import Api, Connection, EncodedRequest
from evh.models.endpoint import Endpoint
from evh.models.failures import Failure
from evh.models.interface import BYTES_A_TOKEN, ModelError, ModelUnusable, Reply, Request, SchemaRejected, Usage
from evh.models.prices import Pricing, configured_pricing, listed_pricing
from evh.models.spec import ModelSpec
from evh.project.errors import Refused

LONGEST_MESSAGE = 400
# What a server may add to the text that it is sent: a chat template, and instructions on using tools or a schema.
TEMPLATE_TOKENS, TOOL_TOKENS = 100, 1000
USUAL_IMAGE_TOKENS = 1000
MOST_IMAGE_TOKENS = 50_000  # gpt-4o-mini counts up to 48,169, far more than any other.

# A wire that is dropped closes its connections on their loops, later. Until then they must not be collected with it.
_unclosed: set[Connection] = set()


class _OpenConnection(NamedTuple):
    connection: Connection
    slots: asyncio.Semaphore
    closer: AsyncGenerator[None, None]


class Wire:
    """One model at one address. It never retries and never waits. Any thread and any event loop may use it.

    Args:
        spec: The model and its settings.
        concurrency: The most tries in flight from each event loop.
    """

    def __init__(self, spec: ModelSpec, concurrency: int) -> None:
        self.spec = spec
        self.endpoint = Endpoint(spec)
        self.api = _choose_api(spec, self.endpoint)
        self.max_tokens = self.api.max_tokens
        self._concurrency = concurrency
        self._configured_pricing = configured_pricing(spec.price) if spec.price else None
        self._price_settings = {key: value for key, value in spec.params.items() if isinstance(value, str)}
        self._one_hour_cache = b'"1h"' in _json(spec.params)
        self._open: dict[asyncio.AbstractEventLoop, _OpenConnection] = {}

    def encode(self, request: Request) -> EncodedRequest:
        """The request as it will be sent, for any number of tries. Raises `ModelError` if it cannot be."""
        if request.response_schema is None and self.spec.response_schema is not None:
            request = Request(request.messages, request.tools, self.spec.response_schema)
        return EncodedRequest(request, _json(self.api.write(request)))

    async def connect(self) -> None:
        """Get the running loop's client and the price list ready. Loading either holds up every call in flight."""
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            await self._connect(loop)
            self._pricing(self.spec.model)

    async def send(self, encoded: EncodedRequest) -> Reply | Failure:
        """Make exactly one try, and price its reply. Raises `Refused` for a missing key, before anything is sent."""
        loop = asyncio.get_running_loop()
        connection, slots, _ = self._open.get(loop) or await self._connect(loop)
        async with slots:
            outcome = await connection.send(encoded)
        if isinstance(outcome, Reply):
            return self.priced(outcome)
        if outcome.about_schema and encoded.request.response_schema is not None:
            return outcome._replace(kind="schema")
        return outcome

    def error(self, failure: Failure, tries: int) -> ModelError:
        """The exception for a call whose last try ended in this failure, without any secret that it repeats."""
        said = " ".join(self.endpoint.redact(failure.text).split())[:LONGEST_MESSAGE].rstrip(".")
        after = f" after {tries} tries" if tries > 1 else ""
        message = f"{self.spec.model} at {self.endpoint.shown} failed{after}: {said}."
        if failure.kind == "schema":
            hint = "Change response_schema, or remove it and ask for JSON in the prompt."
            return SchemaRejected(f"{message} {hint}", bad_request=True)
        advice = {
            "key": self.endpoint.key_advice(),
            "quota": "The account's quota or credit has run out.",
            "address": "Check the model's name and base_url.",
            "setting": "Check the model's settings.",
        }.get(failure.kind)
        if advice:
            return ModelUnusable(f"{message} {advice}", bad_request=failure.bad_request)
        return ModelError(message, unreached=failure.unreached, bad_request=failure.bad_request)

    def check_key(self) -> None:
        """Raise `Refused` now if the first try would, for want of a key."""
        self.api.check_key()

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs in US dollars, or None if the model has no known price."""
        pricing = self._pricing(self.spec.model)
        return pricing.cost(usage) if pricing else None

    def priced(self, reply: Reply) -> Reply:
        """The reply with its cost: the server's own figure, else by the model and the tier that served it."""
        if reply.cost is not None:
            return msgspec.structs.replace(reply, priced_as="server")
        if reply.usage is None:
            return reply
        model, tier = self.spec.model, reply.service_tier
        pricing = self._pricing(reply.model or model, tier) or self._pricing(model, tier)
        if pricing is None:
            return reply
        return msgspec.structs.replace(reply, cost=pricing.cost(reply.usage), priced_as=pricing.source)

    def max_cost(self, encoded: EncodedRequest) -> Decimal:
        """The most that one try can cost. Raises `Refused` without a price and a cap on output tokens."""
        # A request for a cheaper tier may be served, and billed, at the standard one.
        pricings = [self._pricing(self.spec.model)]
        if "service_tier" in self._price_settings:
            pricings.append(self._pricing(self.spec.model, "default"))
        if pricings[0] is None:
            raise Refused(
                f"A cost cap needs a price, and none is known for {self.spec.model} at {self.endpoint.shown}.",
                "A config file can give one, in dollars per million tokens: price: {input: 0.5, output: 1.5}",
            )
        if self.max_tokens is None:
            raise Refused("A cost cap needs a cap on output tokens.", "Give one in the config: max_tokens: 1000")
        request = encoded.request
        images, image_bytes = _measure_images(request)
        tokens = len(encoded.body) - image_bytes  # No token of text is shorter than a byte.
        tokens += TEMPLATE_TOKENS + images * MOST_IMAGE_TOKENS
        if request.tools or request.response_schema:
            tokens += TOOL_TOKENS
        return max(each.most(tokens, self.max_tokens, one_hour_cache=self._one_hour_cache) for each in pricings if each)

    async def aclose(self) -> None:
        """Close the running loop's connections. So does the end of `asyncio.run`. A later try opens new ones."""
        if opened := self._open.get(asyncio.get_running_loop()):
            await opened.closer.aclose()

    def _pricing(self, model: str, service_tier: str | None = None) -> Pricing | None:
        if self._configured_pricing or self.endpoint.is_loopback:
            return self._configured_pricing
        settings = self._price_settings | ({"service_tier": service_tier} if service_tier else {})
        vendor, _ = self.spec.vendor_and_model
        return listed_pricing(self.endpoint.shown, model.removeprefix(f"{vendor}:"), tuple(settings.items()))

    async def _connect(self, loop: asyncio.AbstractEventLoop) -> _OpenConnection:
        connection = self.api.connect()
        closer = self._close_with(loop, connection)
        self._open[loop] = opened = _OpenConnection(connection, asyncio.Semaphore(1), closer)
        loop.call_soon(_add_slots, opened.slots, 1, self._concurrency)
        await anext(closer)
        return opened

    async def _close_with(self, loop: asyncio.AbstractEventLoop, connection: Connection) -> AsyncGenerator[None, None]:
        """A loop closes its open generators as it ends, which is the last moment at which its sockets can be closed."""
        _unclosed.add(connection)
        try:
            yield
        finally:
            del self._open[loop]
            await connection.close()
            _unclosed.remove(connection)


def _add_slots(slots: asyncio.Semaphore, present: int, wanted: int) -> None:
    """Double them on each turn of the loop, so that the first request leaves before hundreds more are prepared."""
    added = min(present, wanted - present)
    for _ in range(added):
        slots.release()
    if added:
        asyncio.get_running_loop().call_soon(_add_slots, slots, present + added, wanted)


def estimate_tokens(request: Request) -> int:
    """Count a request's input tokens roughly, without a tokenizer.

    Args:
        request: What a model would be asked.

    Returns:
        A token for every four bytes of text, and a thousand for each image.
    """
    images, image_bytes = _measure_images(request)
    return (len(_json(request)) - image_bytes) // BYTES_A_TOKEN + images * USUAL_IMAGE_TOKENS


def _measure_images(request: Request) -> tuple[int, int]:
    """How many images a request has, and how many of its bytes are theirs."""
    sizes = [len(image.url) for message in request.messages for image in message.images]
    return len(sizes), sum(sizes)


def _choose_api(spec: ModelSpec, endpoint: Endpoint) -> Api:
    if spec.provider == "anthropic":
        from evh.models.apis.anthropic_messages import AnthropicMessages

        return AnthropicMessages(spec, endpoint)
    if spec.provider != "openai":
        from evh.models.apis.other_vendors import OtherVendors

        return OtherVendors(spec, endpoint)
    return _choose_openai_api(spec, endpoint)


def _choose_openai_api(spec: ModelSpec, endpoint: Endpoint) -> Api:
    """The one that the config names. Else Responses at OpenAI itself, if it takes the config's settings."""
    from evh.models.apis.chat_completions import ChatCompletions
    from evh.models.apis.responses import FEWEST_OUTPUT_TOKENS, Responses, chat_only_setting

    path = endpoint.shown.rstrip("/")
    chat_only = chat_only_setting(spec)
    if spec.api == "responses" or (spec.api is None and path.endswith(Responses.path)):
        if chat_only:
            raise Refused(f"The Responses API does not take {chat_only}.", "Remove it, or set api: chat")
        return Responses(spec, endpoint)
    tiny_cap = spec.max_tokens is not None and spec.max_tokens < FEWEST_OUTPUT_TOKENS
    wants_chat = spec.api == "chat" or chat_only or tiny_cap or path.endswith(ChatCompletions.path)
    return Responses(spec, endpoint) if endpoint.is_openai and not wants_chat else ChatCompletions(spec, endpoint)


def _json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        raise ModelError("The request holds half of a surrogate pair, which cannot be sent.") from None
