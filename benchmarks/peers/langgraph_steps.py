"""LangGraph's quickest durable loop, with no guard: langgraph_steps.py STEPS DATABASE.

Each step is a scripted turn and one call of a tool that does nothing. Prints the seconds that the loop took.
"""

import os
import sqlite3
import sys
import time
from typing import Annotated, TypedDict

os.environ["LANGSMITH_TRACING"] = "false"

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode

STEPS, DATABASE = int(sys.argv[1]), sys.argv[2]
made = []


def extended(messages, writes):
    return messages + [message for write in writes for message in write]


class Chat(TypedDict):
    # A delta channel stores only what is new, which is LangGraph's best case.
    messages: Annotated[list, DeltaChannel(extended)]


@tool
def noop(i: int) -> dict:
    """Do nothing."""
    made.append(i)
    return {"ok": True}


def plan(chat):
    turn = len(made)
    calls = [{"name": "noop", "args": {"i": turn}, "id": f"call_{turn}"}] if turn < STEPS else []
    return {"messages": [AIMessage("" if calls else "Done.", tool_calls=calls)]}


def after_plan(chat):
    return "act" if chat["messages"][-1].tool_calls else END


checkpointer = SqliteSaver(sqlite3.connect(DATABASE, check_same_thread=False))
checkpointer.setup()
graph = (
    StateGraph(Chat)
    .add_node("plan", plan)
    .add_node("act", ToolNode([noop]))
    .add_edge(START, "plan")
    .add_conditional_edges("plan", after_plan)
    .add_edge("act", "plan")
    .compile(checkpointer=checkpointer)
)
config = {"configurable": {"thread_id": "steps"}, "recursion_limit": 2 * STEPS + 10}
began = time.perf_counter()
graph.invoke({"messages": [("user", "Go.")]}, config, durability="sync")
print(time.perf_counter() - began)
assert len(made) == STEPS
