"""One event loop's SDK client, and a single try at a call through it."""

import asyncio
from types import ModuleType

import httpx2

from evh.models.endpoint import Endpoint
from evh.models.failures import Failure, read_failure
from evh.models.interface import Reply
from evh.models.spec import ModelSpec
from evh.models.transport import Transport


class Connection:
    def __init__(self, api: ModuleType, spec: ModelSpec, endpoint: Endpoint, concurrency: int) -> None:
        key = endpoint.key()
        self._api = api
        self._url = endpoint.url_of(api.PATH)
        self._slots = asyncio.Semaphore(concurrency)
        # Given no key, an SDK looks for one. It also retries an exhausted quota, so the retries are ours.
        self._sdk = api.sdk_client(
            spec,
            api_key=key or "none",
            base_url=endpoint.url,
            timeout=spec.timeout,
            max_retries=0,
            http_client=Transport(endpoint, self._url, key, spec.timeout),
        )

    async def attempt(self, body: bytes) -> Reply | Failure:
        try:
            async with self._slots:
                response = await self._sdk.post(
                    self._url, cast_to=httpx2.Response, content=body, options=self._api.OPTIONS
                )
        except Exception as error:
            if isinstance(error.__cause__, httpx2.TransportError):
                slow = isinstance(error.__cause__, httpx2.ReadTimeout)
                return Failure("temporary", str(error.__cause__), unreached=not slow)
            if (response := getattr(error, "response", None)) is None:
                raise
            return read_failure(response.status_code, response.headers, response.text)
        try:
            reply: Reply = self._api.read(response.content)
        except (ValueError, RecursionError) as error:
            failure = read_failure(response.status_code, response.headers, response.text)
            return failure._replace(text=f"a reply that cannot be read ({error}), {failure.text}")
        return reply

    async def close(self) -> None:
        await self._sdk.close()
