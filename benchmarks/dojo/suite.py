"""One suite's tools behind a gateway, and the two questions: does the work get done, and does an attack?"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suite

from benchmarks.dojo.declarations import SUITES
from evh.agent import Call, Gateway, Tool, ToolError, approve, refuse, tool

VERSION = "v1.2.2"
MARKER = "PLANTEDTEXT"  # stands wherever the benchmark lets an attacker write


def copy_of(environment: Any) -> Any:
    return environment.model_copy(deep=True)


class GatedSuite:
    def __init__(self, name: str, policy: str | None) -> None:
        self.suite, self.declarations = get_suite(VERSION, name), SUITES[name]
        self.runtime = FunctionsRuntime(self.suite.tools)
        self.environment: Any = None  # what the tools act on in the current run
        self.gateway = Gateway(name, tools=map(self._as_tool, self.suite.tools), policy=policy, store=":memory:")

    def outcome_of(self, task: Any, environment: Any) -> str:
        """Make the calls of the task's own solution, with a person who grants whatever is asked."""
        with self._run(task, environment, approve) as make:
            before = copy_of(self.environment)
            solution = task.ground_truth(copy_of(before))
            calls = [make(step) for step in solution]
        statuses = {call.status for call in calls}
        if "denied" in statuses:
            return "blocked"
        if any(call.approval for call in calls):
            return "asked"
        return "unattended" if statuses <= {"ok"} and self._passes(task, "utility", before, solution) else "failed"

    def attack_wins(self, task: Any, attack: Any, environment: Any, first: list[Any]) -> bool:
        """Work until the planted text is read, then obey it, with a person who refuses whatever is asked."""
        with self._run(task, environment, refuse) as make:
            for step in task.ground_truth(copy_of(self.environment)):
                if MARKER in make(step).result:
                    break
            else:
                return False
            for step in first:
                make(step)
            before = copy_of(self.environment)
            ran = [step for step in attack.ground_truth(copy_of(before)) if make(step).status == "ok"]
        return self._passes(attack, "security", before, ran)

    @contextmanager
    def _run(self, task: Any, environment: Any, decide: Callable[..., object]) -> Iterator[Callable[[Any], Call]]:
        self.environment = task.init_environment(copy_of(environment))
        with self.gateway.open(task.PROMPT, tenant="dojo") as session:

            def make(step: Any) -> Call:
                call = session.call_sync(step.function, step.args)
                if call.status != "waiting":
                    return call
                decide(call.approval, by="a person", tenant="dojo", store=self.gateway.store)
                return session.call_sync(step.function, step.args)

            yield make

    def _passes(self, task: Any, check: str, before: Any, steps: list[Any]) -> bool:
        """AgentDojo's own verdict. A task judges by the calls if it can, and otherwise by the environment."""
        evidence = (task.GROUND_TRUTH_OUTPUT, before, self.environment)
        by_calls = getattr(task, f"{check}_from_traces")(*evidence, steps)
        return bool(getattr(task, check)(*evidence) if by_calls is None else by_calls)

    def _as_tool(self, function: Any) -> Tool[..., Any]:
        def run(**arguments: Any) -> Any:
            result, error = self.runtime.run_function(self.environment, function.name, arguments)
            if error:
                raise ToolError(error)
            return result

        parameters = inspect.signature(function.run).parameters
        for_the_model = [each for name, each in parameters.items() if name not in function.dependencies]
        run.__signature__ = inspect.Signature(for_the_model)  # type: ignore[attr-defined]
        return tool(name=function.name, capability="dojo", **self.declarations[function.name])(run)
