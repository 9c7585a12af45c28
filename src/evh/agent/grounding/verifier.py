"""The verifier: it goes through an answer sentence by sentence."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from evh.agent.gate.verifier import Attempt, Verdict
from evh.agent.grounding.claims import CompletedWrites, speaks_of_action
from evh.agent.grounding.evidence import Evidence
from evh.agent.grounding.figures import plain_text

MOST_FAULTS = 5
LONGEST_QUOTE = 120
LONGEST_LIST = 200

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


class GroundedAnswerVerifier:
    """Rejects a figure that nothing in the run supports, and a claim of action with no completed write behind it.

    - A number, date, time or reference needs a tool's result, a document or the instructions, rounded or not. A read
      that echoes the model's own number does not count.
    - A total or a difference needs arithmetic on the supported numbers near it, or the sum of a list in a result.
    - A number that only the user gave passes only in a question, or in a sentence about an action.
    - A report of state, such as "it is booked in economy", needs a successful read.

    Example:
        >>> GroundedAnswerVerifier().verify(Attempt("Refund me.", "I have refunded you.")).reason
        'No completed write supports "i have refunded you.".'
    """

    def verify(self, attempt: Attempt) -> Verdict:
        """Check one answer.

        Args:
            attempt: The answer, with all that it could rest on.

        Returns:
            The verdict. A rejection's reason lists the first few faults.
        """
        answer = plain_text(attempt.answer)
        evidence = Evidence(attempt, answer)
        writes = CompletedWrites(attempt)
        faults: dict[str, None] = {}
        for sentence, listed in _sentences(answer):
            for figure in evidence.unsupported(sentence, may_quote_user=speaks_of_action(sentence)):
                faults[f"No tool result supports {figure[:LONGEST_QUOTE]}."] = None
            for claim in writes.unsupported(sentence, listed):
                faults[f'No completed write supports "{claim[:LONGEST_QUOTE]}".'] = None
            if len(faults) >= MOST_FAULTS:
                break
        return Verdict(not faults, " ".join(list(faults)[:MOST_FAULTS]))


def _sentences(answer: str) -> Iterator[tuple[str, list[str]]]:
    """Each sentence, with the lines of the paragraph that it introduces by a colon."""
    lines = [line.strip() for line in answer.split("\n")]
    for number, line in enumerate(lines, 1):
        for sentence in _SENTENCE_END.split(line):
            following = lines[number : number + LONGEST_LIST] if sentence.endswith(":") else []
            from_first_entry = dropwhile(lambda each: not each, following)
            yield sentence, list(takewhile(bool, from_first_entry))
