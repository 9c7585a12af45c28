"""The same small bank in each agent framework, with a scripted model and the framework's tracing off.

A script is a list of turns. A turn is a list of calls, each a name and arguments. The model then answers with the
tools' results, joined by " | ". It keeps no state of its own, so a run can resume in another process.
"""

import asyncio
import json
import os
import sqlite3
from pathlib import Path

os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_BANNER": "1"}

DECLARED = {
    "balance": {"effect": "read"},
    "refund": {"effect": "write", "targets": ["account"], "totals": {"refunded": "cents"}},
}
POLICY = """
permit(principal, action, resource);
@id("big") @ask permit(principal, action == Action::"refund", resource) when { context.args.cents > 1000 };
@id("cap") forbid(principal, action, resource) when { context.totals.refunded.day > 9000 };
"""
BALANCE = ("balance", {"account": "A-1"})


def refund(cents, account="A-1"):
    return ("refund", {"account": account, "cents": cents})


class Bank:
    """The tools. Refunds and a paused run's state are kept in files in `folder`."""

    def __init__(self, folder, *script):
        self.folder, self.script = Path(folder), script
        self.saved, self.place = self.folder / "paused.json", {"store": self.folder / "journal.db", "tenant": "acme"}

        def balance(account: str) -> dict:
            """Look an account up."""
            return {"cents": 4200}

        def refund(account: str, cents: int) -> str:
            """Pay a refund."""
            if account == "closed":
                raise self.retry("That account is closed.")
            with open(self.folder / "refunds.txt", "a") as file:
                print(cents, file=file)
            if account == "lost":
                raise ConnectionError("no reply")
            return "refunded"

        self.agent = self.build([balance, refund])

    def gated(self, **options):
        usual = {"store": self.place["store"], "tools": DECLARED, "policy": POLICY, "name": "bank"}
        self.agent, self.gateway = self.gate(self.agent, **usual | options)
        return self

    @property
    def refunds(self):
        file = self.folder / "refunds.txt"
        return sorted(map(int, file.read_text().split())) if file.exists() else []

    def turn(self, results):
        """The calls that come after these results, each with an id; or the answer."""
        made = 0
        for calls in self.script:
            if made >= len(results):
                return [(f"call-{made + place}", *call) for place, call in enumerate(calls)]
            made += len(calls)
        return " | ".join(map(str, results))

    def run(self, goal="Refund A-1."):
        """The run and its answer, which is None if the framework paused."""
        with self.gateway.open(goal, tenant="acme") as self.session:
            return self._finish(self.start(goal))

    def carry_on(self, trace_id):
        with self.gateway.reopen(trace_id, tenant="acme") as self.session:
            return self._finish(self.resume())

    def _finish(self, answer):
        if answer is not None:
            self.session.finish(answer)
        return answer


class PydanticAi(Bank):
    def build(self, tools, **settings):
        from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, messages
        from pydantic_ai.models.function import FunctionModel

        from evh.agent.adapters.pydantic_ai import gate

        def model(history, _info):
            parts = [part for message in history for part in message.parts]
            turn = self.turn([part.content for part in parts if part.part_kind in ("tool-return", "retry-prompt")])
            if isinstance(turn, str):
                return messages.ModelResponse([messages.TextPart(turn)])
            return messages.ModelResponse([messages.ToolCallPart(name, args, id) for id, name, args in turn])

        self.gate, self.retry = gate, ModelRetry
        return Agent(FunctionModel(model), tools=tools, output_type=[str, DeferredToolRequests], **settings)

    def start(self, goal):
        return self._answer(self.agent.run_sync(goal))

    def resume(self):
        from pydantic_ai import DeferredToolResults, ModelMessagesTypeAdapter

        history, ids = json.loads(self.saved.read_text())
        granted = DeferredToolResults(approvals=dict.fromkeys(ids, True))
        history = ModelMessagesTypeAdapter.validate_json(history)
        return self._answer(self.agent.run_sync(message_history=history, deferred_tool_results=granted))

    def _answer(self, result):
        self.result = result
        if isinstance(result.output, str):
            return result.output
        ids = [call.tool_call_id for call in result.output.approvals]
        self.saved.write_text(json.dumps([result.all_messages_json().decode(), ids]))
        return None


class OpenAiAgents(Bank):
    def build(self, tools, name="bank", **settings):
        from agents import Agent, ModelBehaviorError, function_tool
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        from evh.agent.adapters.openai_agents import gate

        def model(call):
            turn = self.turn([item["output"] for item in call.input if item.get("type") == "function_call_output"])
            if isinstance(turn, str):
                return [assistant_message(turn)]
            return [function_call(name, args, call_id=id) for id, name, args in turn]

        self.gate, self.retry = gate, ModelBehaviorError
        explaining = function_tool(failure_error_function=lambda _, error: str(error))
        tools = [explaining(each) if callable(each) else each for each in tools]
        return Agent(name, model=ScriptedModel([ModelStep.respond(model)] * 30), tools=tools, **settings)

    def start(self, given):
        from agents import Runner

        result = asyncio.run(Runner.run(self.agent, given))
        if result.interruptions:
            self.saved.write_text(result.to_state().to_string())
        return result.final_output

    def resume(self):
        from agents import RunState

        from evh.agent.adapters.openai_agents import apply_decisions

        state = asyncio.run(RunState.from_string(self.agent, self.saved.read_text()))
        apply_decisions(self.session, state)
        return self.start(state)


class LangChain(Bank):
    def build(self, tools):
        from langchain.agents import create_agent
        from langchain_core.tools import StructuredTool, ToolException

        from evh.agent.adapters.langchain import gate

        self.gate, self.retry = gate, ToolException
        self.tools = [StructuredTool.from_function(each, handle_tool_error=True) for each in tools]
        return create_agent(self.model(), self.tools, checkpointer=self.checkpointer())

    def checkpointer(self):
        from langgraph.checkpoint.sqlite import SqliteSaver

        return SqliteSaver(sqlite3.connect(self.folder / "graph.db", check_same_thread=False))

    def model(self):
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Scripted(BaseChatModel):
            _llm_type = "scripted"

            def bind_tools(model, tools, **_):
                return model

            def _generate(model, messages, *_, **__):
                turn = self.turn([each.content for each in messages if each.type == "tool"])
                if isinstance(turn, str):
                    return ChatResult(generations=[ChatGeneration(message=AIMessage(turn))])
                calls = [{"id": id, "name": name, "args": args} for id, name, args in turn]
                return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

        return Scripted()

    def start(self, goal):
        self.saved.write_text(os.urandom(4).hex())
        return self.resume({"messages": [("user", goal)]})

    def resume(self, given=None):
        self.result = self.agent.invoke(given, {"configurable": {"thread_id": self.saved.read_text()}})
        return None if "__interrupt__" in self.result else self.result["messages"][-1].text


class LangGraph(LangChain):
    """A graph of its own, whose one node makes all of a turn's calls, inside another graph."""

    def build(self, tools):
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        super().build(tools)
        model = self.model()
        graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
        graph.add_node("tools", ToolNode(self.tools)).add_edge(START, "model").add_edge("tools", "model")
        inner = graph.add_conditional_edges("model", tools_condition).compile()
        return StateGraph(MessagesState).add_node("bank", inner).add_edge(START, "bank").compile(self.checkpointer())
