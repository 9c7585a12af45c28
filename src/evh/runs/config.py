"""An arm's config file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from evh.models.interface import ToolSpec
from evh.models.spec import PROVIDERS, ModelSpec
from evh.project import Project, Refused, StrPath
from evh.project.errors import listed, unknown
from evh.project.manifests import check_name
from evh.project.text import read_text
from evh.project.yaml_files import check_shape, read_yaml
from evh.runs.arm_dependencies import variable_name
from evh.runs.variants import variants
from evh.scoring import ScorerSpec, parse_scorer, parse_scorers

MODEL_PROVIDERS = PROVIDERS
MOST_AT_ONCE = 4096
TimeUnit = Literal["s", "ms", "us", "ns"]
UNITS_A_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
PROMPT_SUFFIXES = (
    ".md",
    ".markdown",
    ".txt",
    ".text",
    ".rst",
    ".xml",
    ".html",
    ".prompt",
    ".tmpl",
    ".j2",
    ".jinja",
    ".jinja2",
)


class Recording(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Where in a capture's records an arm's answers lie."""

    capture: str
    capture_hash: str | None = None
    field: str | None = None  # the output; without it, the adapter's `recorded_output` reads it
    score_field: str | None = None
    cost_field: str | None = None
    latency_field: str | None = None
    context_field: str | None = None  # what the arm retrieved, for judges
    latency_unit: TimeUnit = "s"
    score_map: dict[str, float] = {}  # the score of each recorded value; any other is then refused
    classes: list[str] = []  # the names that integers among the outputs stand for
    whole_outputs: bool = False  # each trial's row has the keys of a run's output, as the importer `logs` makes it
    shares_records: bool = False  # with other arms, so a record's own cost, latency and model are not this arm's
    trials: str | None = None  # a list of {repeat, row}, as the importer `long` makes; the fields are then a row's
    other_captures: dict[str, str | None] = {}  # with their hashes; an item is then read in the one that it came from

    @property
    def captures(self) -> dict[str, str | None]:
        return {self.capture: self.capture_hash} | self.other_captures


class AgentSource(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An agent, and the files that stand in for parts of it."""

    agent: str  # FILE.py:NAME or MODULE:NAME
    instructions: str | None = None
    policy: str | None = None
    sandbox: str | None = None


class Config(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    """A config as a run keeps it. In the file, the keys of `model`, `recording` and `agent` stand at the top.

    An item that is a conversation is sent with its roles. `prompt` wraps its last user turn, and the config's `system`,
    `tools` and settings replace the conversation's own. Other keys beside `messages` are put, as JSON, at the start of
    that turn, unless a slot names them. If the conversation ends with the assistant's turn and there is a `prompt`,
    `{{ input }}` is the whole transcript as JSON.

    An arm's code is its file and the project's modules that it imports. `deps` lists the files, folders, globs and
    `$VARIABLES` that its answers also depend on, and `deps: []` says that there are none.
    """

    provider: str
    adapter: str | None = None  # from the project's root
    scorers: list[ScorerSpec] = []
    fields: list[str] = []  # those that the arm may see
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=MOST_AT_ONCE)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=1e7)] | None = None  # seconds for one item
    deps: list[Annotated[str, msgspec.Meta(min_length=1)]] | None = None  # paths are from the project's root
    params: dict[str, Any] = {}
    play_turns: bool | None = None  # false sends an item's user turns together; true also plays a list of texts
    system: str | None = None
    prompt: str | None = None
    tools: list[ToolSpec] = []
    model: ModelSpec | None = None
    recording: Recording | None = None
    agent: AgentSource | None = None


_KEYS = {
    "python": ("fields", "concurrency", "timeout", "deps", "params", "play_turns"),
    "recorded": Recording.__struct_fields__,
    "agent": ("concurrency", "timeout", "deps", "system", "model", *AgentSource.__struct_fields__),
    **dict.fromkeys(
        MODEL_PROVIDERS,
        ("fields", "concurrency", "system", "prompt", "tools", "play_turns", *ModelSpec.__struct_fields__),
    ),
}


def config_path(project: Project, arm: str) -> Path:
    """Where the project keeps an arm's config."""
    return project.data / "configs" / f"{check_name(arm, 'arm')}.yaml"


class NamedConfig(NamedTuple):
    """One arm of a config file."""

    name: str
    config: Config
    file: str | None  # from the project's root, unless the arm's name leads to it


def load_config(project: Project, name_or_file: StrPath) -> tuple[str, Config]:
    """Read one arm's config.

    Args:
        project: The project that holds the config.
        name_or_file: The arm's name, or the path of its config file.

    Returns:
        The arm's name, which is the file's stem, and its config.

    Raises:
        Refused: The config is not valid, or it makes several arms.
    """
    return one_config(project, name_or_file)[:2]


def one_config(project: Project, name_or_file: StrPath, arm: str | None = None) -> NamedConfig:
    """A file's only arm or, if it makes several, the one that is called `arm`."""
    arms = load_configs(project, name_or_file)
    chosen = arms if len(arms) == 1 else [each for each in arms if each.name == arm]
    if not chosen:
        made = f"{os.fspath(name_or_file)} makes {len(arms)} arms with `vary`"
        if arm:
            raise Refused(f"{made}, and none is {arm}.", f"They are {listed([each.name for each in arms])}.")
        hint = "Give a config of one arm. `evh run` and `evh check` take those with `vary`."
        raise Refused(f"{made}, and one is needed here.", hint)
    return chosen[0]


def load_configs(project: Project, name_or_file: StrPath) -> list[NamedConfig]:
    """A file's arms: one that is named after it, or with `vary` one for each combination, as STEM-VALUE-VALUE."""
    path = _find_config(project, name_or_file)
    stem, written, where = check_name(path.stem, "arm"), read_yaml(path), project.relative(path)
    if not isinstance(written, dict) or written.get("vary") is None:
        file = None if os.fspath(name_or_file) == stem else where
        return [NamedConfig(stem, parse_config(project, written, path, where), file)]
    return [
        NamedConfig(check_name(f"{stem}-{label}", "arm"), parse_config(project, keys, path, where), where)
        for label, keys in variants(written, where)
    ]


def _find_config(project: Project, name_or_file: StrPath) -> Path:
    path = Path(name_or_file)
    if path.suffix.lower() in (".yaml", ".yml") or len(path.parts) > 1:
        return path
    path = config_path(project, os.fspath(name_or_file))
    for candidate in (path, path.with_suffix(".yml")):
        if candidate.is_file():
            return candidate
    known = sorted(each.stem for each in path.parent.glob("*.y*ml"))
    raise unknown("config", path.stem, known, project.relative(path.parent), "To write one, see: evh run --help")


def parse_config(project: Project, written: Any, path: Path, where: str) -> Config:
    """A config from its keys. Its paths start from the folder of `path`, and errors call it `where`."""
    if not isinstance(written, dict) or "provider" not in written:
        raise Refused(f"{where} must name a provider.", f"Start it with `provider:` and one of {', '.join(_KEYS)}.")
    provider = str(written["provider"])
    if provider not in _KEYS:
        raise unknown("provider", provider, _KEYS, where)
    allowed = dict.fromkeys(("provider", "adapter", "scorers", "vary", *_KEYS[provider]))
    for key in written.keys() - allowed:
        raise unknown("key", key, allowed, f"a config for the provider {provider} ({where})")
    top = {key: value for key, value in written.items() if value is not None}
    top |= {key: text_or_file(top[key], path, f"{where}, {key}") for key in ("system", "prompt") if key in top}
    scorers = [
        msgspec.structs.replace(each, rubric=text_or_file(each.rubric, path, f"{where}, rubric"))
        for each in parse_scorers(top.pop("scorers", []), where, path.parent)
    ]
    if "vary" in top:
        raise Refused(f"{where}: `vary` works only at the top of a config file.")
    parts: dict[str, Any] = {}
    if provider in MODEL_PROVIDERS:
        parts["model"] = check_shape(_take(top, ModelSpec), ModelSpec, where)
    elif provider == "recorded":
        parts["recording"] = check_shape(_take(top, Recording), Recording, where)
    elif provider == "agent":
        parts = _agent_parts(project, top, path, where)
    config = check_shape({**top, "provider": provider}, Config, where)
    adapter = config.adapter and project.relative(path.parent / config.adapter)
    if config.deps:
        parts["deps"] = [each if variable_name(each) else project.relative(path.parent / each) for each in config.deps]
    return msgspec.structs.replace(config, adapter=adapter, scorers=scorers, **parts)


def text_or_file(value: Any, config: Path, where: str) -> Any:
    """A prompt as it is written, or from the text file that it names."""
    if not isinstance(value, str) or not (name := value.strip()).lower().endswith(PROMPT_SUFFIXES):
        return value
    if not os.path.isfile(file := config.parent / name):
        if len(name.split()) > 1 or "{{" in name:  # a sentence that ends in a file's name
            return value
        raise Refused(f"{where} names the file {name}, which does not exist.", "Paths start from the config.")
    if not (text := read_text(file).replace("\r\n", "\n")).strip():
        raise Refused(f"{where} names the file {name}, which is empty.")
    return text


def _agent_parts(project: Project, keys: dict[str, Any], path: Path, where: str) -> dict[str, Any]:
    model = keys.pop("model", None)
    given = check_shape(_take(keys, AgentSource), AgentSource, where)
    if given.instructions and "system" in keys:
        raise Refused(f"{where} gives the instructions twice: as a file, and as `system`.")

    def moved(file: str | None) -> str | None:
        if file and not (path.parent / file).is_file():
            raise Refused(f"{where} names the file {file}, which does not exist.", "Paths start from the config.")
        return file and project.relative(path.parent / file)

    module, _, name = given.agent.rpartition(":")
    agent = f"{moved(module)}:{name}" if module.endswith(".py") else given.agent
    source = AgentSource(agent, moved(given.instructions), moved(given.policy), moved(given.sandbox))
    if source.instructions:
        keys["system"] = read_text(project.root / source.instructions)
    if isinstance(model, str):
        return {"agent": source, "model": ModelSpec.parse(model)}
    return {"agent": source, "model": model and check_shape(model, ModelSpec, f"{where}, model")}


def _take(keys: dict[str, Any], shape: type[msgspec.Struct]) -> dict[str, Any]:
    return {key: keys.pop(key) for key in shape.__struct_fields__ if key in keys}


def as_written(project: Project, config: Config) -> dict[str, Any]:
    """A config as a file in data/configs would hold it."""
    keys: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(config))
    if config.adapter:
        keys["adapter"] = os.path.relpath(project.root / config.adapter, project.data / "configs")
    return {"provider": config.provider, **keys.pop("model", {}), **keys.pop("recording", {}), **keys}


def with_scorer(
    scorers: list[ScorerSpec], kind: str | None, extract: str | Sequence[str] | None, decision: str | None
) -> list[ScorerSpec]:
    """The scorers after the flags --scorer, --extract and --decision, which change the primary one."""
    if not (kind or extract or decision):
        return scorers
    named = next((each for each in scorers if each.name == kind), None)
    base = named or (scorers[0] if scorers else parse_scorer("match", "--scorer"))
    entry = msgspec.to_builtins(base) if named or not kind else {"type": kind}
    whole = not (decision or extract) and base.or_whole
    part = {"path": decision or base.path, "extract": extract or base.extract, "or_whole": whole or None}
    primary = parse_scorer(entry | part, "--scorer")
    return [primary, *(each for each in scorers if each.name != primary.name)]
