"""The answers of an arm or a judge: those that can be reused, and new ones, each written down as it arrives."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from math import fsum
from pathlib import Path

from evh.project import Refused, Stopped
from evh.project.files import Appender, lock_folder, make_folder, read_appended
from evh.project.progress import Task, note, progress
from evh.runs.arms.base import Arm, ConnectionFailed, Question, failed
from evh.runs.call_workers import calling
from evh.runs.config import MOST_AT_ONCE
from evh.runs.cost_cap import Budget, Ledger
from evh.runs.turns import playing
from evh.scoring import Output

MOST_FIRST_FAILURES = 50  # calls that fail before any has worked
MOST_UNREACHED = 5  # calls in a row that get no reply at all, even after their retries

Answers = dict[str, Output]  # by the question's key
Ask = Callable[[Iterable[Question]], None]


@dataclass(frozen=True)
class CallSettings:
    """How a command calls an arm and its judges."""

    budget: Budget = field(default_factory=Budget)
    concurrency: int | None = None
    fresh: bool = False  # whether to ask again for answers that could be reused
    reuse: bool = False  # whether the user vouches that a finished run of their code is not stale
    cancelled: threading.Event = field(default_factory=threading.Event)  # for another thread to stop the calls

    def __post_init__(self) -> None:
        if self.fresh and self.reuse:
            raise Refused("--fresh and --reuse contradict each other.", "Give one of them.")
        if self.concurrency is not None and not 1 <= self.concurrency <= MOST_AT_ONCE:
            raise Refused(f"The concurrency must be from 1 to {MOST_AT_ONCE:,}, not {self.concurrency}.")


class AnswerCache:
    """The answers to one list of questions.

    Args:
        keys: The questions' keys.
        reusable: Answers that other work has paid for.
        journal: The file of this work's own answers, from which it resumes. With None, nothing is written.
    """

    def __init__(self, keys: list[str], reusable: Answers, journal: Path | None) -> None:
        self._keys, self._reusable, self._journal = keys, reusable, journal
        self.calls = 0  # made by this object
        self.charged = 0.0
        self.read_own_answers()

    def read_own_answers(self) -> None:
        """Read the journal, and find what is `missing`. Do it again after waiting for another process's lock."""
        wanted = set(self._keys)
        journalled = read_journal(self._journal) if self._journal else []
        self._own = [each for each in journalled if each.key in wanted]
        self.missing = wanted - self._reusable.keys() - succeeded(self._own).keys()

    def outputs(self, keys: Iterable[str] | None = None) -> list[Output]:
        """An output for each key that has one, in their order. A failed call counts only where nothing else does."""
        found = {each.key: each for each in self._own} | self._reusable | succeeded(self._own)
        return [found[key] for key in (self._keys if keys is None else keys) if key in found]

    def unanswered(self, questions: Iterable[Question]) -> Iterator[Question]:
        """Those of the questions whose answers are missing, once each."""
        left = set(self.missing)
        for question in questions:
            if question.key in left:
                left.remove(question.key)
                yield question

    @property
    def tried(self) -> set[str | None]:
        """The keys that this work has made calls for, also in a try that was stopped."""
        return {each.key for each in self._own}

    @property
    def ready(self) -> int:
        """How many of the answers need no call."""
        return len(self._keys) - len(self.missing)

    @property
    def reused(self) -> int:
        """How many of the answers other work paid for."""
        return self.reused_among(self._keys)

    def reused_among(self, keys: Iterable[str]) -> int:
        """The same, of some of the keys."""
        own = succeeded(self._own)
        return sum(key in self._reusable and key not in own for key in keys)

    @property
    def spent(self) -> float | None:
        """What this work's own answers cost, in US dollars. None is unknown."""
        return total_cost(self._own)

    def say_what_is_reused(self, title: str, settings: CallSettings) -> None:
        """Tell the user how many of the answers need no call, if any."""
        if self.ready:
            advice = "" if settings.fresh else "; --fresh asks again"
            note(f"{title}: reusing {self.ready:,} of {len(self._keys):,} answers{advice}.")

    @contextmanager
    def asking(
        self, arm: Arm, settings: CallSettings, *, title: str, ledger: Path | None, spent_before: float = 0.0
    ) -> Iterator[Ask]:
        """Give a function that asks those of some questions whose answers are missing, and waits for them all.

        The caller holds the lock of the journal's folder. Afterwards, `charged` is what the ledger counts.

        Args:
            arm: What to ask.
            settings: The cost cap and the concurrency.
            title: For the progress display.
            ledger: The file in which the cost cap counts this work, or None to keep that in memory.
            spent_before: The US dollars that were spent on the unfinished work which this carries on.

        Raises:
            Stopped: At the cost cap, or when the calls are going nowhere.
        """
        journalled = fsum(each.cost or each.cost_at_most or 0.0 for each in self._own)
        with settings.budget.ledger(ledger, max(spent_before, journalled)) as open_ledger:
            if self.missing:
                with self._calling(arm, settings, title, open_ledger) as ask:
                    yield ask
            else:
                yield lambda _: None
        if ledger and not settings.fresh and not self.missing.isdisjoint(self.tried):
            settings.budget.keep(ledger)  # The same command will try the failed calls again.
        self.charged = open_ledger.total

    @contextmanager
    def _calling(self, arm: Arm, settings: CallSettings, title: str, ledger: Ledger) -> Iterator[Ask]:
        watch = _FailureWatch(self._own, proven=self.ready > 0)
        with ExitStack() as stack:
            journal = stack.enter_context(Appender(self._journal)) if self._journal else None
            task = stack.enter_context(progress(title, len(self.missing)))

            def save(question: Question, output: Output) -> None:
                output.key = question.key
                if journal:
                    journal.add([output])
                self._own.append(output)
                if output.status != "failed":
                    self.missing.remove(question.key)
                self.calls += 1
                task.done += 1
                if output.cost is not None:
                    task.detail = _spend(settings.budget)
                watch.see(output, task)
                if settings.cancelled.is_set():
                    raise Stopped("The work was cancelled.")

            workers = calling(
                playing(arm.ask),
                save,
                concurrency=min(settings.concurrency or arm.concurrency, len(self.missing)),
                timeout=arm.timeout,
                timed_out=lambda question: failed(question, f"timed out ({arm.timeout:g} s allowed by `timeout:`)"),
                loop=arm.loop,
            )
            call_all = stack.enter_context(workers)
            context = _limiting_models(ledger) if arm.calls_models else copy_context()
            yield lambda questions: context.run(call_all, self.unanswered(questions))


def _limiting_models(ledger: Ledger) -> Context:
    """A context in which models' calls are paced, and counted on this ledger. Several arms may be at work in turn."""
    from evh.models.pacing import Pacer
    from evh.models.run_limits import RunLimits, run_limits

    context = copy_context()
    context.run(run_limits.set, RunLimits(ledger, Pacer()))
    return context


def _spend(budget: Budget) -> str:
    return f"${budget.spent:,.4f}" + ("" if budget.max_cost is None else f" of ${budget.max_cost:g}")


class _FailureWatch:
    """Stops work that is going nowhere. A second try goes on, in case those items are just hard."""

    def __init__(self, earlier: list[Output], *, proven: bool) -> None:
        self._nothing_has_worked = not proven and not earlier
        self._tried_before = {each.key for each in earlier}
        self._unreached_in_a_row = 0

    def see(self, output: Output, task: Task) -> None:
        if not isinstance(output, ConnectionFailed):
            self._unreached_in_a_row = 0
        elif output.key not in self._tried_before:
            self._unreached_in_a_row += 1
        if self._unreached_in_a_row == MOST_UNREACHED:
            raise Stopped(
                f"{MOST_UNREACHED} calls in a row could not reach the model: {output.error}",
                "The answers so far are saved. When it is back, run the same command to carry on.",
            )
        if output.status != "failed":
            self._nothing_has_worked = False
        if self._nothing_has_worked and task.done == MOST_FIRST_FAILURES != task.total:
            raise Stopped(
                f"The first {MOST_FIRST_FAILURES} calls all failed: {output.error}", "Mend that, and run it again."
            )


def read_journal(path: Path) -> list[Output]:
    """The outputs in a journal, which may be gone."""
    try:
        return read_appended(path, Output)
    except Refused:
        if path.exists():
            raise
        return []  # Another process has just finished with it.


def succeeded(outputs: Iterable[Output]) -> Answers:
    """The outputs that are not failed calls. Of two for one question, the later wins."""
    return {each.key: each for each in outputs if each.key and each.status != "failed"}


def total_cost(outputs: list[Output]) -> float | None:
    """Unknown if any answer's cost is, or if every call failed. Otherwise failed calls are left out."""
    costs = [each.cost for each in outputs if each.status != "failed"]
    if None in costs or (outputs and not costs):
        return None
    return fsum(filter(None, costs))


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
