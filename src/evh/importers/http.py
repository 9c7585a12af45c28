"""Reading a JSON service: retries, waits, and a key that goes to its own origin and into no message."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import sleep
from typing import Any, Self, TypeVar

import httpx2
import msgspec

from evh.project.errors import Refused
from evh.project.progress import note
from evh.project.retry_after import retry_after

T = TypeVar("T")

RETRIES = 5
LONGEST_WAIT = 3700  # GitHub's limits are by the hour
_FINAL_STATUSES = {401, 403, 404, 410}


class Rejected(Refused):
    """The service answered with an error."""

    status = 0


@dataclass
class PageSize:
    """How many rows to ask for. It halves when a page fails, which may be for its size, and grows back."""

    most: int
    halvings: int = 0
    successes: int = 0

    @property
    def rows(self) -> int:
        """The size to ask for now."""
        return self.most >> self.halvings

    def shrink(self) -> bool:
        """Halve it after a failure. False if it is one row already."""
        if self.rows == 1:
            return False
        self.halvings, self.successes = self.halvings + 1, 0
        return True

    def succeed(self) -> None:
        """Count a page that came. Every third doubles the size again."""
        self.successes += 1
        if self.halvings and self.successes % 3 == 0:
            self.halvings -= 1


def secret(*names: str) -> str | None:
    """The first of these environment variables that is set."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise Refused(f"{name} holds a character that no key has.", "Set it to the key alone.")
            return value
    return None


def base_url(setting: str, given: str | None, variables: list[str], default: str) -> str:
    """The query's address, else the environment's. A wrong one is not quoted back, since it may hold a secret."""
    # An empty one in the query is a mistake, and must not send a private server's key to the public one.
    text = given
    if text is None:
        from_environment = [(name, os.environ[name]) for name in variables if os.getenv(name)]
        setting, text = from_environment[0] if from_environment else (setting, default)
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise Refused(f"{setting} is not a web address.", "Write it as https://HOST or https://HOST/PATH.")
    if url.userinfo or url.query or url.fragment:
        raise Refused(f"{setting} may hold only a host and a path.", "Keys are read from the environment.")
    return str(url).rstrip("/")


def asked_wait(reply: httpx2.Response, tries: int) -> float | None:
    """The seconds that a rate limit asks for, or None if the reply is not one."""
    asked = retry_after(reply.headers)
    return 60.0 * 2**tries if asked is None and reply.status_code == 429 else asked


class Service:
    """Serial GET requests to one service.

    Args:
        name: What messages call it.
        url: The address that paths are relative to. Only its origin is sent the key.
        authorization: The value of that header, if there is a key.
        secrets: Texts that no message may show.
        hints: What to tell the user, by HTTP status. It must have 429.
        headers: Sent with every request.
        rate_limit: Given a reply and the waits so far, the seconds to wait, or None if it is no rate limit.
    """

    def __init__(
        self,
        name: str,
        url: str,
        *,
        authorization: str | None,
        secrets: list[str],
        hints: Mapping[int, str],
        headers: Mapping[str, str] | None = None,
        rate_limit: Callable[[httpx2.Response, int], float | None] = asked_wait,
    ) -> None:
        self.name, self.url = name, url
        self._authorization, self._secrets = authorization, secrets
        self._hints, self._rate_limit = hints, rate_limit
        self._origin = _origin(httpx2.URL(url))
        self._has_answered = False
        self._client = httpx2.Client(
            base_url=url,
            headers={"User-Agent": "evh", **(headers or {})},
            timeout=httpx2.Timeout(120, connect=10),
            follow_redirects=True,
            event_hooks={"request": [self._authorize]},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def get(
        self, url: str, shape: type[T], params: Mapping[str, Any] | None = None, size: PageSize | None = None
    ) -> tuple[T, httpx2.Response]:
        """The decoded reply. Parameters that are None are left out, and `size` is sent as `limit`."""
        wanted = {key: value for key, value in (params or {}).items() if value is not None}
        reply = self._fetch(url, wanted, size)
        try:
            return msgspec.json.decode(reply.content, type=shape), reply
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            problem = f"{_without_query(reply.url)} did not answer as {self.name} does: {error}."
            raise Refused(self._masked(problem), "Is that the address of its API?") from None

    def _authorize(self, request: httpx2.Request) -> None:
        # This sees every request, so neither a redirect nor a link takes the key elsewhere.
        request.headers.pop("Authorization", None)
        if self._authorization and _origin(request.url) == self._origin:
            request.headers["Authorization"] = self._authorization

    def _fetch(self, url: str, params: dict[str, Any], size: PageSize | None) -> httpx2.Response:
        failures = waits = 0
        while True:
            try:
                reply = self._client.get(url, params=(params | {"limit": size.rows} if size else params) or None)
            except (httpx2.RequestError, httpx2.InvalidURL) as error:
                self._after_no_reply(error, failures, size)
            else:
                self._has_answered = True
                if reply.is_success:
                    if size:
                        size.succeed()
                    return reply
                wait = self._rate_limit(reply, waits)
                if wait is not None:
                    self._wait_out(reply, wait, waits)
                    waits += 1
                    continue
                is_temporary = reply.is_server_error or reply.status_code == 408
                has_shrunk = size is not None and reply.status_code not in _FINAL_STATUSES and size.shrink()
                may_retry = is_temporary and failures < RETRIES
                if not has_shrunk and not may_retry:
                    raise self._rejection(reply)
                if not is_temporary:
                    continue
            sleep(min(0.5 * 2**failures, 8))
            failures += 1

    def _after_no_reply(self, error: Exception, failures: int, size: PageSize | None) -> None:
        """Give up, or else ask for less next time."""
        # An address that never answered is more likely wrong than busy.
        if failures >= (RETRIES if self._has_answered else 2):
            problem = f"Could not read from {self.name} at {self.url}: {error or type(error).__name__}"
            raise Refused(self._masked(problem), "Check the address, and try again.") from None
        if size and self._has_answered:
            size.shrink()

    def _wait_out(self, reply: httpx2.Response, wait: float, tries: int) -> None:
        hint = self._hints[429]
        if tries >= RETRIES or wait > LONGEST_WAIT:
            raise self._rejection(reply, f"It asks for a wait of {wait:,.0f} s, after {tries} already. {hint}")
        note(f"{self.name} asks for a wait of {wait:,.0f} s. {hint if wait > 60 else ''}".strip())
        sleep(wait)

    def _rejection(self, reply: httpx2.Response, hint: str | None = None) -> Rejected:
        said = reply.reason_phrase
        with suppress(ValueError, KeyError, TypeError):
            said = str(reply.json()["message"])
        if _origin(reply.url) != self._origin:
            hint = f"{self.url} sent the request there, and keys are not passed on. If you trust it, use that address."
        problem = self._masked(f"{self.name} answered {reply.status_code} at {_without_query(reply.url)}: {said}")
        error = Rejected(problem[:600], hint or self._hints.get(reply.status_code, "Try again later."))
        error.status = reply.status_code
        return error

    def _masked(self, text: str) -> str:
        for each in self._secrets:
            text = text.replace(each, "[hidden]")
        return text


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _without_query(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"
