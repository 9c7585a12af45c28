"""What comes along with rows: a column of right answers, and the source's own tags."""

import shlex
from pathlib import Path

import pytest

from support.commands import write_jsonl
from support.owner import record

CREATE = ("dataset-create", "--dataset-id", "t", "--source", "t.csv", "--body", "text")
TABLE = 'id,text,Category,team\n1,Crash,bug,a\n2,Hello,,b\n1,Crash,bug,a\n3,Slow,"[""bug"", ""wish""]",a\n'


def test_eval_without_outputs_leads_to_a_labelled_dataset_and_on_to_a_run(evh, owner):
    Path("t.csv").write_text(TABLE)
    hint = owner.refusal("eval", "t.csv", "--input", "text", "--expected", "category")
    made = evh(*shlex.split(hint.rpartition(" evh ")[2]))
    assert owner.labels("t", "expected") == {"1": ["bug"], "3": ["bug", "wish"]}
    assert [item.fields for item in owner.load("t")] == [{"team": "a"}, {"team": "b"}, {"team": "a"}]
    assert made.err.endswith("Next: evh run --help\n")
    arm = owner.python_arm("arm", "def call(item, params): return 'wish'")
    assert evh("run", "--config", arm, "--json").json["mean"] == 0.5
    evh("validate")


@pytest.mark.parametrize(
    ("table", "words", "cause"),
    [
        (TABLE, ("--expected", "Categry"), "Did you mean 'Category'"),
        (TABLE, ("--expected", "TEXT"), "put the answer into the item"),
        (TABLE, ("--expected", "team", "--field", "team"), "put the answer into the item"),
        ("text,answer\nCrash,\n", ("--expected", "answer"), "blank in every row"),
        ("id,text,answer\n1,Crash,a\n1,Crash,b\n", ("--expected", "answer"), "two different items"),
    ],
)
def test_a_column_that_cannot_be_the_answers_makes_no_dataset(owner, table, words, cause):
    Path("t.csv").write_text(table)
    assert cause in owner.refusal(*CREATE, *words)


def test_a_sources_tags_become_the_field_labels_unless_there_is_one(evh, owner):
    rows = [record("a") | {"labels": ["bug", "ui"]}, record("b"), record("c", labels="own") | {"labels": ["bug"]}]
    owner.dataset("v1", rows)
    evh("dataset-create", "--dataset-id", "ready", "--source", write_jsonl("rows.jsonl", rows))
    for name in ("v1", "ready"):
        assert [item.fields for item in owner.load(name)] == [{"labels": ["bug", "ui"]}, {}, {"labels": "own"}]
    assert owner.rows("v1", "--where", "labels:bug") == ["a"]
    owner.dataset("later", [record("d") | {"labels": ["ui"]}, record("e") | {"labels": ["ui", "docs"]}])
    assert owner.rows("later", "--new-vs", "v1") == ["e"]
