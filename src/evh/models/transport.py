"""The HTTP client that the SDKs are given: aiohttp, with one allowlist of what may leave for another's server."""

import urllib.request
from typing import Any

import aiohttp
import httpx2
import yarl

from evh.models.endpoint import Endpoint

CONNECT_TIMEOUT = 10.0
# The SDKs add organisation, project and custom headers from the environment. Those are for the vendor alone.
_HARMLESS_HEADERS = {"accept", "content-type", "user-agent", "anthropic-version"}


class Transport(httpx2.AsyncClient):
    """Posts to one address, from one event loop. It follows no redirect and keeps no cookie."""

    def __init__(self, endpoint: Endpoint, url: str, key: str | None, timeout: float) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._url = yarl.URL(url)
        self._is_vendor = endpoint.is_vendor
        self._key = key
        secure = self._url.scheme == "https"
        direct = endpoint.is_loopback or urllib.request.proxy_bypass(endpoint.host)
        proxies = {} if direct else urllib.request.getproxies()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context() if secure else True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT),
            proxy=proxies.get(self._url.scheme) or proxies.get("all"),
        )

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        headers = {
            name: value
            for name, value in request.headers.items()
            if name != "authorization" and (self._is_vendor or name in _HARMLESS_HEADERS)
        }
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        try:
            async with self._session.post(
                self._url, data=request.content, headers=headers, allow_redirects=False
            ) as response:
                body = await response.read()
        except TimeoutError:
            raise httpx2.ReadTimeout("timed out") from None
        except aiohttp.ClientError as error:
            raise httpx2.NetworkError(str(error)) from None
        kept = [(n, v) for n, v in response.raw_headers if n.lower() != b"content-encoding"]
        return httpx2.Response(response.status, headers=kept, content=body, request=request)

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()
