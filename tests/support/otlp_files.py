"""Synthetic OTLP/JSON."""

import json

START = 1_772_323_200 * 10**9  # 2026-03-01T00:00:00Z


def value(plain):
    if isinstance(plain, dict):
        return {"kvlistValue": {"values": pairs(plain)}}
    if isinstance(plain, list):
        return {"arrayValue": {"values": [value(each) for each in plain]}}
    key = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(plain)]
    return {key: str(plain) if key == "intValue" else plain}


def pairs(attributes):
    return [{"key": key, "value": value(each)} for key, each in attributes.items()]


def span(attributes=None, id=1, parent=None, *, trace=1, start=0, seconds=1, name="step", **more):
    """A span that starts so many seconds after START."""
    times = {"startTimeUnixNano": str(START + start * 10**9), "endTimeUnixNano": str(START + (start + seconds) * 10**9)}
    ids = {"traceId": f"{trace:032x}", "spanId": f"{id:016x}", "parentSpanId": f"{parent:016x}" if parent else ""}
    return ids | times | {"name": name, "attributes": pairs(attributes or {})} | more


def export(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "test"}, "spans": list(spans)}]}]}


def turns(*texts):
    """GenAI messages as a JSON text, from roles and contents in turn."""
    roles_and_texts = zip(texts[::2], texts[1::2], strict=True)
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in roles_and_texts])


def chat(question="Hi?", answer="Hello.", tokens=(10, 2)):
    """The attributes of a model call."""
    content = {"gen_ai.input.messages": turns("user", question), "gen_ai.output.messages": turns("assistant", answer)}
    usage = {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "small"} | content | usage
