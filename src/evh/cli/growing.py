"""Advice on adding a continued capture to the datasets that were made from its chain."""

from typing import TYPE_CHECKING

from evh.cli.options import Options, advice
from evh.project.values import as_list

if TYPE_CHECKING:
    from evh.datasets import Dataset
    from evh.project import Project


def adding(capture: str, parent: str, like: "Dataset", options: Options) -> list[str]:
    """The words of the command that adds a capture to a dataset, selecting as `like` or an earlier version did."""
    from evh.datasets import versions
    from evh.datasets.dataset import suggest_name

    project = options.open()
    origins = (each.made_from for each in versions(project, like) if each.made_from and each.made_from.capture)
    chosen = next((each.selection for each in origins), {})
    given = {"--where": chosen.get("where"), "--one-per": chosen.get("one_per"), "--dedup": chosen.get("dedup")}
    flags = [word for flag, value in given.items() if value for word in (flag, *as_list(value))]
    name = suggest_name(project, parent)
    return ["dataset-from-capture", capture, "--dataset-id", name, "--from", parent, "--add", *flags]


def growing(capture: str, options: Options) -> list[str] | None:
    """The command that adds a capture to the newest dataset made from those before it. One that is shown leads."""
    with advice():
        earlier = _from_earlier_captures(options.open(), capture)
        shown = [each for each in earlier if each.text != "hidden"]
        if earlier:
            newest = (shown or earlier)[-1]
            return adding(capture, newest.name, newest, options)
    return None


@advice()
def advise_hiding(capture: str, options: Options) -> None:
    """Hiding goes by rows, so a new month's private rows are shown until a hidden dataset holds them too."""
    from evh.datasets import made_from_capture

    project = options.open()
    hidden = [each for each in _from_earlier_captures(project, capture) if each.text == "hidden"]
    superseded = {each.lineage.parent.name for each in hidden if each.lineage}
    done = _with_versions_from(project, made_from_capture(project, capture)) if hidden else set()
    for each in hidden:
        if each.name not in superseded | done:
            grow = options.command(*adding(capture, each.name, each, options))
            options.advise(f"{each.name} hides earlier records, but none of {capture}. To hide those too:\n  {grow}")


def _with_versions_from(project: "Project", names: list[str]) -> set[str]:
    """These datasets' names, and those of their earlier versions."""
    from evh.datasets import Dataset, versions

    return {version.name for name in names for version in versions(project, project.load(Dataset, name))}


def _from_earlier_captures(project: "Project", capture: str) -> list["Dataset"]:
    """The datasets made from the captures that this one continues, oldest first and splits apart."""
    from evh.captures.chain import load_chain
    from evh.datasets import Dataset, made_from_capture

    names = {name for each in load_chain(project, capture)[:-1] for name in made_from_capture(project, each.name)}
    datasets = project.load_all(Dataset) if names else []
    return [each for each in datasets if each.name in names and not (each.made_from and each.made_from.dataset)]
