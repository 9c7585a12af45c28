"""Things that come in versions, such as references and scorings, named so that two git branches never collide."""

import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

import msgspec

from evh.project.folder import Project
from evh.project.manifests import Manifest

V = TypeVar("V", bound="Version")

_TIME_FORMAT = "%Y%m%dT%H%M%S-%f"
_STAMP = re.compile(r"\d{8}T\d{6}-\d{6}-[0-9a-f]{4}")


class Version(Manifest, kw_only=True):
    """One of a series, named PREFIX + a stamp. All are kept, and the last by name is in force."""

    parents: list[str] = msgspec.field(default_factory=list)  # the hashes of the series' heads when this was made

    def unhashed_keys(self) -> tuple[str, ...]:
        """The name is a clock field, except in format 1, where it is a number."""
        return self.UNHASHED if self.format == 1 else (*self.UNHASHED, "name")


class NextVersion(NamedTuple):
    """The `name` and `parents` to give a new version."""

    name: str
    parents: list[str]


def new_stamp(after: str = "") -> str:
    """A unique name that sorts by time, such as 20261001T093000-123456-9f2c.

    It sorts after the stamp `after` even if that came from a clock that runs ahead.
    """
    moment = datetime.now(UTC).replace(tzinfo=None)
    if _STAMP.fullmatch(after):
        second, microseconds, _ = after.split("-")
        earliest = datetime.fromisoformat(second) + timedelta(microseconds=int(microseconds) + 1)
        moment = max(moment, earliest)
    return f"{moment.strftime(_TIME_FORMAT)}-{os.urandom(2).hex()}"


def version_names(project: Project, kind: type[Version], prefix: str) -> list[str]:
    """The names of a series, oldest first: format 1's numbers, then the stamps."""
    endings = [name.removeprefix(prefix) for name in project.names(kind, prefix)]
    numbers = sorted(filter(str.isdecimal, endings), key=int)
    stamps = sorted(filter(_STAMP.fullmatch, endings))
    return [prefix + ending for ending in (*numbers, *stamps)]


def load_versions(project: Project, kind: type[V], prefix: str) -> list[V]:
    """A series, oldest first."""
    return [project.load(kind, name) for name in version_names(project, kind, prefix)]


def latest_version(project: Project, kind: type[V], prefix: str) -> V | None:
    """The version in force. No other is read."""
    names = version_names(project, kind, prefix)
    return project.load(kind, names[-1]) if names else None


def next_version(project: Project, kind: type[Version], prefix: str) -> NextVersion:
    """Place a new version after all the others, which also joins a fork. Hold a lock until it is committed."""
    versions = load_versions(project, kind, prefix)
    last_ending = versions[-1].name.removeprefix(prefix) if versions else ""
    return NextVersion(prefix + new_stamp(last_ending), sorted(head.hash for head in heads(versions)))


def heads(versions: Sequence[V]) -> list[V]:
    """The versions that no other follows, oldest first. More than one is a fork: two branches each added to a series.

    Two that say the same count as one.
    """
    followed = {digest for version in versions for digest in version.parents}
    # Versions from format 1, or from its migration, end in a number. Whatever comes after one follows it.
    followed.update(version.hash for version in versions[:-1] if re.search(r"(^|/|scores-)\d+$", version.name))
    last_by_hash = {version.hash: version for version in versions if version.hash not in followed}
    return [version for version in versions if last_by_hash.get(version.hash) is version]
