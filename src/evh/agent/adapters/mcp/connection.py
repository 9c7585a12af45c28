"""A client's connection as one run in the journal."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import Any

import msgspec

from evh.agent.adapters.mcp.earlier_runs import EarlierRuns, Leftover
from evh.agent.adapters.mcp.gateway import ProxyGateway
from evh.agent.gate import approvals
from evh.agent.gate.denial import Denied
from evh.agent.gate.session import Session
from evh.agent.gate.tools import Tool
from evh.agent.journal.approval import Approval
from evh.agent.journal.calls_and_runs import SHORT_ID, Call
from evh.agent.journal.events import Decided, Proposed, Received
from evh.models.interface import ToolCall
from evh.project.errors import command
from evh.project.urls import without_secrets


class Connection:
    """The run begins with the first call, by when a client that sends a goal has sent it.

    While a write is unknown the run is let go between calls, so that `evh resolve` can take it.
    """

    def __init__(self, gateway: ProxyGateway) -> None:
        self.gateway, self.tenant = gateway, gateway.config.settings.tenant
        self.tenant_store = gateway.tenant_store(self.tenant)
        self.trace_id: str | None = None
        self._earlier = EarlierRuns(gateway, self.tenant)
        self._session: Session | None = None
        self._connected, self._driving = ExitStack(), ExitStack()
        self._context = copy_context()  # The run is taken up and let go by different requests' tasks.
        self._users = 0
        self._goals: list[str] = []
        self._unrecorded: list[Received] = []
        self._happened: list[Call] = []

    def hear_goal(self, goal: str) -> None:
        """Take the user's words as a source of values."""
        if goal not in self._goals:
            self._goals.append(goal)
            if self.trace_id or len(self._goals) > 1:
                self._unrecorded.append(Received("goal", goal))

    def note_untrusted(self, source: str, text: str) -> None:
        """The client is about to be given outside text. It is recorded before the next call is decided."""
        self._unrecorded.append(Received("untrusted", text, source))

    async def call(self, name: str, arguments: str, check: Callable[[], None]) -> Call:
        """Put a call through the gateway. `check` raises `Denied` if the proxy cannot make it."""
        with self._held() as session:
            tool = self.gateway.tools.get(name)
            try:
                check()
                granted = self._check_not_repeated(session, tool, arguments) if tool else None
            except Denied as denial:
                return _deny(session, tool, ToolCall("", name, arguments), denial)
            if granted is None:
                return await session.call(name, arguments)
            with self.gateway.reopen(granted.trace_id, tenant=self.tenant) as earlier:
                call = await earlier.call(name, arguments)
            self.note_untrusted(name, call.result)
            return call

    def approval_of(self, call: Call) -> Approval:
        """The approval for which a call waits, as it stands now."""
        approval = approvals.find(self.tenant_store, call)
        assert approval is not None
        return approval

    def command(self, *words: str) -> str:
        """An evh command line on this gate's journal."""
        store = without_secrets(self.gateway.store.address)
        return command(*words, "--store", store, "--tenant", self.tenant)

    def how_to_resolve(self, tool: str) -> str:
        """What a person must do about the unknown write that holds up a tool."""
        own = self.trace_id or ""
        others = (each.trace_id for each in self._earlier.leftovers(own).unknown if each.call.tool == tool)
        resolve = self.command("resolve", next(others, own)[:SHORT_ID])
        return f"Once the user has found out, they can run: {resolve} --happened (or --not-happened)"

    def close(self) -> None:
        """End the run, unless a call in it still needs a person."""
        with self._connected:
            if self.trace_id is None:
                return
            with self._held() as session:
                pass
            self._let_go()
            if session.state.end:
                self._earlier.remove(self.trace_id)

    def _check_not_repeated(self, session: Session, tool: Tool[..., Any], arguments: str) -> Leftover | None:
        """Deny what could repeat a write. Give the same call if it was approved on another connection."""
        if tool.effect == "read" or self.gateway.mode == "shadow":
            return None
        # Some clients give up on a call without cancelling it, and then make it again.
        if any(call.status == "running" and _is_same(call, tool, arguments) for call in session.state.open.values()):
            raise Denied("still_running", "The same write has begun and has not ended, so it is not repeated.")
        leftovers = self._earlier.leftovers(session.trace_id)
        self._happened += [call for call in leftovers.happened if call not in self._happened]
        if any(each.call.tool == tool.name for each in leftovers.unknown):
            raise Denied("outcome_unknown", "An earlier call of this tool may have taken effect, and is not repeated.")
        for made in self._happened:
            if _is_same(made, tool, arguments):
                raise Denied("already_made", f"This write was made before, and is not repeated. It gave: {made.shown}")
        if session.state.unknown():  # The session denies this write, so it must not be made in another run.
            return None
        same = (each for each in leftovers.granted if (each.call.tool, each.call.arguments) == (tool.name, arguments))
        return next(same, None)

    @contextmanager
    def _held(self) -> Iterator[Session]:
        session = self._session = self._session or self._context.run(self._take_up)
        self._users += 1
        try:
            while self._unrecorded:
                session.journal.record(self._unrecorded.pop(0))
            yield session
        finally:
            self._users -= 1
            if not self._users and session.state.unknown():
                self._let_go()

    def _take_up(self) -> Session:
        if self.trace_id:
            session = self._driving.enter_context(self.gateway.reopen(self.trace_id, tenant=self.tenant))
            # The client has no checkpoint to fall back to, so only a write that it never saw end can be a repeat.
            session.state.earlier_writes = [call for call in session.state.earlier_writes if call.settled_by]
            return session
        goal = self._goals[0] if self._goals else ""
        with ExitStack() as stack:
            session = stack.enter_context(self.gateway.open(goal, tenant=self.tenant))
            self._connected.enter_context(self._earlier.claim(session.trace_id))
            self._earlier.add(session.state)
            self.trace_id, self._driving = session.trace_id, stack.pop_all()
        return session

    def _let_go(self) -> None:
        self._session = None
        self._context.run(self._driving.close)


def _is_same(call: Call, tool: Tool[..., Any], arguments: str) -> bool:
    return call.tool == tool.name and tool.comparable(call.validated) == tool.comparable(tool.validate(arguments)[1])


def _deny(session: Session, tool: Tool[..., Any] | None, proposal: ToolCall, denial: Denied) -> Call:
    journal = session.journal
    journal.record(Proposed(proposal))
    call = session.state.calls[-1]
    effect = tool.effect if tool else None
    journal.record(Decided(call=call.number, code=denial.code, message=denial.message, effect=effect))
    journal.commit()
    return msgspec.structs.replace(call)
