"""A model that is reached over an API: its calls and their retries."""

import asyncio
import time
from decimal import Decimal
from typing import NamedTuple

import msgspec

from evh.models import pacing
from evh.models.apis.base import EncodedRequest
from evh.models.failures import LONGEST_PAUSE, Failure
from evh.models.interface import ModelUnusable, Reply, Request, Usage
from evh.models.run_limits import RunLimits, run_limits, timed_wait
from evh.models.spec import ModelSpec
from evh.models.wire import Wire
from evh.project.errors import Refused, Stopped

DEFAULT_CONCURRENCY = 512


def open_model(spec: ModelSpec | str, *, concurrency: int = DEFAULT_CONCURRENCY) -> "ApiModel":
    """The model that a spec, or `PROVIDER:MODEL[@BASE_URL]`, names. Nothing is sent, and no key is needed yet.

    Args:
        spec: The model and its settings.
        concurrency: The most requests in flight from each event loop.

    Returns:
        A model that any thread and any event loop may use.

    Raises:
        Refused: If the settings are not valid.

    Example:
        >>> model = open_model("openai:my-model@http://127.0.0.1:8000/v1")
        >>> reply = await model.complete(Request([Message("user", "Hello")]))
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


class Try(NamedTuple):
    """What came of sending a request once."""

    outcome: Reply | Failure
    seconds: float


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
        """Answer one request, retrying temporary errors.

        Within a run, each try also counts against its cost cap, and a rate limit is waited out.

        Args:
            request: The turns, and any tools.

        Returns:
            The reply, with its cost if that is known.

        Raises:
            ModelError: If this call failed. `ModelUnusable` if no call can work until a person acts.
            Refused: For a missing key.
            Stopped: At a run's cost cap.
        """
        reply, _ = await self.complete_timed(request)
        return reply

    async def complete_timed(self, request: Request) -> tuple[Reply, float]:
        """As `complete`, with the seconds of the try that was answered: waiting for a turn is not the model's time."""
        encoded, limits = self.wire.encode(request), run_limits.get()
        try:
            return await self._with_retries(encoded, limits)
        except (ModelUnusable, Stopped) as error:
            may_drop_schema = request.response_schema and isinstance(error, ModelUnusable) and error.bad_request
            if limits and not may_drop_schema:
                limits.pacer.stop(error)
            raise

    async def try_once(self, encoded: EncodedRequest) -> Try:
        """Send a request once. A run on a cluster replaces this, so that a worker sends it."""
        await self.wire.connect()  # Or the first arm of a command would seem slower than the rest.
        start = time.perf_counter()
        outcome = await self.wire.send(encoded)
        return Try(outcome, time.perf_counter() - start)

    async def _with_retries(self, encoded: EncodedRequest, limits: RunLimits | None) -> tuple[Reply, float]:
        tries = retries = 0
        while True:
            outcome, seconds = await (self._try_within(limits, encoded) if limits else self.try_once(encoded))
            tries += 1
            if isinstance(outcome, Reply):
                self._down_until = 0.0
                return outcome, seconds
            if limits and outcome.rate_limited and self.spec.retries:
                self._check_patience(limits, outcome, tries)
                pause = outcome.pause(tries - 1)
            else:
                pause = self._pause_before_retry(outcome, retries)
                retries += 1
            if pause is None:
                raise self.wire.error(outcome, tries)
            await timed_wait(asyncio.sleep(pause))

    async def _try_within(self, limits: RunLimits, encoded: EncodedRequest) -> Try:
        """One try, at the run's pace and on its ledger."""
        spending, pacer = limits
        most = self.wire.max_cost(encoded) if spending.capped else None
        began, refused = await timed_wait(pacer.begin()), False
        try:
            if most is not None:
                await timed_wait(spending.reserve(most))
            cost = None
            try:
                made = await self.try_once(encoded)
                cost = _cost_of(made.outcome)
            finally:
                spending.settle(most, cost)
            refused = isinstance(made.outcome, Failure) and made.outcome.rate_limited and self.spec.retries > 0
            return made
        finally:
            pacer.end(began, refused=refused)

    def _check_patience(self, limits: RunLimits, failure: Failure, tries: int) -> None:
        if (failure.retry_after or 0) > pacing.PATIENCE_SECONDS:
            reason = "Its rate limit will last too long to wait for."
        elif limits.pacer.out_of_patience:
            reason = f"Its rate limit has let no call through for {pacing.PATIENCE_SECONDS:g} s."
        else:
            return
        raise ModelUnusable(f"{self.wire.error(failure, tries)} {reason}")

    def _pause_before_retry(self, failure: Failure, retries_made: int) -> float | None:
        """The seconds to wait, or None to give up."""
        if failure.unreached and time.monotonic() < self._down_until:
            return None
        pause = failure.pause(retries_made) if retries_made < self.spec.retries else None
        if pause is None and failure.unreached:  # The calls that follow need not each wait to learn the same.
            self._down_until = time.monotonic() + LONGEST_PAUSE
        return pause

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


def _cost_of(outcome: Reply | Failure) -> Decimal | None:
    if isinstance(outcome, Reply):
        return outcome.cost
    return None if outcome.billed else Decimal(0)
