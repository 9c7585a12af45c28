import shutil
from typing import ClassVar

from evh.project import Project
from evh.project.versions import Version, heads, latest_version, load_versions, new_stamp, next_version


class Memo(Version, kw_only=True):
    NOUN: ClassVar[str] = "memo"
    FOLDER: ClassVar[str] = "memos"
    FILE: ClassVar[str] = "memo.json"

    text: str


def add(project, text):
    name, parents = next_version(project, Memo, "")
    with project.draft(Memo, name) as draft:
        return draft.commit(Memo(name=name, parents=parents, text=text))


def texts(versions):
    return [version.text for version in versions]


def merged(project, tmp_path, ours, theirs):
    add(project, "start")
    other = Project(shutil.copytree(project.root, tmp_path / "other"))
    add(other, theirs)
    add(project, ours)
    shutil.copytree(other.data, project.data, dirs_exist_ok=True)
    return load_versions(project, Memo, "")


def test_numbered_versions_come_first_and_in_the_order_of_their_numbers(project):
    for number in ("10", "9"):
        with project.draft(Memo, number) as draft:
            draft.commit(Memo(format=1, name=number, text=number))
    add(project, "new")
    versions = load_versions(project, Memo, "")
    assert (texts(versions), texts(heads(versions))) == (["9", "10", "new"], ["new"])


def test_after_a_merge_the_later_version_is_in_force_and_the_next_joins_the_fork(project, tmp_path):
    assert texts(heads(merged(project, tmp_path, "later", "earlier"))) == ["earlier", "later"]
    assert latest_version(project, Memo, "").text == "later"
    add(project, "joined")
    assert texts(heads(load_versions(project, Memo, ""))) == ["joined"]


def test_two_branches_that_say_the_same_are_no_fork(project, tmp_path):
    assert texts(heads(merged(project, tmp_path, "same", "same"))) == ["same"]


def test_a_stamp_sorts_after_one_from_a_clock_that_runs_ahead():
    ahead = "29991231T235959-999999-ffff"
    assert new_stamp(ahead) > ahead
