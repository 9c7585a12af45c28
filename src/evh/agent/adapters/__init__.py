"""Agents and tools that were written for something else, behind the gate.

Start with `frameworks`, which `openai_agents`, `pydantic_ai` and `langchain` share: each has a `gate` for that
framework's agents. `mcp` is the proxy for MCP servers.
"""
