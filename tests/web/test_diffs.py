import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.web.diffs import diff
from evh.web.turns import comparable_text, shown_turns

from support import message_shapes

TEXTS = st.lists(st.sampled_from(["a", "bc", " ", "\n", "1.5", "東", "é", "👩‍👧", ",", "word " * 40]), max_size=30)


def changed(old, new, **options):
    return [(kind, text) for kind, text in diff(old, new, **options).pieces if kind in ("removed", "added")]


def prose(words, seed=0):
    chance = random.Random(seed)
    return [f"w{chance.randrange(3000)}" for _ in range(words)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TEXTS.map("".join), TEXTS.map("".join), st.sampled_from([0, 3000, 10**9]))
def test_the_pieces_make_up_both_texts_whatever_the_budget(old, new, steps):
    found = diff(old, new, steps)
    assert "".join(text for kind, text in found.pieces if kind != "added") == old
    assert "".join(text for kind, text in found.pieces if kind != "removed") == new
    assert (found.changes == 0) == (old == new)


@pytest.mark.parametrize(
    ("old", "new", "removed", "added"),
    [
        ("It costs 1,250.50 in all.", "It costs 1,250.75 in all.", "1,250.50", "1,250.75"),
        ("the quick brown fox", "the slow red fox", "quick brown", "slow red"),
        ("今天北京的天气很好，适合散步。", "今天上海的天气很好，适合散步。", "北京", "上海"),
        ("明日の会議は午前十時からです。", "明日の会議は午後十時からです。", "前", "後"),
        ("注文ID:A17を返金", "注文ID:B17を返金", "A17", "B17"),
        ("refund(order=A1,cents=500)", "refund(order=A1,cents=900)", "500", "900"),
    ],
)
def test_only_what_changed_is_marked(old, new, removed, added):
    assert changed(old, new) == [("removed", removed), ("added", added)]


def test_one_line_json_is_compared_by_its_values_and_not_by_its_order_or_spacing():
    old = comparable_text('{"city":"Oslo","days":3,"filter":"{\\"cheap\\":true}"}')
    new = comparable_text('{"filter": "{\\"cheap\\": true}", "days": 4, "city": "Oslo"}')
    assert changed(old, new) == [("removed", "3"), ("added", "4")]
    assert '\n  "days": 3,\n' in old


@pytest.mark.parametrize("shape", ["chat_completion", "response", "anthropic_message", "gemini_response"])
def test_a_tools_argument_is_the_only_change_between_two_vendors_replies(shape):
    old = message_shapes.bedrock_response("One moment.", [("refund", {"order": "A1", "cents": 500})])
    new = getattr(message_shapes, shape)("One moment.", [("refund", {"cents": 900, "order": "A1"})])
    assert changed(comparable_text(old), comparable_text(json.dumps(new))) == [("removed", "500"), ("added", "900")]


def test_calls_stored_beside_an_output_are_compared_with_a_label_of_calls():
    label = [{"name": "refund", "arguments": {"cents": 500}}]
    output = comparable_text("", [{"name": "refund", "arguments": {"cents": 900}}])
    assert changed(comparable_text(label), output) == [("removed", "500"), ("added", "900")]


@pytest.mark.parametrize("joint", [" ", "\n", "，"])
def test_far_apart_changes_in_a_long_text_are_found_and_the_rest_is_folded(joint):
    old = prose(60_000)
    new = [*old[:10], "first", *old[11:30_000], *old[30_001:-5], "last", *old[-4:]]
    found = diff(joint.join(old), joint.join(new))
    assert (found.changes, found.is_matched) == (3, True)
    assert sum(len(text) for kind, text in found.pieces if kind != "folded") < 800


def test_long_texts_that_are_too_unlike_are_one_change_and_say_so():
    found = diff(" ".join(["start", *prose(60_000, 1)]), " ".join(["start", *prose(60_000, 2)]))
    assert [kind for kind, _ in found.pieces] == ["same", "removed", "added"]
    assert not found.is_matched


KEYS = st.sampled_from(["role", "content", "name", "arguments", "type", "text", "messages", "tool_calls", "image_url"])
WORDS = st.sampled_from(
    ["user", "assistant", "tool", "image", "text", "", "a\nb", '{"a": 1}', "data:image/png;base64,AA"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(VALUES)
def test_any_value_is_laid_out_as_texts_and_compares_equal_to_itself_stored_as_json(value):
    blocks = [
        block
        for is_output in (False, True)
        for turn in shown_turns(value, is_output=is_output)
        for block in turn.blocks
    ]
    assert all(isinstance(block.text, str) and isinstance(block.title, str) for block in blocks)
    if isinstance(value, dict | list):
        assert comparable_text(value) == comparable_text(json.dumps(value))
