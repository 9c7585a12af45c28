"""The spans of a run and its tool calls. Nothing that the model, a tool or a user wrote is set here as plain text."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Self

from opentelemetry import trace
from opentelemetry.context import Context

from evh.agent.gate.settings import GateSettings
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Started
from evh.agent.journal.state import State
from evh.project.hashing import canonical
from evh.telemetry import names
from evh.telemetry.llm import charged_to
from evh.telemetry.tracing import mark_failed

_NO_SPAN = nullcontext()


class RunSpan(ExitStack):
    """The root of a new trace, whose id the run adopts. For a resume, a child of that root."""

    def __init__(self, gateway: GateSettings, tenant: str, start: Started, resumed: State | None = None) -> None:
        super().__init__()
        self._telemetry, self._tenant, self._start = gateway.telemetry, tenant, start
        self._secrets = gateway.secrets
        self.state = resumed

    def __enter__(self) -> Self:
        start, resumed = self._start, self.state
        name = f"{names.INVOKE_AGENT} {start.agent}"
        attributes = {
            names.OPERATION: names.INVOKE_AGENT,
            names.AGENT: start.agent,
            names.TENANT: self._tenant,
            names.CONVERSATION: start.conversation,
            names.REQUEST_MODEL: start.model,
            names.RUN_MODE: start.mode if start.mode == "shadow" else None,
        }
        parent = Context()
        if resumed:
            root = _root_of(resumed)
            parent = trace.set_span_in_context(trace.NonRecordingSpan(root), parent)
            if start.sampled and not resumed.root_exported:
                self._telemetry.restore_root(name, root, attributes, start.at, resumed.last_at)
            attributes[names.RESUMED] = True  # type: ignore[assignment]
        around = trace.get_current_span().get_span_context()
        links = [trace.Link(around)] if around.is_valid else []
        self._span = self.enter_context(self._telemetry.span(name, attributes, context=parent, links=links))
        self.enter_context(charged_to(self._tenant, start.agent, self._secrets.masked_text))
        self.callback(self._describe)
        own = self._span.get_span_context()
        self.trace_id = f"{own.trace_id:032x}" if own.is_valid else os.urandom(16).hex()
        self.span_id = f"{own.span_id:016x}" if own.is_valid else os.urandom(8).hex()
        self.sampled = own.trace_flags.sampled or not own.is_valid
        return self

    def _describe(self) -> None:
        if self.state is None or not self._span.is_recording():
            return
        run = self.state.summary()
        cost = None if run.cost is None else float(run.cost)
        counts = {names.RUN_STEPS: run.steps, names.RUN_TOKENS: run.input_tokens + run.output_tokens}
        self._telemetry.describe(
            self._span,
            {names.RUN_STATUS: run.status, names.RUN_REASON: run.reason, names.RUN_COST: cost, **counts},
            lambda: {names.RUN_GOAL: self._start.goal, names.RUN_ANSWER: self.state and self.state.answer},
        )
        if run.status == "failed" and run.reason:
            mark_failed(self._span, run.reason)


def _root_of(state: State) -> trace.SpanContext:
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if state.start.sampled else trace.TraceFlags.DEFAULT)
    return trace.SpanContext(int(state.trace_id, 16), int(state.start.root_span, 16), True, flags)


def tool_span(gateway: GateSettings, state: State, call: Call) -> AbstractContextManager[object]:
    """The span around one call, or nothing if no one is tracing."""
    return _tool_span(gateway, state, call) if gateway.telemetry.is_tracing else _NO_SPAN


@contextmanager
def _tool_span(gateway: GateSettings, state: State, call: Call) -> Iterator[None]:
    tool = gateway.tools.get(call.tool)
    name = exported_name(gateway, call)
    attributes = {
        names.OPERATION: names.EXECUTE_TOOL,
        names.TOOL_NAME: name,
        names.TOOL_CALL_ID: exported_id(call),
        names.TENANT: state.tenant,
        names.TOOL_EFFECT: tool and tool.effect,
        names.TOOL_CAPABILITY: tool and tool.capability,
    }
    root, parent = _root_of(state), None
    if trace.get_current_span().get_span_context().trace_id != root.trace_id:  # as on a thread of a pool
        parent = trace.set_span_in_context(trace.NonRecordingSpan(root))
    with gateway.telemetry.span(f"{names.EXECUTE_TOOL} {name}", attributes, context=parent) as span:
        try:
            yield
        finally:
            if span.is_recording():
                gateway.telemetry.describe(span, _outcome(gateway, state, call), lambda: _content(gateway, call))
                if call.status in ("denied", "error", "unknown"):
                    mark_failed(span, call.code or call.status)


def exported_name(gateway: GateSettings, call: Call) -> str:
    """A name that the model made up is content."""
    return call.tool if call.tool in gateway.tools else names.UNKNOWN_TOOL


def exported_id(call: Call) -> str:
    """So is any id that it chose. The call's number finds it in `evh trace`."""
    return f"call-{call.number}"


def _outcome(gateway: GateSettings, state: State, call: Call) -> dict[str, Any]:
    arguments = call.arguments if call.validated is None else call.validated
    return {
        names.TOOL_STATUS: call.status,
        names.TOOL_VERDICT: call.verdict,
        names.POLICY_DECISION: call.policy,
        names.POLICY_RULE: call.rule,
        names.APPROVAL: call.approval,
        names.ARGUMENTS_HASH: gateway.keys.hash_arguments(canonical([state.tenant, call.tool, arguments])),
    }


def _content(gateway: GateSettings, call: Call) -> dict[str, Any]:
    return {
        names.TOOL_ARGUMENTS: gateway.secrets.masked_text(call.tool, call.arguments),
        names.TOOL_RESULT: gateway.secrets.masked_result(call),
    }
