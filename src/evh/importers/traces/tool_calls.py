"""Which tools a trace called, and with what."""

from collections import defaultdict
from typing import Any

from evh.importers.traces.content import REDACTED, Answer, answer_of
from evh.importers.traces.spans import Span
from evh.messages import Call, unwrap_json
from evh.project.embedded_json import python_literal

StoredCall = dict[str, Any]


def find_tool_calls(spans: list[Span], roots: list[Span]) -> list[StoredCall] | None:
    """The tools that ran, or else those that the models asked for. None if the trace does not say.

    A plain span that is named after a tool that a model asked for becomes that tool's span.
    """
    has_tool_spans = any(span.kind == "tool" for span in spans)
    root_ids = {root.id for root in roots}
    plain = [span for span in spans if span.kind == "other" and span.id not in root_ids]
    ran = _calls_that_ran(spans)
    if ran and not plain and all(call.get("arguments") for call in ran):
        return ran
    requested = _requested_calls(spans)
    names = {call["name"] for call in requested or ()}
    named_as_tools = [span for span in plain if span.name in names]
    for span in named_as_tools:
        span.kind = "tool"
    if not has_tool_spans:  # Only some of the tools may have a plain span.
        return requested
    if named_as_tools:
        ran = _calls_that_ran(spans)
    _fill_in_arguments(ran, requested or [])
    return ran


def model_answers(spans: list[Span]) -> list[Answer]:
    """Each model call's answer. Where two instrumentations both recorded a call, the inner one's if it is whole."""
    models = [span for span in spans if span.kind == "model"]
    answers = {span.id: answer_of(span.output(), from_model=True) for span in models}
    answers = {span_id: answer for span_id, answer in answers.items() if answer.output is not None or answer.calls}
    for span in models:
        inner = [child.id for child in span.children if child.id in answers]
        if not inner or span.id not in answers:
            continue
        lost_the_calls = answers[span.id].calls and not any(answers[each].calls for each in inner)
        for span_id in inner if lost_the_calls else [span.id]:
            del answers[span_id]
    return list(answers.values())


def _requested_calls(spans: list[Span]) -> list[StoredCall] | None:
    answers = model_answers(spans)
    return [call for answer in answers for call in answer.calls] if answers else None


def _calls_that_ran(spans: list[Span]) -> list[StoredCall]:
    tools = [span for span in spans if span.kind == "tool" and not _wraps_its_own_call(span)]
    return [Call(span.name, _arguments(span)).as_json() for span in tools]


def _wraps_its_own_call(span: Span) -> bool:
    return any(child.kind == "tool" and child.name == span.name for child in span.children)


def _arguments(span: Span) -> Any:
    arguments = unwrap_json(span.arguments())
    if isinstance(arguments, str):  # LangChain prints them as Python does.
        return None if arguments in (REDACTED, "") else python_literal(arguments) or arguments
    if isinstance(arguments, dict) and arguments.keys() == {"args", "kwargs"} and not arguments["args"]:
        return arguments["kwargs"]  # as a decorator logs them
    return arguments


def _fill_in_arguments(ran: list[StoredCall], requested: list[StoredCall]) -> None:
    """Where a tool's spans have no arguments, or an empty placeholder, take those of the model's requests."""
    by_name: dict[str, tuple[list[StoredCall], list[StoredCall]]] = defaultdict(lambda: ([], []))
    for side, calls in enumerate((ran, requested)):
        for call in calls:
            by_name[call["name"]][side].append(call)
    for runs, requests in by_name.values():
        if len(runs) == len(requests) and not any(run.get("arguments") for run in runs):
            for run, request in zip(runs, requests, strict=True):
                run.update(request)
