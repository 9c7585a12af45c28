"""The views as read-only MCP tools."""
