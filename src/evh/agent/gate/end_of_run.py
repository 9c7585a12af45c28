"""How the run of an agent with a loop of its own ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from evh.agent.gate import approvals
from evh.agent.gate.session import Session
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Ended, Failed, Suspended


@contextmanager
def ending(opened: Session) -> Iterator[None]:
    """The run ends with the block, unless a call holds it. After an error it has failed, and may be reopened."""
    journal, state = opened.journal, opened.state

    def holds(call: Call) -> bool:
        if call.status == "waiting":  # A call that was refused need not be made again to learn so.
            return approvals.is_open(approvals.find(journal.tenant_store, call), journal.now())
        return call.status in ("running", "unknown")

    try:
        yield
    except BaseException as error:
        with journal.lock:
            if not journal.closed:
                journal.record(Failed("caller", type(error).__name__, str(error)))
        raise
    with journal.lock:
        opened.abandon_reads()
        if any(map(holds, state.open.values())):
            return
        if state.answer is None and state.rejections:
            journal.record(Ended("stopped", "answer_rejected"))
        elif state.answer is None and state.start.in_framework:  # It may have paused where the gate cannot see.
            journal.record(Suspended())
        else:
            journal.record(Ended("finished"))
