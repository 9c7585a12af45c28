"""The MCP server that the client talks to."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from mcp import types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from evh import __version__
from evh.agent.adapters.mcp import config, pins
from evh.agent.adapters.mcp.connection import Connection
from evh.agent.adapters.mcp.forwarding import GOAL_KEY
from evh.agent.adapters.mcp.gateway import ProxyGateway
from evh.agent.adapters.mcp.passthrough import Passthrough
from evh.agent.adapters.mcp.pipes import Json, PipeReader, PipeWriter
from evh.agent.adapters.mcp.processes import Process
from evh.agent.adapters.mcp.relay import IncomingCalls, Request, meta_of
from evh.agent.adapters.mcp.tool_calls import GatedTools
from evh.agent.adapters.mcp.upstream import Upstream, all_offers, connected
from evh.project.progress import note

Context = ServerRequestContext[Any]

EVERY_CHANGE = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)


async def serve(
    gate: config.GateConfig,
    servers: list[config.Server],
    processes: Mapping[str, Process],
    client: tuple[int, int],
    review: str,
) -> None:
    """Serve one client until it leaves. `client` is the descriptors to read and write, `review` a command line."""
    async with connected(servers, processes) as upstreams:
        offers = await all_offers(upstreams)
        offered = {name: pins.pinned_part(each.definition) for name, each in offers.items()}
        # The gateway comes first, so that a config which is refused pins nothing.
        gateway = ProxyGateway(gate, offered | pins.read_pins(gate))
        pinned = pins.pin_on_first_use(gate, offered)
        with closing(Connection(gateway)) as connection:
            tools = GatedTools(connection, upstreams, pinned, review)
            tools.take(offers)
            await Proxy(connection, upstreams, tools, PipeWriter(client[1])).run(client[0])


class Proxy:
    """Routes the client's requests, and tells it of the servers' changes."""

    def __init__(
        self, connection: Connection, upstreams: list[Upstream], tools: GatedTools, client: PipeWriter
    ) -> None:
        self._connection, self._tools, self._client = connection, tools, client
        self._passthrough = Passthrough(connection, upstreams)
        self._calls = IncomingCalls(client, lambda request: tools.call(request, self._handshake))
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._handshake: ServerSession | None = None  # with a client of a protocol before 2026, which has one
        for upstream in upstreams:
            upstream.on_notification = self._announce

    async def run(self, descriptor: int) -> None:
        """Serve the messages on this descriptor until they end."""
        server = self._make_server()
        try:
            reader = PipeReader(descriptor, self._take)
            await server.run(reader, self._client, server.create_initialization_options(EVERY_CHANGE))
        finally:
            await self._calls.finish()
            await self._client.aclose()

    def _make_server(self) -> Server[Any]:
        name, instructions = self._connection.gateway.name, self._tools.instructions()
        server: Server[Any] = Server(
            name, version=__version__, instructions=instructions, on_subscriptions_listen=self._subscribe
        )
        server.middleware.clear()  # The SDK's spans can hold an error's text.
        server.add_notification_handler("notifications/initialized", types.NotificationParams, self._initialized)
        for method, handle in {"tools/list": self._tools.listing, **self._passthrough.handlers()}.items():
            server.add_request_handler(method, types.RequestParams, partial(self._answer, handle))
        return server

    def _take(self, message: Json) -> bool:
        goal = meta_of(message.get("params")).get(GOAL_KEY)
        if isinstance(goal, str) and goal:
            self._connection.hear_goal(goal)
        return self._calls.take(message)

    async def _answer(self, handle: Callable[[Request], Awaitable[Json]], context: Context, _params: object) -> Json:
        return await handle(Request.of(context.method, dict(context.params or {}), self._client))

    async def _initialized(self, context: Context, _params: object) -> None:
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._handshake = context.session

    async def _subscribe(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        for uri in params.notifications.resource_subscriptions or ():
            await self._passthrough.watch(uri)
        return await self._listen(context, params)

    async def _announce(self, notification: types.ServerNotification) -> None:
        if isinstance(notification, types.LoggingMessageNotification):
            note(f"{notification.params.level}: {notification.params.data}")
            return
        if isinstance(notification, types.ToolListChangedNotification):
            self._tools.note_change()
        params = notification.model_dump(by_alias=True, mode="json").get("params")
        if event := event_from_wire(notification.method, params):
            await self._bus.publish(event)
            if self._handshake:
                await self._handshake.send_notification(notification)
