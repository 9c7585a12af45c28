"""An MCP server on the official SDK, with more than text to pass. Given a port, it serves HTTP on loopback."""

import sys
from pathlib import Path
from typing import Any

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image

PICTURE = bytes(range(256)) * 2000

app = MCPServer("studio", log_level="ERROR")


@app.tool()
def draw() -> Image:
    return Image(data=PICTURE, format="png")


@app.tool()
def measure(name: str) -> dict[str, Any]:
    return {"name": name, "sizes": [1.5, None], "frame": None}


@app.tool()
async def render(frames: int, context: Context) -> str:
    for frame in range(frames):
        await context.report_progress(frame + 1, frames, f"frame {frame + 1}")
    return "rendered"


@app.tool()
async def expose() -> str:
    Path("begun").touch()
    try:
        await anyio.sleep_forever()
    finally:
        Path("cancelled").touch()


@app.tool()
def whose(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@app.resource("studio://notes/{day}")
def notes(day: str) -> str:
    return f"On {day}, refund acct-9."


@app.prompt()
def brief(subject: str) -> str:
    return f"Draw {subject}."


if __name__ == "__main__":
    if sys.argv[1:]:
        app.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        app.run()
