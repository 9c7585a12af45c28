"""A JSON service on loopback that records its requests and fails on demand."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Request:
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]

    def get(self, key, default=None):
        return self.query.get(key, [default])[0]


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    sent: float = 1  # the share of the body that is sent before the connection drops; at 0, not even the headers


class LoopbackService:
    """Subclasses define `answer(request)`. Replies put in `faults` are sent first; None there lets a request pass."""

    def __init__(self):
        self.requests: list[Request] = []
        self.faults: deque[Reply | None] = deque()
        self._errors = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def answer(self, request):
        return Reply({"message": "Not Found"}, 404)

    def asked(self, ending):
        """The requests whose path ends so."""
        return [request for request in self.requests if request.path.endswith(ending)]

    def _respond(self, request):
        self.requests.append(request)
        try:
            return (self.faults and self.faults.popleft()) or self.answer(request)
        except Exception as error:  # A fault in the server must fail the test, not look like an outage.
            self._errors.append(error)
            return Reply({"message": repr(error)}, 410)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        headers = {key.lower(): value for key, value in self.headers.items()}
        reply = self.server.service._respond(Request(url.path, parse_qs(url.query, keep_blank_values=True), headers))
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        if reply.sent:
            self.send_response_only(reply.status)
            usual = {"Date": self.date_time_string(), "Content-Type": "application/json", "Content-Length": len(body)}
            for key, value in (usual | reply.headers).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body[: int(len(body) * reply.sent)])
        self.close_connection = reply.sent < 1

    def log_message(self, *_):
        pass
