"""A hidden row stays hidden when its file is read again with other columns as the body."""

from pathlib import Path

import pytest

from support.commands import write_jsonl

ROWS = [{"id": n, "q": f"CANARY private question number {n}", "ctx": f"c{n}", "more": "m", "o": "x"} for n in range(3)]


def published(evh):
    evh("catalog", "--out", "site")
    evh("export", "--out", "copy")
    return b"".join(path.read_bytes() for out in ("site", "copy") for path in Path(out).rglob("*") if path.is_file())


@pytest.mark.parametrize("ids", [("--id", "id"), ()])
@pytest.mark.parametrize(("hidden", "again"), [("q", "q ctx"), ("q ctx", "q"), ("q ctx", "q ctx more"), ("q", "ctx")])
def test_more_or_fewer_columns_do_not_bring_the_text_back(evh, project, hidden, again, ids):
    write_jsonl("s.jsonl", [{key: value for key, value in row.items() if ids or key != "id"} for row in ROWS])
    evh("eval", "s.jsonl", *ids, "--input", *hidden.split(), "--output", "o")
    evh("eval", "s.jsonl", *ids, "--input", *again.split(), "--field", "q", "--output", "o", "--dataset-id", "again")
    assert b"CANARY" in published(evh)
    evh("dataset-hide", "s")
    assert b"CANARY" not in published(evh)


def test_a_shared_system_prompt_hides_nothing_else(evh, project):
    for name in ("private", "public"):
        said = [("system", "You are the assistant of a shop that sells bicycles."), ("user", f"{name.upper()} words")]
        write_jsonl(f"{name}.jsonl", [{"id": 1, "body": [{"role": role, "content": text} for role, text in said]}])
        evh("dataset-create", "--dataset-id", name, "--source", f"{name}.jsonl")
    evh("dataset-hide", "private")
    found = published(evh)
    assert (b"PRIVATE" in found, b"PUBLIC words" in found) == (False, True)


def test_a_records_model_does_not_leak_as_the_author_of_labels(evh, project):
    write_jsonl("s.jsonl", [{"q": "question", "o": "x", "model": "CANARY"}])
    evh("eval", "s.jsonl", "--input", "q", "--output", "o")
    evh("label-from-run", "--run", "o", "--set", "said")
    evh("dataset-hide", "s")
    assert b"CANARY" not in published(evh)
