"""One of a framework's calls, made through the session. Its result and its exceptions come out as they were."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from evh.agent.adapters.frameworks.gateway import FrameworkGateway
from evh.agent.gate.session import Arguments, Session
from evh.agent.gate.sync_async import Caller, awaiting, blocking, run_blocking
from evh.agent.journal.calls_and_runs import Call


class Meanings(NamedTuple):
    """How a framework's exceptions and results read to the gate."""

    of_error: Callable[[Exception], Exception | None]  # the gate's exception for it, or None if the tool succeeded
    of_result: Callable[[Any], Any] = lambda result: result  # what the journal keeps; it may raise `ReportedFailure`


class Outcome(NamedTuple):
    """What became of a call. `value` is the tool's own result if it `ran`, and otherwise the text for the model."""

    call: Call
    value: Any
    ran: bool = False


async def call_async(session: Session, tool: str, arguments: Arguments, body: "ToolBody", id: str = "") -> Outcome:
    """Put a call through the gate, and await its body if it may run."""
    return await _call(session, tool, arguments, body, awaiting, id)


def call_sync(session: Session, tool: str, arguments: Arguments, body: "ToolBody", id: str = "") -> Outcome:
    """Put a call through the gate, and run its body on this thread if it may run."""
    return run_blocking(_call(session, tool, arguments, body, blocking, id))


def must_wait(session: Session, tool: str, arguments: Arguments) -> bool:
    """Whether the framework must pause before this call."""
    return cast(FrameworkGateway, session.gateway).simulator is None and session.must_wait(tool, arguments)


def approval_request(session: Session, call: Call) -> dict[str, Any]:
    """What a paused framework tells the application, which is enough to have the call decided and to resume."""
    return {
        "approval": call.approval,
        "trace_id": session.trace_id,
        "tenant": session.state.tenant,
        "tool": call.tool,
        "arguments": call.validated,
        "reason": call.message,
    }


class ToolBody:
    """The framework's own way to run a tool once, which keeps what the tool returned or raised."""

    def __init__(self, function: Callable[[], Any], meanings: Meanings) -> None:
        self._function, self._meanings = function, meanings
        self.results: list[Any] = []
        self.error: Exception | None = None

    def run(self) -> Any:
        """Run a sync tool, and give what the journal keeps."""
        with self._translating():
            self.results.append(self._function())
        return self._for_journal()

    async def run_async(self) -> Any:
        """Run an async tool, and give what the journal keeps."""
        with self._translating():
            self.results.append(await self._function())
        return self._for_journal()

    def _for_journal(self) -> Any:
        return self._meanings.of_result(self.results[0]) if self.results else None

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = error
            if meaning := self._meanings.of_error(error):
                raise meaning  # noqa: B904 (It may be the error itself.)


async def _call(session: Session, tool: str, arguments: Arguments, body: ToolBody, caller: Caller, id: str) -> Outcome:
    if simulator := cast(FrameworkGateway, session.gateway).simulator:
        call = await caller(lambda: simulator.call(session, tool, arguments), None)
        return Outcome(call, as_recorded(session, call))
    call = await session.perform(tool, arguments, caller, body.run_async if caller is awaiting else body.run, id)
    if body.error:
        raise body.error
    if body.results and session.state.start.as_of is None:
        return Outcome(call, body.results[0], ran=True)
    return Outcome(call, call.shown)


def as_recorded(session: Session, call: Call) -> str:
    """What the model is shown of a call whose tool is not run now."""
    is_plain_result = call.status == "ok" and call.documents is None and session.state.start.as_of is None
    return call.result if is_plain_result else call.shown
