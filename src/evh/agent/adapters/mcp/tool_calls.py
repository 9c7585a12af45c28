"""The servers' tools as the client sees them: listed if they match their pins, and called through the gateway."""

import json

from mcp import MCPError, types
from mcp.server.session import ServerSession

from evh.agent.adapters.mcp import asking, pins
from evh.agent.adapters.mcp.connection import Connection
from evh.agent.adapters.mcp.forwarding import completed, forward, uncached
from evh.agent.adapters.mcp.gateway import forwarding
from evh.agent.adapters.mcp.pipes import Json
from evh.agent.adapters.mcp.relay import Request
from evh.agent.adapters.mcp.results import journal_text, tool_error
from evh.agent.adapters.mcp.upstream import Offer, Upstream, all_offers, definitions
from evh.agent.gate.denial import Denied
from evh.agent.gate.tools import ReportedFailure, ToolError
from evh.agent.journal.calls_and_runs import Call
from evh.project import EvhError
from evh.project.progress import note


class GatedTools:
    """Answers `tools/list` and `tools/call`."""

    def __init__(
        self, connection: Connection, upstreams: list[Upstream], pinned: dict[str, pins.Definition], review: str
    ) -> None:
        """`pinned` is what the user has accepted, and `review` the command that shows what has changed."""
        self._connection, self._upstreams, self._pinned, self._review = connection, upstreams, pinned, review
        self._offers: dict[str, Offer] = {}
        self._withheld: dict[str, str] = {}  # each with the reason
        self._announced = self._seen = 0  # how many changes the servers have announced, and how many were looked at

    def take(self, offers: dict[str, Offer]) -> None:
        """Go by what the servers offer now."""
        changed = f"is new or has changed since the tools were pinned. The user can review it with: {self._review}"
        withheld = {change.name: changed for change in pins.changes(self._pinned, definitions(offers))}
        if self._connection.gateway.mode == "shadow":
            for name in withheld.keys() - self._offers.keys():
                note(f"Not withheld, in shadow mode: {name!a} {changed}")
            withheld = {}
        for name in sorted(withheld.keys() - self._withheld.keys()):
            note(f"Withheld: {name!a} {withheld[name]}")
        gone = {name: each for name, each in self._offers.items() if each.upstream.has_stopped}
        self._offers, self._withheld = gone | offers, withheld

    def note_change(self) -> None:
        """A server has said that its tools changed, so no call goes on until they are compared again."""
        self._announced += 1

    def instructions(self) -> str | None:
        """The servers' instructions that match their pins."""
        keys = (pins.instructions_key(each.server.name) for each in self._upstreams)
        passed = [key for key in keys if key in self._offers and key not in self._withheld]
        return "\n\n".join(self._offers[key].definition["description"] for key in passed) or None

    async def listing(self, _request: Request) -> Json:
        """The tools that may be called."""
        try:
            await self._refresh()
        except EvhError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        usable = self._connection.gateway.tools.keys() - self._withheld.keys()
        tools = [{**each.definition, "name": name} for name, each in self._offers.items() if name in usable]
        for each in tools:
            each.pop("execution", None)  # The gate offers no tasks, so every call is answered in its own response.
        return uncached({"tools": tools})

    async def call(self, request: Request, handshake: ServerSession | None) -> Json:
        """The server's own result, or a tool error that says why there is none."""
        try:
            return completed(await self._call(request, handshake))
        except (EvhError, OSError) as error:
            note(f"error: {error}")
            return completed(tool_error(f"The gate has failed, and lets nothing through. {error}"))

    async def _refresh(self) -> None:
        announced = self._announced
        try:
            self.take(await all_offers(self._upstreams))
        except EvhError as error:  # It may quote a server, and the client is shown it.
            self._connection.note_untrusted("server", str(error))
            raise
        self._seen = announced

    async def _call(self, request: Request, handshake: ServerSession | None) -> Json:
        name, arguments = request.params["name"], request.params.get("arguments") or {}
        answers: list[Json | MCPError] = []
        forwarding.set(lambda: self._send(request, self._offers[name], arguments, answers))
        text = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
        call = await self._attempt(name, text)
        if call.status == "waiting":
            if reply := await asking.ask(self._connection, call, request, handshake):
                return reply
            call = await self._attempt(name, text)
        if call.status == "unknown" or not answers:
            return tool_error(self._explain(call))
        if isinstance(answers[-1], MCPError):
            raise answers[-1]
        return answers[-1]

    async def _attempt(self, name: str, arguments: str) -> Call:
        if self._seen != self._announced:
            await self._refresh()
        return await self._connection.call(name, arguments, lambda: self._check_offered(name))

    def _check_offered(self, name: str) -> None:
        if name in self._withheld:
            raise Denied("tool_withheld", f"This tool {self._withheld[name]}")
        if name not in self._offers:
            raise Denied("unknown_tool", "There is no such tool.")
        if self._offers[name].upstream.has_stopped:
            raise Denied("server_stopped", "This tool's server has stopped. The client must connect again.")

    async def _send(self, request: Request, offer: Offer, arguments: Json, answers: list[Json | MCPError]) -> str:
        """Make a call that the gateway has allowed. The client gets the answer only once the journal has it."""
        try:
            result = await forward(request, offer.upstream, {"name": offer.definition["name"], "arguments": arguments})
        except MCPError as error:
            if _was_not_run(error, offer.definition):
                answers.append(error)
                raise ToolError(error.message) from None
            raise
        answers.append(result)
        if result.get("isError"):
            raise ReportedFailure(journal_text(result))
        return journal_text(result)

    def _explain(self, call: Call) -> str:
        connection = self._connection
        if call.status == "unknown" or call.code == "outcome_unknown":
            return f"{call.shown} {connection.how_to_resolve(call.tool)}"
        return call.shown


def _was_not_run(error: MCPError, definition: pins.Definition) -> bool:
    """With any other error, a write may have been made before it. A proxy's 502 is an internal error, for one."""
    if error.code == types.INVALID_PARAMS:  # Some servers also give this for a result that does not fit its schema.
        return definition.get("outputSchema") is None
    return error.code in (types.METHOD_NOT_FOUND, types.URL_ELICITATION_REQUIRED)
