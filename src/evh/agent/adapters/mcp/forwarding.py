"""Passing one request on to a server, and its result back."""

from evh.agent.adapters.mcp.pipes import Json
from evh.agent.adapters.mcp.relay import PROGRESS_TOKEN, Request, meta_of
from evh.agent.adapters.mcp.upstream import Upstream

GOAL_KEY = "evh/goal"  # in a request's `_meta`

_PROTOCOL_PREFIX = "io.modelcontextprotocol/"  # Such keys describe one hop, and so are not passed to the next.


async def forward(request: Request, upstream: Upstream, params: Json) -> Json:
    """Send the client's request with these parameters. Progress comes back, and a cancellation goes on."""
    meta = {key: value for key, value in _end_to_end(request.params).items() if key not in (GOAL_KEY, PROGRESS_TOKEN)}
    result = await upstream.request(request.method, {**params, "_meta": meta} if meta else params, request.progress)
    result_meta = _end_to_end(result)
    result.pop("_meta", None)
    return {**result, "_meta": result_meta} if result_meta else result


def completed(result: Json) -> Json:
    """A result with the field that the newest protocol requires."""
    return {"resultType": "complete", **result}


def uncached(result: Json) -> Json:
    """As `completed`, for what a client might otherwise keep and read again without the gate's knowing."""
    return completed({**result, "ttlMs": 0, "cacheScope": "private"})


def _end_to_end(holder: Json) -> Json:
    return {key: value for key, value in meta_of(holder).items() if not key.startswith(_PROTOCOL_PREFIX)}
