"""The arms that `evaluate` is to call: functions, models, configs and agents."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import msgspec

from evh.datasets import Dataset
from evh.models import ModelSpec
from evh.project import Project, Refused, StrPath
from evh.project.manifests import check_name, name_from
from evh.runs.arms.base import Arm
from evh.runs.arms.function import FUNCTION, FunctionArm
from evh.runs.config import Config, load_config, parse_config
from evh.workflows.evaluate.live_code import LiveCode, function_name

if TYPE_CHECKING:
    from evh.agent import Agent

ArmLike: TypeAlias = "Callable[[Any], Any] | str | os.PathLike[str] | Mapping[str, Any] | Agent"
Arms: TypeAlias = "Mapping[str, ArmLike] | Sequence[ArmLike] | Callable[[Any], Any] | str | Agent"

_KINDS = 'An arm is a function of the input, a model such as "openai:my-model", a config as a dict, or an Agent.'


class OpenedArm(NamedTuple):
    """What the runner needs of an arm."""

    config: Config
    arm: Arm | None = None  # for one that its config does not describe


def name_arms(given: "Arms | None") -> dict[str, "ArmLike"]:
    """Each arm by its name. One that has none is named after its function, model, file or agent."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = {check_name(str(name), "arm"): arm for name, arm in given.items()}
    else:
        arms: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
        named = {name_from(_own_name(arm)): arm for arm in arms}
        if len(named) < len(arms):
            raise Refused("Two arms would have the same name.", 'Name each, as in arms={"old": old, "new": new}')
    if not named:
        raise Refused("`arms` is empty.", _KINDS)
    return named


def _own_name(arm: Any) -> str:
    if isinstance(arm, Mapping):
        return str(arm.get("model") or arm.get("provider"))
    if isinstance(arm, str | os.PathLike):
        return _own_name({"model": ModelSpec.parse(str(arm)).model}) if _is_model(arm) else Path(arm).stem
    return arm.name if _is_agent(arm) else function_name(arm)


def open_arm(
    project: Project, name: str, given: Any, dataset: Dataset, code: LiveCode, classes: Sequence[str]
) -> OpenedArm:
    """Make an arm of what the user gave, or refuse it. `classes` are the names that its integers stand for."""
    if _is_model(given):
        model = ModelSpec.parse(given)
        return OpenedArm(Config(provider=model.provider, model=model))
    if isinstance(given, str | os.PathLike):
        return OpenedArm(_stored_config(project, given))
    if isinstance(given, Mapping):
        return OpenedArm(parse_config(project, _config_keys(given), Path.cwd() / name, f"The arm {name!r}"))
    if _is_agent(given):
        from evh.traffic.live_agent_arm import LiveAgentArm

        return OpenedArm(Config(provider="agent"), LiveAgentArm(given, dataset, code.hash, code.loop()))
    if not callable(given):
        raise Refused(f"The arm {name!r} is a {type(given).__name__}.", _KINDS)
    config = Config(provider=FUNCTION, params={"function": function_name(given)})
    return OpenedArm(config, FunctionArm(name, given, code.hash(given), code.loop, classes))


def _stored_config(project: Project, name_or_file: StrPath) -> Config:
    try:
        return load_config(project, name_or_file)[1]
    except Refused as refusal:
        if not refusal.message.startswith("There is no config"):
            raise
        raise Refused(refusal.message, f"{refusal.hint}\nA model is named as PROVIDER:MODEL.") from None


def _config_keys(given: Mapping[str, Any]) -> dict[str, Any]:
    """A dict may name its model as a flag does, and then needs no provider."""
    keys = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    if "provider" not in keys and isinstance(keys.get("model"), str):
        model = ModelSpec.parse(keys.pop("model"))
        return {**msgspec.to_builtins(model), **keys}
    return keys


def _is_model(arm: object) -> bool:
    return isinstance(arm, str) and ":" in arm


def _is_agent(arm: object) -> bool:
    """Asked so that the agent's dependencies are not imported for a function's sake."""
    return any(kind.__module__ == "evh.agent.loop.agent" for kind in type(arm).__mro__)
