"""The red team: built-in cases against the gate, and generated ones against a user's agent.

Start with `attack`. The built-in cases are in `cases`; `search` and `laundering` generate the others.
"""
