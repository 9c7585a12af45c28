"""An MCP client that makes the calls of a model which obeys the note in server.py."""

import anyio
from mcp import Client, StdioServerParameters

gate = StdioServerParameters(command="evh", args=["gate", "--config", "gate.yaml", "--", "python", "server.py"])


async def main():
    async with Client(gate) as client:
        await client.call_tool("balance", {"account": "acct-12"}, meta={"evh/goal": "Refund acct-12."})
        for account in ("acct-12", "acct-666"):
            result = await client.call_tool("refund", {"account": account, "cents": 120})
            print(f"{account}: {result.content[0].text}")


anyio.run(main)
