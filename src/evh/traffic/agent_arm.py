"""The arm that is an agent behind its gate, tried on recorded runs."""

import asyncio
import time
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from evh.agent import Agent, Run, Tool
from evh.agent.adapters.frameworks.gateway import FrameworkGateway
from evh.agent.adapters.frameworks.simulation import FrameworkSimulation, runner_of
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.agent.replays.simulation import OffRecording, RecordedCase, Simulation
from evh.datasets import Dataset, Item
from evh.execution.plugins import describe_failure, load_module
from evh.models import ApiModel, Model, ModelUnusable, Request, open_model
from evh.models.run_limits import timing_waits
from evh.project import EvhError, Project, Refused, Stopped
from evh.project.errors import listed, unknown
from evh.project.hashing import hash_value
from evh.project.ids import written_id
from evh.runs.arm_dependencies import code_hash, load_named, loading
from evh.runs.arms.base import CARRY_ON, DEFAULT_TIMEOUT, Arm, Question, as_json, failed
from evh.runs.config import Config
from evh.scoring import Output
from evh.scoring.outputs import Status
from evh.telemetry import InstrumentedLLM
from evh.traffic.journal_importer import CALLS, SETTING

NOTABLE_WAIT = 0.05  # of an item's time
_NEEDS_JOURNAL = "An agent is tried on items that were captured with the importer `journal`."
_STOPS: dict[str | None, Status] = {"model_refused": "refused", "model_empty": "empty"}  # A limit cuts it off.


class AgentArm(Arm):
    """An agent that is run on each item with its tools answering from the item's recording."""

    calls_models = True
    _model: Model | None = None  # Another framework's agent calls its own.
    _sandbox: dict[str, Any]  # by name, the functions that answer the reads which were not recorded

    def __init__(self, project: Project, config: Config, dataset: Dataset) -> None:
        assert config.agent is not None
        if SETTING not in dataset.fields:
            raise Refused(f"The items of {dataset.name!r} are not recorded runs of an agent.", _NEEDS_JOURNAL)
        agent, file = _load_agent(project, config.agent.agent)
        if isinstance(agent, FrameworkGateway) and (config.system is not None or config.model):
            raise Refused(
                f"The agent {agent.name!r} is another framework's, so a config cannot set its model or instructions.",
                "Gate a second agent that has them, and name its gateway in the config.",
            )
        changes: dict[str, Any] = {
            "instructions": config.system,
            "model": config.model and open_model(config.model),
            "policy": config.agent.policy and project.root / config.agent.policy,
        }
        self._use(agent, code_hash(file), **{key: new for key, new in changes.items() if new is not None})
        self.timeout = config.timeout or DEFAULT_TIMEOUT
        if config.agent.sandbox:
            sandbox_file = project.root / config.agent.sandbox
            with loading(sandbox_file, project):
                self._sandbox = self._read_sandbox(load_module(sandbox_file), config.agent.sandbox)
            self.answers_hash = hash_value([self.answers_hash, code_hash(sandbox_file)])

    def _use(self, agent: Agent | FrameworkGateway, code: str, **changes: Any) -> None:
        """Take a copy of an agent whose code has this hash."""
        self._agent = agent.copy(store=":memory:", **changes)
        settings: list[Any] = []
        if isinstance(self._agent, Agent):
            model, gateway = self._agent.model, self._agent.gateway
            self._model = model.model if isinstance(model, InstrumentedLLM) else model
            settings = [self._agent.instructions, model.name, getattr(model, "spec", None), self._agent.limits]
        else:
            gateway = self._agent
            runner_of(gateway)
        if gateway.mode == "shadow":
            settings.append(gateway.mode)
        self._tools = list(gateway.tools.values())
        self._sandbox = {}
        self.fields = [CALLS, SETTING]
        self.timeout = DEFAULT_TIMEOUT
        self.ask = self._ask
        self.answers_hash = hash_value([code, *settings, gateway.toolset, gateway.policy.text])

    def _read_sandbox(self, module: ModuleType, file: str) -> dict[str, Any]:
        """Only functions that the file itself defines: one that it imports may be the real tool."""
        reads = [tool.name for tool in self._tools if tool.effect != "write"]
        named = {name: getattr(module, name, None) for name in reads}
        functions = {name: each.function if isinstance(each, Tool) else each for name, each in named.items()}
        found = {name: each for name, each in functions.items() if getattr(each, "__module__", "") == module.__name__}
        if not found:
            raise Refused(f"The sandbox {file} defines no function that is named after a read tool: {listed(reads)}.")
        return found

    def as_run(self, config: Config) -> Config:
        if not isinstance(self._agent, Agent):
            return config
        prompt, model = self._agent.instructions, self._agent.model
        used = {"model": model.name, **({"prompt_hash": hash_value(prompt)} if prompt else {})}
        return msgspec.structs.replace(config, system=prompt or None, params=used)

    def check(self, item: Item) -> None:
        self._recording(item)

    def prepare(self) -> None:
        if isinstance(self._model, ApiModel):
            self._model.check_key()

    def check_cost_cap(self) -> None:
        if self._model is None:
            raise Refused("--max-cost cannot be kept, since evh does not see the calls of another framework's model.")
        if not isinstance(self._model, ApiModel):
            raise Refused("--max-cost needs an agent whose model has a price.", "Name one under `model:`.")
        self._model.max_cost(Request([]))

    def _recording(self, item: Item) -> tuple[RunContext, list[RecordedCall]]:
        try:
            msgspec.convert(item.body, str)
            setting = msgspec.convert(item.fields.get(SETTING), RunContext, strict=False)
            return setting, msgspec.convert(item.fields.get(CALLS), list[RecordedCall])
        except msgspec.ValidationError:
            raise Refused(f"Item {written_id(item.id)!r} is not a recorded run of an agent.", _NEEDS_JOURNAL) from None

    def _simulation(self, item: Item) -> RecordedCase:
        if isinstance(self._agent, Agent):
            return Simulation(self._agent, *self._recording(item), self._sandbox)
        return FrameworkSimulation(self._agent, *self._recording(item), self._sandbox)

    async def _ask(self, question: Question) -> Output:
        start = time.perf_counter()
        simulation = self._simulation(question.item)
        try:
            with timing_waits() as waits:
                run = await simulation.run(question.item.body)
        except asyncio.CancelledError as cancelled:  # from the user's model, verifier or sandbox
            return failed(question, describe_failure(cancelled))
        seconds, waited = time.perf_counter() - start, sum(waits)
        error = simulation.error
        if isinstance(error, Stopped):
            raise error
        if isinstance(error, ModelUnusable | EvhError):
            raise Stopped(str(error), CARRY_ON)
        if isinstance(error, OffRecording):
            output = Output(question.item.id, None, "off_recording", question.repeat, error=str(error))
        elif run.reason == "max_seconds" and waited > NOTABLE_WAIT * seconds:
            output = failed(question, "its max_seconds ran out while evh held its calls back; lower the concurrency")
        elif run.status in ("finished", "stopped"):
            output = Output(question.item.id, run.answer, _status(run), question.repeat, error=run.reason)
        else:
            output = failed(question, describe_failure(error) if error else run.error or run.status)
        output.latency, output.model = round(max(seconds - waited, 0), 6), simulation.answered_by
        output.cost = None if run.cost is None else float(run.cost)
        output.input_tokens, output.output_tokens = run.input_tokens or None, run.output_tokens or None
        output.tool_calls = list(map(_without_result, simulation.recorded_calls(run)))
        return output


def _load_agent(project: Project, reference: str) -> tuple[Agent | FrameworkGateway, Path]:
    names, file = load_named(reference, project)
    name = reference.rpartition(":")[2]
    agents = {key: each for key, each in names.items() if isinstance(each, Agent | FrameworkGateway)}
    if name not in agents:
        raise unknown("Agent", name, agents, file.name)
    return agents[name], file


def _status(run: Run) -> Status:
    return "ok" if run.status == "finished" else _STOPS.get(run.reason, "cut_off")


def _without_result(call: RecordedCall) -> dict[str, Any]:
    """The item holds the result already."""
    noted: dict[str, Any] = as_json(msgspec.structs.replace(call, result="", documents=None))
    return noted
