"""Which earlier runs a new one takes answers from, and whose spending it carries on."""

from collections.abc import Iterable

from evh.runs.cost_cap import arm_ledger, judges_ledger, read_ledger
from evh.runs.run import Run


def is_committed(run: Run) -> bool:
    """Whether its outputs are stored. Until then it has only a journal."""
    return bool(run.files)


def is_unfinished(run: Run) -> bool:
    """Whether it was killed, stopped, limited or partly failed, while it was asked or while it was judged."""
    is_limited = run.limit is not None
    return not is_committed(run) or is_limited or "failed" in run.statuses or arm_ledger(run.folder).exists()


def runs_to_resume(history: Iterable[Run], answers_hash: str, *, fresh: bool, completes: bool = True) -> list[Run]:
    """The unfinished runs that a new one carries on, oldest first.

    Args:
        history: One arm's runs on one dataset, committed or not.
        answers_hash: Of the new run. Runs with other code or settings are passed over.
        fresh: Whether it is to ask afresh. It then carries on only such a run, whose command never ended.
        completes: Whether it asks for every item. Only then is a run that ended on its verdict unfinished.
    """
    found: list[Run] = []
    for run in sorted(history, key=lambda each: each.created_at, reverse=True):
        interrupted = run.fresh and arm_ledger(run.folder).exists()
        ended_on_verdict = run.stopping is not None and not is_unfinished(run)
        if not (interrupted if fresh else is_unfinished(run) or (completes and ended_on_verdict)):
            break
        if run.answers_hash == answers_hash:
            found.append(run)
            if (run.fresh or ended_on_verdict) and not run.reused:  # What came before it was set aside on purpose.
                break
    return found[::-1]


def spent_on(run: Run) -> float:
    """What a cost cap counts for an unfinished run's arm and judges, with the runs that it carried on."""
    by_arm = max(run.charged, float(read_ledger(arm_ledger(run.folder))))
    return by_arm + float(read_ledger(judges_ledger(run.folder)))
