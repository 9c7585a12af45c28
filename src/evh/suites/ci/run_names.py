"""How a baseline names a run: DATASET:CONFIG, where the config is a name or a file from the project's root.

One arm of a config with `vary` is DATASET:CONFIG#ARM.
"""

from pathlib import Path

from evh.datasets import Dataset, find_dataset
from evh.project import Project
from evh.runs.config import NamedConfig, load_configs, one_config

YAML = (".yaml", ".yml")


def full_names(project: Project, given: str) -> list[str]:
    """A name for each arm, with every part, so that a later dataset or another working directory changes nothing."""
    dataset, _, config = given.partition(":") if ":" in given else ("", "", given)
    config, arm = _config_and_arm(config)
    if config.endswith(YAML) and Path(config).is_file():
        config = project.relative(config)
    name = f"{find_dataset(project, dataset or None).name}:{config}"
    if arm:
        return [f"{name}#{arm}"]
    arms = load_configs(project, _locate(project, config))
    return [name] if len(arms) == 1 else [f"{name}#{each.name}" for each in arms]


def dataset_of(project: Project, name: str) -> Dataset:
    """The dataset in a run's full name."""
    return find_dataset(project, name.partition(":")[0])


def arm_of(project: Project, name: str) -> NamedConfig:
    """The arm in a run's full name, as its config stands today."""
    config, arm = _config_and_arm(name.partition(":")[2])
    return one_config(project, _locate(project, config), arm)


def _config_and_arm(text: str) -> tuple[str, str | None]:
    """A file's own name may hold a `#` too."""
    if "#" not in text or text.endswith(YAML):
        return text, None
    config, _, arm = text.rpartition("#")
    return config, arm


def _locate(project: Project, config: str) -> Path | str:
    return project.root / config if config.endswith(YAML) else config
