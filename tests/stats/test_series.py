"""A large dataset's figures are worked out in NumPy, and must be the same as a small one's."""

import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.stats import decide, estimate, pair
from evh.stats.array_series import ArraySeries
from evh.stats.paired import moves
from evh.views import Selection, columns, open_sheet

from support.commands import write_jsonl

KINDS = [st.sampled_from([0.0, 1.0]), st.sampled_from([0.1 + 0.2, 0.3, 0.7]), st.integers(-800, 800).map(float)]
BOTH_ARMS = st.sampled_from(KINDS).flatmap(lambda kind: st.lists(st.tuples(*[kind | st.none()] * 2), max_size=30))


def leaves(value):
    if isinstance(value, dict):
        value = list(value.items())
    return [leaf for part in value for leaf in leaves(part)] if isinstance(value, list | tuple) else [value]


def assert_alike(first, second):
    expected = leaves(msgspec.to_builtins(second))
    near = [pytest.approx(each, abs=1e-6) if type(each) is float else each for each in expected]
    assert leaves(msgspec.to_builtins(first)) == near


@given(BOTH_ARMS, st.booleans(), st.booleans())
def test_arrays_and_lists_give_the_same_statistics(rows, lower_is_better, unbounded):
    def figures(before, after):
        paired = pair(before, after, lower_is_better=lower_is_better, unbounded=unbounded)
        return [estimate(after), decide([paired]), moves(before, after).values]

    before, after = [row[0] for row in rows], [row[1] for row in rows]
    assert_alike(figures(ArraySeries(before), ArraySeries(after)), figures(before, after))


@pytest.mark.parametrize("scorer", [None, "cost"])
def test_a_sheet_is_the_same_whichever_way_it_is_summed_up(evh, monkeypatch, scorer):
    rng = random.Random(1)
    rows = [{"id": number % 90, "try": number // 90, "q": "q" * (number % 90 + 1)} for number in range(180)]
    for row in rows:
        row |= {"team": f"t{row['id'] % 3}", "old": "a", "new": "b", "s0": rng.random(), "c0": rng.random()}
        row["s1"] = None if row["id"] == 7 else rng.random() / (5 if row["team"] == "t1" else 1)
        row["c1"] = None if row["id"] == 8 else rng.random() * (5 if row["team"] == "t0" else 1)
    write_jsonl("d.jsonl", rows)
    flags = "--input q --field team --repeat-by try --output old new --score-from s0 s1 --cost c0 c1"
    evh("eval", "d.jsonl", *flags.split())
    selection = Selection(where=("team!=t2",), by="team", worse=True, scorer=scorer)
    from_lists = open_sheet().sheet(selection)
    assert from_lists.slices.slices[0].marked
    monkeypatch.setattr(columns, "MANY_ITEMS", 0)
    inspector = open_sheet()
    assert_alike(inspector.sheet(selection), from_lists)
    assert isinstance(inspector.run_table.columns[0].costs.by_item, ArraySeries)
