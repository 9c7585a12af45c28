"""Running an agent on a recorded case. Its tools answer from the recording, and none of their own code runs."""

import asyncio
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from evh.agent.gate import human_decisions, session, totals
from evh.agent.gate.gateway import Gateway
from evh.agent.gate.tools import Tool, ToolError
from evh.agent.gate.type_hints import KEY_PARAMETER
from evh.agent.journal.calls_and_runs import Call, Run
from evh.agent.journal.chain import TenantStore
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


class RecordedCase:
    """One case as it was recorded: its time, totals, grant, approvals and results. A subclass runs an agent on it."""

    _gateway: Gateway

    def __init__(
        self, setting: RunContext, calls: Sequence[RecordedCall], sandbox: Mapping[str, Callable[..., Any]]
    ) -> None:
        self._setting, self._recorded, self._sandbox = setting, list(calls), sandbox
        self.error: Exception | None = None  # what ended the try; the loop itself keeps only its text
        if setting.previous:
            self.error = OffRecording("it is a later turn of a conversation, and the earlier turns are not recorded")
        self.answered_by: str | None = None
        self._used: set[int] = set()
        self._offset = setting.started_at.timestamp() - time.monotonic()

    async def run(self, goal: str) -> Run:
        """Run the agent to its end, answering each approval as it was answered then."""
        raise NotImplementedError

    def _isolated_settings(self) -> dict[str, Any]:
        """A journal of its own in memory, at the recorded time."""
        return {
            "store": MemoryStore(),
            "telemetry": Telemetry.silent(),
            "grant_key": None,
            "clock": lambda: self._offset + time.monotonic(),
        }

    def _run_options(self) -> dict[str, Any]:
        setting, grant = self._setting, None
        if setting.capabilities is not None:
            grant = self._gateway.grant(tenant=setting.tenant, capabilities=setting.capabilities, seconds=GRANT_SECONDS)
        given = ("tenant", "read_only", "as_of", "documents", "user", "facts", "parent")
        return {"grant": grant, **{name: getattr(setting, name) for name in given}}

    def _restore_conditions(self) -> None:
        """Set the totals and the grant as they were at the coming step. A try that has left the recording ends here."""
        if self.error:
            raise self.error
        self._set_totals()
        self._end_grant()

    def _decide(self, run: Run, call: Call) -> None:
        """A person's answer to the same call stands. Any other request is taken to be granted."""
        earlier = sum(
            each.tool == call.tool and each.validated == call.validated for each in run.calls[: call.number - 1]
        )
        answers = [each for _, each in self._same_calls(call)][: earlier + 1]
        refused = answers[-1] if answers and (answers[-1].code or "").startswith("approval_") else None
        note = (refused.message or "").partition(". ")[2] if refused else None  # The person's own words follow ours.
        assert call.approval is not None
        decide, gateway = human_decisions.refuse if refused else human_decisions.approve, self._gateway
        decide(call.approval, by=APPROVER, note=note, tenant=run.tenant, store=gateway.store, clock=gateway.clock)
        if answers and not refused:  # The policy is asked again, at the time when it was then.
            self._offset += max(self._setting.resumed_at.get(call.step, 0) - gateway.clock(), 0)

    def _end_grant(self) -> None:
        state, fault = _session().state, self._setting.grant_fault
        if fault is None or state.grant is None or state.steps + 1 < fault.step:
            return
        if fault.code == "grant_revoked":
            self._gateway.revoke(state.grant.id, tenant=state.tenant)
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
        comparable = self._gateway.tools[call.tool].comparable
        wanted = comparable(self._masked_arguments(call))
        named = [(at, each) for at, each in enumerate(self._recorded) if each.name == call.tool]
        return [(at, each) for at, each in named if same_json(comparable(each.arguments), wanted)]

    def _masked_arguments(self, call: Call) -> dict[str, Any]:
        """A recording has a mask for each secret argument, so calls are matched by their other arguments."""
        return self._gateway.secrets.masked_values(call.tool, call.validated or {})

    def recorded_calls(self, run: Run) -> list[RecordedCall]:
        """The calls of the finished try, as a capture would hold them: with no secret argument."""
        calls = run.calls
        if self._gateway.secrets:
            masked = TenantStore(self._gateway.store, run.tenant, None)
            calls = masked.fold(run.trace_id, masked.read(run.trace_id)[0]).calls
        return list(map(RecordedCall.of, calls))

    def _stand_in(self, tool: Tool[..., Any]) -> Callable[..., Any]:
        async def answer(**arguments: Any) -> Any:
            call = _running_call(tool, arguments)
            if made := [(at, each) for at, each in self._same_calls(call) if each.status in ("ok", "error")]:
                at, recorded = next((pair for pair in made if pair[0] not in self._used), made[-1])
                self._used.add(at)
                return _as_recorded(recorded)
            if tool.effect == "write":
                return PLAIN_SUCCESS
            if (function := self._sandbox.get(tool.name)) is None:
                self.error = OffRecording(
                    f"the read {tool.name}({as_text(self._masked_arguments(call))}) was never recorded"
                )
                raise ToolError("This was never recorded.")
            arguments.pop(KEY_PARAMETER, None)
            if inspect.iscoroutinefunction(function):
                return await function(**arguments)
            return await asyncio.to_thread(function, **arguments)

        return answer


class Simulation(RecordedCase):
    """One try of evh's own agent at one case."""

    def __init__(
        self,
        agent: Agent,
        setting: RunContext,
        calls: Sequence[RecordedCall],
        sandbox: Mapping[str, Callable[..., Any]],
    ) -> None:
        super().__init__(setting, calls, sandbox)
        self._model: Model = agent.model.model if isinstance(agent.model, InstrumentedLLM) else agent.model
        self.name, self.provider = self._model.name, self._model.provider
        tools = [each.with_function(self._stand_in(each)) for each in agent.tools]
        self._agent = agent.copy(model=self, tools=tools, **self._isolated_settings())
        self._gateway = self._agent.gateway

    async def run(self, goal: str) -> Run:
        """Run the agent to its end, answering each approval as it was answered then."""
        run = await self._agent.run(goal, **self._run_options())
        while run.status == "waiting":
            self._decide(run, next(each for each in run.calls if each.status == "waiting"))
            run = await self._agent.resume(run.trace_id, tenant=run.tenant)
        return run

    def price(self, usage: Usage) -> Decimal | None:
        """The real model's price."""
        return self._model.price(usage)

    async def complete(self, request: Request) -> Reply:
        """As the agent's model, it also restores the recorded conditions for each turn."""
        try:
            self._restore_conditions()
            reply = await self._model.complete(request)
        except Exception as error:
            self.error = error
            raise
        self.answered_by = reply.model or self.answered_by
        return reply


def _running_call(tool: Tool[..., Any], arguments: dict[str, Any]) -> Call:
    """Another framework makes several calls at once. Its tools get JSON values, by which they are told apart."""
    running = [each for each in _session().state.open.values() if (each.status, each.tool) == ("running", tool.name)]
    return next((each for each in running if tool.is_foreign and each.validated == arguments), running[0])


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
