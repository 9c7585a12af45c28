"""evh's own agent loop and its limits.

Start with `agent`; `steps` is the loop itself.
"""
