"""Where each value in a call came from: the goal, a result that vouches for it, or nowhere that can be trusted.

Start with `tracer`. `arguments` picks the values to trace, `results` what a result vouches for, `matching` and `links`
say when two values are the same, and `laundering` when a source does not count.
"""
