"""Resources, prompts and completions. They pass as they are, and the run has then read untrusted text."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial

import msgspec
from mcp import MCPError, types

from evh.agent.adapters.mcp.connection import Connection
from evh.agent.adapters.mcp.forwarding import completed, forward, uncached
from evh.agent.adapters.mcp.pipes import Json
from evh.agent.adapters.mcp.relay import Request
from evh.agent.adapters.mcp.upstream import Upstream

Handler = Callable[[Request], Awaitable[Json]]

LISTS = {  # method -> the capability that offers it, the key of its result, and what the run has then read
    "resources/list": ("resources", "resources", "resource"),
    "resources/templates/list": ("resources", "resourceTemplates", "resource"),
    "prompts/list": ("prompts", "prompts", "prompt"),
}
LONGEST_KEPT = 100_000  # characters of a text that are kept, only to explain to an approver where a value came from


class Passthrough:
    """Sends each request to the one server that it is for."""

    def __init__(self, connection: Connection, upstreams: list[Upstream]) -> None:
        self._connection, self._upstreams = connection, upstreams

    def handlers(self) -> dict[str, Handler]:
        """A handler for each method that some server offers."""
        handlers: dict[str, Handler] = {}
        if resources := self._offering("resources"):
            handlers |= {"resources/list": self._list, "resources/templates/list": self._list}
            handlers["resources/read"] = self._read
            if any(map(_takes_subscriptions, resources)):
                handlers |= {"resources/subscribe": self._subscribe, "resources/unsubscribe": self._subscribe}
        if self._offering("prompts"):
            handlers |= {"prompts/list": self._list, "prompts/get": self._get_prompt}
        if self._offering("completions"):
            handlers["completion/complete"] = self._complete
        return {method: partial(self._answer, handle) for method, handle in handlers.items()}

    async def watch(self, uri: str) -> None:
        """Have a resource's server announce its changes, if it can."""
        with self._noting_errors("resource"):
            upstream = await self._owner_of_resource(uri)
            if _takes_subscriptions(upstream):
                await upstream.request("resources/subscribe", {"uri": uri})

    async def _answer(self, handle: Handler, request: Request) -> Json:
        """Errors and progress are the server's text too, and may be all that the client gets."""
        source = "prompt" if request.method.startswith("prompts/") else "resource"
        report = request.progress

        def noting_progress(progress: Json) -> None:
            if "message" in progress:
                self._note(source, progress["message"])
            if report:
                report(progress)

        with self._noting_errors(source):
            return await handle(request._replace(progress=noting_progress) if report else request)

    @contextmanager
    def _noting_errors(self, source: str) -> Iterator[None]:
        try:
            yield
        except MCPError as error:
            self._note(source, error.error.model_dump(exclude_none=True))
            raise

    async def _list(self, request: Request) -> Json:
        _, key, source = LISTS[request.method]
        entries = [entry for _, entry in await self._listed(request.method)]
        if entries:
            self._note(source, entries)
        return uncached({key: entries})

    async def _read(self, request: Request) -> Json:
        uri = _params_of(request)["uri"]
        return uncached(await self._pass(request, await self._owner_of_resource(uri), "resource", {"uri": uri}))

    async def _subscribe(self, request: Request) -> Json:
        uri = _params_of(request)["uri"]
        await forward(request, await self._owner_of_resource(uri), {"uri": uri})
        return {}

    async def _get_prompt(self, request: Request) -> Json:
        params = _params_of(request)
        upstream = await self._owner_of_prompt(params["name"])
        params["name"] = params["name"].removeprefix(upstream.prefix)
        return completed(await self._pass(request, upstream, "prompt", params))

    async def _complete(self, request: Request) -> Json:
        params = _params_of(request)
        reference = params["ref"]
        if "name" not in reference:
            return completed(
                await self._pass(request, await self._owner_of_resource(reference["uri"]), "resource", params)
            )
        upstream = await self._owner_of_prompt(reference["name"])
        params["ref"] = {**reference, "name": reference["name"].removeprefix(upstream.prefix)}
        return completed(await self._pass(request, upstream, "prompt", params))

    async def _pass(self, request: Request, upstream: Upstream, source: str, params: Json) -> Json:
        result = await forward(request, upstream, params)
        self._note(source, result)
        return result

    def _note(self, source: str, given: object) -> None:
        self._connection.note_untrusted(source, msgspec.json.encode(given).decode()[:LONGEST_KEPT])

    def _offering(self, capability: str) -> list[Upstream]:
        return [each for each in self._upstreams if getattr(each.capabilities, capability) and not each.has_stopped]

    async def _listed(self, method: str) -> list[tuple[Upstream, Json]]:
        capability, key, _ = LISTS[method]
        listed = []
        for upstream in self._offering(capability):
            try:
                entries = await upstream.listing(method, key)
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND:  # as from a server with resources but no templates
                    raise
                continue
            prefix = upstream.prefix if key == "prompts" else ""
            listed += [(upstream, {**each, "name": prefix + each["name"]}) for each in entries]
        return listed

    async def _owner_of_resource(self, uri: str) -> Upstream:
        """No server is asked for an address that is another's, since the address itself may be private."""
        if len(offering := self._offering("resources")) == 1:
            return offering[0]
        for upstream, resource in await self._listed("resources/list"):
            if resource["uri"] == uri:
                return upstream
        templates = await self._listed("resources/templates/list")
        starts = {each["uriTemplate"].partition("{")[0]: upstream for upstream, each in reversed(templates)}
        if matching := [start for start in starts if uri.startswith(start)]:
            return starts[max(matching, key=len)]
        raise MCPError(types.INVALID_PARAMS, "No server behind the gate lists this resource.")

    async def _owner_of_prompt(self, name: str) -> Upstream:
        for upstream, prompt in await self._listed("prompts/list"):
            if prompt["name"] == name:
                return upstream
        raise MCPError(types.INVALID_PARAMS, "No server behind the gate lists this prompt.")


def _takes_subscriptions(upstream: Upstream) -> bool:
    resources = upstream.capabilities.resources
    return bool(resources and resources.subscribe and upstream.session.initialize_result)


def _params_of(request: Request) -> Json:
    return {key: value for key, value in request.params.items() if key != "_meta"}
