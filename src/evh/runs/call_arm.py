"""Asking an arm for each item. No answer is paid for twice."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain

from evh.datasets import Item
from evh.project import Project
from evh.project.files import lock_folder, pretty_json, write_atomic
from evh.project.hashing import hash_value
from evh.project.values import MISSING, lookup
from evh.runs.answer_cache import Answers, Budget, ask, charged, read_journal, run_lock, succeeded, total_cost
from evh.runs.arm_dependencies import files_read
from evh.runs.arms.base import Arm, Question, check_fields
from evh.runs.config import MODEL_PROVIDERS
from evh.runs.plan import Plan
from evh.runs.run import STARTED, Run, unfinished_runs
from evh.scoring import Output

ARRIVED = "arrived.jsonl"  # In the run's folder, until it is finished.


def questions(plan: Plan, arm: Arm) -> Iterator[Question]:
    for whole in plan.dataset if plan.limit is None else plan.dataset.items_at(plan.positions):
        fields = {name: value for name in arm.fields if (value := lookup(whole.fields, name)) is not MISSING}
        item, key = Item(whole.id, whole.sha256, whole.body, fields), hash_value([whole.id, whole.sha256, fields])
        yield from (Question(item, repeat, f"{key[:24]}-{repeat}") for repeat in range(plan.repeats))


def checked_keys(plan: Plan, arm: Arm) -> list[str]:
    """Refuse what would fail part-way, and give each question's key."""
    check_fields(plan.dataset, arm.fields)
    keys = []
    for question in questions(plan, arm):
        keys.append(question.key)
        if not question.repeat:
            arm.check(question.item)
    return keys


def ask_all(plan: Plan, arm: Arm, allowed: Budget) -> Run:
    keys, held, folder = checked_keys(plan, arm), reusable(plan), plan.project.folder(Run, plan.run_id)
    if allowed.max_cost is not None:
        arm.cost_at_most(next(questions(plan, arm)))
    if any(key not in held for key in keys):
        arm.prepare()
    with run_lock(folder):
        if plan.project.has(Run, plan.run_id):  # The process that we waited for made it.
            return plan.project.load(Run, plan.run_id)
        write_atomic(folder / STARTED, pretty_json(plan.describe()))
        with ExitStack() as watching:
            read = {} if plan.config.provider in MODEL_PROVIDERS else watching.enter_context(files_read(plan.project))
            arrived = ask(folder / ARRIVED, f"Running {plan.arm}", arm, questions(plan, arm), keys, held, allowed)
        plan.read = {path: digest for run in plan.alike for path, digest in run.read.items()} | read
        own = {each.key: each for each in arrived}
        answers = own | held | succeeded(arrived)
        if plan.standing and plan.standing.statuses.get("failed") == sum(answers[k].status == "failed" for k in keys):
            shutil.rmtree(folder)  # The failed calls failed again, so there is nothing new to keep.
            return plan.standing
        reused = sum(answers[key] is not own.get(key) for key in keys)
        return plan.commit(
            [answers[key] for key in keys], reused=reused, spent=total_cost(arrived), charged=charged(arrived)
        )


def reusable(plan: Plan) -> Answers:
    """The answers of other runs of the same system, finished or not. The newest finished one wins."""
    if plan.fresh:
        return {}
    stopped = [run for run in unfinished_runs(plan.project) if run.answers_hash == plan.answers_hash]
    journals = (read_journal(run.folder / ARRIVED) for run in stopped if run.name != plan.run_id)
    return succeeded(chain(*journals, _outputs(plan.alike, plan.answers_hash)))


def _outputs(runs: Iterable[Run], answers_hash: str) -> Iterator[Output]:
    return (output for run in runs if run.answers_hash == answers_hash for output in run.lines("outputs", Output))


def clear_leftovers(project: Project, run: Run) -> None:
    """Remove a finished run's journal if a kill left it, and its arm's stopped runs that hold nothing more than it."""
    with suppress(BlockingIOError), lock_folder(run.folder, wait=False):
        for name in (ARRIVED, STARTED):
            (run.folder / name).unlink(missing_ok=True)
    for stopped in unfinished_runs(project):
        if (stopped.arm, stopped.dataset.name) == (run.arm, run.dataset.name) and stopped.created_at < run.created_at:
            with suppress(BlockingIOError, FileNotFoundError), lock_folder(stopped.folder, wait=False):
                kept = succeeded(_outputs([run], stopped.answers_hash)).keys()
                if succeeded(read_journal(stopped.folder / ARRIVED)).keys() <= kept and not project.has(
                    Run, stopped.name
                ):
                    shutil.rmtree(stopped.folder)
