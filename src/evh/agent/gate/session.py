"""One run's way through the gateway, while this process holds it."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from evh.agent.gate import checks, spans
from evh.agent.gate.outcomes import claim_write, may_still_complete, record_outcome
from evh.agent.gate.settings import GateSettings
from evh.agent.gate.sync_async import Caller, awaiting, blocking, run_blocking, uses_thread
from evh.agent.gate.tools import KEY_PARAMETER, Tool, ToolError, as_result
from evh.agent.journal.chain import Journal
from evh.agent.journal.events import Proposed, Returned, Settled
from evh.agent.journal.state import Call, Run
from evh.models.interface import ToolCall
from evh.project.values import MAX_RECORD_BYTES

CHECKED_BY = "the tool's check"

_jsonable = partial(to_jsonable_python, fallback=repr)

current: ContextVar["Session | None"] = ContextVar("session", default=None)


class Session:
    """A run that is open for calls, as `Gateway.open` and `Gateway.reopen` give it."""

    def __init__(self, gateway: GateSettings, journal: Journal) -> None:
        self.gateway, self.journal, self.state = gateway, journal, journal.state
        self.trace_id = self.state.trace_id
        self._active: set[int] = set()

    @property
    def run(self) -> Run:
        return self.state.run()

    async def call(self, tool: str, arguments: Mapping[str, Any] | str) -> Call:
        """As `call_sync`, from async code."""
        return await self._call(tool, arguments, awaiting)

    def call_sync(self, tool: str, arguments: Mapping[str, Any] | str) -> Call:
        """Put one call through the gateway, with its arguments as a dict or as the model's JSON text.

        A denial does not raise. Give the model the call's `shown`, whatever its `status`: ok, error, denied, waiting
        (for the approval `call.approval`) or unknown. The same call, made again, carries on one that waits.
        """
        return run_blocking(self._call(tool, arguments, blocking))

    async def _call(self, tool: str, arguments: Mapping[str, Any] | str, caller: Caller) -> Call:
        text = arguments if isinstance(arguments, str) else json.dumps({**arguments}, sort_keys=True, default=_jsonable)
        with self.journal.lock:
            idle = (each for each in self.state.open.values() if each.number not in self._active)
            call = next((each for each in idle if (each.tool, each.arguments) == (tool, text)), None)
            if call is None:
                self.journal.record(Proposed(ToolCall("", tool, text)))
                call = self.state.calls[-1]
            self._active.add(call.number)
        try:
            await self.act(call, caller)
            self.journal.commit()
            return msgspec.structs.replace(call)
        except BaseException as error:
            if call.status == "running" and not self.journal.closed:  # A read that its caller gave up on.
                self.journal.record(failure(call, error))
            raise
        finally:
            self._active.remove(call.number)

    async def act(self, call: Call, caller: Caller) -> None:
        """Take a call as far as it can go."""
        with spans.tool_span(self.gateway, self.state, call):
            if call.status == "unknown":
                await self._ask_tool(call, caller, just_failed=False)
            if may_run(call) and (arguments := checks.admit(self.gateway, self.journal, call)) is not None:
                await self._execute(self.gateway.tools[call.tool], call, arguments, caller)
                if call.status == "unknown":
                    await self._ask_tool(call, caller, just_failed=True)

    def key(self, call: Call) -> str:
        """The idempotency key: the same for every attempt at this call, and for no other call."""
        return f"{self.trace_id}-{call.number}"

    async def _execute(self, tool: Tool[..., Any], call: Call, arguments: dict[str, Any], caller: Caller) -> None:
        if tool.takes_key:
            arguments[KEY_PARAMETER] = self.key(call)
        work: Callable[[], Any] = partial(tool.function, **arguments)
        try:
            event = _returned(call, await self._run_tool(call, work, caller, self._seconds_for(tool)))
        except ToolError as error:
            event = Returned(call.number, "error", str(error), code="tool_error", undone=True)
        except Exception as error:
            event = failure(call, error)
        except BaseException as error:
            if tool.effect == "write" and not self.journal.closed:
                record_outcome(self.journal, failure(call, error))
            raise
        if tool.effect == "read" and not event.undone:
            self.journal.record(event)  # It joins the next commit. If that never comes, the read is made again.
        else:
            record_outcome(self.journal, event)

    async def _run_tool(self, call: Call, work: Callable[[], Any], caller: Caller, seconds: float | None) -> Any:
        """A write holds a claim of its own wherever it could outlive the run's: on a thread, or in another's loop."""
        on_thread = uses_thread(caller, work, seconds)
        if call.effect == "read" or (self.state.start.model and not on_thread):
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


def _holding(claim: ExitStack, work: Callable[[], Any]) -> Any:
    with claim:
        return work()


def may_run(call: Call) -> bool:
    return call.status in ("proposed", "waiting")


def failure(call: Call, error: BaseException) -> Returned:
    """A write that raised may have done its work first, so only `ToolError` says that it did not."""
    code = "timeout" if isinstance(error, TimeoutError) else type(error).__name__
    code = code if isinstance(error, Exception) else "interrupted"  # as by Ctrl+C, or a cancelled task
    return Returned(call.number, "error" if call.effect == "read" else "unknown", code=code, message=str(error) or None)


def _returned(call: Call, value: object) -> Returned:
    result, documents = as_result(value)
    if len(result) + sum(len(each.text) for each in documents or ()) <= MAX_RECORD_BYTES:
        return Returned(call.number, "ok", result, documents)
    status: Any = "error" if call.effect == "read" else "ok"
    return Returned(call.number, status, code="result_too_large", message="The result is over 64 MB.")
