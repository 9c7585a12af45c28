"""The HTTP client that the SDKs are given: aiohttp, with one allowlist of what may leave for another's server."""

import urllib.request
from typing import Any

import aiohttp
import httpx2
import yarl

from evh.models.endpoint import Endpoint
from evh.models.failures import FAILURE_HEADERS

CONNECT_TIMEOUT = 10.0
# The SDKs add organisation, project and custom headers from the environment. Those are for the vendor alone.
_HARMLESS_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version"}
_NO_BYTES = httpx2.ByteStream(b"")


class Transport(httpx2.AsyncClient):
    """Posts to one address, from one event loop. It follows no redirect and keeps no cookie."""

    def __init__(self, endpoint: Endpoint, url: str, key: str | None, timeout: float) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._url = yarl.URL(url)
        self._url_for_sdk = httpx2.URL(endpoint.shown)
        self._is_vendor = endpoint.is_vendor
        self._key = key
        secure = self._url.scheme == "https"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context() if secure else True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT),
            proxy=None if endpoint.is_loopback else proxy_for(self._url),
        )

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        """Set headers and body aside for aiohttp: merging and checking them here too is much of a call's work."""
        given = options["headers"]
        headers = {
            name: value
            for name, value in (given if isinstance(given, list) else given.items())
            if (self._is_vendor or name in _HARMLESS_HEADERS) and name != "authorization"
        }
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        aside = {"headers": headers, "data": options["content"]}
        return httpx2.Request(method, self._url_for_sdk, stream=_NO_BYTES, extensions=aside)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        headers, data = request.extensions["headers"], request.extensions["data"]
        try:
            async with self._session.post(self._url, data=data, headers=headers, allow_redirects=False) as response:
                body = await response.read()
        except aiohttp.ConnectionTimeoutError:
            raise httpx2.ConnectTimeout(f"timed out connecting ({CONNECT_TIMEOUT:g} s allowed)") from None
        except TimeoutError:
            raise httpx2.ReadTimeout(f"timed out ({self._session.timeout.total:g} s allowed)") from None
        except aiohttp.ClientError as error:
            raise httpx2.NetworkError(str(error)) from None
        # The body is already decompressed, and the headers matter only after a failure.
        kept = [(name, value) for name, value in response.raw_headers if name.lower() in FAILURE_HEADERS]
        return httpx2.Response(response.status, headers=kept, content=body, request=request)

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()


def proxy_for(url: yarl.URL) -> str | None:
    """The system's proxy for an address. aiohttp's own look-up runs for each call, and also sends .netrc passwords."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
