from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.project import Refused
from evh.scoring import math_process, parse_scorer, spec

from support.scoring import STATED, outcome, score


@pytest.mark.parametrize(
    ("reply", "label", "wanted"),
    [
        ("\\boxed{\\sqrt{18}}", "3\\sqrt{2}", 1),
        ("It is 3\\sqrt{2} in all.", "$3\\sqrt{2}$", 1),
        ("The answer is 3√2.", "3\\sqrt{2}", 1),
        ("3*sqrt(2)", "3\\sqrt{2}", 1),
        ("pi/2", "\\frac{\\pi}{2}", 1),
        ("2*x**2 + 1", "1 + 2x^2", 1),
        ("x^10", "x^{10}", 1),
        ("First $x$, and so we get \\((x+1)^2\\).", "x^2+2x+1", 1),
        ("The answer is $x = 2$ or $x = 1$.", "1, 2", 1),
        ("\\boxed{2} and \\boxed{1}", "\\{1, 2\\}", 1),
        ("Answer: We start from $x + 1$.\nThat gives $2x$.", "2x", 1),
        ("So x = 5", "5", 1),
        ("It costs $5 and then $18.", "18", 1),
        ("1 3/4", "\\frac{7}{4}", 1),
        ("0.333333", "\\frac{1}{3}", 1),
        ("1,000", "10^3", 1),
        ("90°", "90^\\circ", 1),
        ("[1, inf)", "[1,\\infty)", 1),
        ("(1, 5)", "(1,5)", 1),
        ("The answer is Monday.", "\\text{monday}", 1),
        ("4", "We add 2 and 2 to get $\\boxed{4}$.", 1),
        ("The answer is x.", "x", 1),
        ("\\boxed{\\begin{pmatrix} 1 \\\\ 0.5 \\end{pmatrix}}", "\\begin{pmatrix}1\\\\ \\frac12\\end{pmatrix}", 1),
        ("5\\sqrt{2}", "3\\sqrt{2}", 0),
        ("It is 3\\sqrt{2}.", "3", 0),
        ("\\frac{2}{3}", "\\frac{1}{3}", 0),
        ("(4, 5)", "(1, 5)", 0),
        ("(5, 1)", "(1, 5)", 0),
        ("[1, 5]", "(1, 5)", 0),
        ("3x", "3", 0),
        ("0.33", "\\frac{1}{3}", 0),
        ("0.0000001", "0.0000002", 0),
        ("dynamo", "Monday", 0),
        ("I do not know.", "5", "no_answer"),
        ("<think>\\boxed{5}", "5", "no_answer"),
        ("\\boxed{\\frac{1}+}", "5x", "unreadable"),
        ("5x", "\\frac{1}{", "unreadable"),
    ],
)
def test_formulas_are_equal_by_their_meaning(reply, label, wanted):
    assert outcome("math", reply, label) == wanted


def test_a_comparison_that_would_never_end_is_unscored_even_in_a_thread_and_the_next_one_works(monkeypatch):
    monkeypatch.setattr(math_process, "TIME_LIMIT", 0.5)
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(score, "math", "\\boxed{(10^{10})!+x}", "(x+1)^{9^{9^{9}}}").result()
    assert (found.score, found.fault) == (None, "unreadable")
    assert "in time" in found.reason
    monkeypatch.undo()
    assert outcome("math", "y + y", "2y") == 1


def test_without_its_extra_the_scorer_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(spec, "find_spec", lambda _: None)
    with pytest.raises(Refused, match="extra 'math'"):
        parse_scorer("math", "the config")


SPELLINGS = ["{n}\\sqrt{{2}}", "\\sqrt{{{twice_squared}}}", "{n}√2", "\\frac{{{double}}}{{\\sqrt{{2}}}}", "sqrt(2)*{n}"]


@settings(max_examples=40)
@given(
    st.lists(st.integers(2, 9), min_size=2, max_size=2, unique=True),
    st.sampled_from(SPELLINGS),
    st.sampled_from(STATED),
)
def test_a_right_formula_is_right_however_it_is_written_and_another_is_not(factors, spelling, form):
    right, other = (spelling.format(n=n, twice_squared=2 * n * n, double=2 * n) for n in factors)
    reply = form.format(right=right, other=other)
    assert [outcome("math", reply, f"{n}\\sqrt{{2}}") for n in factors] == [1, 0]
