"""Picks: items set aside for a later version of a dataset."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from evh.datasets.dataset import Dataset, find_dataset, origin_captures
from evh.project import Project, ProjectLike, Refused
from evh.project.errors import command, listed
from evh.project.files import decode_block, read_appended, read_blocks
from evh.project.login import login_name
from evh.project.manifests import now
from evh.project.values import as_list
from evh.project.versions import new_stamp


class Pick(msgspec.Struct, frozen=True, kw_only=True):
    """One stored line. The last line for an item of a dataset says all that holds for it."""

    action: Literal["pick", "drop", "used"] = "pick"
    dataset: str
    id: str
    sha256: str
    capture: str | None = None
    targets: tuple[str, ...] = ()  # on a `used` line, those that it still waits for
    tags: dict[str, str] = {}
    note: str | None = None
    by: str | None = None
    at: str
    used_in: str | None = None

    @property
    def waits(self) -> bool:
        """Whether the item is still to go into some version."""
        return self.action == "pick" or bool(self.targets)


def picks_folder(project: Project) -> Path:
    """Each command writes a file of its own here, so that two git branches never edit the same one."""
    return project.data / "picks"


def read_picks(project: Project) -> list[Pick]:
    """Every line, oldest first. Format 1 kept them all in one file, which is read first."""
    lines = read_appended(project.data / "picks.jsonl", Pick)
    for path in _pick_files(project):
        for block in read_blocks(path):
            lines += decode_block(path, block, Pick)
    return lines


def _pick_files(project: Project) -> list[Path]:
    return sorted(picks_folder(project).glob("[0-9]*.jsonl"))


def pending_picks(lines: Iterable[Pick]) -> list[Pick]:
    """The picks that these lines leave waiting, in the order in which they were first picked."""
    return [each for each in {(line.dataset, line.id): line for line in lines}.values() if each.waits]


def append_picks(project: Project, lines: Sequence[Pick]) -> None:
    """Store lines after all the others, whole or not at all."""
    with project.lock():
        earlier = _pick_files(project)
        stamp = new_stamp(after=earlier[-1].stem if earlier else "")
        project.write_file(picks_folder(project) / f"{stamp}.jsonl", msgspec.json.Encoder().encode_lines(lines))


def pick(
    dataset: Dataset | str | None,
    items: Sequence[str],
    *,
    targets: Sequence[str] = (),
    tags: Mapping[str, str] | None = None,
    note: str | None = None,
    by: str | None = None,
    drop: bool = False,
    project: ProjectLike = None,
) -> list[Pick]:
    """Set items aside for a later version of a dataset. Picking one again replaces its targets, tags and note.

    Args:
        dataset: The dataset that holds the items. None means the only one.
        items: Their ids.
        targets: The datasets whose next version they are meant for.
        tags: Your own labels, to find them by.
        note: Why they were picked.
        by: Who picked them. By default, the login name.
        drop: End their wait instead.
        project: The project's folder. By default, the nearest one.

    Returns:
        The lines that were stored, one for each item.

    Raises:
        Refused: An item or target is unknown, or an item to drop does not wait.

    Example:
        >>> pick("october", ["412", "415"], targets=["alerts_v1"], note="A new kind of outage")
    """
    project = Project.find(project)
    source = find_dataset(project, dataset)
    if not items:
        raise Refused("Say which items to pick, with --item.", "Or ask for some: evh pick --suggest 10")
    if drop and (targets or tags):
        raise Refused("--drop ends an item's wait for every target.", "To change its targets or tags, pick it again.")
    named = tuple(dict.fromkeys(project.load(Dataset, each).name for each in as_list(targets)))
    positions = dict.fromkeys(map(source.position, as_list(items)))
    ids = [source.keys.ids[at] for at in positions]
    captures, who, time = origin_captures(project, source), by or login_name(), now()
    lines = [
        Pick(
            action="drop" if drop else "pick",
            dataset=source.name,
            id=item_id,
            sha256=source.keys.hashes[at],
            capture=captures[at],
            targets=named,
            tags=dict(tags or {}),
            note=note,
            by=who,
            at=time,
        )
        for item_id, at in zip(ids, positions, strict=True)
    ]
    with project.lock():
        if drop:
            waiting = {each.id for each in pending_picks(read_picks(project)) if each.dataset == source.name}
            if absent := [each for each in ids if each not in waiting]:
                raise Refused(f"No pick from {source.name!r} waits as {listed(absent)}.", f"See: {command('picks')}")
        append_picks(project, lines)
    return lines
