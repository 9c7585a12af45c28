"""A scorecard as a YAML file that people write: `evh scorecard --yaml` prints one, and `--file` reads it."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from evh.project import Project, Refused
from evh.project.values import members
from evh.project.yaml_files import check_shape, read_yaml
from evh.runs.adapters import Adapter, AdapterSource
from evh.runs.config import text_or_file
from evh.runs.scorecard import Scorecard
from evh.scoring import ScorerSpec, parse_scorers


class _Usage(msgspec.Struct, forbid_unknown_fields=True):
    margin: float | None = None


class _Keys(msgspec.Struct, forbid_unknown_fields=True):
    """A key that is left out stays as it is, and null clears it."""

    labels: str | list[str] | UnsetType | None = UNSET
    primary: str | None = None
    scorers: Any = UNSET
    cost: _Usage | UnsetType | None = UNSET
    latency: _Usage | UnsetType | None = UNSET
    same: str | UnsetType | None = UNSET
    cluster_by: str | UnsetType | None = UNSET
    baseline: str | UnsetType | None = UNSET


class _Extras(msgspec.Struct):
    """What a scorer may have on a scorecard, beside the options that it has in a config."""

    margin: float | None = None
    adapter: str | None = None


def with_file(project: Project, scorecard: Scorecard, path: Path) -> Scorecard:
    """The scorecard as a file would have it. Its labels are as the file spells them, and nothing is checked yet."""
    where, written = project.relative(path), read_yaml(path)
    if not isinstance(written, dict):
        raise Refused(f"{where} must be a mapping, with keys such as `scorers`.", "To see one: evh scorecard --yaml")
    keys = check_shape(written, _Keys, where)
    usage = {scorecard.cost_name: keys.cost, scorecard.latency_name: keys.latency}
    cost, latency = (_usage_margin(scorecard, name, given) for name, given in usage.items())
    if keys.scorers is not UNSET:
        scorecard = _with_scorers(project, scorecard, keys.scorers or [], path)
    if keys.primary:
        scorecard = scorecard.with_primary(scorecard.known_scorer(keys.primary))
    scorecard = scorecard.with_margins({scorecard.cost_name: cost, scorecard.latency_name: latency})
    labels = ",".join(keys.labels) if isinstance(keys.labels, list) else keys.labels
    same = _adapter_with_same(project, path.parent / keys.same) if keys.same else keys.same
    given = {"labels": labels, "same": same, "cluster_by": keys.cluster_by, "baseline": keys.baseline}
    return replace(scorecard, **{key: value or None for key, value in given.items() if value is not UNSET})


def _adapter_with_same(project: Project, path: Path) -> str:
    adapter = Adapter.today(project, project.relative(path))
    assert adapter is not None
    adapter.function("same")  # Refuses one that has none.
    return adapter.ref.path


def _usage_margin(scorecard: Scorecard, name: str, given: _Usage | UnsetType | None) -> float | None:
    if given is UNSET:
        return scorecard.margins.get(name)
    return given.margin if given else None


def _with_scorers(project: Project, scorecard: Scorecard, written: Any, path: Path) -> Scorecard:
    where = project.relative(path)
    if isinstance(written, dict):
        entries = [{**_as_mapping(entry or {}), "name": name} for name, entry in written.items()]
    else:
        entries = [_as_mapping(entry) for entry in members(written)]
    extras = [check_shape(_take_extras(entry), _Extras, where) for entry in entries]
    specs, margins, code = list[ScorerSpec](), dict[str, float](), dict[str, AdapterSource]()
    for spec, extra in zip(parse_scorers(entries, where, path.parent), extras, strict=True):
        specs.append(replace(spec, rubric=text_or_file(spec.rubric, path, f"{where}, rubric")))
        if extra.margin is not None:
            margins[spec.name] = extra.margin
        if extra.adapter and spec.type != "adapter":
            raise Refused(f"{where}: 'adapter' is an option of the adapter scorer, not of {spec.type}.")
        if adapter := Adapter.today(project, extra.adapter and project.relative(path.parent / extra.adapter)):
            code[spec.name] = adapter.source
    return replace(scorecard, named_scorers=specs, margins=margins, code=scorecard.code | code)


def _as_mapping(entry: Any) -> dict[str, Any]:
    return dict(entry) if isinstance(entry, dict) else {"type": entry}


def _take_extras(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: entry.pop(key) for key in _Extras.__struct_fields__ if key in entry}


def as_file(project: Project, scorecard: Scorecard) -> dict[str, Any]:
    """The keys of a file, in the working folder, that would give this scorecard."""
    scorers = {}
    for spec in scorecard.scorers:
        entry = msgspec.json.decode(msgspec.json.encode(spec))
        del entry["name"]
        if spec.name in scorecard.margins:
            entry["margin"] = scorecard.margins[spec.name]
        if source := scorecard.code.get(spec.name):
            entry["adapter"] = os.path.relpath(project.root / source.path)
        scorers[spec.name] = entry
    return {
        "labels": scorecard.labels,
        "primary": scorecard.primary.name,
        "scorers": scorers,
        "cost": {"margin": scorecard.margins.get(scorecard.cost_name)},
        "latency": {"margin": scorecard.margins.get(scorecard.latency_name)},
        "same": scorecard.same and os.path.relpath(project.root / scorecard.same),
        "cluster_by": scorecard.cluster_by,
        "baseline": scorecard.baseline,
    }
