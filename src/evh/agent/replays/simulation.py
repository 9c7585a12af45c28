"""Running an agent on a recorded case. Its tools answer from the recording, and none of their own code runs."""

import asyncio
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from evh.agent.gate import human_decisions, session, totals
from evh.agent.gate.hints import KEY_PARAMETER
from evh.agent.gate.tools import Tool, ToolError
from evh.agent.journal.state import Call, Run
from evh.agent.loop.agent import Agent
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.agent.stores import MemoryStore
from evh.models.interface import Model, Reply, Request, Usage
from evh.project.values import as_text, same_json
from evh.telemetry import InstrumentedLLM, Telemetry

PLAIN_SUCCESS = "ok"
APPROVER = "the simulation"  # who approves and settles
GRANT_SECONDS = 7 * 24 * 3600

_BROKEN: dict[str, dict[str, Any]] = {
    "grant_expired": {"expires": 0, "default": False},
    "grant_tenant": {"tenant": ""},
    "grant_agent": {"agent": ""},
}


class OffRecording(Exception):
    """The agent needed something that the recording does not hold, so what it would have done is unknown."""


class Simulation:
    """One try at one case, with a journal of its own in memory, at the recorded time and totals."""

    def __init__(
        self,
        agent: Agent,
        setting: RunContext,
        calls: Sequence[RecordedCall],
        sandbox: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._setting, self._recorded, self._sandbox = setting, list(calls), sandbox
        self._model: Model = agent.model.model if isinstance(agent.model, InstrumentedLLM) else agent.model
        self.name, self.provider = self._model.name, self._model.provider
        self.error: Exception | None = None  # what ended the try; the loop itself keeps only its text
        self.answered_by: str | None = None
        self._used: set[int] = set()
        self._offset = setting.started_at.timestamp() - time.monotonic()
        self._agent = agent.copy(
            model=self,
            tools=[each.with_function(self._stand_in(each)) for each in agent.tools],
            store=MemoryStore(),
            telemetry=Telemetry.silent(),
            grant_key=None,
            clock=lambda: self._offset + time.monotonic(),
        )

    async def run(self, goal: str) -> Run:
        """Run the agent to its end, answering each approval as it was answered then."""
        agent, setting, grant = self._agent, self._setting, None
        if setting.previous:
            self.error = OffRecording("it is a later turn of a conversation, and the earlier turns are not recorded")
        if setting.capabilities is not None:
            grant = agent.gateway.grant(tenant=setting.tenant, capabilities=setting.capabilities, seconds=GRANT_SECONDS)
        run = await agent.run(
            goal,
            tenant=setting.tenant,
            grant=grant,
            read_only=setting.read_only,
            as_of=setting.as_of,
            documents=setting.documents,
            user=setting.user,
            facts=setting.facts,
            parent=setting.parent,
        )
        while run.status == "waiting":
            self._decide(run)
            run = await agent.resume(run.trace_id, tenant=setting.tenant)
        return run

    def _decide(self, run: Run) -> None:
        """A person's answer to the same call stands. Any other request is taken to be granted."""
        call = next(each for each in run.calls if each.status == "waiting")
        earlier = sum(
            each.tool == call.tool and each.validated == call.validated for each in run.calls[: call.number - 1]
        )
        answers = [each for _, each in self._same_calls(call)][: earlier + 1]
        refused = answers[-1] if answers and (answers[-1].code or "").startswith("approval_") else None
        note = (refused.message or "").partition(". ")[2] if refused else None  # The person's own words follow ours.
        assert run.approval is not None
        decide, agent = human_decisions.refuse if refused else human_decisions.approve, self._agent
        decide(run.approval, by=APPROVER, note=note, tenant=run.tenant, store=agent.store, clock=agent.clock)
        if answers and not refused:  # The policy is asked again, at the time when it was then.
            self._offset += max(self._setting.resumed_at.get(call.step, 0) - agent.clock(), 0)

    def price(self, usage: Usage) -> Decimal | None:
        """The real model's price."""
        return self._model.price(usage)

    async def complete(self, request: Request) -> Reply:
        """As the agent's model, it also sets the stage for each turn."""
        try:
            if self.error:
                raise self.error
            self._set_totals()
            self._end_grant()
            reply = await self._model.complete(request)
        except Exception as error:
            self.error = error
            raise
        self.answered_by = reply.model or self.answered_by
        return reply

    def _end_grant(self) -> None:
        state, fault = _session().state, self._setting.grant_fault
        if fault is None or state.grant is None or state.steps + 1 < fault.step:
            return
        if fault.code == "grant_revoked":
            self._agent.gateway.revoke(state.grant.id, tenant=state.tenant)
        else:
            state.grant = replace(state.grant, **_BROKEN[fault.code]) if fault.code in _BROKEN else None

    def _set_totals(self) -> None:
        if not (recorded := self._setting.others_totals):
            return
        state, journal = _session().state, _session().journal
        step = max((each for each in recorded if each <= state.steps + 1), default=min(recorded))
        with journal.transaction():
            for name, others in recorded[step].items():
                own = state.totals.get(name, Decimal(0))
                totals.put(
                    journal.tenant_store, name, {window: used + own for window, used in others.items()}, journal.now()
                )

    def _same_calls(self, call: Call) -> list[tuple[int, RecordedCall]]:
        comparable = self._agent.gateway.tools[call.tool].comparable
        wanted = comparable(call.validated)
        named = [(at, each) for at, each in enumerate(self._recorded) if each.name == call.tool]
        return [(at, each) for at, each in named if same_json(comparable(each.arguments), wanted)]

    def _stand_in(self, tool: Tool[..., Any]) -> Callable[..., Any]:
        async def answer(**arguments: Any) -> Any:
            call = next(each for each in _session().state.open.values() if each.status == "running")
            if made := [(at, each) for at, each in self._same_calls(call) if each.status in ("ok", "error")]:
                at, recorded = next((pair for pair in made if pair[0] not in self._used), made[-1])
                self._used.add(at)
                return _as_recorded(recorded)
            if tool.effect == "write":
                return PLAIN_SUCCESS
            if (function := self._sandbox.get(tool.name)) is None:
                self.error = OffRecording(f"the read {tool.name}({as_text(call.validated)}) was never recorded")
                raise ToolError("This was never recorded.")
            arguments.pop(KEY_PARAMETER, None)
            if inspect.iscoroutinefunction(function):
                return await function(**arguments)
            return await asyncio.to_thread(function, **arguments)

        return answer


def _session() -> session.Session:
    current = session.current.get()
    assert current is not None
    return current


def _as_recorded(call: RecordedCall) -> Any:
    if call.status == "ok":
        return list(call.documents) if call.documents else call.result
    if call.code == "tool_error":
        raise ToolError(call.result)
    raise type(call.code or "Error", (Exception,), {})  # The model is shown an error's type alone.
