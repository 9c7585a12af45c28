"""Asking questions of an arm or a judge, with each answer written down as it arrives."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import fsum
from pathlib import Path

from evh.project import Refused, Stopped
from evh.project.files import Appender, lock_folder, make_folder, read_appended
from evh.project.progress import Task, note, progress
from evh.runs.arms.base import Arm, ConnectionFailed, LostAnswer, Question
from evh.runs.call_queue import CostCap, Queue, call_all
from evh.runs.config import MOST_AT_ONCE
from evh.scoring import Output

HOPELESS = 50  # calls that fail before any has worked
UNREACHED = 5  # calls in a row that get no reply at all, even after their retries
MOST_LOSSES = 3  # of one call, which may be what kills its workers

Answers = dict[str, Output]


@dataclass
class Budget:
    """What one command may ask and spend, across its arm and its judges."""

    concurrency: int | None = None
    max_cost: float | None = None
    fresh: bool = False
    spent: float = 0.0

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise Refused(f"--max-cost is in US dollars, 0 or more, not {self.max_cost}.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MOST_AT_ONCE:
            raise Refused(f"The concurrency must be from 1 to {MOST_AT_ONCE:,}, not {self.concurrency}.")


def ask(
    path: Path,
    title: str,
    arm: Arm,
    questions: Iterable[Question],
    keys: Iterable[str],
    held: Answers,
    allowed: Budget,
) -> list[Output]:
    """Ask what neither `held` nor the journal at `path` answers, and give all that it then has for those keys.

    `keys` are those of `questions`. The caller holds the folder's lock.
    """
    wanted = set(keys)
    arrived = [each for each in read_journal(path) if each.key in wanted]
    missing = wanted - held.keys() - succeeded(arrived).keys()
    if len(missing) < len(wanted):
        again = "" if allowed.fresh else "; --fresh asks again"
        note(f"{title}: {len(wanted) - len(missing):,} of {len(wanted):,} answers are there{again}.")
    if missing:
        spent = allowed.spent + charged(arrived)
        budget = None if allowed.max_cost is None else CostCap(allowed.max_cost, arm.cost_at_most, spent)
        with Appender(path) as journal, progress(title, len(missing)) as task:
            receiver = _Receiver(journal, arrived, task, budget, proven=len(missing) < len(wanted))
            queue = Queue(_once_each(questions, missing), receiver.save, budget, receiver.again)
            call_all(queue, arm.ask, min(allowed.concurrency or arm.concurrency, len(missing)))
    return arrived


def _once_each(questions: Iterable[Question], keys: set[str]) -> Iterator[Question]:
    for question in questions:
        if question.key in keys:
            keys.remove(question.key)
            yield question


class _Receiver:
    """Saves answers, and stops work that is going nowhere. A second try goes on, in case those items are just hard."""

    def __init__(
        self, journal: Appender, arrived: list[Output], task: Task, budget: CostCap[Question] | None, *, proven: bool
    ) -> None:
        self._journal, self._arrived, self._task, self._budget = journal, arrived, task, budget
        self._hopeless = not proven and not arrived
        self._tried, self._unreached = {each.key for each in arrived}, 0
        self._spent = fsum(each.cost or 0 for each in arrived)
        self._losses = Counter[str]()

    def again(self, question: Question, output: Output) -> bool:
        return isinstance(output, LostAnswer) and self._losses[question.key] < MOST_LOSSES

    def save(self, question: Question, output: Output) -> float | None:
        output.key = question.key
        if self._budget and output.cost is None:
            output.cost_at_most = self._budget.at_most(question)
        self._journal.add([output])
        self._arrived.append(output)
        if isinstance(output, LostAnswer):
            self._losses[question.key] += 1
        if self.again(question, output):
            return None
        self._task.done += 1
        if output.cost is not None:
            self._spent += output.cost
            self._task.detail = f"${self._spent:,.4f}"
        self._watch(output)
        return output.cost

    def _watch(self, output: Output) -> None:
        self._hopeless = self._hopeless and output.status == "failed"
        self._unreached = (
            self._unreached + (output.key not in self._tried) if isinstance(output, ConnectionFailed) else 0
        )
        if self._unreached == UNREACHED:
            raise Stopped(
                f"{UNREACHED} calls in a row could not reach the model: {output.error}",
                "The answers so far are saved. When it is back, run the same command to carry on.",
            )
        if self._hopeless and self._task.done == HOPELESS != self._task.total:
            raise Stopped(f"The first {HOPELESS} calls all failed: {output.error}", "Mend that, and run it again.")


def read_journal(path: Path) -> list[Output]:
    try:
        return read_appended(path, Output)
    except Refused:
        if path.exists():
            raise
        return []  # Another process has just finished with it.


def succeeded(outputs: Iterable[Output]) -> Answers:
    return {each.key: each for each in outputs if each.key and each.status != "failed"}


def charged(outputs: Iterable[Output]) -> float:
    """What a cost cap counts."""
    return fsum(each.cost or each.cost_at_most or 0.0 for each in outputs)


def total_cost(outputs: list[Output]) -> float | None:
    """Unknown if any answer's cost is, or if every call failed. Otherwise failed calls are left out."""
    costs = [each.cost for each in outputs if each.status != "failed"]
    return None if None in costs or (outputs and not costs) else fsum(filter(None, costs))


@contextmanager
def run_lock(folder: Path) -> Iterator[None]:
    """Hold a run's folder, so that two processes never pay for the same work."""
    with ExitStack() as stack:
        while True:
            make_folder(folder)
            try:
                stack.enter_context(lock_folder(folder, wait=False))
            except BlockingIOError:
                note(f"Another process is at work on the run {folder.name}; waiting for it.")
                stack.enter_context(lock_folder(folder))
            if folder.is_dir():  # Else it was cleared away meanwhile.
                break
        yield
