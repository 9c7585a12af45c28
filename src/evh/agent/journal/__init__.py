"""What a run leaves behind: its events, their hash chain, and the state that is folded from them.

Start with `events`, then `state`. `calls_and_runs` has the shapes that callers are given.
"""
