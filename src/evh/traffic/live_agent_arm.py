"""The arm that is an `Agent` object."""

from asyncio import AbstractEventLoop
from collections.abc import Callable
from datetime import UTC, datetime

from evh.agent import Agent
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.datasets import Dataset, Item
from evh.project import Refused
from evh.project.errors import listed
from evh.project.ids import written_id
from evh.project.progress import note
from evh.traffic.agent_arm import AgentArm
from evh.traffic.journal_importer import CALLS, SETTING

TENANT = "evaluation"


class LiveAgentArm(AgentArm):
    """An agent behind its gate, whose writes are never really made.

    On recorded runs its tools answer from the recording. On plain goals its reads are real, each write is told that it
    worked, and each approval is taken to be granted.

    Args:
        agent: The agent. Its own journal is left alone.
        dataset: The items.
        hash_code: Gives the hash of any of the user's objects.
        loop: Where the agent's coroutines run.
    """

    def __init__(
        self, agent: Agent, dataset: Dataset, hash_code: Callable[[object], str], loop: AbstractEventLoop
    ) -> None:
        self._use(agent, hash_code([[tool.function for tool in agent.tools], agent.verifier, agent.model]))
        self.loop = loop
        self._is_recorded = {CALLS, SETTING} <= dataset.fields.keys()
        if not self._is_recorded:
            self.fields = []
            self._sandbox = {tool.name: tool.function for tool in agent.tools if tool.effect != "write"}
            if writes := [tool.name for tool in agent.tools if tool.effect == "write"]:
                note(f"{agent.name} really reads. Its writes ({listed(writes)}) never run, and are told that they did.")

    def _recording(self, item: Item) -> tuple[RunContext, list[RecordedCall]]:
        if self._is_recorded:
            return super()._recording(item)
        if not isinstance(item.body, str):
            raise Refused(
                f"An agent's goal is a text, and item {written_id(item.id)!r} is not.", "Give one column as `input`."
            )
        return RunContext(TENANT, datetime.now(UTC)), []
