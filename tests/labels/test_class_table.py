import pytest

from evh.datasets import Dataset
from evh.labels import LabelSet, align_labels, class_table
from evh.labels.sets import write_labels

from support.runs import tickets


@pytest.mark.parametrize(("last", "has_table"), [(["c"], True), (["a", "b"], False), ([1], False), (None, False)])
def test_a_large_set_reads_back_the_same_with_or_without_its_table(evh, project, monkeypatch, last, has_table):
    monkeypatch.setattr(class_table, "CHUNK_ROWS", 2)
    tickets(evh, 4)
    column = [["a"], ["b"], ["a"], last]
    dataset = project.load(Dataset, "tickets")
    write_labels(project, LabelSet(name="tickets/p", dataset=dataset.link(), source="person"), dataset, column)
    stored = project.load(LabelSet, "tickets/p")
    assert (class_table.CLASSES in stored.files) == has_table
    assert align_labels(stored, project.load(Dataset, "tickets")) == column
