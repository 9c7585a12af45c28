"""The two ends of a tool call on stdio, as plain JSON. Every other message, and all of HTTP, is left to the SDK."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request

from evh.agent.adapters.mcp.pipes import Json, PipeReader, PipeWriter
from evh.project.progress import note

CALL, PROGRESS, CANCELLED = "tools/call", "notifications/progress", "notifications/cancelled"
PROGRESS_TOKEN = "progressToken"
FINISH_SECONDS = 1  # for the calls of a client that has left, so that a quick write does not end unknown

Progress = Callable[[Json], None]  # takes the parameters of a progress notification


class Request(NamedTuple):
    """A client's request. `progress` reports to the client, if it asked for that."""

    method: str
    params: Json
    progress: Progress | None

    @classmethod
    def of(cls, method: str, params: Json, client: PipeWriter) -> "Request":
        """The request with these parameters, from this client."""
        token = meta_of(params).get(PROGRESS_TOKEN)

        def progress(report: Json) -> None:
            client.send_json(method=PROGRESS, params={**report, PROGRESS_TOKEN: token})

        return cls(method, params, None if token is None else progress)


def meta_of(params: object) -> Json:
    """The `_meta` of a message's parameters, or an empty one."""
    meta = params.get("_meta") if isinstance(params, dict) else None
    return meta if isinstance(meta, dict) else {}


class IncomingCalls:
    """Answers the client's tool calls, each in a task that the client can cancel."""

    def __init__(self, client: PipeWriter, handle: Callable[[Request], Awaitable[Json]]) -> None:
        self._client, self._handle = client, handle
        self._tasks: dict[asyncio.Task[None], str] = {}  # each with its request's id

    def take(self, message: Json) -> bool:
        """Act on a tool call or its cancellation, and say whether the SDK need not see it."""
        match message:
            case {"method": "tools/call", "id": int() | str() as id}:
                task = asyncio.create_task(self._answer(id, message))
                self._tasks[task] = str(id)
                task.add_done_callback(self._tasks.pop)
                return True
            case {"method": "notifications/cancelled", "params": {"requestId": cancelled}}:
                for task, id in self._tasks.items():
                    if id == str(cancelled):
                        task.cancel()
        return False

    async def finish(self) -> None:
        """See the calls through, or cancel them."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=FINISH_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, id: int | str, message: Json) -> None:
        try:
            result = await self._handle(Request.of(CALL, _checked_params(message), self._client))
        except MCPError as error:
            self._client.send_json(id=id, error=error.error.model_dump(exclude_none=True))
        except Exception as error:
            note(f"error: A call failed in the gate: {error!r}")
            self._client.send_json(id=id, error={"code": types.INTERNAL_ERROR, "message": "The gate failed."})
        else:
            self._client.send_json(id=id, result=result)


def _checked_params(message: Json) -> Json:
    params = message.get("params")
    if not (isinstance(params, dict) and isinstance(params.get("name"), str)):
        raise MCPError(types.INVALID_PARAMS, "A call needs the name of a tool.")
    if not all(isinstance(params.get(key), dict | None) for key in ("arguments", "inputResponses")):
        raise MCPError(types.INVALID_PARAMS, "A call's arguments and answers must be objects.")
    if types.PROTOCOL_VERSION_META_KEY in meta_of(params):
        route = classify_inbound_request(message)
        if isinstance(route, InboundLadderRejection):
            raise MCPError(route.code, route.message, route.data)
    return params


class OutgoingCalls:
    """Makes tool calls of a server. `reader` and `writer` carry its other messages too."""

    def __init__(self, reading: int, writing: int) -> None:
        self.reader, self.writer = PipeReader(reading, self._take), PipeWriter(writing)
        self.reader.ended.add_done_callback(self._fail_all)
        self._ids = map("call-{}".format, itertools.count(1))  # The SDK's own are numbers.
        self._answers: dict[str, asyncio.Future[Json]] = {}
        self._listeners: dict[str, Progress] = {}

    async def call(self, params: Json, progress: Progress | None) -> Json:
        """The server's result. Its error, or its end, raises `MCPError`."""
        if self.reader.ended.done():
            raise _closed()
        id = next(self._ids)
        answer = self._answers[id] = asyncio.get_running_loop().create_future()
        if progress:
            self._listeners[id] = progress
            params = {**params, "_meta": {**meta_of(params), PROGRESS_TOKEN: id}}
        self.writer.send_json(id=id, method=CALL, params=params)
        try:
            return _result_of(await answer)
        except asyncio.CancelledError:
            self.writer.send_json(method=CANCELLED, params={"requestId": id})
            raise
        finally:
            del self._answers[id]
            self._listeners.pop(id, None)

    def _take(self, message: Json) -> bool:
        match message:
            case {"id": str(id)} if "method" not in message and id in self._answers:
                if not self._answers[id].done():
                    self._answers[id].set_result(message)
                return True
            case {"method": "notifications/progress", "params": {"progressToken": str(id)}} if id in self._listeners:
                self._listeners[id](message["params"])
                return True
        return False

    def _fail_all(self, _ended: object) -> None:
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(_closed())


_closed = partial(ConnectionClosedError, types.CONNECTION_CLOSED, "The server has stopped.")


def _result_of(response: Json) -> Json:
    match response:
        case {"result": dict(result)}:
            return result
        case {"error": {"code": int(code), "message": str(text)}}:
            raise MCPError(code, text, response["error"].get("data"))
    raise MCPError(types.INTERNAL_ERROR, "The server's answer is neither a result nor an error.")
