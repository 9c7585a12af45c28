"""The gate in front of a pydantic-ai agent's tools. It needs the extra `pydantic-ai`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, Unpack

from evh.agent.adapters.frameworks import calls
from evh.agent.adapters.frameworks.gateway import Framework, FrameworkGateway, GateOptions, needing_extra
from evh.agent.gate.setting_checks import require
from evh.agent.gate.tools import Paused, ReportedFailure, ToolError
from evh.models.interface import ToolSpec
from evh.project.errors import Refused

with needing_extra("pydantic-ai"):
    from pydantic_ai import DeferredToolRequests, RunContext, ToolDefinition, exceptions, toolsets
    from pydantic_ai.agent import AbstractAgent, WrapperAgent
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import ToolCallPart, ToolReturn

Deps = TypeVar("Deps")
Output = TypeVar("Output")

_FINDERS = ("search_tools", "load_capability")  # pydantic-ai's own, which only show the model more of the agent's tools
_CANNOT_PAUSE = """\
evh: if a call waits for a person, `evh approvals` lists it. This agent could not pause for it.
Make the agent with output_type=[str, DeferredToolRequests], with your own type in place of str.
After the decision, resume it inside `with gateway.reopen(session.trace_id, tenant=...)`:
  granted = paused.output.build_results(approve_all=True)  # A refusal in evh still holds.
  agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=granted)"""


def gate(
    agent: AbstractAgent[Deps, Output], **options: Unpack[GateOptions]
) -> tuple[AbstractAgent[Deps, Output], FrameworkGateway]:
    """Put a pydantic-ai agent's tools behind the gate.

    A call that needs a person raises `ApprovalRequired`, so give the agent `DeferredToolRequests` as an output type.
    `ModelRetry` from a tool means that nothing happened, so its amounts leave the totals. After `ToolFailed` they stay.
    A hook may change a call's arguments only in `before_tool_validate`, since the gate checks what that returns.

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
            session.finish(agent.run_sync(goal).output)
    """
    require(isinstance(agent, AbstractAgent), "agent", "a pydantic-ai Agent")
    framework = Framework(agent.name, _answer, pause_types=(DeferredToolRequests,))
    for toolset in agent.toolsets:
        framework.specs += _specs(toolset, framework.ungated)
    native_tools = agent.root_capability.get_native_tools()
    kinds = [getattr(each, "kind", "a native tool") for each in native_tools]
    framework.ungated += [kind for kind in kinds if kind != "tool_search"]  # It only finds the agent's own tools.
    framework.gated = _GatedAgent(agent, _Gate(framework=framework))
    return framework.gated, FrameworkGateway(framework, **options)


def _specs(toolset: toolsets.AbstractToolset[Any], unlisted: list[str]) -> Iterator[ToolSpec]:
    """A toolset's tools, by the names that the model uses. One that is known only during a run goes in `unlisted`."""
    match toolset:
        case toolsets.FunctionToolset():
            for name, tool in toolset.tools.items():
                yield ToolSpec(name, tool.description or "", tool.tool_def.parameters_json_schema)
        case toolsets.CombinedToolset():
            for member in toolset.toolsets:
                yield from _specs(member, unlisted)
        case toolsets.WrapperToolset():
            for spec in _specs(toolset.wrapped, unlisted):
                yield ToolSpec(_renamed(toolset, spec.name), spec.description, spec.parameters)
        case _:
            unlisted.append(toolset.label)


def _renamed(wrapper: toolsets.WrapperToolset[Any], name: str) -> str:
    if isinstance(wrapper, toolsets.PrefixedToolset):
        return f"{wrapper.prefix}_{name}"
    if isinstance(wrapper, toolsets.RenamedToolset):
        return next((new for new, old in wrapper.name_map.items() if old == name), name)
    return name


class _ChangedArguments(Refused):
    """The tool was about to get other arguments than those that were checked."""


def _snapshot(arguments: dict[str, Any]) -> dict[str, str]:
    """Validated arguments may hold objects that cannot be copied or compared, and a hook may edit them in place."""
    return {name: repr(value) for name, value in arguments.items()}


@dataclass(kw_only=True)
class _Gate(AbstractCapability[Any]):
    """Checks the arguments that reach validation, and lets the tool run only if no hook has changed them since."""

    framework: Framework
    written: dict[str, str | dict[str, Any]] = field(default_factory=dict)  # by call id
    validated: dict[str, dict[str, str]] = field(default_factory=dict)  # by call id

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that no other hook comes between the gate's and the validation or the tool."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "_Gate":
        return _Gate(framework=self.framework)

    async def before_tool_validate(self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, **_: Any) -> Any:
        self.written[call.tool_call_id] = deepcopy(args)
        return args

    async def on_tool_validate_error(
        self, ctx: RunContext[Any], *, call: ToolCallPart, error: Exception, **_: Any
    ) -> Any:
        self.written.pop(call.tool_call_id, None)  # Whatever another hook puts in their place has not been checked.
        raise error

    async def after_tool_validate(self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, **_: Any) -> Any:
        if call.tool_call_id in self.written:
            self.validated[call.tool_call_id] = _snapshot(args)
        return args

    async def before_tool_execute(self, ctx: RunContext[Any], *, call: ToolCallPart, args: Any, **_: Any) -> Any:
        session = self.framework.session(call.tool_name)
        is_enforced = call.tool_name in session.gateway.tools and session.state.start.mode != "shadow"
        if is_enforced and _snapshot(args) != self.validated.get(call.tool_call_id):
            raise _ChangedArguments(
                f"A hook changed the arguments of {call.tool_name} from those that the gate checked. It was not run.",
                "Make that change in `before_tool_validate`, so that the gate checks the changed arguments.",
            )
        return args

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        session = self.framework.session(call.tool_name)
        is_exempt = bool(self.framework.ungated) or call.tool_name in _FINDERS
        if is_exempt and call.tool_name not in session.gateway.tools:
            return await handler(args)
        body = calls.ToolBody(partial(handler, args), calls.Meanings(_meaning, _returned))
        written = replace(call, args=self.written.get(call.tool_call_id, call.args))
        outcome = await calls.call_async(session, call.tool_name, written.args_as_dict(), body)
        if outcome.call.status == "waiting":
            raise exceptions.ApprovalRequired(calls.approval_request(session, outcome.call))
        return outcome.value


class _GatedAgent(WrapperAgent[Any, Any]):
    """Every way to run an agent goes through `iter`."""

    def __init__(self, wrapped: AbstractAgent[Any, Any], capability: _Gate) -> None:
        super().__init__(wrapped)
        self._gate = capability

    @asynccontextmanager
    async def iter(self, *args: Any, capabilities: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        try:
            async with super().iter(*args, capabilities=[*(capabilities or ()), self._gate], **kwargs) as run:
                yield run
        except exceptions.UserError as error:
            if DeferredToolRequests.__name__ in error.message:
                error.add_note(_CANNOT_PAUSE)
            raise

    def realtime(self, *args: Any, capabilities: Any = None, **kwargs: Any) -> Any:
        return super().realtime(*args, capabilities=[*(capabilities or ()), self._gate], **kwargs)


def _meaning(error: Exception) -> Exception | None:
    wrappers = (exceptions.ToolRetryError, exceptions.ToolFailedError, exceptions.ToolRetriesExceeded)
    raised = error.__cause__ if isinstance(error, wrappers) else error
    match raised:
        case _ChangedArguments():
            return ToolError(raised.message)
        case exceptions.ModelRetry() if isinstance(raised.__context__, TimeoutError):
            return raised.__context__  # pydantic-ai turns a tool's time-out into a retry, but a write may have landed.
        case exceptions.ModelRetry() if raised is not error:
            return ToolError(raised.message)
        case exceptions.ModelRetry() | exceptions.ToolFailed():  # A bare retry is a hook's, maybe after the tool ran.
            return ReportedFailure(raised.message)
        case exceptions.ApprovalRequired():
            return Paused()
        case exceptions.CallDeferred() | exceptions.SkipToolExecution():
            return None
    return error


def _returned(result: Any) -> Any:
    return result.return_value if isinstance(result, ToolReturn) else result


async def _answer(agent: AbstractAgent[Any, Any], prompt: str) -> Any:
    """An evaluation has nobody to ask, so what the agent's own tools ask is taken to be granted."""
    result = await agent.run(prompt)
    while isinstance(result.output, DeferredToolRequests):
        granted = result.output.build_results(approve_all=True)
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=granted)
    return result.output
