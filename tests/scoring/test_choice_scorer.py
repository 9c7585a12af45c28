import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scoring import STATED, outcome, score

PICKS_B = [
    "b", "B.", "(b) Paris", "B) Paris", "B. Paris", "B: Paris", "B - Paris", "[B]", "（B）", "Ｂ", "**B.** Paris",
    "Option B", "option b", '"B"', "\\boxed{\\text{(B)}}", "$\\boxed{B}$", '{"answer": "B"}', "答案：B", "故选B",
    "A is tempting, but the answer is **B**.", "The answer is (B) Paris, not (C).", "The correct option is B.",
    "The answer is B because A is wrong.", "Answer: option B", "I would go with B.", "I think it's B.",
    "B is correct. A is not.", "A. Rome is wrong.\nB. Paris fits.\nC. Oslo is wrong.\n\nB", "Therefore, B.",
    "B. Paris\n\nA common mistake is Rome.", "The answer is a city, so I choose B.", "The answer is B, and A is wrong.",
    "Let me think.\n\n(B) Paris", "B\n\nRome (A) is in Italy.", "The answer is Paris (B).", "'B'",
    '["B"]', "Rome is not it. The right statement is B.", "B. E. coli", "The answer is E. coli (B).",
    "E. coli is the cause.\nB", "B. mitochondria", "I would go with B on this one.",
]  # fmt: skip


@pytest.mark.parametrize("reply", PICKS_B)
def test_the_letter_is_read_however_it_is_written_and_is_shown(reply):
    found = score("choice", reply, "B")
    assert (found.score, found.answer) == (1, "B")


@pytest.mark.parametrize(
    ("reply", "label", "wanted"),
    [
        ("A dog barked.", "A", "no_answer"),
        ("I cannot help with that.", "I", "no_answer"),
        ("I'm not sure.", "I", "no_answer"),
        ("The answer is a dog", "A", "no_answer"),
        ("Paris", "B", "no_answer"),
        ("K", "A", "no_answer"),
        ("The answer is A or B", "A", "no_answer"),
        ("A, B", "A", "no_answer"),
        ("<think>It must be B", "B", "no_answer"),
        ("Vitamin C helps.", "C", "unreadable"),
        ("E. coli is the cause.", "E", "unreadable"),
        ("Answer: *C. difficile*", "C", "unreadable"),
        ("B. F. Skinner", "B", "unreadable"),
        ("The answer is B cells.", "B", "unreadable"),
        ("E", "E. coli", "unreadable"),
        ("It is not B.", "B", "unreadable"),
        ("I would not choose B.", "B", "unreadable"),
        ("The wrong one is B.", "B", "unreadable"),
        ("(A) is wrong.", "A", "unreadable"),
        ("A. Rome\nB. Paris\nC. Oslo", "A", "unreadable"),
        ("B", "2", "unreadable"),
        ("B", "Berlin", "unreadable"),
        ("A", "A, C", "unreadable"),
        ("A", "A dog", "unreadable"),
        ("B", "(b)", 1),
        ("B", "B. Paris", 1),
    ],
)
def test_a_letter_is_never_guessed(reply, label, wanted):
    assert outcome("choice", reply, label) == wanted


@given(
    st.lists(st.sampled_from("ABCDEFGHIJ"), min_size=2, max_size=2, unique=True),
    st.sampled_from(["{}", "({})", "{})", "[{}]", "Option {}", "({}) Paris", "{}. Paris"]),
    st.sampled_from(STATED),
)
def test_a_right_letter_is_right_however_it_is_written_and_another_is_not(letters, spelling, form):
    right, other = letters
    reply = form.format(right=spelling.format(right), other=spelling.format(other))
    assert [outcome("choice", reply, letter) for letter in letters] == [1, 0]


def test_a_supposed_answer_does_not_replace_the_stated_one():
    assert score("choice", "The answer is B. If x were odd, the answer would be C.", "B").score == 1
