"""A model that is reached over an API: its calls, their retries and their cost."""

import asyncio
import time
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import TYPE_CHECKING

import msgspec

from evh.models import anthropic_api, openai_api
from evh.models.endpoint import Endpoint
from evh.models.failures import LONGEST_PAUSE, Failure
from evh.models.interface import BYTES_A_TOKEN, ModelError, ModelUnusable, Reply, Request, Usage
from evh.models.prices import Pricing, configured_pricing, listed_pricing
from evh.models.spec import ModelSpec
from evh.project.errors import Refused

if TYPE_CHECKING:
    from evh.models.connection import Connection

DEFAULT_CONCURRENCY = 512
LONGEST_MESSAGE = 400
# What a server may add to the text that it is sent: a chat template, and instructions on using tools.
TEMPLATE_TOKENS, TOOL_TOKENS = 100, 1000

# A model that is dropped closes its connections on their loops, later. Until then they must not be collected with it.
_unclosed: "set[Connection]" = set()


def open_model(spec: ModelSpec | str, *, concurrency: int = DEFAULT_CONCURRENCY) -> "ApiModel":
    """The model that a spec, or `PROVIDER:MODEL[@BASE_URL]`, names. Nothing is sent, and no key is needed yet.

    At most `concurrency` requests are in flight from each event loop.
    """
    if concurrency < 1:
        raise Refused(f"The concurrency must be at least 1, not {concurrency}.")
    if isinstance(spec, str):
        return ApiModel(ModelSpec.parse(spec), concurrency)
    try:  # A struct built in code has not had its types checked.
        msgspec.convert(msgspec.to_builtins(spec), ModelSpec)
    except (msgspec.ValidationError, TypeError) as error:
        raise Refused(f"The model's settings are not valid: {error}") from None
    return ApiModel(spec, concurrency)


def estimate_tokens(request: Request) -> int:
    """A rough count of a request's input tokens."""
    return len(_encode(request)) // BYTES_A_TOKEN


class ApiModel:
    """A `Model` that can also bound a call's cost. Any thread and any event loop may use it."""

    def __init__(self, spec: ModelSpec, concurrency: int) -> None:
        self.spec = spec
        self.name: str = spec.model
        self.provider: str = spec.provider
        self.endpoint = Endpoint(spec)
        self._api = openai_api if spec.provider == "openai" else anthropic_api
        self.max_tokens: int | None = self._api.output_cap(spec)
        given = {"model": spec.model, "temperature": spec.temperature, "top_p": spec.top_p}
        given |= self._api.settings(spec, self.endpoint)
        self._settings = {key: value for key, value in given.items() if value is not None} | spec.params
        self._own_tariff = configured_pricing(spec.price) if spec.price else None
        self._choices = tuple((key, value) for key, value in spec.params.items() if isinstance(value, str))
        self._concurrency, self._down_until = concurrency, 0.0
        self._open: dict[asyncio.AbstractEventLoop, tuple[Connection, AsyncGenerator[None, None]]] = {}

    async def complete(self, request: Request) -> Reply:
        """Answer one request, retrying temporary errors. Raises `ModelError`, or `Refused` for a missing key."""
        body = self._body(request)
        retries = 0
        while isinstance(outcome := await (await self._connection()).attempt(body), Failure):
            if outcome.kind == "refused":
                return Reply(status="refused")
            down = outcome.unreached and time.monotonic() < self._down_until
            if down or retries == self.spec.retries or (pause := outcome.pause(retries)) is None:
                if outcome.unreached and not down:  # The calls that follow need not each wait to learn the same.
                    self._down_until = time.monotonic() + LONGEST_PAUSE
                raise self._error(outcome, retries)
            await asyncio.sleep(pause)
            retries += 1
        self._down_until = 0.0
        return self._priced(outcome)

    def check_key(self) -> None:
        """Refuse now, before any work is begun, if the first call would be refused for want of a key."""
        self.endpoint.key()

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs in US dollars, or None if the model has no known price."""
        return tariff.cost(usage) if (tariff := self._tariff(self.name)) else None

    def max_cost(self, request: Request) -> Decimal:
        """The most that an answer to this request can cost. Refuses without a price and a cap on output tokens."""
        if not (tariff := self._tariff(self.name)):
            raise Refused(
                f"A cost cap needs a price, and none is known for {self.name} at {self.endpoint.shown}.",
                "Give one in the config, in dollars per million tokens: price: {input: 0.5, output: 1.5}",
            )
        if self.max_tokens is None:
            raise Refused("A cost cap needs a cap on output tokens.", "Give one in the config: max_tokens: 1000")
        added = TEMPLATE_TOKENS + (TOOL_TOKENS if request.tools else 0)
        return tariff.most(len(self._body(request)) + added, self.max_tokens)  # No token is shorter than a byte.

    async def aclose(self) -> None:
        """Close the running loop's connections. So does the end of `asyncio.run`. A later call opens new ones."""
        if held := self._open.get(asyncio.get_running_loop()):
            await held[1].aclose()

    def _priced(self, reply: Reply) -> Reply:
        if reply.usage and (tariff := self._tariff(reply.model or self.name) or self._tariff(self.name)):
            return msgspec.structs.replace(reply, cost=tariff.cost(reply.usage), priced_as=tariff.source)
        return reply

    def _tariff(self, name: str) -> Pricing | None:
        if self._own_tariff or self.endpoint.is_loopback:
            return self._own_tariff
        return listed_pricing(self.endpoint.shown, name, self._choices)

    def _body(self, request: Request) -> bytes:
        return _encode(self._settings | self._api.write(request))

    async def _connection(self) -> "Connection":
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            from evh.models.connection import Connection

            connection = Connection(self._api, self.spec, self.endpoint, self._concurrency)
            closer = self._close_with(loop, connection)
            self._open[loop] = connection, closer
            await anext(closer)
        return self._open[loop][0]

    async def _close_with(
        self, loop: asyncio.AbstractEventLoop, connection: "Connection"
    ) -> AsyncGenerator[None, None]:
        """A loop closes its open generators as it ends, which is the last moment at which its sockets can be closed."""
        _unclosed.add(connection)
        try:
            yield
        finally:
            del self._open[loop]
            await connection.close()
            _unclosed.remove(connection)

    def _error(self, failure: Failure, retries: int) -> ModelError:
        said = " ".join(self.endpoint.redact(failure.text).split())[:LONGEST_MESSAGE].rstrip(".")
        tries = f" after {retries + 1} tries" if retries else ""
        message = f"{self.name} at {self.endpoint.shown} failed{tries}: {said}."
        advice = {
            "key": self.endpoint.key_advice(),
            "quota": "The account's quota or credit has run out.",
            "address": "Check the model's name and base_url.",
            "setting": "Check the model's settings.",
        }.get(failure.kind)
        return ModelUnusable(f"{message} {advice}") if advice else ModelError(message, unreached=failure.unreached)


def _encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        raise ModelError("The request holds half of a surrogate pair, which cannot be sent.") from None
