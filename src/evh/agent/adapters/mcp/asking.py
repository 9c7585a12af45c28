"""Getting a person's word on a call: through the client if it can ask, and otherwise by `evh approvals`."""

import json

import anyio
from mcp import MCPError, types
from mcp.server.session import ServerSession

from evh.agent.adapters.mcp.connection import Connection
from evh.agent.adapters.mcp.pipes import Json
from evh.agent.adapters.mcp.relay import Request, meta_of
from evh.agent.adapters.mcp.results import tool_error
from evh.agent.gate import approvals
from evh.agent.journal.approval import Approval
from evh.agent.journal.calls_and_runs import Call
from evh.project.login import login_name
from evh.project.progress import note

POLL_SECONDS = 0.2
NO_FIELDS: Json = {"type": "object", "properties": {}}


async def ask(connection: Connection, call: Call, request: Request, handshake: ServerSession | None) -> Json | None:
    """Have a waiting call decided. Gives None once it is, and otherwise the reply to send for now."""
    approval, settings = connection.approval_of(call), connection.gateway.config.settings
    answer = (request.params.get("inputResponses") or {}).get(approval.id)
    if not (settings.approve_in_client and _can_elicit(request, handshake)):
        await _wait(connection, call, settings.approval_wait)
    elif handshake:
        _record(connection, call, await _elicit(handshake, approval))
    elif isinstance(answer, dict):
        _record(connection, call, answer.get("action"))
    else:  # Without a handshake a server cannot send a request. The client makes the call again, with the answer.
        form = {"mode": "form", "message": question(approval), "requestedSchema": NO_FIELDS}
        return {
            "resultType": "input_required",
            "inputRequests": {approval.id: {"method": "elicitation/create", "params": form}},
        }
    if not _is_pending(connection, call):
        return None
    reason = f" {approval.reason}" if approval.reason else ""
    return tool_error(
        f"{call.shown}{reason} Ask the user to look at it with: {connection.command('approvals')}\n"
        "Once they have decided, make the same call again."
    )


def question(approval: Approval) -> str:
    """All that a person must see. Values are JSON in ASCII, so that none can pass for a line of ours."""
    lines = [f"Allow this call of {approval.tool}?", json.dumps(approval.arguments, indent=2)]
    if approval.reason:
        lines.append(approval.reason)
    for each in approval.origins:
        lines.append(f"{json.dumps(each.value)} in {json.dumps(each.argument)} {each.explanation}.")
    return "\n".join(lines)


def _can_elicit(request: Request, handshake: ServerSession | None) -> bool:
    declared = meta_of(request.params).get(types.CLIENT_CAPABILITIES_META_KEY, {})
    capabilities = handshake.client_capabilities if handshake else types.ClientCapabilities.model_validate(declared)
    modes = capabilities.elicitation if capabilities else None
    return modes is not None and (modes.form is not None or modes.url is None)


async def _elicit(handshake: ServerSession, approval: Approval) -> str | None:
    try:
        answer = await handshake.elicit_form(question(approval), NO_FIELDS)
    except MCPError:
        return None
    return answer.action


def _record(connection: Connection, call: Call, action: str | None) -> None:
    """A question that was dismissed is neither yes nor no, and is left for `evh approvals`."""
    if action in ("accept", "decline") and call.approval and _is_pending(connection, call):
        by, now = f"{login_name() or 'the user'}, in the MCP client", connection.gateway.clock()
        approvals.decide(connection.tenant_store, call.approval, granted=action == "accept", by=by, note=None, now=now)


async def _wait(connection: Connection, call: Call, seconds: float) -> None:
    note(f"A call of {call.tool} waits for approval {call.approval}. See: {connection.command('approvals')}")
    with anyio.move_on_after(seconds):
        while _is_pending(connection, call):
            await anyio.sleep(POLL_SECONDS)


def _is_pending(connection: Connection, call: Call) -> bool:
    approval = connection.approval_of(call)
    return approval.status == "pending" and approvals.is_open(approval, connection.gateway.clock())
