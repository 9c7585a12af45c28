"""Asking an arm for each item. Every answer is saved as it arrives, and none is paid for twice."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

import msgspec

from evh.datasets import Item
from evh.project import Project, Stopped
from evh.project.errors import unknown
from evh.project.files import Appender, lock_folder, make_folder, pretty_json, read_appended, write_atomic
from evh.project.hashing import hash_value
from evh.project.progress import Task, note, progress
from evh.project.values import MISSING, lookup
from evh.runs.arms import Arm, Question
from evh.runs.calls import Budget, Queue, call_all
from evh.runs.planning import Plan, total_cost
from evh.runs.run import Run
from evh.scoring import Output

STARTED, ARRIVED = "started.json", "arrived.jsonl"  # In the run's folder, until it is finished.
HOPELESS = 50  # calls that fail before any has worked

Answers = dict[str, Output]


class Forecast(msgspec.Struct):
    """What a run would do."""

    arm: str
    dataset: str
    items: int
    calls: int = 0
    reused: int = 0
    input_tokens: int | None = None  # roughly
    cost_at_most: float | None = None  # None is unknown


def questions(plan: Plan, arm: Arm) -> Iterator[Question]:
    chosen = None if plan.limit is None else set(plan.positions)
    for position, whole in enumerate(plan.dataset):
        if chosen is None or position in chosen:
            fields = {name: value for name in arm.fields if (value := lookup(whole.fields, name)) is not MISSING}
            item, key = Item(whole.id, whole.sha256, whole.body, fields), hash_value([whole.id, whole.sha256, fields])
            yield from (Question(item, repeat, f"{key[:24]}-{repeat}") for repeat in range(plan.repeats))


def forecast(plan: Plan, arm: Arm) -> Forecast:
    _check(plan, arm)
    held = _reusable(plan) | _worked(_arrived(plan.project.folder(Run, plan.run_id)))
    result, estimates = Forecast(plan.arm, plan.dataset.name, len(plan.positions)), []
    for question in questions(plan, arm):
        if question.key in held:
            result.reused += 1
        else:
            estimates.append(arm.estimate(question))
    result.calls, known = len(estimates), list(filter(None, estimates))
    if len(known) == len(estimates):
        costs = [most for _, most in known if most is not None]
        result.input_tokens = sum(tokens for tokens, _ in known)
        result.cost_at_most = sum(costs) if len(costs) == len(known) else None
    return result


def ask_all(plan: Plan, arm: Arm, concurrency: int, max_cost: float | None) -> Run:
    keys, reusable = _check(plan, arm), _reusable(plan)
    if max_cost is not None:
        arm.cost_at_most(next(questions(plan, arm)))
    if any(key not in reusable for key in keys):
        arm.prepare()
    with _run_lock(plan) as folder:
        if plan.project.has(Run, plan.run_id):  # The process that we waited for made it.
            return plan.project.load(Run, plan.run_id)
        write_atomic(folder / STARTED, pretty_json(plan.describe()))
        arrived = _arrived(folder)
        held = reusable | _worked(arrived)
        missing = sum(key not in held for key in keys)
        if missing < len(keys):
            note(f"{len(keys) - missing:,} of {len(keys):,} answers are there already; --fresh asks again.")
        with Appender(folder / ARRIVED) as journal, progress(f"Running {plan.arm}", missing) as task:
            budget = None if max_cost is None else Budget(max_cost, arm.cost_at_most, _charged(arrived))
            receiver = _Receiver(journal, arrived, task, budget, proven=bool(held))
            waiting = (question for question in questions(plan, arm) if question.key not in held)
            call_all(Queue(waiting, receiver.save, budget), arm.ask, min(concurrency, missing))
        own = {each.key: each for each in arrived} | _worked(arrived)
        outputs = [held.get(key) or own[key] for key in keys]
        return plan.commit(outputs, reused=sum(key not in own for key in keys), spent=total_cost(arrived))


class _Receiver:
    def __init__(
        self, journal: Appender, arrived: list[Output], task: Task, budget: Budget[Question] | None, *, proven: bool
    ) -> None:
        self._journal, self._arrived, self._task, self._budget = journal, arrived, task, budget
        # A second try goes through to the end, in case the first items are simply hard.
        self._hopeless = not proven and not arrived and (task.total or 0) > HOPELESS
        self._spent = _charged(arrived)

    def save(self, question: Question, output: Output) -> float | None:
        output.key = question.key
        if self._budget and output.cost is None:
            output.cost_at_most = self._budget.at_most(question)
        self._journal.add([output])
        self._arrived.append(output)
        self._task.done += 1
        if output.cost is not None:
            self._spent += output.cost
            self._task.detail = f"${self._spent:,.4f}"
        self._hopeless = self._hopeless and output.status == "failed"
        if self._hopeless and self._task.done == HOPELESS:
            raise Stopped(f"The first {HOPELESS} calls all failed: {output.error}", "Mend that, and run it again.")
        return output.cost


def _check(plan: Plan, arm: Arm) -> list[str]:
    """Refuse what would fail part-way, and give each question's key."""
    for name in arm.fields:
        if not any(name == field or name.startswith(f"{field}.") for field in plan.dataset.fields):
            raise unknown("field", name, plan.dataset.fields, f"the dataset {plan.dataset.name!r}")
    keys = []
    for question in questions(plan, arm):
        keys.append(question.key)
        if not question.repeat:
            arm.check(question.item)
    return keys


@contextmanager
def _run_lock(plan: Plan) -> Iterator[Path]:
    folder = plan.project.folder(Run, plan.run_id)
    make_folder(folder)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_folder(folder, wait=False))
        except BlockingIOError:
            note(f"Another process is making the run {plan.run_id}; waiting for it.")
            stack.enter_context(lock_folder(folder))
        yield folder


def unfinished_runs(project: Project) -> list[Run]:
    """Runs that were started and not finished, oldest first."""
    found = []
    for path in (project.data / Run.SHELF).glob(f"*/{STARTED}"):
        if not (path.parent / Run.FILE).exists():
            try:
                run = msgspec.json.decode(path.read_bytes(), type=Run)
            except (FileNotFoundError, msgspec.DecodeError):  # It has just finished, or was never of use.
                continue
            found.append(run.place(path.parent))
    return sorted(found, key=lambda run: run.created_at)


def _arrived(folder: Path) -> list[Output]:
    return read_appended(folder / ARRIVED, Output)


def _worked(outputs: Iterator[Output] | list[Output]) -> Answers:
    return {each.key: each for each in outputs if each.key and each.status != "failed"}


def _charged(outputs: list[Output]) -> float:
    return sum(each.cost or each.cost_at_most or 0.0 for each in outputs)


def _reusable(plan: Plan) -> Answers:
    """The answers of other runs of the same system, finished or not. The newest wins."""
    if plan.fresh:
        return {}
    stopped = [run for run in unfinished_runs(plan.project) if run.answers_hash == plan.answers_hash]
    sources = [
        *(_arrived(run.folder) for run in stopped if run.name != plan.run_id),
        *(run.lines("outputs", Output) for run in plan.runs if run.answers_hash == plan.answers_hash),
    ]
    return _worked(chain.from_iterable(sources))
