"""The one reader of conversations, replies and tool calls, as vendors, frameworks and tracers write them.

Start with `shapes`, the table of what each source calls things. `read_conversation` reads what a model was given,
`read_reply` what it answered, and `read_calls` the tools that an output calls. All give the types in `types`.

It knows the requests, responses and batch results of OpenAI, Anthropic, Gemini, Vertex and Bedrock; the messages of
LangChain, LangGraph, Vercel AI, Google ADK, Strands, Agno, CrewAI and Inspect AI; and OpenTelemetry GenAI,
OpenInference and ShareGPT.
"""

from evh.messages.calls import Unreadable, read_calls, stored_calls
from evh.messages.conversations import read_conversation, read_tools, split_last_reply
from evh.messages.json_text import unwrap_json
from evh.messages.reasoning import split_reasoning
from evh.messages.replies import read_reply
from evh.messages.types import Call, Conversation, Part, Reply, Tool, Turn

__all__ = [
    "Call",
    "Conversation",
    "Part",
    "Reply",
    "Tool",
    "Turn",
    "Unreadable",
    "read_calls",
    "read_conversation",
    "read_reply",
    "read_tools",
    "split_last_reply",
    "split_reasoning",
    "stored_calls",
    "unwrap_json",
]
