"""A stand-in for a model that takes 50 ms to say "bug". Usage: chat_server.py SECONDS [RATE]

It listens on loopback, prints its base URL and exits after SECONDS. It parses next to nothing, so that a
benchmark's time is the client's. With RATE, it takes that many requests in any one second, and answers 429 to the rest.
"""

import asyncio
import json
import sys
import time
from collections import deque

THINKING_SECONDS = 0.05
RATE_LIMITED = b"HTTP/1.1 429 Too Many Requests\r\nretry-after: 1\r\ncontent-length: 0\r\n\r\n"

last_taken = deque(maxlen=int(sys.argv[2]) if len(sys.argv) > 2 else 0)  # when the latest requests came


def within_rate():
    now = time.monotonic()
    if last_taken and len(last_taken) == last_taken.maxlen and now - last_taken[0] < 1:
        return False
    last_taken.append(now)
    return True


def canned_response():
    choice = {"index": 0, "message": {"role": "assistant", "content": "bug"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 120, "completion_tokens": 1, "total_tokens": 121}
    completion = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "mock"}
    body = json.dumps(completion | {"choices": [choice], "usage": usage})
    return f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


class Conversation(asyncio.Protocol):
    response = canned_response()
    unread = b""

    def connection_made(self, transport):
        self.write = transport.write

    def data_received(self, data):
        self.unread += data
        while True:
            headers, blank_line, rest = self.unread.partition(b"\r\n\r\n")
            size = int(headers.lower().partition(b"content-length:")[2].partition(b"\r")[0].strip() or 0)
            if not blank_line or len(rest) < size:
                return
            self.unread = rest[size:]
            if within_rate():
                asyncio.get_running_loop().call_later(THINKING_SECONDS, self.write, self.response)
            else:
                self.write(RATE_LIMITED)


async def serve(seconds):
    server = await asyncio.get_running_loop().create_server(Conversation, "127.0.0.1", 0, backlog=1024)
    _, port = server.sockets[0].getsockname()
    print(f"http://127.0.0.1:{port}/v1", flush=True)
    await asyncio.sleep(seconds)


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
