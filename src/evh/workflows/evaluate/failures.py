"""What becomes of the exceptions that users' functions raise."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evh.project import Stopped
from evh.project.progress import note
from evh.runs import Run
from evh.runs.arms.function import FunctionArm
from evh.runs.runner import PlannedArm
from evh.scoring import Output
from evh.views import Sheet
from evh.workflows.evaluate.given_scorers import GivenScorers


@contextmanager
def keeping_first_error(planned: PlannedArm, errors: dict[str, BaseException]) -> Iterator[None]:
    """Around an arm's run. If it is stopped for its failures, the first is the cause that the traceback shows."""
    arm = planned.arm
    if not isinstance(arm, FunctionArm):
        yield
        return
    try:
        yield
    except Stopped as stopped:
        raise stopped from arm.first_error or stopped.__cause__
    if arm.first_error:
        errors[planned.plan.arm] = _from_users_frame(arm.first_error)


def require_an_answer(run: Run, errors: Mapping[str, BaseException]) -> None:
    """Raise if every call of an arm failed."""
    if run.config.recording or run.statuses.keys() != {"failed"}:
        return
    first = next(run.lines("outputs", Output))
    raise Stopped(f"Every call of {run.arm} failed: {first.error}", "Mend that, and run it again.") from errors.get(
        run.arm
    )


def scorers_errors(scorers: GivenScorers, sheet: Sheet) -> dict[str, BaseException]:
    """The first exception of each function that raised one. One that failed on all that it was given raises."""
    errors = {}
    for function in scorers.functions.values():
        if function.first_error:
            errors[function.name] = _from_users_frame(function.first_error)
        by_arm = [run.scores[function.name] for run in sheet.runs if function.name in run.scores]
        failed = [figures for figures in by_arm if "scorer_failed" in figures.unscored]
        # An empty answer scores as wrong without a call, so it is no sign that the function works.
        if failed and all(figures.scored <= sum(figures.bad_answers.values()) for figures in by_arm):
            example = failed[0].unscored_example
            problem = f"The scorer {function.name} failed on every item: {example and example.reason}"
            raise Stopped(problem, "Mend that, and run it again.") from function.first_error
    return errors


def show_tracebacks(errors: Mapping[str, BaseException]) -> None:
    """Say where each function first failed, since the sheet has room for only a line."""
    from traceback import format_exception

    for name, error in errors.items():
        traceback = "".join(format_exception(error)).rstrip()
        note(f"{name} raised, which leaves those items unscored. The first time:\n{traceback}")


def _from_users_frame(error: BaseException) -> BaseException:
    """Without the frame of evh that called the function, if the error came from further in."""
    frames = error.__traceback__
    return error.with_traceback(frames.tb_next) if frames and frames.tb_next else error
