import json
import threading
from typing import ClassVar

import pytest

from evh.project import Project, Refused
from evh.project.manifests import Manifest, check_name, is_name, name_from

from support.commands import snapshot


class Note(Manifest, kw_only=True):
    NOUN: ClassVar[str] = "note"
    FOLDER: ClassVar[str] = "notes"
    FILE: ClassVar[str] = "note.json"


def write(project, name, lines, replace=False):
    with project.draft(Note, name, replace=replace) as draft:
        part = draft.part("lines")
        part.write(lines)
        return draft.commit(Note(name=name, files={"lines": [part.finish()]}))


def test_the_first_write_makes_the_project_and_it_is_found_from_below(project, monkeypatch):
    write(Project.find(), "a", [1])
    monkeypatch.chdir(project.data / "notes")
    assert Project.find().root == project.root
    assert list(Project.find().load(Note, "a").lines("lines", int)) == [1]


def test_the_same_content_gives_the_same_hash_and_bytes_apart_from_the_clock(tmp_path):
    first, second = (write(Project(tmp_path / name), "a", ["x"]) for name in "12")
    documents = [json.loads((each.folder / "note.json").read_text()) | {"created_at": ""} for each in (first, second)]
    assert documents[0] == documents[1]
    assert documents[0]["format"] == 2


def test_a_replaced_thing_answers_to_its_old_hash_and_keeps_no_old_data(project):
    old = write(project, "a", ["secret"])
    new = write(project, "a", ["clean"], replace=True)
    assert new.answers_to(old.hash)
    assert not any(b"secret" in (data or b"") for data in snapshot(project.root).values())


def test_a_batch_reads_its_own_commits_and_an_error_undoes_them_all(project):
    def fail_late():
        with project.batch():
            write(project, "a", [1])
            project.write_file(project.data / "x.yaml", b"x")
            assert project.names(Note) == ["a"]
            assert Project(project.root).names(Note) == []
            write(project, "a", [2])

    with pytest.raises(Refused, match="already exists"):
        fail_late()
    assert snapshot(project.root) == {}


def test_of_two_writers_racing_for_a_name_one_is_refused(project):
    ready, outcomes = threading.Barrier(2), []

    def race(value):
        try:
            with project.batch():
                write(project, "a", [value])
                ready.wait()
            outcomes.append(value)
        except Refused:
            outcomes.append(None)

    threads = [threading.Thread(target=race, args=(value,)) for value in (1, 2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert outcomes.count(None) == 1
    assert list(project.load(Note, "a").lines("lines", int)) == [each for each in outcomes if each]


def test_a_newer_format_is_refused_with_advice(project):
    path = write(project, "a", [1]).folder / "note.json"
    path.write_text(path.read_text().replace('"format": 2', '"format": 3, "more": 1'))
    with pytest.raises(Refused, match="Upgrade evh"):
        project.load(Note, "a")


def test_a_data_file_that_lost_lines_is_never_read_as_if_whole(project):
    note = write(project, "a", [1, 2])
    (note.folder / note.files["lines"][0].file).write_text("1\n")
    with pytest.raises(Refused, match="should have 2"):
        list(note.lines("lines", int))


def test_an_unknown_name_lists_the_near_ones(project):
    write(project, "october", [1])
    with pytest.raises(Refused, match="Did you mean 'october'"):
        project.load(Note, "Octobr")


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", "/a", "-a", ".a", "a:b", "a,b", "a\n", "a\0", "é" * 61])
def test_an_unsafe_name_never_reaches_a_path(project, name):
    with pytest.raises(Refused, match="cannot be the name"):
        check_name(name, "note")
    with pytest.raises(Refused):
        write(project, name, [1])
    assert is_name(name_from(name))
    assert snapshot(project.root) == {}
