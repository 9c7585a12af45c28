"""What a span's attributes mean under the GenAI (old and new), OpenInference, Vercel AI and Google ADK conventions."""

from math import isfinite
from typing import Any

from evh.importers.otlp.wire import Entry, as_dict, hex_id
from evh.importers.traces.content import body_of
from evh.importers.traces.spans import InputCutShort, Kind, Score, Span, from_nanoseconds
from evh.messages import unwrap_json
from evh.messages.flattened import flattened_messages
from evh.messages.parts import kind_of
from evh.project.values import as_text, first

Attributes = dict[str, Any]
Message = dict[str, Any]

# A record's fields that any span may state for the whole trace.
TRACE_FIELDS = {
    "session_id": ("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"),
    "user_id": ("user.id", "ai.telemetry.metadata.userId"),
}

_OPERATION = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"),
    *("traceloop.span.kind", "langfuse.observation.type", "langsmith.span.kind"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm", "llm", "doGenerate"), "model"),
    **dict.fromkeys(("doStream", "completion", "generation"), "model"),
    **dict.fromkeys(("execute_tool", "tool", "toolCall"), "tool"),
    **dict.fromkeys(("embeddings", "embedding", "embed", "embedMany", "doEmbed", "retrieval", "retriever"), "support"),
    **dict.fromkeys(("rerank", "reranker", "doRerank", "guardrail", "evaluator"), "support"),
}
_MODEL = ("gen_ai.response.model", "ai.response.model", "llm.model_name", "gen_ai.request.model", "ai.model.id")
_INPUT_TOKENS = (
    *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    *("ai.usage.inputTokens", "ai.usage.promptTokens"),
)
_OUTPUT_TOKENS = (
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    *("ai.usage.outputTokens", "ai.usage.completionTokens"),
)
_CACHE_READ_TOKENS = ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens")
_CACHE_WRITE_TOKENS = ("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write_input_tokens")
_TOTAL_TOKENS = "gen_ai.usage.total_tokens"
_COST = ("llm.cost.total", "gen_ai.usage.cost", "operation.cost")
_INPUT_COST = ("llm.cost.prompt", "gen_ai.usage.input_cost")
_OUTPUT_COST = ("llm.cost.completion", "gen_ai.usage.output_cost")
_TOKEN_KEYS = frozenset((*_INPUT_TOKENS, *_OUTPUT_TOKENS))
_COST_KEYS = frozenset((*_COST, *_INPUT_COST, *_OUTPUT_COST))
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "ai.toolCall.args", "ai.toolCall.input"),
    *("gcp.vertex.agent.tool_call_args", "tool_arguments"),
)
_VALUES = {
    "input": ("input.value", "traceloop.entity.input", "langfuse.observation.input", "gcp.vertex.agent.llm_request"),
    "output": (
        *("output.value", "traceloop.entity.output", "langfuse.observation.output"),
        "gcp.vertex.agent.llm_response",
    ),
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CONTENT_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


class OtlpSpan(Span, kw_only=True):
    """A span whose content is in its attributes and events."""

    attributes: Attributes
    dropped_attributes: int
    event_messages: list[Message] = []  # noqa: RUF012
    event_choices: list[Message] = []  # noqa: RUF012

    @classmethod
    def of(cls, entry: Entry) -> "OtlpSpan":
        """The span in a decoded entry, without its events."""
        attributes = as_dict(entry.attributes)
        kind = _kind(attributes)
        tool_name = first(attributes, *_TOOL_NAME, "traceloop.entity.name") if kind == "tool" else None
        span = cls(
            id=hex_id(entry.span_id or entry.start_time_unix_nano, 16),
            parent=hex_id(entry.parent_span_id, 16) if entry.parent_span_id else None,
            name=as_text(tool_name or entry.name),
            kind=kind,
            start=entry.start_time_unix_nano,
            end=entry.end_time_unix_nano,
            failed=entry.status is not None and entry.status.code in _ERROR_CODES,
            model=None if kind == "tool" else as_text(first(attributes, *_MODEL)),
            attributes=attributes,
            dropped_attributes=entry.dropped_attributes_count,
        )
        if not _TOKEN_KEYS.isdisjoint(attributes):
            span.input_tokens, span.output_tokens = _tokens(attributes)
        if not _COST_KEYS.isdisjoint(attributes):
            span.cost = _cost(attributes)
        return span

    def add_event(self, name: str, attributes: Attributes, body: Any) -> None:
        """Take in the content that an event or a log record carries."""
        if name in _CONTENT_EVENTS:
            self.attributes = attributes | self.attributes
            return
        carried = unwrap_json(body or attributes.get("gen_ai.event.content"))
        fields = carried if isinstance(carried, dict) else attributes
        if role := _MESSAGE_EVENTS.get(name):
            message = fields | {"role": role, "content": _parts_or_text(fields.get("content", ""))}
            if role == "tool":
                message["tool_call_id"] = fields.get("id")
            self.event_messages.append(message)
        elif name == "gen_ai.choice" and fields.get("message"):
            choice = unwrap_json(fields["message"])
            is_message = isinstance(choice, dict) and not choice.keys().isdisjoint(("content", "tool_calls", "role"))
            message = choice if is_message else {"content": _parts_or_text(fields["message"])}
            self.event_choices.append(message | {"role": "assistant"})

    def input(self) -> Any:
        """What it was given, as a record's body, or None."""
        attributes = self.attributes
        whole = unwrap_json(first(attributes, "gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt"))
        if whole or self.event_messages:
            return body_of(whole or self.event_messages, unwrap_json(attributes.get("gen_ai.system_instructions")))
        prompt = unwrap_json(attributes.get("ai.prompt"))
        if prompt and isinstance(prompt, dict):
            return body_of(first(prompt, "messages", "prompt"), prompt.get("system"))
        listed = flattened_messages(attributes, ("llm.input_messages.", "gen_ai.prompt."), "user")
        if listed and not self.dropped_attributes:
            return body_of(listed)
        # A span keeps a limited number of attributes, and a long conversation written as many of them loses turns.
        value = self._value("input")
        if listed and value is None:
            raise InputCutShort
        return body_of(value)

    def output(self) -> Any:
        """What it returned, or None."""
        attributes = self.attributes
        whole = first(attributes, "gen_ai.output.messages", "gen_ai.completion", "gen_ai.output")
        if whole is None:
            whole = first(attributes, "ai.response.object", "ai.result.object")
        if whole is not None:
            return unwrap_json(whole)
        text = first(attributes, "ai.response.text", "ai.result.text")
        if calls := unwrap_json(first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")):
            return [{"role": "assistant", "content": text, "tool_calls": calls}]
        if text is not None:
            return text
        listed = flattened_messages(attributes, ("llm.output_messages.", "gen_ai.completion."), "assistant")
        return self.event_choices or listed or self._value("output")

    def arguments(self) -> Any:
        """What a tool was given, or None."""
        arguments = first(self.attributes, *_TOOL_ARGUMENTS, *_VALUES["input"])
        if arguments is None and self.event_messages:  # Strands
            return self.event_messages[0]["content"]
        return arguments

    def _value(self, side: str) -> Any:
        value = first(self.attributes, *_VALUES[side])
        if value == "{}" and f"{side}.value" not in self.attributes:  # ADK's placeholder, when content is off
            return None
        return value if self.attributes.get(f"{side}.mime_type") == "text/plain" else unwrap_json(value)


def score_of(attributes: Attributes, time: int, span: str | None) -> Score:
    """The score in a `gen_ai.evaluation.result` event."""
    return Score(
        name=as_text(attributes.get("gen_ai.evaluation.name")),
        value=first(attributes, "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label"),
        created_at=from_nanoseconds(time),
        comment=attributes.get("gen_ai.evaluation.explanation"),
        span=span,
    )


def _parts_or_text(content: Any) -> Any:
    """An event holds a list of parts as JSON text. Any other text is what was said."""
    parts = unwrap_json(content)
    return parts if isinstance(parts, list) and parts and all(kind_of(part)[0] for part in parts) else content


def _kind(attributes: Attributes) -> Kind:
    if vercel_operation := attributes.get("ai.operationId"):
        return _KINDS.get(str(vercel_operation).rpartition(".")[2], "other")
    if operation := first(attributes, *_OPERATION):
        return _KINDS.get(str(operation).lower(), "other")
    if model := first(attributes, *_MODEL):
        return "support" if "embed" in str(model) else "model"
    return "tool" if first(attributes, *_TOOL_NAME) else "other"


def _tokens(attributes: Attributes) -> tuple[int | None, int | None]:
    """The input's tokens, cached ones included, and the output's."""
    input_tokens = _count(first(attributes, *_INPUT_TOKENS))
    output_tokens = _count(first(attributes, *_OUTPUT_TOKENS))
    if input_tokens is not None and _TOTAL_TOKENS in attributes:
        cached = sum(_count(first(attributes, *keys)) or 0 for keys in (_CACHE_READ_TOKENS, _CACHE_WRITE_TOKENS))
        # Older Strands leaves the cached ones out of the input, as Bedrock does. The total shows when it did.
        if input_tokens + cached + (output_tokens or 0) == _count(attributes[_TOTAL_TOKENS]):
            input_tokens += cached
    return input_tokens, output_tokens


def _cost(attributes: Attributes) -> float | None:
    total = first(attributes, *_COST)
    if total is not None:
        return _number(total)
    sides = [first(attributes, *keys) for keys in (_INPUT_COST, _OUTPUT_COST)]
    return None if sides == [None, None] else sum(_number(side) or 0 for side in sides)


def _count(value: Any) -> int | None:
    number = None if value is None else _number(value)
    return None if number is None else int(number)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if isfinite(number) and number >= 0 else None
