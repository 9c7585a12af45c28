"""Whether so much of a run failed that its figures should not be acted on."""

from collections import Counter

from evh.runs.run import Result, Run, Scoring
from evh.runs.stored_scores import StoredScores

MOST_FAILED = 0.1  # of the calls, or of one scorer's scorings

_NOT_ATTEMPTED = ("failed", "off_recording", "unlabelled", "not_judged", "nothing_to_judge")


def too_many_failures(result: Result) -> str | None:
    """Say why, if more than a tenth of a run's calls or of one scorer's scorings failed.

    Only failures count: failed calls, crashed scorers and judges that gave no reply. Items that are unlabelled,
    unreadable, off the recording or left out by a limit do not.

    Args:
        result: A run and its scoring.

    Returns:
        A sentence with the counts, or None if the run can be acted on.
    """
    return too_many_failed_calls(result.run) or too_many_failed_scorings(result.scoring)


def too_many_failed_calls(run: Run) -> str | None:
    """That sentence, for the calls alone. A recorded arm made none."""
    if run.config.recording:
        return None
    return _sentence(run.statuses.get("failed", 0), run.outputs, f"calls of {run.arm}")


def too_many_failed_scorings(scoring: Scoring) -> str | None:
    """That sentence, for the first scorer that it holds for."""
    for spec in scoring.scorers:
        faults = Counter(StoredScores(scoring, spec.name).table.values().faults)
        attempted = faults.total() - sum(faults[each] for each in _NOT_ATTEMPTED)
        if sentence := _sentence(faults["scorer_failed"], attempted, f"scorings by {spec.name}"):
            return sentence
    return None


def _sentence(failed: int, attempted: int, what: str) -> str | None:
    if not failed or failed / attempted <= MOST_FAILED:
        return None
    return f"{failed:,} of {attempted:,} {what} failed, which is more than a tenth."
