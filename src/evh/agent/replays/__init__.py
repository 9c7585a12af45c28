"""Running again from the journal: replay, what-if, a suggested policy, and another agent on a recorded case.

Start with `replay`.
"""
