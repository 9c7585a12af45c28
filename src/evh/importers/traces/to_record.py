"""One trace as one record: which span holds the input, and which the answer.

The body is the input of the outermost span that has one, and the output comes from the same level. Tools, retrievers,
guardrails and evaluators supply neither. A trace belongs, whole, to the window in which it began.

Tokens and `cost` are summed over the model calls, and `latency` runs from the first start to the last end. A figure
that the source does not give is absent, never 0. `outcome.NAME` is the latest score of that name, and `outcome.scores`
lists them all.
"""

from typing import Any

import msgspec

from evh.importers.record import Record
from evh.importers.traces.content import Answer, answer_of
from evh.importers.traces.spans import Score, Span, Trace, by_end, by_start, from_nanoseconds, link_spans
from evh.importers.traces.tool_calls import find_tool_calls, model_answers
from evh.importers.traces.usage import usage_fields
from evh.messages import unwrap_json
from evh.project.ids import safe_id
from evh.tables.times import format_time

_MAIN_KINDS = ("model", "other")  # those that may hold the trace's input and its answer


def trace_record(trace: Trace) -> Record | None:
    """The record of a trace, or None if it holds no input.

    Raises:
        InputCutShort: The source kept only a part of the input.
    """
    spans = sorted({span.id: span for span in trace.spans}.values(), key=by_start)
    roots = link_spans(spans)
    tool_calls = find_tool_calls(spans, roots)
    body, answer = (trace.body, Answer()) if trace.body is not None else _input_and_answer(roots)
    if body is None:
        return None
    if trace.output is not None:
        answer = answer_of(trace.output, from_model=False)
    usage = usage_fields(roots)
    fields = {
        "output": answer.output,
        "output_details": answer.details,
        "model": _last_model(spans),
        "input_tokens": usage["input_tokens"],
        "output_tokens": usage["output_tokens"],
        "tool_calls": tool_calls,
        "cost": usage["cost"],
        "latency": _latency(spans, roots),
        "name": (roots[0].name or None) if roots else None,
        "failed": any(root.failed for root in roots) or None,
    }
    fields |= {key: value for key, value in trace.fields.items() if value not in (None, "")}
    return Record(
        id=safe_id(trace.id),
        body=_without_own_turns(body, answer.output, spans),
        fields={key: value for key, value in fields.items() if value is not None},
        created_at=format_time(from_nanoseconds(trace.start)),
        source=trace.link,
        labels=sorted(set(trace.tags)),
        outcome=_outcome(trace.scores),
    )


def _input_and_answer(roots: list[Span]) -> tuple[Any, Answer]:
    """The first input and the last output of the outermost spans that have them."""
    inputs: list[tuple[Span, Any]] = []
    outputs: list[tuple[Span, Any]] = []
    main_roots = [root for root in roots if root.kind in _MAIN_KINDS] or roots
    waiting = [(root, True) for root in main_roots]
    while waiting:
        span, may_answer = waiting.pop()
        body = span.input()
        if may_answer:
            output = span.output()
            gave_up = span.failed and (span.kind == "model" or any(span is root for root in main_roots))
            # A span with an input and no output gave no answer, whatever its steps wrote.
            if output is not None or body is not None or gave_up:
                outputs.append((span, output))
                may_answer = False
        if body is None:
            waiting += [(child, may_answer) for child in span.children if child.kind in _MAIN_KINDS]
        else:
            inputs.append((span, body))
    if not inputs:
        return None, Answer()
    _, body = min(inputs, key=lambda found: by_start(found[0]))
    last_span, output = max(outputs, key=lambda found: by_end(found[0]))
    return body, answer_of(output, from_model=last_span.kind == "model")


def _without_own_turns(body: Any, output: Any, spans: list[Span]) -> Any:
    """Some agents log their whole history as their input. From the first reply made in this trace, it is the answer."""
    if not isinstance(body, list):
        return body
    roles = [turn.get("role") if isinstance(turn, dict) else None for turn in body]
    if "assistant" not in roles or roles[-1] == "user":
        return body
    replies = model_answers(spans)
    first_reply = unwrap_json(replies[0].output if replies else output)
    assistant_places = [place for place, role in enumerate(roles) if role == "assistant"]
    for place in assistant_places[-max(len(replies), 1) :]:
        if place > 0 and unwrap_json(answer_of([body[place]], from_model=True).output) == first_reply:
            return body[:place]
    return body


def _last_model(spans: list[Span]) -> str | None:
    with_model = [span for span in spans if span.model and span.kind != "support"]
    calls = [span for span in with_model if span.kind == "model"] or with_model
    return max(calls, key=by_end).model if calls else None


def _latency(spans: list[Span], roots: list[Span]) -> float | None:
    """Seconds from the first start to the last end, or None while a root has not ended."""
    last_end = max((span.end for span in spans), default=0)
    if not last_end or not all(root.end for root in roots):
        return None
    return (last_end - spans[0].start) / 1e9


def _outcome(scores: list[Score]) -> dict[str, Any]:
    """Each name's latest value, the trace's own before a step's, and then every score in full."""
    if not scores:
        return {}
    oldest_first = sorted(scores, key=lambda score: (score.created_at, msgspec.json.encode(score)))
    steps_first = sorted(oldest_first, key=lambda score: score.span is None)
    latest = {score.name: score.value for score in steps_first}
    return latest | {"scores": msgspec.to_builtins(oldest_first)}
