"""Recording the answer of an agent with a loop of its own, and putting it to the verifier."""

from functools import partial

from pydantic_core import to_json

from evh.agent.gate.sync_async import Caller
from evh.agent.gate.verifier import Verdict, Verifier, attempt
from evh.agent.journal.chain import Journal
from evh.agent.journal.events import Answered, Checked


def answer_text(answer: object) -> str:
    """A text as it is, and a structured answer as JSON."""
    if isinstance(answer, str):
        return str.__str__(answer)  # A framework may give a subclass, which cannot be journalled.
    return to_json(answer, fallback=str, inf_nan_mode="strings").decode()


async def record_answer(journal: Journal, verifier: Verifier | None, answer: object, caller: Caller) -> Verdict:
    """The answer is durable before the verifier runs, and becomes the run's only if it is accepted."""
    journal.record(Answered(answer_text(answer)))
    verdict = Verdict(True)
    if verifier is not None:
        journal.commit()
        verdict = await caller(partial(verifier.verify, attempt(journal.state)), None)
    journal.record(Checked(bool(verdict.accepted), str(verdict.reason)))
    journal.commit()
    return verdict
