"""The built-in verifier, which holds an answer to what the run really saw and did. It works by patterns, in English.

Start with `verifier`. `evidence` checks an answer's figures, and `claims` its claims of action.
"""

from evh.agent.grounding.verifier import GroundedAnswerVerifier

__all__ = ["GroundedAnswerVerifier"]
