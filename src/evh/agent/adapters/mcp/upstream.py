"""The servers behind the gate, as one list of tools."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

import anyio
from mcp import ClientSession, MCPError, types
from mcp.client import IncomingMessage
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import TypeAdapter, ValidationError

from evh import __version__
from evh.agent.adapters.mcp.config import GIVEN_SERVER, Server, with_variables
from evh.agent.adapters.mcp.pins import Definition, instructions_key
from evh.agent.adapters.mcp.pipes import Json
from evh.agent.adapters.mcp.processes import Process
from evh.agent.adapters.mcp.relay import CALL, OutgoingCalls, Progress
from evh.project import Refused
from evh.project.urls import without_secrets
from evh.project.values import MAX_RECORD_BYTES

START_SECONDS = 120  # a server that is run with npx or uvx may have to be downloaded first
CONNECT_SECONDS = 30
MOST_PAGES = 1000

_AS_JSON: TypeAdapter[Any] = TypeAdapter(Json)
_Request = types.Request[Json, str]


class Upstream:
    """The gate's connection to one server."""

    def __init__(self, server: Server, process: Process | None) -> None:
        self.server, self.prefix, self._process = server, server.config.prefix, process
        self.on_notification: Callable[[Any], Awaitable[None]] | None = None
        self._calls: OutgoingCalls | None = None

    def __str__(self) -> str:
        where = str(without_secrets(self.server.config.url or self.server.config.words[0]))
        return where if self.server.name == GIVEN_SERVER else f"{self.server.name} ({where})"

    @property
    def capabilities(self) -> types.ServerCapabilities:
        """What the server says that it offers."""
        return self.session.server_capabilities or types.ServerCapabilities()

    @property
    def has_stopped(self) -> bool:
        """Whether it is known to be gone, so that a call would surely not reach it."""
        if self._process is None or self._calls is None:
            return False
        return self._calls.reader.ended.done() or self._process.poll() not in (None, 0)

    async def connect(self, stack: AsyncExitStack) -> None:
        """Open the session, which lasts as long as the stack."""
        reading, writing = await self._streams(stack)
        identity = types.Implementation(name="evh gate", version=__version__)
        session = ClientSession(reading, writing, client_info=identity, message_handler=self._notified)
        self.session = await stack.enter_async_context(session)
        try:
            with anyio.fail_after(START_SECONDS):
                await self._negotiate()
        except (MCPError, RuntimeError, ValidationError, TimeoutError) as error:
            cause = str(error) or f"nothing came in {START_SECONDS} s"
            hint = "Check the address and its `headers`." if self._process is None else "Run its command to see why."
            raise Refused(f"The server {self} did not answer as an MCP server: {cause}.", hint) from None

    async def _streams(self, stack: AsyncExitStack) -> tuple[Any, Any]:
        if self._process is not None:
            assert self._process.stdin is not None
            assert self._process.stdout is not None
            self._calls = OutgoingCalls(self._process.stdout.fileno(), self._process.stdin.fileno())
            return self._calls.reader, self._calls.writer
        import httpx2

        config = self.server.config
        headers = {name: with_variables(value, self.server) for name, value in config.headers.items()}
        client = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(CONNECT_SECONDS, read=None))
        transport = streamable_http_client(
            with_variables(config.url or "", self.server),
            http_client=await stack.enter_async_context(client),
            max_sse_event_size=MAX_RECORD_BYTES,
            keep_open_on_network_error=True,
        )
        return await stack.enter_async_context(transport)

    async def _negotiate(self) -> None:
        """The handshake comes first: nearly every server has it, and under it a server announces its changes."""
        try:
            await self.session.initialize()
        except ConnectionClosedError:
            raise
        except MCPError:
            await self.session.discover()

    async def _notified(self, message: IncomingMessage) -> None:
        if self.on_notification and not isinstance(message, Exception):
            await self.on_notification(message)

    async def request(self, method: str, params: Json, progress: Progress | None = None) -> Json:
        """Send a request, and give its result as the server wrote it."""
        if method == CALL and self._calls and self.session.initialize_result:
            result = await self._calls.call(params, progress)
        else:
            listener = _for_sdk(progress) if progress else None
            request = _Request(method=method, params=params)
            result = await self.session.send_request(request, _AS_JSON, progress_callback=listener)
        if result.get("resultType", "complete") != "complete":
            raise MCPError(types.INTERNAL_ERROR, "The server asked the client for input, which the gate does not pass.")
        return result

    async def listing(self, method: str, key: str) -> list[Json]:
        """Every page of a list."""
        found: list[Json] = []
        params: Json = {}
        for _ in range(MOST_PAGES):
            page = await self.request(method, params)
            found += page[key]
            if not page.get("nextCursor"):
                return found
            params = {"cursor": page["nextCursor"]}
        raise MCPError(types.INTERNAL_ERROR, f"The list of {key} has over {MOST_PAGES:,} pages.")


def _for_sdk(listener: Progress) -> ProgressFnT:
    async def report(progress: float, total: float | None, message: str | None) -> None:
        fields = {"progress": progress, "total": total, "message": message}
        listener({name: value for name, value in fields.items() if value is not None})

    return report


class Offer(NamedTuple):
    """A tool or a server's instructions, as offered now."""

    upstream: Upstream
    definition: Definition


async def offers_of(upstream: Upstream) -> dict[str, Offer]:
    """What a server would tell the model, by the names that the client will see."""
    try:
        tools = await upstream.listing("tools/list", "tools") if upstream.capabilities.tools else []
    except (MCPError, ValidationError) as error:
        raise Refused(f"The server {upstream} could not list its tools: {error}") from None
    offers = {upstream.prefix + each["name"]: Offer(upstream, each) for each in tools}
    if instructions := upstream.session.instructions:
        offers[instructions_key(upstream.server.name)] = Offer(upstream, {"description": instructions})
    return offers


async def all_offers(upstreams: list[Upstream]) -> dict[str, Offer]:
    """The offers of all the servers. No server may stand in for another's tool."""
    offers: dict[str, Offer] = {}
    for upstream in upstreams:
        own = {} if upstream.has_stopped else await offers_of(upstream)
        for name in sorted(own.keys() & offers.keys()):
            raise Refused(
                f"The servers {offers[name].upstream} and {upstream} both have a tool {name}.",
                "Give one of them a `prefix` in the config.",
            )
        offers |= own
    return offers


def definitions(offers: Mapping[str, Offer]) -> dict[str, Definition]:
    """The offers without their servers."""
    return {name: each.definition for name, each in offers.items()}


@asynccontextmanager
async def connected(servers: list[Server], processes: Mapping[str, Process]) -> AsyncIterator[list[Upstream]]:
    """A connection to each server, for the block."""
    upstreams = [Upstream(each, processes.get(each.name)) for each in servers]
    async with AsyncExitStack() as stack:
        try:
            for upstream in upstreams:
                await upstream.connect(stack)
            yield upstreams
            return
        except Exception as error:
            failure = error  # Raised inside the SDK's task groups, it would be wrapped once by each.
    raise failure
