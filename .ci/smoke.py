"""Read the demo project's sheet through the pages and through MCP, with this Python's evh: smoke.py PROJECT."""

import asyncio
import subprocess
import sys
import urllib.request
from pathlib import Path

from mcp import Client, StdioServerParameters

EVH, PROJECT = str(Path(sys.executable).with_name("evh")), ["--project", sys.argv[1]]


def pages():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([EVH, "catalog-serve", "--port", "0", *PROJECT], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert "october" in direct.open(url, timeout=60).read().decode()
        finally:
            server.terminate()
    subprocess.run([EVH, "catalog", "--out", f"{sys.argv[1]}-site", *PROJECT], check=True, capture_output=True)
    assert any("candidate" in page.read_text() for page in Path(f"{sys.argv[1]}-site").rglob("*.html"))


async def tools():
    async with Client(StdioServerParameters(command=EVH, args=["mcp", *PROJECT])) as client:
        sheet = await client.call_tool("get_sheet", {"dataset": "october"})
    assert [run["name"] for run in sheet.structured_content["runs"]] == ["production", "deployed", "candidate"]


pages()
asyncio.run(tools())
