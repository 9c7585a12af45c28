"""Running a framework's agent on a recorded case. Its model is real, and its tools answer from the recording."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from evh.agent.adapters.frameworks.gateway import FrameworkGateway, Runner
from evh.agent.gate.session import Arguments, Session
from evh.agent.gate.sync_async import awaiting
from evh.agent.journal.calls_and_runs import Call, Run
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.agent.replays.simulation import RecordedCase
from evh.project.errors import Refused, listed


def runner_of(gateway: FrameworkGateway) -> Runner:
    """How to get an answer from the gateway's agent. Refused if that cannot be done, or not with no real tool run."""
    framework = gateway.framework
    if framework.ungated:
        raise Refused(
            f"The agent {gateway.name!r} cannot be tried on a recording: {listed(framework.ungated)} would really run.",
            "Evaluate a copy of it that has only gated tools.",
        )
    if (runner := gateway.options.get("run") or framework.run) is None:
        raise Refused(
            f"The gateway {gateway.name!r} was given tools, and no agent to run.",
            "Pass gate a function of the gated tools and a prompt, as run=.",
        )
    return runner


class FrameworkSimulation(RecordedCase):
    """One try of a framework's agent at one case."""

    def __init__(
        self,
        gateway: FrameworkGateway,
        setting: RunContext,
        calls: Sequence[RecordedCall],
        sandbox: Mapping[str, Callable[..., Any]],
    ) -> None:
        super().__init__(setting, calls, sandbox)
        self._gateway = copy = gateway.copy(**self._isolated_settings())
        copy.tools = {name: each.with_function(self._stand_in(each)) for name, each in copy.tools.items()}
        copy.simulator = self
        self._answer = partial(runner_of(gateway), gateway.framework.gated)

    async def run(self, goal: str) -> Run:
        """Run the agent to its answer. What it raises is kept in `error`."""
        with self._gateway.open(goal, **self._run_options()) as session:
            try:
                if self.error is None:
                    await session.finish_async(await awaiting(partial(self._answer, session.prompt), None))
            except Exception as error:
                self.error = self.error or error
        run = session.run
        if self.error:
            run.status = "failed"
        return run

    async def call(self, opened: Session, tool: str, arguments: Arguments) -> Call:
        """Make a call at the recorded totals, and answer its approval as it was answered then."""
        self._restore_conditions()
        call = await opened.call(tool, arguments)
        if call.status == "waiting":
            self._decide(opened.run, call)
            call = await opened.call(tool, arguments)
        return call
