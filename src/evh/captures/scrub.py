"""Running the project's scrubber over a capture."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import chain, islice, zip_longest
from pathlib import Path

import msgspec

from evh.captures import shards
from evh.captures.manifest import Capture, Scrub, ScrubbedRecord, ScrubNote
from evh.captures.verify import check_capture
from evh.importers import Record
from evh.importers.contract import validate_record
from evh.project import Project, ProjectLike, Refused
from evh.project.files import REPAIR_HINT, read_blocks
from evh.project.hashing import hash_value
from evh.project.manifests import FORMAT
from evh.project.progress import progress
from evh.project.versions import next_version
from evh.tables import read_rows

PLACEHOLDER = "{records}"
_BATCH_RECORDS = 64
_UNCHANGED = "The capture is unchanged."


def scrub_capture(name: str, command: str, *, project: ProjectLike = None) -> Capture:
    """Let a program edit a copy of a capture's records, as one JSONL file, and swap the result in.

    Args:
        name: The capture.
        command: The program, in which `{records}` stands for the file. It is split into words as a shell would, and
            run without one.
        project: The project's folder. By default, the nearest one.

    Returns:
        The capture as it now is.

    Raises:
        Refused: The program failed, or lost, moved or renamed a record. The capture is then unchanged.
    """
    project, words = Project.find(project), _words(command)
    old = project.load(Capture, name)
    if fault := next(check_capture(old), None):
        raise Refused(f"The capture {name!r} is damaged: {fault}.", REPAIR_HINT)
    # The lock is taken late, and held until the draft is published, so that no other change is lost.
    with ExitStack() as locks, project.batch(), project.draft(Capture, name, replace=True) as draft:
        copy = draft.folder / "scrub" / "records.jsonl"
        copy.parent.mkdir()
        with copy.open("wb") as file:
            for part in old.files["records"]:
                file.writelines(read_blocks(old.folder / part.file))
        _run([word.replace(PLACEHOLDER, str(copy)) for word in words])
        _require_unchanged(project, old)
        pairs, changed = _store(old, copy, draft.folder)
        shutil.rmtree(copy.parent)
        locks.enter_context(project.lock())
        _require_unchanged(project, old)
        scrubbed = chain(old.lines("scrubbed", ScrubbedRecord), (ScrubbedRecord(id, old.hash) for id in changed))
        files = old.files | shards.files(pairs) | {"scrubbed": draft.write("scrubbed", scrubbed)}
        scrubs = (*old.scrubs, Scrub(command, len(changed)))
        if changed:
            _write_note(project, old)
        draft.commit(msgspec.structs.replace(old, format=FORMAT, files=files, scrubs=scrubs))
    return project.load(Capture, name)


def _write_note(project: Project, old: Capture) -> None:
    name, parents = next_version(project, ScrubNote, f"{old.name}/")
    before = [*old.supersedes, old.hash]
    with project.draft(ScrubNote, name) as draft:
        draft.commit(ScrubNote(name=name, parents=parents, capture=old.name, importer=old.importer, before=before))


def _require_unchanged(project: Project, old: Capture) -> None:
    if project.load(Capture, old.name).hash != old.hash:
        raise Refused(f"The capture {old.name!r} was replaced while it was being scrubbed.", "Run the command again.")


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise Refused(f"The command cannot be split into words: {error}.") from None
    if PLACEHOLDER not in command:
        raise Refused(f"The command needs {PLACEHOLDER}, the file to edit.", f"For example: ./scrub.py {PLACEHOLDER}")
    if operators := [word for word in words if re.fullmatch(r"[|&<>]+", word)]:
        raise Refused(f"The command runs without a shell, so {operators[0]} would do nothing.", "Put it in a script.")
    return words


def _run(words: list[str]) -> None:
    # What a scrubber prints may be the very text that it removes.
    try:
        with progress("Scrubbing"):
            code = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
    except OSError as error:
        raise Refused(f"The scrubber {words[0]} cannot be run: {error.strerror}.", _UNCHANGED) from None
    if code:
        ending = f"ended with exit code {code}" if code > 0 else f"was killed by signal {-code}"
        raise Refused(f"The scrubber {ending}.", _UNCHANGED)


def _store(old: Capture, copy: Path, folder: Path) -> tuple[list[shards.FilePair], list[str]]:
    """Write the scrubbed records. Returns their files, and the ids of those that changed."""
    changed = []
    with shards.PairWriter(folder) as writer, closing(_compared(old, copy)) as compared:
        while batch := list(islice(compared, _BATCH_RECORDS)):
            changed += [after.id for before, after in batch if hash_value(before) != hash_value(after)]
            writer.write(shards.encode([after for _, after in batch]))
        return writer.finish(), changed


def _compared(old: Capture, copy: Path) -> Generator[tuple[Record, Record], None, None]:
    """Each record before and after. Datasets and chains find records by id, so the ids must not change."""
    hint = f"A scrubber edits the file in place, and keeps every record, in order, with its id. {_UNCHANGED}"
    try:
        for before, row in zip_longest(chain.from_iterable(old.batches("records", Record)), read_rows(copy)):
            if row is None:
                raise ValueError(f"the record {before.id!r} is missing")
            after, _ = validate_record(row[1])
            if before is None or after.id != before.id:
                raise ValueError(f"line {row[0]} should be {f'the record {before.id!r}' if before else 'its end'}")
            yield before, after
    except (ValueError, Refused) as error:
        cause = error.message.replace(f"{copy.parent}/", "") if isinstance(error, Refused) else f"{error}."
        raise Refused(f"The scrubber's result is refused: {cause}", hint) from None
