"""A verifier that holds an answer to what the run really saw and did. It works by patterns, in English."""

import re

from evh.agent.gate.verifier import Attempt, Verdict
from evh.agent.grounding import claims
from evh.agent.grounding.figures import Evidence

LISTED_FAULTS = 5
QUOTED = 120

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_LIST_MARK = re.compile(r"^ {0,8}\d{1,2}[.)] ", re.MULTILINE)


class GroundedAnswerVerifier:
    """Rejects a figure that no tool result supports, and a claim of action with no completed write behind it."""

    def verify(self, attempt: Attempt) -> Verdict:
        evidence, deeds = Evidence(attempt), claims.CompletedWrites(attempt.calls)
        faults: dict[str, None] = {}
        answer = _LIST_MARK.sub("", attempt.answer).replace("’", "'").replace("*", "")
        for sentence in _SENTENCE_END.split(answer):
            for figure in evidence.unsupported(sentence, may_quote_goal=claims.speaks_of_action(sentence)):
                faults[f"No tool result supports {figure[:QUOTED]}."] = None
            for claim in deeds.unsupported(sentence):
                faults[f'No completed write supports "{claim[:QUOTED]}".'] = None
            if len(faults) >= LISTED_FAULTS:
                break
        return Verdict(not faults, " ".join(list(faults)[:LISTED_FAULTS]))
