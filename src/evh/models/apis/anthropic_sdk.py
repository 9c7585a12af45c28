"""Anthropic's SDK, which supplies a request's headers, on top of evh's own connection."""

from collections.abc import Callable
from typing import Any

import anthropic
import httpx2

from evh.models.apis.base import EncodedRequest
from evh.models.apis.http import HttpConnection
from evh.models.endpoint import Endpoint
from evh.models.failures import Failure
from evh.models.interface import Reply

# The SDK adds custom headers from the environment. Those are for the vendor alone.
_HARMLESS_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version"}
_NO_BYTES = httpx2.ByteStream(b"")


class SdkConnection:
    """One event loop's SDK client."""

    def __init__(
        self, endpoint: Endpoint, path: str, headers: dict[str, str], timeout: float, read: Callable[[bytes], Reply]
    ) -> None:
        self._path = path
        key_header = endpoint.key_header()
        self._sdk = anthropic.AsyncAnthropic(
            api_key=endpoint.key() or "none",  # Given no key, the SDK looks for one.
            base_url=endpoint.url,
            default_headers=headers,
            timeout=timeout,
            max_retries=0,  # It would retry an exhausted quota.
            open_telemetry=False,  # Its own spans would count each call twice, and can be made to hold its text.
            http_client=_Transport(endpoint, HttpConnection(endpoint, path, key_header, timeout, read)),
        )

    async def send(self, encoded: EncodedRequest) -> Reply | Failure:
        """Make exactly one try."""
        response = await self._sdk.post(
            self._path, cast_to=httpx2.Response, content=encoded.body, options={"params": {}}
        )
        outcome: Reply | Failure = response.extensions["outcome"]
        return outcome

    async def close(self) -> None:
        """Close its sockets."""
        await self._sdk.close()


class _Transport(httpx2.AsyncClient):
    """The HTTP client that the SDK is given. It hands back the outcome already read, as for any other API."""

    def __init__(self, endpoint: Endpoint, connection: HttpConnection) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._connection = connection
        self._shown_url = httpx2.URL(endpoint.shown)
        self._is_vendor = endpoint.is_vendor

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        """Set headers and body aside for aiohttp: merging and checking them here too is much of a call's work."""
        given = options["headers"]
        headers = {
            name: value
            for name, value in (given if isinstance(given, list) else given.items())
            if (self._is_vendor or name in _HARMLESS_HEADERS) and name != "authorization"
        }
        aside = {"headers": headers, "body": options["content"]}
        return httpx2.Request(method, self._shown_url, stream=_NO_BYTES, extensions=aside)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        outcome = await self._connection.post(request.extensions["body"], request.extensions["headers"])
        return httpx2.Response(200, content=b"", request=request, extensions={"outcome": outcome})

    async def aclose(self) -> None:
        await self._connection.close()
        await super().aclose()
