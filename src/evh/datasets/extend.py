"""The next version of a dataset: its items, and the picks that waited for it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import msgspec

from evh.datasets.dataset import Addition, Dataset, ExtendedFrom, Item, find_dataset, matching_ids
from evh.datasets.picks import Pick, append_picks, pending_picks, read_picks
from evh.datasets.write import freeze
from evh.project import Project, ProjectLike, Refused, Stopped, StrPath
from evh.project.errors import command, listed, unknown
from evh.project.files import REPAIR_HINT
from evh.project.hashing import hash_value
from evh.project.ids import written_id
from evh.project.manifests import now
from evh.project.progress import note
from evh.project.values import as_list


def extend_dataset(
    parent: Dataset | str,
    name: str,
    *,
    picks: Sequence[str] | None = None,
    fieldset: StrPath | None = None,
    project: ProjectLike = None,
) -> Dataset:
    """Make a dataset's next version: its items, and the picks that wait for it.

    The dataset is made before its picks are marked as used, so after a kill the same call finishes the marking.

    Args:
        parent: The dataset to extend.
        name: The new version's name.
        picks: Add these instead, whatever their target, each as ID or DATASET:ID.
        fieldset: A YAML file of field types, in place of the parent's.
        project: The project's folder. By default, the nearest one.

    Returns:
        The stored dataset.

    Raises:
        Refused: No pick waits, a pick has another item's id, or the name is taken.
        Stopped: The dataset is made, but its picks could not be marked as used.
    """
    project = Project.find(project)
    parent = find_dataset(project, parent)
    lines = read_picks(project)
    used = [line for line in lines if line.used_in == name]
    if picks is None:
        chosen = [each for each in pending_picks(lines) if parent.name in each.targets]
    else:
        candidates = {(each.dataset, each.id): each for each in (*used, *pending_picks(lines))}
        words = [_by_id(project, word) for word in as_list(picks)]
        chosen = _named(list(candidates.values()), words)
    if project.has(Dataset, name):
        made = project.load(Dataset, name)
        done = {(each.dataset, each.id) for each in used}
        chosen = _unfinished(project, made, parent, [each for each in chosen if (each.dataset, each.id) not in done])
    elif chosen:
        made = _freeze(project, parent, name, chosen, fieldset)
    else:
        raise Refused(f"No pick waits for {parent.name!r}.", f"See: {command('picks')}")
    try:
        _mark_used(project, chosen, parent, made)
    except OSError as error:
        message = f"{name} is made, but its picks could not be marked as used: {error.strerror}."
        raise Stopped(message, "Mend that, and run the same command again.") from None
    return made


def _by_id(project: Project, word: str) -> str:
    """DATASET:row/17, which the pages write where an id is withheld, as DATASET:ID."""
    name, _, rest = word.partition(":")
    if not rest.startswith("row/") or name not in project.names(Dataset):
        return word
    dataset = project.load(Dataset, name)
    return f"{name}:{written_id(dataset.keys.ids[dataset.position(rest)])}"


def _named(picks: list[Pick], words: Sequence[str]) -> list[Pick]:
    """An id may hold a colon, so DATASET:ID is tried first: that way every pick has a name of its own."""
    by_id = defaultdict[str, list[Pick]](list)
    for each in picks:
        by_id[each.id].append(each)
    chosen = {}
    for word in words:
        dataset, _, rest = word.partition(":")
        found = [each for key in matching_ids(rest, by_id) for each in by_id[key] if each.dataset == dataset]
        found = found or [each for key in matching_ids(word, by_id) for each in by_id[key]]
        if not found:
            raise unknown(
                "waiting pick", word, list(map(written_id, by_id)), if_none="Set items aside with `evh pick`."
            )
        if len(found) > 1:
            names = [f"{each.dataset}:{written_id(each.id)}" for each in found]
            raise Refused(f"Several picks are named {word!r}.", f"Name one of {listed(names)}.")
        chosen[found[0].dataset, found[0].id] = found[0]
    return list(chosen.values())


def _unfinished(project: Project, made: Dataset, parent: Dataset, chosen: list[Pick]) -> list[Pick]:
    """The picks that an earlier call put into `made`, and did not live to mark."""
    included = [each for each in chosen if made.hash_of(each.id) == each.sha256]
    if not made.extended_from or made.extended_from.dataset.name != parent.name or (chosen and not included):
        project.check_free(Dataset, made.name)
    marked = " Its picks are now marked as used." if included else ""
    note(f"{made.name} was made already.{marked}")
    if len(included) < len(chosen):
        waiting = [written_id(each.id) for each in chosen if each not in included]
        note(f"Picked since, and still waiting: {listed(waiting)}.")
    return included


def _freeze(project: Project, parent: Dataset, name: str, chosen: list[Pick], fieldset: StrPath | None) -> Dataset:
    sources = {each: project.load(Dataset, each) for each in {each.dataset for each in chosen}}
    items = {}
    for source in sources.values():
        own = [each for each in chosen if each.dataset == source.name]
        for each, item in zip(
            own, source.items_at([source.position(written_id(each.id)) for each in own]), strict=True
        ):
            if hash_value(item.body) != each.sha256:
                raise Refused(
                    f"Item {written_id(each.id)!r} of {source.name!r} is not what it was when picked.", REPAIR_HINT
                )
            items[each.dataset, each.id] = item
    added: dict[str, Item] = {}
    additions = []
    for each in chosen:
        existing_hash = added[each.id].sha256 if each.id in added else parent.hash_of(each.id)
        if existing_hash is None:
            added[each.id] = msgspec.structs.replace(items[each.dataset, each.id], picked=True)
            additions.append(Addition(each.id, each.dataset, each.capture, each.note))
        elif existing_hash != each.sha256:
            drop = command("pick", "--dataset-id", each.dataset, "--item", written_id(each.id), "--drop")
            raise Refused(
                f"The pick {each.dataset}:{written_id(each.id)} has the id of "
                f"{'another pick' if each.id in added else f'an item of {parent.name!r}'}, but not its body.",
                f"Leave it out: {drop}",
            )
    if repeated := len(chosen) - len(added):
        note(f"Kept once: {repeated:,} of the picks, which {parent.name} holds already or which were picked twice.")
    hidden = any(each.text == "hidden" for each in sources.values())
    made = Dataset(name=name, text="hidden" if hidden else "open", extended_from=ExtendedFrom(parent.link(), additions))
    return freeze(project, made, chain(parent.item_batches(), [list(added.values())]), parent=parent, fieldset=fieldset)


def _mark_used(project: Project, chosen: list[Pick], parent: Dataset, made: Dataset) -> None:
    """The picks are read again under the lock, so that a pick retargeted meanwhile keeps its new targets."""
    keys, time = {(each.dataset, each.id) for each in chosen}, now()
    with project.lock():
        lines = [
            msgspec.structs.replace(
                each,
                action="used",
                targets=tuple(target for target in each.targets if target != parent.name),
                used_in=made.name,
                at=time,
            )
            for each in pending_picks(read_picks(project))
            if (each.dataset, each.id) in keys
        ]
        if lines:
            append_picks(project, lines)
