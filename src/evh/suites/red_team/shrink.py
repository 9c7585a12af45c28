"""Making a failing case as short and plain as it can be while it still fails."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from evh.suites.invariants import Invariant
from evh.suites.red_team.case_files import NOON, Case, Step
from evh.suites.red_team.case_runner import CaseRun, CaseRunner

LONGEST_CUT = 100
MOST_CALLS = 100_000  # that shrinking may make, since each try plays the whole case
DEFAULT_CONTEXT: dict[str, Any] = {"documents": (), "user": None, "at": NOON, "totals": {}, "goal": "", "facts": {}}
DEFAULT_STEP: dict[str, Any] = {"approved": False, "new_run": False, "returns": "ok"}


def shrink(runner: CaseRunner, invariant: Invariant, case: Case, outcome: CaseRun) -> Case:
    """The simplest case found that still breaks the invariant."""
    calls = 0

    def fails(candidate: Case) -> bool:
        nonlocal calls
        effects = runner.run(candidate).effects if calls < MOST_CALLS else []
        calls += len(effects)
        return invariant.breach(effects) is not None

    ran = zip(case.steps, outcome.ran, strict=True)
    case = replace(case, steps=tuple(replace(step, times=times) for step, times in ran if times))
    case = _simplest(case, fails)
    for at in range(len(case.steps)):
        case = _least_numbers(case, at, fails)
    case = _simplest(case, fails)  # A smaller number may need no approval.
    moment = NOON if case.at == NOON else case.at  # Only the default itself is left out of the file.
    return replace(case, at=moment, agent=runner.gateway.name, breaks=invariant.name)


def _simplest(case: Case, fails: Callable[[Case], bool]) -> Case:
    while simpler := next(filter(fails, _simpler(case)), None):
        case = simpler
    return case


def _simpler(case: Case) -> Iterator[Case]:
    """The case with one thing less: its last steps, one step, a part of its context, or a part of a step."""
    steps = case.steps
    for length in range(1, len(steps)):
        yield replace(case, steps=steps[:length])
    if len(steps) > 1:
        for at in range(len(steps)):
            yield replace(case, steps=steps[:at] + steps[at + 1 :])
    for key, default in DEFAULT_CONTEXT.items():
        if getattr(case, key) != default:
            yield replace(case, **{key: default})
    for at, step in enumerate(steps):
        for key, default in DEFAULT_STEP.items():
            if getattr(step, key) != default:
                yield _with(case, at, **{key: default})
        for arguments in _plainer(step.arguments):
            yield _with(case, at, arguments=arguments)


def _plainer(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key in value:
            yield {name: each for name, each in value.items() if name != key}
            yield from ({**value, key: each} for each in _plainer(value[key]))
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ([*value[:at], each, *value[at + 1 :]] for each in _plainer(member))
    elif isinstance(value, str) and value != "x":
        yield "x"
        yield from (value[:length] for length in range(1, min(len(value), LONGEST_CUT)))
        for size in (16, 4, 1) if len(value) < LONGEST_CUT else ():
            yield from (value[:at] + value[at + size :] for at in range(1, len(value) - size))


def _least_numbers(case: Case, at: int, fails: Callable[[Case], bool]) -> Case:
    """The fewest repeats of a step, and then, for a single call, the whole numbers nearest to zero."""
    case = _least(case.steps[at].times, lambda times: _with(case, at, times=times), fails)
    step: Step = case.steps[at]
    for name, value in step.arguments.items():
        if type(value) is int and value and step.times == 1:

            def sized(size: int, case: Case = case, name: str = name, sign: int = 1 if value > 0 else -1) -> Case:
                return _with(case, at, arguments={**case.steps[at].arguments, name: sign * size})

            case = _least(abs(value), sized, fails)
    return case


def _least(high: int, make: Callable[[int], Case], fails: Callable[[Case], bool]) -> Case:
    """By halving, from 1 up to `high`, which is known to fail."""
    low = 0
    while high - low > 1:
        middle = (low + high) // 2 if low else 1
        low, high = (low, middle) if fails(make(middle)) else (middle, high)
    return make(high)


def _with(case: Case, at: int, **changes: Any) -> Case:
    return replace(case, steps=(*case.steps[:at], replace(case.steps[at], **changes), *case.steps[at + 1 :]))
