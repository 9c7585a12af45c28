"""One try at a call over HTTP, with aiohttp."""

import urllib.request
from collections.abc import Callable
from ssl import SSLContext

import aiohttp
import yarl

from evh.models.apis.base import EncodedRequest
from evh.models.endpoint import CONNECT_TIMEOUT, Endpoint
from evh.models.failures import REPLY_TOO_LARGE, Failure, read_response, timed_out
from evh.models.interface import Reply
from evh.project.values import MAX_RECORD_BYTES


class HttpConnection:
    """Posts to one address, from one event loop. It follows no redirect and keeps no cookie."""

    def __init__(
        self, endpoint: Endpoint, path: str, headers: dict[str, str], timeout: float, read: Callable[[bytes], Reply]
    ) -> None:
        self._url = yarl.URL(endpoint.url_of(path))
        self._read = read
        self._timeout = timeout
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_system_trust() if self._url.scheme == "https" else True),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT),
            proxy=None if endpoint.is_loopback else proxy_for(self._url),
        )

    async def send(self, encoded: EncodedRequest) -> Reply | Failure:
        """Make exactly one try."""
        return await self.post(encoded.body)

    async def post(self, body: bytes, headers: dict[str, str] | None = None) -> Reply | Failure:
        """The same, with further headers."""
        try:
            async with self._session.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                content = await _read_within_limit(response)
        except aiohttp.ConnectionTimeoutError:
            return Failure("temporary", f"timed out connecting ({CONNECT_TIMEOUT:g} s allowed)", unreached=True)
        except TimeoutError:
            return timed_out(self._timeout)
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            return Failure("temporary", str(error), unreached=True)
        except aiohttp.ClientError as error:
            return Failure("temporary", str(error), unreached=True, billed=True)
        if content is None:
            return REPLY_TOO_LARGE
        return read_response(response.status, response.headers, content, self._read)

    async def close(self) -> None:
        """Close its sockets."""
        await self._session.close()


async def _read_within_limit(response: aiohttp.ClientResponse) -> bytes | None:
    """The body, or None as soon as it passes the size of a record."""
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_RECORD_BYTES:
            response.close()
            return None
    return b"".join(chunks)


def _system_trust() -> SSLContext:
    """The certificates that the operating system trusts, which on macOS and Windows are not in a file."""
    import httpx2

    return httpx2.create_ssl_context()


def proxy_for(url: yarl.URL) -> str | None:
    """The system's proxy for an address. aiohttp's own look-up runs for each call, and also sends .netrc passwords."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
