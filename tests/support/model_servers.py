"""Scriptable loopback servers for the OpenAI and Anthropic APIs.

    with ModelServer([rate_limited(), "bug"]) as server:           # answers in order; the last one repeats
    with ModelServer(lambda seen: seen.prompt.upper()) as server:  # or a function of the request
        open_model(server.spec(retries=0))    # or server.flag for --model, or server.config() for a YAML file
        server.requests[0].body, server.requests[0].headers, server.most_at_once

An answer is a text, `says(...)`, `calls(...)` or one of the faults below, each of which works under either API
(`provider="anthropic"`). A request to `/responses` is answered in that API's shape, and one to Anthropic that asks for
a stream gets one. Well-formed answers are checked against the SDK's own models before they are sent.
"""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from evh.models import ModelSpec


@dataclass(frozen=True)
class Seen:
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def prompt(self):
        """The text of the last turn."""
        last = (self.body.get("messages") or self.body["input"])[-1]
        content = last.get("content", last.get("output"))
        return content if isinstance(content, str) else "".join(p.get("text", p.get("content", "")) for p in content)


@dataclass(frozen=True)
class Answer:
    text: str | None = None
    tool_calls: tuple = ()  # (name, arguments) pairs
    ending: str = "stop"  # or cut_off, refused
    thought: str | None = None  # reasoning that the next request must return; its signature is `signed(thought)`
    usage: tuple | None = (10, 2)  # input and output tokens
    model: str | None = None  # by default the one asked for
    status: int = 200
    headers: dict = field(default_factory=dict)
    raw: object = None  # bytes or JSON, sent unchecked
    errors: dict | None = None  # the error object, by provider
    delay: float = 0  # ends early when the server stops
    drop: str | None = None  # "before" the headers, or "during" the body


def says(text, **options):
    return Answer(text, **options)


def calls(name, arguments, **options):
    return Answer(tool_calls=((name, arguments),), **options)


def signed(thought):
    return thought.encode().hex()


def null_content():
    return Answer(None)


def refusal(text="I cannot help with that."):
    return Answer(text, ending="refused")


def cut_off(text="The answer is"):
    return Answer(text, ending="cut_off")


def no_usage(text="ok"):
    return Answer(text, usage=None)


def raw(body, status=200, headers=None):
    return Answer(raw=body, status=status, headers=headers or {})


def not_json():
    return raw(b"<html>Welcome to the proxy</html>", headers={"content-type": "text/html"})


def hangs(seconds=600):
    return Answer("too late", delay=seconds)


def dropped(when="before"):
    return Answer("never whole", drop=when)


def redirect(url, status=307):
    return raw(b"", status, {"location": url})


def error(status, message="Something failed.", *, code=None, kind="api_error", headers=None):
    errors = {
        "openai": {"message": message, "type": code or "server_error", "code": code, "param": None},
        "anthropic": {"message": message, "type": kind},
    }
    return Answer(status=status, errors=errors, headers=headers or {})


def server_error(status=500):
    """A temporary error that asks for no pause, so that its retry is quick."""
    return error(status, headers={"retry-after": "0"})


def overloaded():
    return error(529, "Overloaded", code="server_is_overloaded", kind="overloaded_error", headers={"retry-after": "0"})


def rate_limited(retry_after=0):
    headers = {"retry-after": str(retry_after)}
    return error(429, "Slow down.", code="rate_limit_exceeded", kind="rate_limit_error", headers=headers)


def quota_exhausted():
    answer = error(429, "You have no credit left.", code="insufficient_quota", kind="rate_limit_error")
    answer.errors["anthropic"]["details"] = {"error_code": "enforced_spend_limit_reached"}
    return answer


def bad_key(message="That key is not valid."):
    return error(401, message, code="invalid_api_key", kind="authentication_error")


def unknown_model():
    return error(404, "No such model.", code="model_not_found", kind="not_found_error")


def _openai_body(answer, model):
    from openai.types import ErrorObject
    from openai.types.chat import ChatCompletion

    if answer.errors:
        ErrorObject.model_validate(answer.errors["openai"], strict=True)
        return {"error": answer.errors["openai"]}
    message = {
        "role": "assistant",
        "content": None,
        "refusal" if answer.ending == "refused" else "content": answer.text,
    }
    for index, (name, arguments) in enumerate(answer.tool_calls):
        function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
        message.setdefault("tool_calls", []).append({"id": f"call_{index}", "type": "function", "function": function})
    if answer.thought:
        message["reasoning_content"] = answer.thought
    finish = "length" if answer.ending == "cut_off" else "tool_calls" if answer.tool_calls else "stop"
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    body["choices"] = [{"index": 0, "finish_reason": finish, "message": message}]
    if usage := answer.usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    ChatCompletion.model_validate(body, strict=True)
    return body


def _responses_body(answer, model):
    from openai.types.responses import Response

    if answer.errors:
        return _openai_body(answer, model)
    output = []
    if answer.thought:
        summary = [{"type": "summary_text", "text": answer.thought}]
        output.append(
            {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signed(answer.thought)}
        )
    if answer.text is not None:
        said = {"type": "output_text", "text": answer.text, "annotations": []}
        part = {"type": "refusal", "refusal": answer.text} if answer.ending == "refused" else said
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]})
    for index, (name, arguments) in enumerate(answer.tool_calls):
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        output.append({"type": "function_call", "call_id": f"call_{index}", "name": name, "arguments": written})
    body = {"id": "resp_1", "object": "response", "created_at": 1.0, "model": model, "output": output}
    body |= {"status": "completed", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    if answer.ending == "cut_off":
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if usage := answer.usage:
        body["usage"] = {"input_tokens": usage[0], "output_tokens": usage[1], "total_tokens": sum(usage)}
        body["usage"]["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
        body["usage"]["output_tokens_details"] = {"reasoning_tokens": 0}
    Response.model_validate(body, strict=True)
    return body


def _anthropic_body(answer, model):
    from anthropic.types import ErrorResponse, Message

    if answer.errors:
        body = {"type": "error", "error": answer.errors["anthropic"], "request_id": "req_1"}
        ErrorResponse.model_validate(body, strict=True)
        return body
    content = [] if answer.text is None else [{"type": "text", "text": answer.text}]
    if answer.thought:
        content.insert(0, {"type": "thinking", "thinking": answer.thought, "signature": signed(answer.thought)})
    for index, (name, arguments) in enumerate(answer.tool_calls):
        content.append({"type": "tool_use", "id": f"call_{index}", "name": name, "input": arguments})
    endings = {"cut_off": "max_tokens", "refused": "refusal", "stop": "tool_use" if answer.tool_calls else "end_turn"}
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": content}
    body["stop_reason"] = endings[answer.ending]
    usage = dict(zip(("input_tokens", "output_tokens"), answer.usage or (0, 0), strict=True))
    Message.model_validate(body | {"usage": usage}, strict=True)
    return body | {"usage": usage} if answer.usage else body


def anthropic_events(message):
    """The events in which Anthropic would stream a message."""
    from anthropic.types import RawMessageStreamEvent
    from pydantic import TypeAdapter

    usage = message["usage"]
    opening = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(message["content"]):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        blank = dict.fromkeys(texts, "") | ({"input": {}} if "input" in block else {})
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        if "input" in block:
            texts["partial_json"] = json.dumps(block["input"])
        for key, text in texts.items():
            kind = "input_json_delta" if key == "partial_json" else f"{key}_delta"
            for piece in [text] if key == "signature" else [text[:3], text[3:]]:
                events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: piece}})
        events.append({"type": "content_block_stop", "index": index})
    counts = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
    events.append({"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": counts})
    events.append({"type": "message_stop"})
    TypeAdapter(list[RawMessageStreamEvent]).validate_python(events, strict=True)
    return [events[0], {"type": "ping"}, *events[1:]]


def event_stream(events):
    return "".join(
        f"event: {each['type']}\ndata: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events
    ).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # The client timed out or was killed.
            super().handle()

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(sent := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, json.loads(sent))
        answer, body = self.server.answer(seen)
        self.close_connection = answer.drop is not None
        if answer.drop == "before":
            return
        self.send_response(answer.status)
        for name, value in ({"content-type": "application/json", "content-length": len(body)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if answer.drop else body)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, script="ok", provider="openai"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script  # may be replaced while the server runs
        self.provider = provider
        self.url = f"http://127.0.0.1:{self.server_port}" + ("/v1" if provider == "openai" else "")
        self.flag = f"{provider}:test-model@{self.url}"
        self.requests = []
        self.most_at_once = self._at_once = 0
        self._render = _openai_body if provider == "openai" else _anthropic_body
        self._lock, self._stopping, self._faults = threading.Lock(), threading.Event(), []

    def config(self, **settings):
        return {"provider": self.provider, "model": "test-model", "base_url": self.url, **settings}

    def spec(self, **settings):
        return msgspec.convert(self.config(**settings), ModelSpec)

    def answer(self, seen):
        with self._lock:
            index = len(self.requests)
            self.requests.append(seen)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            answer = self._scripted(seen, index)
            self._stopping.wait(answer.delay)
            with self._lock:  # pydantic builds the SDKs' models on first use, which is not safe across threads.
                body = self._body(answer, seen) if answer.raw is None else answer.raw
            return answer, body if isinstance(body, bytes) else json.dumps(body).encode()
        except Exception as fault:
            self._faults.append(fault)
            return Answer(status=400), b"The test's script failed."
        finally:
            with self._lock:
                self._at_once -= 1

    def _body(self, answer, seen):
        render = _responses_body if seen.path.partition("?")[0].endswith("/responses") else self._render
        body = render(answer, answer.model or seen.body["model"])
        return event_stream(anthropic_events(body)) if seen.body.get("stream") and "content" in body else body

    def _scripted(self, seen, index):
        answer = self.script
        if isinstance(answer, list):
            answer = answer[min(index, len(answer) - 1)]
        if callable(answer):
            answer = answer(seen)
        return says(answer) if isinstance(answer, str) else answer

    def __enter__(self):
        self._render(says("ok"), "test-model")  # Imports the SDK now, and not within a call's time-out.
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.shutdown()
        self.server_close()
        if self._faults:
            raise self._faults[0]
