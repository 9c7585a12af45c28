import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.captures import capture
from evh.datasets import create_dataset
from evh.project import Project, Refused, files
from evh.runs import arm_from_capture
from evh.scoring import Output

from support.commands import write_jsonl

IDS = [f"r{number}" for number in range(12)]


def replay(folder, captured):
    project = Project(folder)
    items = write_jsonl(folder / "items.jsonl", [{"id": id, "body": id} for id in IDS])
    log = write_jsonl(folder / "log.jsonl", [{"id": id, "body": id, "said": id.upper()} for id in captured])
    dataset = create_dataset(items, "d", project=project)
    source = capture(query={"path": str(log)}, project=project)
    return arm_from_capture(dataset, source, "production", field="said", project=project).run


@settings(max_examples=15)
@given(st.permutations([*IDS, "other"]) | st.just(IDS))
def test_recorded_outputs_are_stored_in_the_datasets_order(tmp_path_factory, monkeypatch, captured):
    monkeypatch.setattr(files, "BLOCK_BYTES", 100)
    run = replay(tmp_path_factory.mktemp("order"), captured)
    assert [output.output for output in run.lines("outputs", Output)] == [id.upper() for id in IDS]
    assert (run.items, run.statuses) == (12, {"ok": 12})


def test_only_the_items_without_a_record_are_named(tmp_path):
    with pytest.raises(Refused, match=r"no record for 2 of the items in 'd': r3, r9\."):
        replay(tmp_path, [id for id in IDS if id not in ("r3", "r9")])
    assert not (tmp_path / "data" / "runs").exists()
