"""The gate in front of LangChain's tools, alone or in a LangGraph graph. It needs the extra `langchain`."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, Unpack, cast

from pydantic import ValidationError

from evh.agent.adapters.frameworks import calls
from evh.agent.adapters.frameworks.gateway import Framework, FrameworkGateway, GateOptions, needing_extra
from evh.agent.gate.session import Session
from evh.agent.gate.setting_checks import require
from evh.agent.gate.shadow import is_shadow
from evh.agent.gate.tools import Paused, ReportedFailure, ToolError
from evh.models.interface import ToolSpec
from evh.project import Refused

with needing_extra("langchain"):
    from langchain_core.messages import ToolMessage
    from langchain_core.runnables import ensure_config
    from langchain_core.tools import BaseTool, ToolException
    from langchain_core.tools import tool as make_tool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
    from langgraph.prebuilt import ToolNode
    from langgraph.pregel import Pregel
    from langgraph.types import Command, Interrupt

Graph = Pregel[Any, Any, Any, Any]
Gated = TypeVar("Gated", bound=Graph | Sequence[Any])


def gate(agent: Gated, **options: Unpack[GateOptions]) -> tuple[Gated, FrameworkGateway]:
    """Put a compiled graph's tools, or a list of tools, behind the gate.

    In a graph, a call that needs a person interrupts the run, and `invoke(None, config)` resumes it.
    A tool that middleware adds during a run is denied as unknown, unless you pass `allow_ungated=True`.

    Args:
        agent: A graph with a `ToolNode`, as `create_agent` makes, or a list of tools. It is left as it is.
        **options: `store`, and any of `tools`, `policy`, `mode` and the other keys of `GateOptions`.

    Returns:
        The gated graph or list, and the gateway in whose `open` block it runs.

    Raises:
        Refused: A declaration or the policy does not fit the tools, or a tool cannot be gated.

    Example:
        agent, gateway = gate(agent, store="journal.db", tools={"balance": {"effect": "read"}})
        with gateway.open(goal, tenant="acme") as session:
            session.finish(agent.invoke({"messages": [goal]})["messages"][-1].text)
    """
    require(isinstance(agent, (Pregel, list, tuple)), "agent", "a compiled graph, or a list of tools")
    if isinstance(agent, Pregel):
        framework = Framework(None if agent.name == "LangGraph" else agent.name, _answer)
        framework.gated = _gated_graph(agent, framework)
        if options.get("allow_ungated"):
            framework.ungated.append("any tools that middleware adds")
        if not framework.specs:
            raise Refused("The graph has no ToolNode.", "Give gate the list of tools, and build the graph on those.")
    else:
        framework = Framework(None, None)
        framework.gated = [_gated_tool(each, framework) for each in cast(Sequence[Any], agent)]
    return framework.gated, FrameworkGateway(framework, **options)


def _gated_graph(graph: Graph, framework: Framework) -> Graph:
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if isinstance(node.bound, ToolNode):
            nodes[name] = node.copy({"bound": _gated_node(node.bound, framework)})
        elif isinstance(node.bound, Pregel):
            subgraph = _gated_graph(node.bound, framework)
            nodes[name] = node.copy({"bound": subgraph, "subgraphs": [subgraph]})
        elif node.subgraphs:  # A function calls it, and keeps its own reference.
            framework.ungated.append(f"the graph that the node {name} calls")
    return graph.copy({"nodes": nodes})


def _gated_node(node: ToolNode, framework: Framework) -> ToolNode:
    gated = copy.copy(node)
    gated._tools_by_name = {name: _gated_tool(each, framework) for name, each in node.tools_by_name.items()}
    gated.func, gated.afunc = gated._func, gated._afunc  # They were bound to the original.
    for name in ("_execute_tool_sync", "_execute_tool_async"):
        setattr(gated, name, partial(_execute_gated, getattr(gated, name), framework))
    return gated


def _execute_gated(execute: Callable[..., Any], framework: Framework, request: Any, *args: Any, **kwargs: Any) -> Any:
    """Middleware may put any tool in a request, so one that is not gated yet is gated here."""
    tool = request.tool
    if tool is not None and not isinstance(getattr(tool.run, "__self__", None), _Guard):
        is_listed = any(spec.name == tool.name for spec in framework.specs)
        if is_listed or not framework.ungated:
            request = request.override(tool=_Guard(framework, tool).gated_copy())
    return execute(request, *args, **kwargs)


def _gated_tool(tool: Any, framework: Framework) -> Any:
    if isinstance(tool, dict):  # The model's provider runs it.
        framework.ungated.append(str(tool.get("name") or tool.get("type")))
        return tool
    guard = _Guard(framework, tool if isinstance(tool, BaseTool) else make_tool(tool))
    framework.specs.append(guard.spec)
    return guard.gated_copy()


class _Guard:
    """The two ways to run one gated tool. `invoke` and `ainvoke` end in these."""

    def __init__(self, framework: Framework, tool: BaseTool) -> None:
        self._framework, self.tool = framework, tool
        described = convert_to_openai_tool(tool)["function"]
        self.spec = ToolSpec(tool.name, tool.description, described.get("parameters", {}))
        self._meanings = calls.Meanings(self._meaning, _returned)

    def gated_copy(self) -> BaseTool:
        """A copy of the same class, so that models and nodes read its schema and injected arguments as before."""
        return self.tool.model_copy(update={"run": self.run, "arun": self.arun})

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        request = _Request(self._framework.session(self.tool.name), self.tool.name, kwargs)
        body = calls.ToolBody(partial(self.tool.run, tool_input, *args, **kwargs), self._meanings)
        arguments = self._arguments(tool_input)
        return request.reply(
            request.earlier() or calls.call_sync(request.session, self.tool.name, arguments, body, request.id)
        )

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        request = _Request(self._framework.session(self.tool.name), self.tool.name, kwargs)
        body = calls.ToolBody(partial(self.tool.arun, tool_input, *args, **kwargs), self._meanings)
        arguments = self._arguments(tool_input)
        return request.reply(
            request.earlier() or await calls.call_async(request.session, self.tool.name, arguments, body, request.id)
        )

    def _arguments(self, tool_input: Any) -> dict[str, Any]:
        """Those that the model wrote, without the state or runtime that the graph adds."""
        if isinstance(tool_input, dict):
            return self.tool._filter_injected_args(tool_input)
        return dict(zip(self.spec.parameters.get("properties", {}), [tool_input], strict=False))

    def _meaning(self, error: Exception) -> Exception | None:
        match error:
            case ParentCommand():
                return None
            case GraphBubbleUp():
                return Paused()
            case ToolException():
                return ReportedFailure(str(error))
            case ValidationError() if error.title == self.tool.get_input_schema().__name__:
                return ToolError(str(error))
        return error


class _Request:
    """One request to run a tool, which may come from a task of a graph."""

    def __init__(self, session: Session, tool: str, keywords: dict[str, Any]) -> None:
        self.session, self._tool, self._call_id = session, tool, keywords.get("tool_call_id")
        self._task = ensure_config(keywords.get("config"))["metadata"].get("langgraph_checkpoint_ns")
        self.id = f"{self._task}/{self._call_id}" if self._task and self._call_id else ""

    def earlier(self) -> calls.Outcome | None:
        """A node that resumes starts again, so it asks again for the writes that it made before it paused."""
        state = self.session.state
        if not self.id or is_shadow(self.session.gateway, state):
            return None
        made = (each for each in state.calls if (each.id, each.tool) == (self.id, self._tool))
        settled = (each for each in made if each.status == "denied" or (each.status, each.effect) == ("ok", "write"))
        call = next(settled, None)
        return None if call is None else calls.Outcome(call, calls.as_recorded(self.session, call))

    def reply(self, outcome: calls.Outcome) -> Any:
        if outcome.call.status == "waiting" and self._task:
            # Not `interrupt()`: the answer is in the journal, and a resume value may be meant for the tool itself.
            request = calls.approval_request(self.session, outcome.call)
            raise GraphInterrupt((Interrupt.from_ns(request, self._task),))
        if outcome.ran or self._call_id is None:
            return outcome.value
        status = "success" if outcome.call.status == "ok" else "error"
        return ToolMessage(outcome.value, tool_call_id=self._call_id, name=self._tool, status=status)


def _returned(result: Any) -> Any:
    """The part that the model reads. A command's other updates and a message's artifact are the application's."""
    if isinstance(result, Command):
        updates = result.update.get("messages", []) if isinstance(result.update, dict) else []
        result = next((each for each in reversed(updates) if isinstance(each, ToolMessage)), None)
    if not isinstance(result, ToolMessage):
        return result
    if result.status == "error":
        raise ReportedFailure(result.text)
    return result.content


async def _answer(graph: Graph, prompt: str) -> Any:
    """The application's own checkpoints are left alone."""
    isolated = graph.copy({"checkpointer": InMemorySaver()})
    state = await isolated.ainvoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "evaluation"}})
    if state.get("__interrupt__"):
        raise RuntimeError("the graph stopped at an interrupt of its own; give gate a run= that answers it")
    structured = state.get("structured_response")
    return state["messages"][-1].text if structured is None else structured
