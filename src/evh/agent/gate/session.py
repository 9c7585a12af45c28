"""One run's way through the gateway, while this process holds it."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from evh.agent.gate import answers, checks, shadow, spans
from evh.agent.gate.guarded import guard
from evh.agent.gate.origins.results import arguments_text
from evh.agent.gate.origins.tracer import Tracer
from evh.agent.gate.outcomes import claim_write, may_still_complete, record_outcome
from evh.agent.gate.settings import GateSettings
from evh.agent.gate.sync_async import Caller, awaiting, blocking, run_blocking, uses_thread
from evh.agent.gate.tools import Paused, ReportedFailure, Tool, ToolError, as_result
from evh.agent.gate.type_hints import KEY_PARAMETER
from evh.agent.gate.verifier import Verdict
from evh.agent.journal import transcript
from evh.agent.journal.calls_and_runs import Call, Run
from evh.agent.journal.chain import Journal
from evh.agent.journal.events import Inherited, Proposed, Returned, Settled, Source
from evh.models.interface import ToolCall
from evh.project.values import MAX_RECORD_BYTES

CHECKED_BY = "the tool's check"

_jsonable = partial(to_jsonable_python, fallback=repr)

current: ContextVar["Session | None"] = ContextVar("session", default=None)  # whose block this is
calling: ContextVar["Session | None"] = ContextVar("calling", default=None)  # whose tool is running

Arguments = Mapping[str, Any] | str | None
Body = Callable[[], Any]


class Session:
    """A run that is open for calls, as `Gateway.open` and `Gateway.reopen` give it."""

    def __init__(self, gateway: GateSettings, journal: Journal, parent: "Session | None" = None) -> None:
        self.gateway, self.journal, self.state = gateway, journal, journal.state
        self.trace_id = self.state.trace_id
        self._active: set[int] = set()
        self._tracer = Tracer(self.state)
        self._parent = parent if parent and parent.state.tenant == self.state.tenant else None
        self._used_by_sub_agents: list[str] = []

    @property
    def run(self) -> Run:
        """The run as it stands now."""
        return self.state.run()

    @property
    def prompt(self) -> str:
        """The goal for your model, followed by each of the run's documents that passes `as_of`, in its fence."""
        start = self.state.start
        return transcript.goal_message(start.goal, transcript.visible(start.documents, start.as_of)).content

    async def call(self, tool: str, arguments: Arguments = None) -> Call:
        """As `call_sync`, from async code."""
        return await self.perform(tool, arguments, awaiting)

    def call_sync(self, tool: str, arguments: Arguments = None) -> Call:
        """Put one call through the gateway. A denial does not raise.

        Args:
            tool: The tool's name.
            arguments: A dict, the model's JSON text, or None if there are none.

        Returns:
            The call. Give the model its `shown`, whatever its `status`: ok, error, denied, waiting (for the approval
            `call.approval`) or unknown. The same call, made again, carries on one that waits.

        Raises:
            Refused: The session's block has ended.
        """
        return run_blocking(self.perform(tool, arguments, blocking))

    def finish(self, answer: object) -> Verdict:
        """Record the agent's answer, and put it to the gateway's verifier. The run still ends with its block.

        Args:
            answer: A text, or a structured answer, which is kept as JSON. pydantic-ai's `DeferredToolRequests` is
                no answer: it is neither recorded nor accepted.

        Returns:
            The verifier's word. If it is not `accepted`, you can show the model its `reason` and finish again.
            A run whose last answer was rejected ends as `stopped`, with no answer.

        Raises:
            Refused: The session's block has ended.
        """
        return run_blocking(self._record_answer(answer, blocking))

    async def finish_async(self, answer: object) -> Verdict:
        """As `finish`, without holding up the event loop while the verifier works."""
        return await self._record_answer(answer, awaiting)

    async def _record_answer(self, answer: object, caller: Caller) -> Verdict:
        is_no_answer = answer is None and bool(self.state.paused)  # as the OpenAI Agents SDK gives when it pauses
        if is_no_answer or self.gateway.is_pause(answer):
            return Verdict(False, "The agent has paused, and has not answered yet.")
        return await answers.record_answer(self.journal, self.gateway.verifier, answer, caller)

    def guarded(self) -> list[Callable[..., Any]]:
        """The tools as plain functions that belong to this run, and so work on any thread.

        Returns:
            A function for each tool, which gives the text to show the model.
        """
        return [guard(each, lambda: self) for each in self.gateway.tools.values()]

    def for_sub_agent(self, tenant: str) -> Inherited:
        """What a sub-agent takes over. Another tenant's journal is given none of this run's text."""
        with self.journal.lock:
            untrusted = tuple(sorted(self.state.untrusted))
            if tenant != self.state.tenant:
                return Inherited(self.trace_id, untrusted=untrusted)
            start, sources = self.state.start, self._tracer.sources()
            return Inherited(self.trace_id, start.users_goal, untrusted, sources, self._may_hold_secrets())

    def _may_hold_secrets(self) -> bool:
        """Its own tools may have been given one, or its caller's, or a sub-agent's."""
        parent = self.state.start.parent
        if self.journal.tenant_store.secrets or (parent and parent.may_hold_secrets):
            return True
        return any(isinstance(each, Source) and each.kind == "used" for each in self.state.history)

    def abandon_reads(self) -> None:
        """Give up on the reads that are still running, since the run is ending without them."""
        for call in list(self.state.open.values()):
            if call.status == "running" and call.effect != "write":
                self.journal.record(Returned(call.number, "error", code="interrupted"))

    def must_wait(self, tool: str, arguments: Arguments) -> bool:
        """Whether a call needs a person first, who is then asked. For a framework that can pause only beforehand."""
        with self.journal.lock:
            call = self._find_or_propose(tool, arguments, "")
            return may_run(call) and checks.ask_if_needed(self.gateway, self.journal, self._tracer, call)

    async def perform(
        self, tool: str, arguments: Arguments, caller: Caller, body: Body | None = None, id: str = ""
    ) -> Call:
        """Make a call. An adapter gives the `body` to run in place of the tool's function, and its own `id` for it."""
        with self.journal.lock:
            call = self._find_or_propose(tool, arguments, id)
            self._active.add(call.number)
        try:
            await self.act(call, caller, body)
            self.journal.commit()
            return msgspec.structs.replace(call)
        except BaseException as error:
            if call.status == "running" and not self.journal.closed:  # A read that its caller gave up on.
                self.journal.record(failure(call, error))
            raise
        finally:
            self._active.remove(call.number)

    def _find_or_propose(self, tool: str, arguments: Arguments, id: str) -> Call:
        """The same call, made again, carries on one that is still open."""
        text = _as_json(arguments)
        for each in self.state.open.values():
            is_same = (each.tool, each.arguments) == (tool, text) and (each.id == id or each.status == "unknown")
            if is_same and self._can_carry_on(each):
                return each
        self.journal.record(Proposed(ToolCall(id, tool, text)))
        return self.state.calls[-1]

    def _can_carry_on(self, call: Call) -> bool:
        """In shadow mode, a write that is made again after an unknown outcome is a new call, and runs."""
        if call.status == "unknown" and shadow.is_shadow(self.gateway, self.state):
            return False
        return call.number not in self._active

    async def act(self, call: Call, caller: Caller, body: Body | None = None) -> None:
        """Take a call as far as it can go."""
        with spans.tool_span(self.gateway, self.state, call):
            if call.status == "unknown":
                await self._ask_tool(call, caller, just_failed=False)
            if may_run(call) and (arguments := self._admit(call)) is not None:
                tool = self.gateway.tools[call.tool]
                if tool.takes_key:
                    arguments[KEY_PARAMETER] = self.key(call)
                await self._execute(tool, call, body or partial(tool.function, **arguments), caller)
                if call.status == "unknown":
                    await self._ask_tool(call, caller, just_failed=True)

    def key(self, call: Call) -> str:
        """The idempotency key: the same for every attempt at this call, and for no other call."""
        return f"{self.trace_id}-{call.number}"

    def _admit(self, call: Call) -> dict[str, Any] | None:
        arguments = checks.admit(self.gateway, self.journal, self._tracer, call)
        if self._parent and call.effect in ("write", "fetch"):
            self.tell_callers(arguments_text(call))
        return arguments

    def tell_callers(self, used: str) -> None:
        """What a sub-agent stores, its callers could read back."""
        caller = self._parent
        while caller:
            with caller.journal.lock:
                caller._used_by_sub_agents.append(used)
            caller = caller._parent

    async def _execute(self, tool: Tool[..., Any], call: Call, work: Body, caller: Caller) -> None:
        outer = calling.set(self)
        try:
            event = _returned(call, await self._run_tool(call, work, caller, self._seconds_for(tool)))
        except ToolError as error:
            event = Returned(call.number, "error", str(error), code="tool_error", undone=True)
        except ReportedFailure as error:
            event = Returned(call.number, "error", str(error), code="tool_error")
        except Paused:
            event = Returned(call.number, "paused", code="paused", undone=True)
        except Exception as error:
            event = failure(call, error)
        except BaseException as error:
            if tool.effect == "write" and not self.journal.closed:
                self._record_result(call, failure(call, error))
            raise
        finally:
            with suppress(ValueError):  # A task that is destroyed unfinished ends in another context.
                calling.reset(outer)
        self._record_result(call, event)

    def _record_result(self, call: Call, event: Returned) -> None:
        with self.journal.lock:
            if call.effect != "write" and call.status != "running":  # The run ended without waiting for it.
                return
            event.used, self._used_by_sub_agents = tuple(self._used_by_sub_agents), []
            if call.effect == "write" or event.undone:
                record_outcome(self.journal, event)
            else:
                self.journal.record(event)  # It joins the next commit. If that never comes, the read is made again.

    async def _run_tool(self, call: Call, work: Callable[[], Any], caller: Caller, seconds: float | None) -> Any:
        """A write holds a claim of its own wherever it could outlive the run's: on a thread, or in another's loop."""
        on_thread = uses_thread(caller, work, seconds)
        if call.effect != "write" or (self.state.start.model and not on_thread):
            return await caller(work, seconds)
        with ExitStack() as stack:
            stack.enter_context(claim_write(self.journal, call.number))
            self.journal.check_open()
            return await caller(partial(_holding, stack.pop_all(), work) if on_thread else work, seconds)

    async def _ask_tool(self, call: Call, caller: Caller, *, just_failed: bool) -> None:
        """Let the tool's own check settle an unknown outcome. A "no" counts only once the write can no longer land."""
        tool = self.gateway.tools.get(call.tool)
        if tool is None or tool.check is None:
            return
        in_flight = just_failed or may_still_complete(self.journal, call)
        try:
            happened = await caller(partial(tool.check, self.key(call)), tool.timeout)
        except Exception:
            return
        if happened is True or (happened is False and not in_flight):
            record_outcome(self.journal, Settled(call.number, happened, CHECKED_BY))

    def _seconds_for(self, tool: Tool[..., Any]) -> float | None:
        left = self.state.seconds_left
        if left is None or left <= 0:  # A call that was begun in time, such as an approved one, is seen through.
            return tool.timeout
        return left if tool.timeout is None else min(left, tool.timeout)


def _as_json(arguments: Arguments) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(dict(arguments or {}), sort_keys=True, default=_jsonable)


def _holding(claim: ExitStack, work: Callable[[], Any]) -> Any:
    with claim:
        return work()


def may_run(call: Call) -> bool:
    """Whether a call has yet to pass the gateway."""
    return call.status in ("proposed", "waiting")


def failure(call: Call, error: BaseException) -> Returned:
    """A write that raised may have done its work first, so only `ToolError` says that it did not."""
    code = "timeout" if isinstance(error, TimeoutError) else type(error).__name__
    code = code if isinstance(error, Exception) else "interrupted"  # as by Ctrl+C, or a cancelled task
    return Returned(
        call.number, "unknown" if call.effect == "write" else "error", code=code, message=str(error) or None
    )


def _returned(call: Call, value: object) -> Returned:
    result, documents = as_result(value)
    if len(result) + sum(len(each.text) for each in documents or ()) <= MAX_RECORD_BYTES:
        return Returned(call.number, "ok", result, documents)
    status: Any = "ok" if call.effect == "write" else "error"
    return Returned(call.number, status, code="result_too_large", message="The result is over 64 MB.")
