"""Agents and tools that were written for something else, behind the gate.

`mcp` is the proxy for MCP servers. `openai_agents`, `pydantic_ai` and `langchain` each have a `gate` for that
framework's agents, over what they share in `frameworks`.
"""
