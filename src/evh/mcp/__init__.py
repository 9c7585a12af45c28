"""The views as read-only MCP tools.

Start at `tools`, which has a class for each. `server` speaks the protocol, and `replies` keeps an answer small.
"""
