"""A model that is reached over an API: its calls and their retries."""

import asyncio
import time
from decimal import Decimal

import msgspec

from evh.models.failures import LONGEST_PAUSE, Failure
from evh.models.interface import Reply, Request, Usage
from evh.models.spec import ModelSpec
from evh.models.wire import Wire
from evh.project.errors import Refused

DEFAULT_CONCURRENCY = 512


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


class ApiModel:
    """A `Model` that can also bound a call's cost. Any thread and any event loop may use it."""

    def __init__(self, spec: ModelSpec, concurrency: int) -> None:
        self.spec = spec
        self.name: str = spec.model
        self.provider: str = spec.provider
        self.wire = Wire(spec, concurrency)
        self.endpoint = self.wire.endpoint
        self.max_tokens = self.wire.max_tokens
        self._down_until = 0.0

    async def complete(self, request: Request) -> Reply:
        """Answer one request, retrying temporary errors. Raises `ModelError`, or `Refused` for a missing key."""
        encoded = self.wire.encode(request)
        retries = 0
        while isinstance(outcome := await self.wire.send(encoded), Failure):
            down = outcome.unreached and time.monotonic() < self._down_until
            if down or retries == self.spec.retries or (pause := outcome.pause(retries)) is None:
                if outcome.unreached and not down:  # The calls that follow need not each wait to learn the same.
                    self._down_until = time.monotonic() + LONGEST_PAUSE
                raise self.wire.error(outcome, retries + 1)
            await asyncio.sleep(pause)
            retries += 1
        self._down_until = 0.0
        return outcome

    def check_key(self) -> None:
        """Refuse now, before any work is begun, if the first call would be refused for want of a key."""
        self.wire.check_key()

    def price(self, usage: Usage) -> Decimal | None:
        """What that usage costs in US dollars, or None if the model has no known price."""
        return self.wire.price(usage)

    def max_cost(self, request: Request) -> Decimal:
        """The most that an answer to this request can cost. Refuses without a price and a cap on output tokens."""
        return self.wire.max_cost(self.wire.encode(request))

    async def aclose(self) -> None:
        """Close the running loop's connections. So does the end of `asyncio.run`. A later call opens new ones."""
        await self.wire.aclose()
