"""A config's `vary`, which makes an arm of each combination of the values that it lists."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from math import prod
from pathlib import PurePath
from typing import Any

from evh.models.spec import PROVIDERS, ModelSpec
from evh.project import Refused
from evh.project.hashing import hash_value
from evh.project.manifests import name_from
from evh.project.values import as_text

MOST_VARIANTS = 256
_FILE_KEYS = ("system", "prompt", "adapter", "instructions", "policy", "sandbox")
_LONGEST_LABEL = 48
_EXAMPLE = "For example:  vary: {model: [small, large], system: [old.md, new.md]}"

Keys = dict[str, Any]


def variants(written: Keys, where: str) -> Iterator[tuple[str, Keys]]:
    """Each combination's label, such as `small-old`, and the config's keys with its values in place.

    Raises:
        Refused: If `vary` does not give each key a list of different values, or makes too many arms.
    """
    vary = written["vary"]
    if not isinstance(vary, dict) or not vary:
        raise Refused(f"{where}: `vary` takes keys of the config, each with a list of values.", _EXAMPLE)
    choices = {str(key): labelled(str(key), values, f"{where}, vary") for key, values in vary.items()}
    arms = prod(map(len, choices.values()))
    if arms > MOST_VARIANTS:
        raise Refused(f"{where}: `vary` would make {arms:,} arms, and the most is {MOST_VARIANTS}.")
    for labels in product(*choices.values()):
        keys = deepcopy({key: value for key, value in written.items() if key != "vary"})
        for key, label in zip(choices, labels, strict=True):
            _put(keys, key, deepcopy(choices[key][label]), where)
        yield "-".join(labels), keys


def labelled(key: str, values: Any, where: str) -> dict[str, Any]:
    """One key's values, by what each adds to an arm's name. A mapping gives those labels itself."""
    if not isinstance(values, list | dict) or not values:
        raise Refused(f"{where}: {key} needs a list of values.", _EXAMPLE)
    if isinstance(values, dict):
        labels, values = [name_from(str(label)) for label in values], list(values.values())
    else:
        labels = [_label(key, value) for value in values]
        pairs = zip(labels, values, strict=True)
        labels = [label if labels.count(label) == 1 else f"{label}-{_digits(value)}" for label, value in pairs]
    if len(set(labels)) < len(labels):
        raise Refused(f"{where}: {key} has the same value twice.", "List each once.")
    return dict(zip(labels, values, strict=True))


def _label(key: str, value: Any) -> str:
    """It rests on the value alone, so that an arm keeps its name when others are added."""
    last_key = key.rpartition(".")[2]
    if key == "model" and isinstance(value, dict):
        value = value.get("model", value)
    if key == "model" and _names_a_provider(value):
        value = ModelSpec.parse(value).model
    if value is None:
        return name_from(f"no-{last_key}")
    if isinstance(value, bool | int | float):
        return name_from(f"{last_key}={as_text(value)}")
    if isinstance(value, str) and "{{" not in value:
        short = PurePath(value).stem if key in _FILE_KEYS else value.rpartition("/")[2]
        if len(value.split()) == 1 and 0 < len(short) <= _LONGEST_LABEL:
            return name_from(short)
    return name_from(f"{last_key}={_digits(value)}")


def _digits(value: Any) -> str:
    return hash_value(value)[:6]


def _names_a_provider(model: Any) -> bool:
    return isinstance(model, str) and ":" in model and model.partition(":")[0] in PROVIDERS


def model_keys(model: str) -> Keys:
    """The keys of a config that `PROVIDER:MODEL` or `PROVIDER:MODEL@BASE_URL` stands for."""
    spec = ModelSpec.parse(model)
    address = {"base_url": spec.base_url} if spec.base_url else {}
    return {"provider": spec.provider, "model": spec.model, **address}


def _put(keys: Keys, key: str, value: Any, where: str) -> None:
    is_own_model = key == "model" and keys.get("provider") not in ("agent", "pydantic-ai")
    if is_own_model and _names_a_provider(value):
        value = model_keys(value)
    if is_own_model and isinstance(value, dict):
        if value.get("provider", keys.get("provider")) != keys.get("provider"):
            for name in ("base_url", "api_key_env"):  # One vendor's key must never go to another's address.
                keys.pop(name, None)
        keys.update(value)
        return
    *outer, last = key.split(".")
    for name in outer:
        keys = keys.setdefault(name, {})
        if not isinstance(keys, dict):
            raise Refused(f"{where}: `vary` names {key}, but {name} has no keys.")
    keys[last] = value
