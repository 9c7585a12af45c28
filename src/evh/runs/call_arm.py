"""Asking an arm for each item of a plan, and making a run of the answers."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain
from math import fsum

import msgspec

from evh.datasets import Item
from evh.project import Project
from evh.project.command_line import command_line
from evh.project.files import lock_folder, pretty_json, write_atomic
from evh.project.hashing import hash_value
from evh.project.progress import note
from evh.project.urls import without_secrets
from evh.project.values import MISSING, lookup, parsed
from evh.runs.answer_cache import AnswerCache, Ask, CallSettings, read_journal, run_lock, succeeded
from evh.runs.arms.base import Arm, Question, check_fields
from evh.runs.cost_cap import arm_ledger, judges_ledger, remove_ledger
from evh.runs.plan import Plan
from evh.runs.resuming import is_committed
from evh.runs.run import ARRIVED, JUDGING_EARLY, STARTED, Run, StartedRun, Stopping, unfinished_runs
from evh.runs.turns import Turn, first_call, turns_to_play
from evh.scoring import Output

REMEMBERED_BYTES = 8 << 20  # A smaller dataset is read once, and not for each arm's checks and again for its calls.


def questions(plan: Plan, arm: Arm, positions: Sequence[int] | None = None) -> Iterator[Question]:
    """A question for each repeat of the plan's items, or of those at `positions`, in the dataset's order."""
    dataset = plan.dataset
    if positions is None and plan.limit is not None:
        positions = plan.positions
    if positions is not None:
        return _questions(plan, arm, dataset.items_at(positions))
    stored_bytes = sum(os.path.getsize(dataset.folder / part.file) for part in chain(*dataset.files.values()))
    if stored_bytes * plan.repeats > REMEMBERED_BYTES:
        return _questions(plan, arm, dataset)
    prompts = plan.config.model is not None, plan.config.system, plan.config.prompt  # which decide what is unpacked
    key = ("questions", tuple(arm.fields), plan.repeats, plan.config.play_turns, arm.parses_text, prompts)
    return iter(dataset.remember(key, lambda: list(_questions(plan, arm, dataset))))


def _questions(plan: Plan, arm: Arm, items: Iterable[Item]) -> Iterator[Question]:
    for whole in items:
        fields = {}
        for name in arm.fields:
            value = lookup(whole.fields, name)
            if value is not MISSING:
                fields[name] = value
        item = Item(whole.id, whole.sha256, whole.body, fields)
        turns = _turns(plan, arm, whole.body)
        item_key = hash_value([whole.id, whole.sha256, fields, *_how_asked(arm, item, turns)])[:24]
        for repeat in range(plan.repeats):
            yield Question(item, repeat, f"{item_key}-{repeat}", turns)


def _how_asked(arm: Arm, item: Item, turns: list[Turn] | None) -> list[str]:
    """A stored answer to all the turns at once, or to the item as JSON text, is no answer to this question."""
    if turns:
        return ["played"]
    return ["unpacked"] if arm.unpacks(item) else []


def _turns(plan: Plan, arm: Arm, body: object) -> list[Turn] | None:
    if plan.config.play_turns is False or (type(body) is str and not (arm.parses_text or plan.config.play_turns)):
        return None
    return turns_to_play(parsed(body), plain_texts=bool(plan.config.play_turns))


def checked_keys(plan: Plan, arm: Arm) -> list[str]:
    """Refuse what would fail part-way, and give each question's key."""
    check_fields(plan.dataset, arm.fields)
    keys = []
    for question in questions(plan, arm):
        keys.append(question.key)
        if not question.repeat:
            arm.check(first_call(question).item)
    return keys


def answer_cache(plan: Plan, keys: list[str]) -> AnswerCache:
    """The answers that the plan has already: its own from a stopped try, and those of other runs."""
    others = [run for run in plan.reusable_runs if run.name != plan.run_id]
    reusable = succeeded(chain.from_iterable(map(_outputs_of, others)))
    return AnswerCache(keys, reusable, plan.project.folder(Run, plan.run_id) / ARRIVED)


def ask_all(plan: Plan, arm: Arm, settings: CallSettings) -> tuple[Run, int]:
    """Ask for the answers that are missing, and commit the run. Give it, and the number of calls that were made."""
    keys = checked_keys(plan, arm)
    cache = answer_cache(plan, keys)
    if cache.missing:
        arm.prepare()
    with run_lock(plan.project.folder(Run, plan.run_id)):
        if plan.project.has(Run, plan.run_id):  # The process that we waited for made it.
            return plan.project.load(Run, plan.run_id), 0
        with begin_run(plan, arm, cache, settings) as ask:
            ask(questions(plan, arm))
        return finish_run(plan, cache, keys, settings), cache.calls


def begin_run(plan: Plan, arm: Arm, cache: AnswerCache, settings: CallSettings) -> AbstractContextManager[Ask]:
    """Mark a run as started, and give the block in which its arm is asked. The caller holds the run's lock."""
    folder, title = plan.project.folder(Run, plan.run_id), f"Running {plan.arm}"
    cache.read_own_answers()
    started = StartedRun(
        **msgspec.structs.asdict(plan.describe()),
        command_line=[without_secrets(word) for word in command_line.get() if word != "--json"],
        typed_in=plan.project.relative(os.curdir),
    )
    started.reused = cache.reused
    write_atomic(folder / STARTED, pretty_json(started))
    if not cache.ready:
        _say_what_the_last_run_cost(plan)
    cache.say_what_is_reused(title, settings)
    return cache.asking(arm, settings, title=title, ledger=arm_ledger(folder), spent_before=plan.spent_before)


def finish_run(
    plan: Plan, cache: AnswerCache, keys: list[str], settings: CallSettings, stopping: Stopping | None = None
) -> Run:
    """Commit a run of the answers to these keys. The caller holds its lock."""
    folder, outputs, standing = plan.project.folder(Run, plan.run_id), cache.outputs(keys), plan.standing
    failures = sum(each.status == "failed" for each in outputs)
    is_same = standing and (standing.statuses.get("failed", 0), standing.stopping) == (failures, stopping)
    if standing and is_same and cache.charged <= plan.spent_before and not (folder / JUDGING_EARLY).exists():
        shutil.rmtree(folder)  # Any failed calls failed again, and for nothing, so there is nothing new to keep.
        settings.budget.forget(arm_ledger(folder))
        return standing
    reused = cache.reused_among(keys)
    run = plan.commit(outputs, reused=reused, spent=cache.spent, charged=cache.charged, stopping=stopping)
    for earlier in filter(is_committed, plan.resumes):  # Their spending is on the new run's ledger.
        remove_ledger(arm_ledger(earlier.folder))
        remove_ledger(judges_ledger(earlier.folder))
    return run


class _Timed(msgspec.Struct, gc=False):
    latency: float | None = None


def _say_what_the_last_run_cost(plan: Plan) -> None:
    """Before a finished run is asked for again though nothing that evh can see has changed."""
    last = plan.previous
    if plan.fresh or plan.reuse or last is None or last.answers_hash != plan.answers_hash:
        return
    if not (plan.config.adapter or plan.config.agent):  # A live function has no config file, and no way to reuse.
        return
    seconds = fsum(each.latency or 0 for each in last.lines("outputs", _Timed))
    cost = "" if last.cost is None else f" and cost ${last.cost:,.4f}"
    note(
        f"Asking {plan.arm} afresh. The {last.outputs:,} calls of its last run took {seconds:,.1f} s in all{cost}.\n"
        "To keep its answers, give --reuse, or list `deps:` in its config."
    )


def _outputs_of(run: Run) -> Iterator[Output]:
    return run.lines("outputs", Output) if is_committed(run) else iter(read_journal(run.folder / ARRIVED))


def clear_leftovers(project: Project, run: Run) -> None:
    """Remove a committed run's journal if a kill left it, and its arm's stopped runs that hold nothing more than it."""
    with suppress(BlockingIOError), lock_folder(run.folder, wait=False):
        for name in (ARRIVED, STARTED):
            (run.folder / name).unlink(missing_ok=True)
    for stopped in unfinished_runs(project):
        if (stopped.arm, stopped.dataset.name) != (run.arm, run.dataset.name) or stopped.created_at >= run.created_at:
            continue
        with suppress(BlockingIOError, FileNotFoundError), lock_folder(stopped.folder, wait=False):
            kept = succeeded(_outputs_of(run)) if stopped.answers_hash == run.answers_hash else {}
            holds_more = succeeded(_outputs_of(stopped)).keys() - kept.keys()
            if not holds_more and not project.has(Run, stopped.name):
                shutil.rmtree(stopped.folder)
