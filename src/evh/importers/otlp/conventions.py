"""What a span's attributes mean under the GenAI (old and new), OpenInference and Vercel AI conventions."""

from math import isfinite
from typing import Any

from evh.importers.otlp.wire import Entry, as_dict, hex_id
from evh.importers.traces.messages import Message, body_of
from evh.importers.traces.tree import Incomplete, Kind, Score, Span, from_nanoseconds
from evh.messages import unwrap_json
from evh.project.values import as_text, first

Attributes = dict[str, Any]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm", "llm", "doGenerate"), "model"),
    **dict.fromkeys(("doStream", "completion"), "model"),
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
_COST = ("llm.cost.total", "gen_ai.usage.cost", "operation.cost")
_INPUT_COST = ("llm.cost.prompt", "gen_ai.usage.input_cost")
_OUTPUT_COST = ("llm.cost.completion", "gen_ai.usage.output_cost")
_USAGE = frozenset((*_INPUT_TOKENS, *_OUTPUT_TOKENS, *_COST, *_INPUT_COST, *_OUTPUT_COST))
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gen_ai.tool.args", "ai.toolCall.args", "ai.toolCall.input"),
    "input.value",
)
FACTS = {
    "session_id": ("gen_ai.conversation.id", "session.id", "ai.telemetry.metadata.sessionId"),
    "user_id": ("user.id", "ai.telemetry.metadata.userId"),
}
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CONTENT_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_ERROR = (2, "2", "STATUS_CODE_ERROR")


class OtlpSpan(Span, kw_only=True):
    attributes: Attributes
    dropped: int
    sent: list[Message] = []  # noqa: RUF012
    choices: list[Message] = []  # noqa: RUF012

    @classmethod
    def of(cls, entry: Entry) -> "OtlpSpan":
        attributes = as_dict(entry.attributes)
        kind = _kind(attributes)
        span = cls(
            id=hex_id(entry.span_id or entry.start_time_unix_nano, 16),
            parent=hex_id(entry.parent_span_id, 16) if entry.parent_span_id else None,
            name=as_text(first(attributes, *_TOOL_NAME) or entry.name) if kind == "tool" else entry.name,
            kind=kind,
            start=entry.start_time_unix_nano,
            end=entry.end_time_unix_nano,
            failed=entry.status is not None and entry.status.code in _ERROR,
            model=None if kind == "tool" else as_text(first(attributes, *_MODEL)),
            attributes=attributes,
            dropped=entry.dropped_attributes_count,
        )
        if not _USAGE.isdisjoint(attributes):
            span.input_tokens = _count(first(attributes, *_INPUT_TOKENS))
            span.output_tokens = _count(first(attributes, *_OUTPUT_TOKENS))
            span.cost = _cost(attributes)
        return span

    def add_event(self, name: str, attributes: Attributes, body: Any) -> None:
        """Takes in the content that an event or a log record carries."""
        if name in _CONTENT_EVENTS:
            self.attributes = attributes | self.attributes
            return
        carried = unwrap_json(body or attributes.get("gen_ai.event.content"))
        content = carried if isinstance(carried, dict) else attributes
        if role := _MESSAGE_EVENTS.get(name):
            call = {"tool_call_id": content.get("id")} if role == "tool" else {}
            self.sent.append({"content": "", **content, **call, "role": role})
        elif name == "gen_ai.choice" and (message := unwrap_json(content.get("message"))):
            reply = message if isinstance(message, dict) else {"content": message}
            self.choices.append({**reply, "role": "assistant"})

    def input(self) -> Any:
        attributes = self.attributes
        system = unwrap_json(attributes.get("gen_ai.system_instructions"))
        whole = (
            unwrap_json(first(attributes, "gen_ai.input.messages", "ai.prompt.messages", "gen_ai.prompt")) or self.sent
        )
        if whole:
            return body_of(whole, system)
        if (prompt := unwrap_json(attributes.get("ai.prompt"))) and isinstance(prompt, dict):
            return body_of(first(prompt, "messages", "prompt"), prompt.get("system"))
        stated = self._value("input")
        listed = _listed(attributes, "llm.input_messages.", "gen_ai.prompt.")
        # A span keeps a limited number of attributes, and a long conversation written as many of them loses turns.
        if listed and self.dropped and stated is None:
            raise Incomplete
        return body_of(listed if listed and not self.dropped else stated)

    def output(self) -> Any:
        attributes = self.attributes
        whole = first(attributes, "gen_ai.output.messages", "gen_ai.completion", "gen_ai.output")
        if whole is not None:
            return unwrap_json(whole)
        if (made := first(attributes, "ai.response.object", "ai.result.object")) is not None:
            return unwrap_json(made)
        text = first(attributes, "ai.response.text", "ai.result.text")
        if calls := unwrap_json(first(attributes, "ai.response.toolCalls", "ai.result.toolCalls")):
            return [{"role": "assistant", "content": text, "tool_calls": calls}]
        if text is not None:
            return text
        return (
            self.choices or _listed(attributes, "llm.output_messages.", "gen_ai.completion.") or self._value("output")
        )

    def arguments(self) -> Any:
        return first(self.attributes, *_TOOL_ARGUMENTS)

    def _value(self, side: str) -> Any:
        value = first(self.attributes, f"{side}.value", f"traceloop.entity.{side}")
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


def _kind(attributes: Attributes) -> Kind:
    if operation := attributes.get("ai.operationId"):
        return _KINDS.get(str(operation).rpartition(".")[2], "other")
    if stated := first(attributes, "openinference.span.kind", "gen_ai.operation.name", "llm.request.type"):
        return _KINDS.get(str(stated).lower(), "other")
    if model := first(attributes, *_MODEL):
        return "support" if "embed" in str(model) else "model"
    return "tool" if first(attributes, *_TOOL_NAME) else "other"


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if isfinite(number) and number >= 0 else None


def _count(value: Any) -> int | None:
    return None if value is None or (number := _number(value)) is None else int(number)


def _cost(attributes: Attributes) -> float | None:
    if (total := first(attributes, *_COST)) is not None:
        return _number(total)
    parts = [_number(part) for keys in (_INPUT_COST, _OUTPUT_COST) if (part := first(attributes, *keys)) is not None]
    return sum(part or 0 for part in parts) if parts else None


def _listed(attributes: Attributes, *prefixes: str) -> list[Message]:
    """The messages written as one attribute for each piece, such as `llm.input_messages.0.message.role`."""
    tree: dict[str, Any] = {}
    for key in [key for key in attributes if key.startswith(prefixes)]:
        # OpenInference names each list's element again, as in `tool_calls.0.tool_call.id`.
        steps = [step for step in key.split(".")[2:] if step not in ("message", "tool_call", "message_content")]
        if len(steps) < 2 or not steps[0].isdecimal():
            continue
        branch = tree
        for step in steps[:-1]:
            if not isinstance(branch.get(step), dict):
                branch[step] = {}
            branch = branch[step]
        branch[steps[-1]] = attributes[key]
    role = "user" if "input" in prefixes[0] else "assistant"
    turns = _with_lists(tree)
    return [{"role": role, "content": turn.get("contents")} | turn for turn in turns if isinstance(turn, dict)]


def _with_lists(branch: Any) -> Any:
    if not isinstance(branch, dict):
        return branch
    if all(map(str.isdecimal, branch)):
        return [_with_lists(branch[index]) for index in sorted(branch, key=int)]
    return {key: _with_lists(value) for key, value in branch.items()}
