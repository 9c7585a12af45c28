"""The one reader of conversations, replies and tool calls.

Start with `turns`.
"""
