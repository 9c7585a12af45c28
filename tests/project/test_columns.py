from typing import Any, ClassVar

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Refused, columns
from evh.project.columns import TableWriter, read_columns, read_rows
from evh.project.manifests import Manifest

VALUES = st.sampled_from([None, True, False, 0, 1, 0.0, 1.0, "", "1", [1], {"a": None}])


class Holder(Manifest, kw_only=True):
    NOUN: ClassVar[str] = "holder"
    FOLDER: ClassVar[str] = "holders"
    FILE: ClassVar[str] = "holder.json"


def store(project, values, batch, kind=Any):
    with project.draft(Holder, "h", replace=True) as draft:
        table = TableWriter(draft.part("table"), {"value": kind})
        for start in range(0, len(values), batch):
            table.add({"value": values[start : start + batch]})
        return draft.commit(Holder(name="h", files={"table": table.finish()}))


@given(st.lists(VALUES) | st.lists(st.sampled_from([None, "a", "b"])), st.integers(1, 12))
def test_values_come_back_with_their_types_and_the_bytes_ignore_the_batches(project, monkeypatch, values, batch):
    monkeypatch.setattr(columns, "CHUNK_ROWS", 4)
    in_one_batch = store(project, values, 1000).hash
    holder = store(project, values, batch)
    assert holder.hash == in_one_batch
    assert msgspec.json.encode(read_columns(holder, "table", {"value": Any})["value"]) == msgspec.json.encode(values)
    backwards = range(len(values))[::-2]
    assert [row["value"] for row in read_rows(holder, "table", {"value": Any}, backwards)] == values[::-2]


@pytest.mark.parametrize("distinct", [256, 257])
def test_a_column_may_have_more_values_than_a_byte_has_codes(project, distinct):
    values = [row % distinct / 7 for row in range(5000)]
    assert read_columns(store(project, values, 999, float), "table", {"value": float})["value"] == values


@pytest.mark.parametrize(("old", "new"), [('"rows":3', '"rows":4'), (",0.0]", "]"), ("1.0", '"1"'), ('"value"', '"v"')])
def test_a_damaged_table_is_refused_by_name(project, old, new):
    holder = store(project, [1.0, 0.0, 1.0], 3, float)
    path = holder.folder / holder.files["table"][0].file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(Refused, match=f"{path.name} is damaged"):
        read_columns(holder, "table", {"value": float})
