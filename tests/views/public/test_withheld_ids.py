"""The commands that a page writes for items whose ids are withheld."""

import html
import re
import shlex

from support.commands import write_jsonl
from support.pages import Visitor, read_csv, run


def ticked(root, path):
    words = re.findall(r'data-words="([^"]*)"', Visitor(root).get(path).text)
    return shlex.split(html.unescape(words[-1]))


def test_an_item_can_be_picked_labelled_and_added_by_its_place(tmp_path):
    for name in ("old", "new"):
        rows = write_jsonl(tmp_path / f"{name}.jsonl", [{"q": f"{name} {n}", "a": "yes"} for n in range(3)])
        run(tmp_path, "eval", rows, "--input", "q", "--output", "a")
    run(tmp_path, "dataset-hide", "new")
    item = ticked(tmp_path, "/sheet?dataset=new")
    assert item == ["--item", "row/3"]
    run(tmp_path, "label-sheet", "--dataset-id", "new", "--out", tmp_path / "labels.csv", *item)
    assert [row["input"] for row in read_csv((tmp_path / "labels.csv").read_bytes())] == ["new 2"]
    run(tmp_path, "pick", "--dataset-id", "new", *item)
    run(tmp_path, "dataset-extend", "old", "--dataset-id", "old_v2", *ticked(tmp_path, "/datasets"))
    assert run(tmp_path, "inspect", "--dataset-id", "old_v2")["rows"][-1]["body"] == "new 2"
