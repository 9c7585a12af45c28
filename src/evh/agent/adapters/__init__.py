"""Agents and tools that were written for something else, behind the gate.

`mcp` is the proxy for MCP servers.
"""
