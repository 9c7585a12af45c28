"""An MCP server on the official SDK whose tools do nothing."""

from mcp.server import MCPServer

app = MCPServer("echo", log_level="ERROR")


@app.tool()
async def look(key: str) -> str:
    return key


@app.tool()
async def store(key: str) -> str:
    return key


app.run()
