"""`evh gate`: an MCP server that passes its client's calls through the gateway to other MCP servers.

Start with `commands`. `config` and `pins` are the user's two files, and `gateway` makes a gateway of them. `proxy`
faces the client, `upstream` the servers, `tool_calls` decides between them, and
`connection` keeps the client's run in the journal.
"""
