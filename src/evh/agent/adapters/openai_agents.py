"""The gate in front of the tools of an agent of the OpenAI Agents SDK. It needs the extra `openai-agents`."""

import copy
import json
import weakref
from functools import partial
from typing import Any, TypeVar, Unpack

from evh.agent.adapters.frameworks import calls
from evh.agent.adapters.frameworks.gateway import Framework, FrameworkGateway, GateOptions, needing_extra
from evh.agent.gate.session import Arguments, Session
from evh.agent.gate.setting_checks import require
from evh.agent.gate.tools import ToolError
from evh.models.interface import ToolSpec

with needing_extra("openai-agents"):
    from agents import Agent, FunctionTool, Handoff, ModelBehaviorError, RunContextWrapper, Runner, RunState
    from agents.tool import (
        invoke_function_tool,
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_function_tool_approval, parse_function_tool_arguments

Context = TypeVar("Context")


def gate(agent: Agent[Context], **options: Unpack[GateOptions]) -> tuple[Agent[Context], FrameworkGateway]:
    """Put the tools of an agent, and of those that it hands off to, behind the gate.

    A call that needs a person ends the SDK's run with `interruptions`. Resume it after `apply_decisions`.

    Args:
        agent: The agent, which is left as it is.
        **options: `store`, and any of `tools`, `policy`, `mode` and the other keys of `GateOptions`.

    Returns:
        The gated agent, and the gateway in whose `open` block it runs.

    Raises:
        Refused: A declaration or the policy does not fit the tools, or a tool cannot be gated.

    Example:
        agent, gateway = gate(agent, store="journal.db", tools={"balance": {"effect": "read"}})
        with gateway.open(goal, tenant="acme") as session:
            session.finish(Runner.run_sync(agent, goal).final_output)
    """
    require(isinstance(agent, Agent), "agent", "an Agent of the OpenAI Agents SDK")
    framework = Framework(agent.name, _answer)
    framework.gated = _Copier(framework, can_ask=options.get("mode") != "shadow").agent(agent)
    return framework.gated, FrameworkGateway(framework, **options)


def apply_decisions(session: Session, state: RunState[Any, Any]) -> None:
    """Release each call of a paused run on which a person has decided. The others stay paused.

    A refused call is released too: the gate denies it, and tells the model why.

    Args:
        session: The run, from `Gateway.reopen`.
        state: The SDK's state, to pass to `Runner.run` afterwards.
    """
    waiting = [(call.tool, json.loads(call.arguments)) for call in session.state.paused.values() if call.approval]
    for request in state.get_interruptions():
        name, arguments = request.name or "", _arguments(request.arguments or "")
        if (name, arguments) in waiting and not session.must_wait(name, arguments):
            state.approve(request)


class _Copier:
    """Makes gated copies of agents, each once, since hand-offs may lead in a circle."""

    def __init__(self, framework: Framework, *, can_ask: bool) -> None:
        self._framework, self._can_ask = framework, can_ask
        self._copies: dict[int, Agent[Any]] = {}

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) not in self._copies:
            gated = self._copies[id(original)] = original.clone()
            gated.tools = [self._tool(each) for each in original.tools]
            gated.handoffs = [self._handoff(each) for each in original.handoffs]
            self._framework.ungated += [f"the MCP server {each.name}" for each in original.mcp_servers]
        return self._copies[id(original)]

    def _tool(self, original: Any) -> Any:
        if not isinstance(original, FunctionTool):
            self._framework.ungated.append(original.name)
            return original
        self._framework.specs.append(ToolSpec(original.name, original.description, original.params_json_schema))
        guard, gated = _Guard(self._framework, original), copy.copy(original)
        gated.on_invoke_tool = guard.invoke
        if self._can_ask or callable(original.needs_approval):
            gated.needs_approval = guard.needs_approval
        return gated

    def _handoff(self, original: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(original, Agent):
            return self.agent(original)
        target = original._agent_ref and original._agent_ref()
        if not isinstance(target, Agent):  # It chooses its agent as it runs.
            self._framework.ungated.append(original.tool_name)
            return original
        gated_target = self.agent(target)

        async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            await original.on_invoke_handoff(context, arguments)
            return gated_target

        gated = copy.copy(original)
        gated.on_invoke_handoff, gated._agent_ref = hand_off, weakref.ref(gated_target)
        return gated


class _Guard:
    """The two hooks of one gated tool."""

    def __init__(self, framework: Framework, tool: FunctionTool) -> None:
        self._framework, self._tool = framework, tool
        # The SDK turns a tool's exception into text, which the gate would take for success.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)
        self._raising.timeout_seconds = None  # The gated copy keeps it.

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        name = self._tool.name
        gate_asks = calls.must_wait(self._framework.session(name), name, arguments)
        own = await evaluate_function_tool_approval(self._tool, context, json.dumps(arguments), call_id)
        return gate_asks or own.outcome == "require_approval"

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        session = self._framework.session(self._tool.name)
        run = partial(invoke_function_tool, function_tool=self._raising, context=context, arguments=text)
        body = calls.ToolBody(run, calls.Meanings(_meaning))
        try:
            return (await calls.call_async(session, self._tool.name, _arguments(text), body)).value
        except Exception as error:
            if error is not body.error:  # A gate that has failed ends the run.
                raise
            handle = maybe_invoke_function_tool_failure_error_function
            if (message := await handle(function_tool=self._tool, context=context, error=error)) is None:
                raise
            return message


def _arguments(text: str) -> Arguments:
    """As `needs_approval` was given them, so that both hooks speak of the same call."""
    parsed = parse_function_tool_arguments(text or "{}")
    return text if parsed is None else parsed


def _meaning(error: Exception) -> Exception:
    """A tool's own ModelBehaviorError asks for a retry. One from a sub-agent's run may have come after a write."""
    if isinstance(error, ModelBehaviorError) and error.run_data is None:
        return ToolError(error.message)
    return error


async def _answer(agent: Agent[Any], prompt: str) -> Any:
    """An evaluation has nobody to ask, so what the agent's own tools ask is taken to be granted."""
    result = await Runner.run(agent, prompt)
    while result.interruptions:
        state = result.to_state()
        for request in result.interruptions:
            state.approve(request)
        result = await Runner.run(agent, state)
    return result.final_output
