"""JSON-RPC lines on file descriptors, as the SDK's message streams.

The SDK's own stdio client starts the server itself, too late to overlap with the import. And here tool calls can be
taken out of the stream as plain JSON, which halves the time that the gate adds to each.
"""

import asyncio
import json
import os
from collections.abc import Callable
from typing import Any

import anyio
import msgspec
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

Json = dict[str, Any]

READ_BYTES = 1 << 16
FLUSH_SECONDS = 1

_decode = msgspec.json.Decoder(Json).decode


class PipeReader(ObjectReceiveStream[SessionMessage | Exception]):
    """Offers each message to `take`, and streams those that it leaves. A bad line is streamed as its error."""

    def __init__(self, descriptor: int, take: Callable[[Json], bool] = lambda _: False) -> None:
        self._descriptor, self._take = descriptor, take
        self._left: asyncio.Queue[Json | Exception | None] = asyncio.Queue()
        self._unfinished = bytearray()
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        try:
            self._loop.add_reader(descriptor, self._read)
        except PermissionError:  # A file is always ready, and so cannot be waited for.
            self._loop.call_soon(self._read_file)

    async def receive(self) -> SessionMessage | Exception:
        message = await self._left.get()
        if message is None:
            self._left.put_nowait(None)
            raise anyio.EndOfStream
        if isinstance(message, Exception):
            return message
        try:
            return SessionMessage(types.jsonrpc_message_adapter.validate_python(message, by_name=False))
        except ValueError as error:
            return error

    async def aclose(self) -> None:
        """Stop reading. The descriptor is its owner's to close."""
        self._end()

    def _read_file(self) -> None:
        while not self.ended.done():
            self._read()

    def _read(self) -> None:
        try:
            chunk = os.read(self._descriptor, READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        self._unfinished += chunk
        if b"\n" in chunk:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for line in filter(bytearray.strip, lines):
                self._deliver(line)
        if not chunk:
            self._end()

    def _deliver(self, line: bytearray) -> None:
        try:
            message = _parse(line)
            if not self._take(message):
                self._left.put_nowait(message)
        except (ValueError, RecursionError) as error:
            self._left.put_nowait(error)

    def _end(self) -> None:
        if not self.ended.done():
            self._loop.remove_reader(self._descriptor)
            self._left.put_nowait(None)
            self.ended.set_result(None)


def _parse(line: bytearray) -> Json:
    try:
        return _decode(line)
    except ValueError:  # Half of a character must not leave a call unanswered for ever.
        lenient = json.loads(line.decode(errors="replace"), parse_constant=lambda _: None)
        return _decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))


class PipeWriter(ObjectSendStream[SessionMessage]):
    """Writes a line for each message. Sending never waits, so a cancellation cannot leave half of a line."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._unwritten = bytearray()
        self._flushing: asyncio.Task[None] | None = None

    async def send(self, item: SessionMessage) -> None:
        self._add(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    def send_json(self, **fields: Any) -> None:
        """Send the message that has these fields."""
        self._add(msgspec.json.encode({"jsonrpc": "2.0", **fields}))

    async def aclose(self) -> None:
        """Give what is unwritten a moment to be read. The descriptor is its owner's to close."""
        if self._flushing:
            await asyncio.wait([self._flushing], timeout=FLUSH_SECONDS)

    def _add(self, message: bytes) -> None:
        self._unwritten += message + b"\n"
        if self._flushing is None and not self._write():
            self._flushing = asyncio.create_task(self._flush())

    def _write(self) -> bool:
        """Write what the pipe takes now, and say whether nothing is left."""
        try:
            del self._unwritten[: os.write(self._descriptor, self._unwritten)]
        except BlockingIOError:
            pass
        except ConnectionError:  # The peer has gone, which the reader is about to find.
            self._unwritten.clear()
        return not self._unwritten

    async def _flush(self) -> None:
        while not self._write():
            await anyio.wait_writable(self._descriptor)
        self._flushing = None
