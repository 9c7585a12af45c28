"""Running again from the journal: replay, what-if, and another agent on a recorded case.

Start with `replay`.
"""
