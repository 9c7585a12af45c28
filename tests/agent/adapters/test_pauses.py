"""What a framework gives when it pauses is not the run's answer."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, function_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from evh.agent.adapters import langchain, openai_agents


def refund(cents: int) -> str:
    """Refund the customer."""
    return "refunded"


def test_a_paused_agent_of_the_openai_sdk_has_not_answered():
    set_tracing_disabled(True)
    model = ScriptedModel([[function_call("refund", {"cents": 5}, call_id="1")]])
    agent, gateway = openai_agents.gate(Agent("shop", model=model, tools=[function_tool(refund)]), store=":memory:")
    with gateway.open("Refund me.", tenant="acme") as session:
        assert not session.finish(Runner.run_sync(agent, "Refund me.").final_output).accepted
    assert (session.run.status, session.run.answer) == ("waiting", None)


def test_an_interrupted_graph_has_not_answered():
    nodes = StateGraph(MessagesState).add_node("tools", ToolNode([tool(refund)])).add_edge(START, "tools")
    graph, gateway = langchain.gate(nodes.compile(checkpointer=InMemorySaver()), store=":memory:")
    asked = AIMessage("", tool_calls=[{"name": "refund", "args": {"cents": 5}, "id": "1"}])
    with gateway.open("Refund me.", tenant="acme") as session:
        state = graph.invoke({"messages": [asked]}, {"configurable": {"thread_id": "1"}})
        assert not session.finish(state).accepted
    assert (session.run.status, session.run.answer) == ("waiting", None)
