"""The arms of `evh eval --model ... --prompt ...`: one for each model with each prompt."""

from collections.abc import Sequence
from typing import Any

from evh.project import Refused
from evh.runs.arms.prompts import Template
from evh.runs.variants import labelled, model_keys
from evh.workflows.evaluate.given_judges import read_prompt


def model_arms(models: Sequence[str], prompts: Sequence[str], max_tokens: int | None) -> dict[str, dict[str, Any]]:
    """Configs by name, as MODEL-PROMPT. A prompt with a slot for the input is the user's turn, else the system's."""
    if not models:
        if prompts:
            raise Refused("--prompt needs a model to be sent to.", "Add --model PROVIDER:MODEL")
        return {}
    by_model = {
        label: with_cap(model, max_tokens) for label, model in labelled("model", list(models), "--model").items()
    }
    if not prompts:
        return by_model
    by_prompt = {label: _prompt_keys(file) for label, file in labelled("prompt", list(prompts), "--prompt").items()}
    return {f"{model}-{prompt}": by_model[model] | by_prompt[prompt] for model in by_model for prompt in by_prompt}


def with_cap(model: str, max_tokens: int | None) -> dict[str, Any]:
    """A model's keys, with a cap on its output if there is one."""
    return model_keys(model) | ({} if max_tokens is None else {"max_tokens": max_tokens})


def _prompt_keys(file: str) -> dict[str, str]:
    return {"prompt" if Template(read_prompt(file, "--prompt")).takes_input else "system": file}
