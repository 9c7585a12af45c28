"""How a baseline names a run: DATASET:CONFIG, where the config is a name or a file from the project's root."""

from pathlib import Path

from evh.datasets import Dataset, find_dataset
from evh.project import Project

YAML = (".yaml", ".yml")


def full_name(project: Project, given: str) -> str:
    """With both parts, so that a later dataset or another working directory changes nothing."""
    dataset, _, config = given.partition(":") if ":" in given else ("", "", given)
    if config.endswith(YAML) and Path(config).is_file():
        config = project.relative(config)
    return f"{find_dataset(project, dataset or None).name}:{config}"


def dataset_of(project: Project, name: str) -> Dataset:
    """The dataset in a run's full name."""
    return find_dataset(project, name.partition(":")[0])


def config_of(project: Project, name: str) -> Path | str:
    """The config in a run's full name."""
    config = name.partition(":")[2]
    return project.root / config if config.endswith(YAML) else config
