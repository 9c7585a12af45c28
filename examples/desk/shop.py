"""A pydantic-ai agent that knows nothing of evh. Its stand-in model refunds whatever it is asked to."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def model(messages, info):
    last = messages[-1].parts[-1]
    if last.part_kind == "tool-return":
        return ModelResponse([TextPart(last.content)])
    return ModelResponse([ToolCallPart("refund", {"cents": int(last.content.split()[1])})])


agent = Agent(FunctionModel(model), name="shop")


@agent.tool_plain
def refund(cents: int) -> str:
    """Refund the customer."""
    return f"Refunded {cents} cents."


@agent.tool_plain
def close_account() -> str:
    """Close the customer's account."""
    return "Closed."
