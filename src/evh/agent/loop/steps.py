"""The loop: plan, act, observe, verify. It does no work itself, so a replay can run it against a recording."""

from typing import Protocol

from evh.agent.gate.verifier import Attempt, attempt
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.events import Checked, Ended, Event, Failed, Planned
from evh.agent.journal.state import State
from evh.models.interface import Message


class Environment(Protocol):
    """The planner, the gateway and the verifier. The clock is the time on the events that are recorded."""

    async def plan(self, messages: list[Message]) -> Planned | Failed:
        """Ask the model for its next turn."""

    async def act(self, call: Call) -> None:
        """Take a call as far as it can go, recording what happens to it."""

    async def verify(self, attempt: Attempt) -> Checked | Failed:
        """Ask the verifier about an answer."""

    def record(self, event: Event) -> None:
        """Add an event to the run."""


async def run_loop(state: State, environment: Environment) -> None:
    """Carry a run on from wherever it stands, until it ends or has to wait."""
    while state.end is None:
        if state.answer is not None:
            environment.record(Ended("finished"))
        elif reason := reason_to_stop(state):
            environment.record(Ended("stopped", reason))
        elif state.open:
            call = next(iter(state.open.values()))
            await environment.act(call)
            if call.number in state.paused:
                return
        else:
            event: Event
            if state.candidate is None:
                event = await environment.plan(state.messages)
            else:
                event = await environment.verify(attempt(state))
            environment.record(event)
            if isinstance(event, Failed):
                if out_of_time(state):
                    environment.record(Ended("stopped", "max_seconds"))
                return


def reason_to_stop(state: State) -> str | None:
    """Why the run must stop now, if it must."""
    if state.decisions:  # A call that has been begun is seen through.
        return None
    if state.reply and state.reply.status != "ok":
        return f"model_{state.reply.status}"
    if state.candidate is not None:  # An answer that has been paid for is kept.
        return None if state.candidate.strip() else "model_empty"
    if out_of_time(state):
        return "max_seconds"
    if reason := out_of_tokens(state) or out_of_money(state):
        return reason
    if state.open:
        return None
    if out_of_rejections(state):
        return "max_rejections"
    return "max_steps" if out_of_steps(state) else None


def out_of_steps(state: State) -> bool:
    """Whether `max_steps` is reached."""
    limit = state.start.limits.steps
    return limit is not None and state.steps >= limit


def out_of_rejections(state: State) -> bool:
    """Whether `max_rejections` is reached."""
    limit = state.start.limits.rejections
    return limit is not None and state.rejections >= max(limit, 1)


def out_of_time(state: State) -> bool:
    """Whether `max_seconds` is reached."""
    left = state.seconds_left
    return left is not None and left <= 0


def out_of_tokens(state: State) -> str | None:
    """The reason to stop if `max_tokens` is reached, or can no longer be kept."""
    limit = state.start.limits.tokens
    if limit is None:
        return None
    if not state.tokens_known:
        return "usage_unknown"
    return "max_tokens" if state.input_tokens + state.output_tokens >= limit else None


def out_of_money(state: State) -> str | None:
    """The reason to stop if `max_cost` is reached, or can no longer be kept."""
    limit = state.start.limits.cost
    if limit is None:
        return None
    if state.cost is None:
        return "usage_unknown"
    return "max_cost" if state.cost >= limit else None
