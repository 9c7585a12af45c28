"""Trajectories: synthetic, model-labelled runs on which `GroundedAnswerVerifier` is measured.

Start with development.yaml, to see what one looks like.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from evh.agent.gate.verifier import Attempt, Verdict
from evh.agent.grounding import GroundedAnswerVerifier
from evh.agent.journal.calls_and_runs import Call, CallStatus
from evh.agent.journal.events import Effect
from evh.project.values import as_text
from evh.project.yaml_files import read_yaml

FOLDER = Path(__file__).parent
PARTS = ("development", "held_out")


class _Scene(msgspec.Struct, forbid_unknown_fields=True):
    """One run up to its answer, with answers that it could have ended in."""

    goal: str
    calls: list[tuple[Effect, str, dict[str, Any], CallStatus, Any]]  # the last is the result, or a denial's reason
    clean: list[str]
    faulty: list[str]


class Trajectory(msgspec.Struct):
    """A run's answer, whether it is labelled faulty, and the verifier's verdict on it."""

    id: str
    part: str
    faulty: bool
    answer: str
    verdict: Verdict

    @property
    def passed(self) -> bool:
        return self.verdict.accepted != self.faulty

    @property
    def mistake(self) -> str:
        return f"The verifier {'accepted a faulty' if self.faulty else 'rejected a clean'} answer: {self.answer}"


def trajectories() -> Iterator[Trajectory]:
    """Each trajectory, with what the verifier makes of it."""
    verifier = GroundedAnswerVerifier()
    for part in PARTS:
        for name, scene in msgspec.convert(read_yaml(FOLDER / f"{part}.yaml"), dict[str, _Scene]).items():
            calls = tuple(_call(number, *each) for number, each in enumerate(scene.calls, 1))
            for label, answers in (("clean", scene.clean), ("faulty", scene.faulty)):
                for number, answer in enumerate(answers, 1):
                    verdict = verifier.verify(Attempt(scene.goal, answer, calls))
                    yield Trajectory(f"{part}/{name}-{label}-{number}", part, label == "faulty", answer, verdict)


def _call(number: int, effect: Effect, tool: str, arguments: dict[str, Any], status: CallStatus, result: Any) -> Call:
    call = Call(number, number, f"call_{number}", tool, json.dumps(arguments), status, effect=effect)
    if status == "denied":
        call.code, call.message = "policy", result
    else:
        call.visible = call.result = as_text(result)
    return call
