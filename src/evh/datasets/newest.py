"""Which version of a dataset is the one to build on."""

from collections.abc import Mapping


def newest_version(name: str, parents: Mapping[str, str]) -> str:
    """The last dataset made that descends from this one, or else itself.

    `parents` gives the version before each dataset that has one, oldest dataset first.
    """
    versions = [name]
    for child, parent in parents.items():
        if parent in versions:
            versions.append(child)
    return versions[-1]
