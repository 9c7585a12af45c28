"""The arm that is an agent behind its gate, tried on recorded runs."""

import time
from decimal import Decimal
from types import ModuleType
from typing import Any

import msgspec

from evh.agent import Agent, Run, Tool
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.agent.replays.simulation import OffRecording, Simulation
from evh.datasets import Dataset, Item
from evh.execution.plugins import describe_failure, load_module
from evh.models import ApiModel, ModelUnusable, Request, open_model
from evh.project import EvhError, Project, Refused, Stopped
from evh.project.errors import listed, unknown
from evh.project.hashing import hash_value
from evh.runs.arm_dependencies import code_hash, load_named, loading
from evh.runs.arms.base import CARRY_ON, Arm, Question, as_json, failed
from evh.runs.config import Config
from evh.scoring import Output
from evh.scoring.outputs import Status
from evh.traffic.journal_importer import CALLS, SETTING

_NEEDS_JOURNAL = "An agent is tried on items that were captured with the importer `journal`."
_STOPS: dict[str | None, Status] = {"model_refused": "refused", "model_empty": "empty"}  # A limit cuts it off.


class AgentArm(Arm):
    def __init__(self, project: Project, config: Config, dataset: Dataset) -> None:
        assert config.agent is not None
        if SETTING not in dataset.fields:
            raise Refused(f"The items of {dataset.name!r} are not recorded runs of an agent.", _NEEDS_JOURNAL)
        (names, file), name = load_named(config.agent.agent, project), config.agent.agent.rpartition(":")[2]
        if not isinstance(agent := names.get(name), Agent):
            raise unknown("Agent", name, [key for key, each in names.items() if isinstance(each, Agent)], file.name)
        changes: dict[str, Any] = {
            "instructions": config.system,
            "model": config.model and open_model(config.model),
            "policy": config.agent.policy and project.root / config.agent.policy,
        }
        self._agent = agent.copy(store=":memory:", **{key: new for key, new in changes.items() if new is not None})
        self._sandbox, code = {}, [file]
        if config.agent.sandbox:
            code.append(project.root / config.agent.sandbox)
            with loading(code[-1], project):
                self._sandbox = self._read_sandbox(load_module(code[-1]), config.agent.sandbox)
        self._capped = False
        self.fields, self.ask = [CALLS, SETTING], self._ask
        model, gateway = self._agent.model, self._agent.gateway
        settings = [self._agent.instructions, model.name, getattr(model, "spec", None), self._agent.limits]
        hashes = list(map(code_hash, code))
        self.answers_hash = hash_value([*hashes, *settings, gateway.toolset, gateway.policy.text])

    def _read_sandbox(self, module: ModuleType, file: str) -> dict[str, Any]:
        """Only functions that the file itself defines: one that it imports may be the real tool."""
        reads = [tool.name for tool in self._agent.tools if tool.effect == "read"]
        named = {name: getattr(module, name, None) for name in reads}
        functions = {name: each.function if isinstance(each, Tool) else each for name, each in named.items()}
        found = {name: each for name, each in functions.items() if getattr(each, "__module__", "") == module.__name__}
        if not found:
            raise Refused(f"The sandbox {file} defines no function that is named after a read tool: {listed(reads)}.")
        return found

    def as_run(self, config: Config) -> Config:
        prompt, model = self._agent.instructions, self._agent.model
        used = {"model": model.name, **({"prompt_hash": hash_value(prompt)} if prompt else {})}
        return msgspec.structs.replace(config, system=prompt or None, params=used)

    def check(self, item: Item) -> None:
        self._recording(item)

    def prepare(self) -> None:
        if isinstance(self._agent.model, ApiModel):
            self._agent.model.check_key()

    def cost_at_most(self, question: Question) -> float:
        if self._agent.limits.cost is None or not isinstance(self._agent.model, ApiModel):
            raise Refused("--max-cost needs an agent with a priced model and a max_cost of its own.")
        self._agent.model.max_cost(Request([]))
        self._capped = True
        return float(self._agent.limits.cost)

    def _stay_within_limit(self, request: Request, spent: Decimal | None) -> None:
        """An agent's own limit lets its last reply pass it, which a cap on the whole run cannot allow."""
        model, limit = self._agent.model, self._agent.limits.cost
        if (
            self._capped
            and isinstance(model, ApiModel)
            and limit is not None
            and (spent or 0) + model.max_cost(request) > limit
        ):
            raise RuntimeError("its next turn could pass the agent's max_cost")

    def _recording(self, item: Item) -> tuple[RunContext, list[RecordedCall]]:
        try:
            msgspec.convert(item.body, str)
            setting = msgspec.convert(item.fields.get(SETTING), RunContext, strict=False)
            return setting, msgspec.convert(item.fields.get(CALLS), list[RecordedCall])
        except msgspec.ValidationError:
            raise Refused(f"Item {item.id!r} is not a recorded run of an agent.", _NEEDS_JOURNAL) from None

    async def _ask(self, question: Question) -> Output:
        start = time.perf_counter()
        rehearsal = Simulation(self._agent, *self._recording(question.item), self._sandbox, self._stay_within_limit)
        run = await rehearsal.run(question.item.body)
        error = rehearsal.error
        if isinstance(error, ModelUnusable | EvhError):
            raise Stopped(str(error), CARRY_ON)
        if isinstance(error, OffRecording):
            output = Output(question.item.id, None, "off_recording", question.repeat, error=str(error))
        elif run.status in ("finished", "stopped"):
            output = Output(question.item.id, run.answer, _status(run), question.repeat, error=run.reason)
        else:
            output = failed(question, describe_failure(error) if error else run.error or run.status)
        output.latency, output.model = round(time.perf_counter() - start, 6), rehearsal.answered_by
        output.cost = None if run.cost is None else float(run.cost)
        output.input_tokens, output.output_tokens = run.input_tokens or None, run.output_tokens or None
        output.tool_calls = [_noted(RecordedCall.of(call)) for call in run.calls]
        return output


def _status(run: Run) -> Status:
    return "ok" if run.status == "finished" else _STOPS.get(run.reason, "cut_off")


def _noted(call: RecordedCall) -> dict[str, Any]:
    """Without its result, which the item holds already."""
    noted: dict[str, Any] = as_json(msgspec.structs.replace(call, result="", documents=None))
    return noted
