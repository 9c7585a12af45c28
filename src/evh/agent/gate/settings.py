"""What a session needs of its gateway."""

from typing import Any, Protocol

from evh.agent.gate.policy.evaluation import Policy
from evh.agent.gate.tools import Tool
from evh.agent.gate.verifier import Verifier
from evh.agent.journal.events import Mode
from evh.agent.journal.secret_arguments import SecretArguments
from evh.agent.stores.secret import Keys
from evh.telemetry import Telemetry


class GateSettings(Protocol):
    """The parts of a `Gateway` that are the same for all its runs."""

    tools: dict[str, Tool[..., Any]]
    policy: Policy
    mode: Mode
    total_names: list[str]
    verifier: Verifier | None
    approval_seconds: float
    telemetry: Telemetry
    secrets: SecretArguments

    traces_values: bool  # whether any tool declares targets, or fetches

    @property
    def keys(self) -> Keys:
        """The keys that come from the store's secret."""

    def is_pause(self, answer: object) -> bool:
        """Whether this is what the agent gives, in place of an answer, when it stops to wait."""
