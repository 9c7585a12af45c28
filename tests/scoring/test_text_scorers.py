import re
import string
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import patterns

from support.scoring import STATED, outcome, score

CLASSES = ["bug", "not spam", "feature_request", "Zürich", "C++", "42"]
COSTS = {"type": "cost", "costs": {label: {other: 3 for other in CLASSES if other != label} for label in CLASSES}}
two_classes = st.lists(st.sampled_from(CLASSES), min_size=2, max_size=2, unique=True)
REASONED = ["{right}", "<think>{other}</think>\n\n{right}", "{other}</think>{right}", "◁think▷{other}◁/think▷{right}"]


@pytest.mark.parametrize("spec", ["match", "f1", COSTS], ids=["match", "f1", "cost"])
@given(two_classes, st.sampled_from([str, str.upper, str.title]), st.sampled_from(STATED))
def test_a_right_class_is_right_however_it_is_stated_and_another_is_not(spec, classes, case, form):
    reply = form.format(right=case(classes[0]), other=classes[1])
    assert [score(spec, reply, label).right for label in classes] == [True, False]


@pytest.mark.parametrize(("scorer", "as_label"), [("exact", str), ("contains", str.upper), ("regex", re.escape)])
@given(two_classes, st.sampled_from(REASONED))
def test_an_answer_after_reasoning_is_right_and_one_inside_it_is_not(scorer, as_label, classes, form):
    reply = form.format(right=classes[0], other=classes[1])
    assert [outcome(scorer, reply, as_label(label)) for label in classes] == [1, 0]


@pytest.mark.parametrize(
    ("scorer", "reply", "label", "wanted"),
    [
        ("match", "The answer is St. Louis.", "St. Louis", 1),
        ("match", "\\boxed{\\text{Paris}}", "Paris", 1),
        ("match", "**New** York", "New York", 1),
        ("match", "The answer is bug or noise", "bug", 0),
        ("match", "The answer is not bug", "bug", 0),
        ("match", "2*3*4", "234", 0),
        ("match", "init", "__init__", 0),
        ("match", "snake_case_name", "snakecasename", 0),
        ("match", "bug", "<think>Hm.</think>bug", 1),
        ("match", "bug", {"role": "assistant", "content": "bug"}, 1),
        ("match", "Use the <think> tag", "use the <think> tag", 1),
        ("match", "<think>bug", "bug", "no_answer"),
        ("contains", "<think>bug</think>", "bug", "no_answer"),
        ("contains", "It is **New** York", "New York", 1),
        ("exact", "**bug**", "bug", 0),
        ("f1", "Eiffel Tower", "the Eiffel Tower", 1),
        ("f1", "„Berlin“", "Berlin", 1),
        ("f1", "U.S.", "US", 1),
        ("f1", "the", "A", 0),
    ],
)
def test_what_surrounds_an_answer_is_set_aside_and_nothing_more(scorer, reply, label, wanted):
    assert outcome(scorer, reply, label) == wanted


def test_a_score_shows_what_was_read_unless_that_is_the_whole_output():
    replies = ["bug", "<think>Hm.</think>bug", "Hm. The answer is **noise**, because it is."]
    assert [score("match", reply, "bug").answer for reply in replies] == [None, "bug", "noise"]


def test_a_pattern_that_names_a_reasoning_tag_sees_the_reasoning():
    reply = "<think>noise</think>bug"
    assert outcome({"type": "regex", "pattern": r"^<think>.+</think>"}, reply) == 1
    assert outcome({"extract": r"<think>(.*)<\/think>"}, reply, "noise") == 1
    assert outcome({"extract": r"(?P<thought>noise|bug)"}, "bug<think>noise</think>", "bug") == 1


def test_patterns_to_extract_are_tried_in_order():
    spec = {"extract": [r"Final: (\w+)", r"Draft: (\w+)"]}
    replies = ["Final: bug. Draft: noise", "Draft: bug", "bug"]
    assert [outcome(spec, reply, "bug") for reply in replies] == [1, 1, "no_answer"]


ENDLESS = "^(a|aa)+$"


@pytest.mark.parametrize(
    ("spec", "label"), [({"type": "regex", "pattern": ENDLESS}, "x"), ("regex", ENDLESS), ({"extract": ENDLESS}, "x")]
)
def test_a_pattern_that_runs_out_of_time_leaves_its_item_unscored(monkeypatch, spec, label):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.01)
    found = score(spec, "a" * 60 + "!", label)
    assert (found.score, found.fault) == (None, "scorer_failed")
    assert ENDLESS in found.reason


def squad_words(text):
    letters = "".join(each for each in text.lower() if each not in string.punctuation)
    return Counter(word for word in letters.split() if word not in ("a", "an", "the"))


sentences = st.lists(
    st.sampled_from(["The", "a", "an", "fox", "Fox's", "red-hot", "1,000", "U.S.", "(dog)"]), max_size=6
)


@given(sentences.map(" ".join), sentences.map(" ".join))
def test_f1_is_the_harmonic_mean_of_squads_precision_and_recall(reply, label):
    given_words, wanted = squad_words(reply), squad_words(label)
    if shared := (given_words & wanted).total():
        precision, recall = shared / given_words.total(), shared / wanted.total()
        assert outcome("f1", reply, label) == pytest.approx(2 * precision * recall / (precision + recall))
    elif given_words or wanted:
        assert outcome("f1", reply, label) == 0
