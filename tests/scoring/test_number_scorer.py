from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scoring import STATED, outcome, score

READ = {
    "-8": ["答案是-8", "It drops to –8", "−8", "－８", "It owes -\\$8", "$-8", "-¥8", "-€ 8", "-**8**", "minus 8",
           "负8", "It is negative 8 degrees", "-USD 8", "x=-8", "(-8)", "-٨", "negative eight"],
    "8": ["pages 3-8", "- 8", "Steps:\n- 8 cups", "the total—8 cups", "10 minus 8", "8 m^2", "8 \\text{ cm}^{2}", "8m",
          "8 kg of CO2", "8 kg of\nCO2", "8.", "8.00", "08", "+8", "Eight.", "She has eight cats.", "1,2,8",
          "8^\\circ", "USD8", "the 8th", "8 km/h", "8 m²", '{"answer": 8, "confidence": 0.9}'],
    "1234567": ["1,234,567", "1.234.567", "1 234 567", "1\u202f234\u202f567", "1'234'567", "1’234’567", "12,34,567",
                "1{,}234{,}567", "1\\,234\\,567", "1,\\!234,\\!567", "1_234_567", "123万4567", "١٬٢٣٤٬٥٦٧"],
    "1234.5": ["1,234.50", "1.234,5", "1 234,5", "1234,5", "R$ 1.234,50", "1.2345e3", "1.2345 \\times 10^{3}",
               "1.2345×10³", "about 1234.5 in all"],
    "45000": ["45.000 €", "45k", "45 thousand", "4.5万", "$45K"],
    "0.75": ["3/4", "3 / 4", "¾", "3⁄4", "\\frac{3}{4}", "\\dfrac34", ".75", "0,75", "0,750",
             "so $\\frac{6}{8}$ of it"],
    "-0.75": ["-\\frac{3}{4}", "\\frac{-3}{4}", "\\frac{3}{-4}", "-3/4", "−¾"],
    "1.75": ["1 3/4 cups", "1¾", "1-3/4\"", "1 ¾", "1\\frac{3}{4}", "It takes 1 and 3/4 hours"],
    "2/3": ["\\frac{2}{3}", "⅔", "3分之2"],
    "18": ["Answer:\n1. First add 3\n2. Then we get 18", "To find the answer: 16 - 3 = 13.\nShe makes 18",
           "Answer: She sells 9 eggs.\nShe makes 18.", "Answer: 16 - 7 = 9 eggs.\nShe makes 18.",
           "It is 18 [1][2].", "Answer: 16 eggs are laid. She makes 18.", "Answer: 18 eggs\nThat is 9 times 2",
           "Answer: 18 dollars every 2 days", "The answer is 18, or 1.5 dozen"],
    "2500000": ["2.5 Million", "$2.5m", "2.5M", "2,5 Mio.", "25 lakh", "250万", "two million five hundred thousand",
                "2 million 500 thousand", "The answer is 2 million 500 thousand.", "So it has 2 million 500,000 in all",
                "2 and a half million", "two and a half million", "2,5 Millionen", "2,5 millones", "2,5 млн", "$2.5 M",
                "a 2.5-million budget"],
    "500000": ["half a million", "The answer is half a million. It took 2 steps.", "Half of a million"],
    "750000": ["three quarters of a million"],
    "1200": ["a thousand two hundred", "twelve hundred", "1 thousand 200"],
    "1.5": ["1 and a half hours", "one and a half", "1.50 (rounded to 2 decimal places)", "It is 1.5, to 2 s.f."],
    "-5": ["\\boxed{- 5}", "So x = - 5", "The answer is $- 5$.", "\\boxed{- \\frac{10}{2}}", "\\(- 5\\)"],
    "50%": ["50%", "50 %", "50\\%", "50 percent", "50 per cent"],
    "7": ["The answer is 7, found in 3 steps", "The answer is 3 + 4 = 7.", "The answer is not 5. It is 7.",
          "So:\nAnswer: after 3 days she has 7 left.\nCheck it 2 ways.", "\\boxed{x = 7}",
          "\\boxed{7 \\text{ cats}} in 2 rooms",
          "The answer is 7. The answer is based on 2 facts.", "#### Step 1\nAdd 3 and 4.\n#### 2. Result\nWe get 7",
          "#### 7\n\nQuestion: what is 2 + 2?", "If the answer is 5, it fails. So 7",
          "The answer is seven. It took 2 steps.",
          "Put it in \\boxed{}. I get 7", "The answer is:\n$$\n7\n$$\nin 2 steps",
          "\\boxed{5} No, wait. The answer is 7."],
}  # fmt: skip


@pytest.mark.parametrize(("wanted", "reply"), [(wanted, reply) for wanted in READ for reply in READ[wanted]])
def test_a_number_is_read_as_a_person_reads_it_and_is_shown(wanted, reply):
    found = score("number", reply, wanted)
    assert (found.score, found.answer or reply) == (1, wanted)


@pytest.mark.parametrize(
    ("reply", "label", "wanted"),
    [
        ("\\frac{2}{3}", "\\frac{1}{3}", 0),
        ("答案是-8", "8", 0),
        ("4,5 kg", "5", 0),
        ("2.5 million", "2.5", 0),
        ("1,500", "1.5", 0),
        ("0.5%", "50%", 0),
        ("5k", "5M", 0),
        ("50%", "0.5", 1),
        ("50%", "50", 1),
        ("0.5", "50%", 1),
        ("300K", "300", 1),
        ("1/2", "0,5", 1),
        ("18", "$18.00", 1),
        ("18", "18 apples", 1),
        ("-1200", "($1,200.00)", 1),
        ("-8", "8-", 1),
        ("18", "9 * 2 = 18\n#### 18", 1),
        ("0.30000000000000004", 0.3, 1),
        ("1e-7", 1e-7, 1),
        (str(10**20 + 1), 10**20, 0),
        ("#DIV/0!", "0", "no_answer"),
        ("1/0", "0", "no_answer"),
        ("At 3:30", "30", "no_answer"),
        ("On 2024-01-05", "5", "no_answer"),
        ("Version 1.2.3", "3", "no_answer"),
        ("No one knows.", "1", "no_answer"),
        ("two thirds", "2", "no_answer"),
        ("<think>Perhaps 9", "9", "no_answer"),
        ("The answer is 3 or 4", "4", "no_answer"),
        ("\\boxed{3} or \\boxed{4}", "4", "no_answer"),
        ("\\boxed{(4, 5)}", "5", "no_answer"),
        ("\\boxed{\\text{none}} after 5 tries", "5", "no_answer"),
        ("9" * 5000, "1", "no_answer"),
        ("5\\sqrt{2}", "2", "unreadable"),
        ("The answer is 5\\sqrt{2}", "5", "unreadable"),
        ("\\boxed{2\\pi}", "2", "unreadable"),
        ("It is 2^{10}", "10", "unreadable"),
        ("It is \\frac{\\pi}{2}", "2", "unreadable"),
        ("\\boxed{5x}", "5", "unreadable"),
        ("The answer is x + 5", "5", "unreadable"),
        ("1.234", "1234", "unreadable"),
        ("2 million and 500 thousand", "500000", "unreadable"),
        ("The answer is 2 million and 500 thousand", "2000000", "unreadable"),
        ("Of 3 options, the one that she would like best of all costs half a million.", "3", "unreadable"),
        ("After 3 days she has twelve.", "3", "unreadable"),
        ("1/2 a million", "0.5", "unreadable"),
        ("a third of a million", "1000000", "unreadable"),
        ("3 and a third", "3", "unreadable"),
        ("3 point 5", "5", "unreadable"),
        ("2 mil", "2", "unreadable"),
        ("There are 18 in the two boxes.", "18", 1),
        ("It went from 3 to 18 significantly.", "18", 1),
        ("It is exact to 5 decimal places.", "5", 1),
        ("It is $18 per thousand.", "18", 1),
    ],
    ids=lambda value: str(value)[:24],
)
def test_no_part_of_an_answer_is_taken_for_the_whole(reply, label, wanted):
    assert outcome("number", reply, label) == wanted


@pytest.mark.parametrize(
    "label", ["(1, 5)", "(1,5)", "3\\sqrt{2}", "5x", "2 pi", "x + 5", "seven", "3 or 5", "12:05", "2^5"]
)
def test_a_label_that_is_no_number_is_unscored_and_points_to_math(label):
    found = score("number", "5", label)
    assert (found.score, found.fault) == (None, "unreadable")
    assert f"'{label}'" in found.reason
    assert "scorer math" in found.reason


@pytest.mark.parametrize(("tolerance", "wanted"), [(0.01, 1), (0.001, 0)])
def test_a_tolerance_is_absolute(tolerance, wanted):
    assert outcome({"type": "number", "tolerance": tolerance}, "3.14", 3.1416) == wanted


def test_an_extracted_part_must_be_one_number():
    spec = {"type": "number", "extract": "A: (.*)"}
    assert [outcome(spec, f"A: {said}", 4) for said in ("3 or 4", "$4 each")] == ["no_answer", 1]


def grouped(value, thousands, point):
    whole, cents = divmod(abs(value) * 100, 100)
    return f"{int(whole):,}".replace(",", thousands) + f"{point}{int(cents):02}"


@st.composite
def written(draw, value):
    """A number of hundredths, in one of its ordinary spellings."""
    size = abs(value)
    whole, part = divmod(size, 1)
    locales = [("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("\xa0", ","), ("'", "."), ("{,}", ".")]
    forms = [grouped(size, *locale) for locale in locales]
    forms += [str(size), f"\\frac{{{size.numerator}}}{{{size.denominator}}}", f"{int(size * 100)}%"]
    forms += [f"{whole} {part}"] if whole and 1 < part.denominator < 100 else []
    sign = draw(st.sampled_from("-−–")) if value < 0 else ""
    return sign + draw(st.sampled_from(["", "$", "€", "\\$", "¥"])) + draw(st.sampled_from(forms))


amounts = st.integers(-(10**11), 10**11).map(lambda cents: Fraction(cents, 100)) | st.integers(-999, 10**6).map(
    Fraction
)


@given(st.data(), amounts, amounts, st.sampled_from([*STATED, "Not {other}, so she is left with {right} in all."]))
def test_a_right_number_is_right_however_it_is_written_and_another_is_not(data, right, other, form):
    reply = form.format(right=data.draw(written(right)), other=data.draw(written(other)))
    assert outcome("number", reply, str(right)) == 1
    if other not in (right, right * 100):
        assert outcome("number", reply, str(other)) != 1


PIECES = [*"0159 ,./-:$%^{}()e万½²٣\n", "\\frac", "\\boxed{", "000", " million", "The answer is ", "####", "10^"]


@given(*[st.lists(st.sampled_from(PIECES), max_size=12).map("".join)] * 2)
def test_any_jumble_of_digits_and_signs_is_scored_or_has_a_named_fault(reply, label):
    assert outcome("number", reply, label) in (0, 1, "no_answer", "unreadable")


@pytest.mark.parametrize(
    "reply",
    ["The answer is - 5", "Answer: − 5", "It takes 3 hours 5 minutes.", "The answer is 5 hours and 30 minutes",
     "She is 4 feet 5 inches tall", "So he pays 2 dollars and 5 cents", "5 lb 4 oz"],
)  # fmt: skip
def test_a_number_that_could_be_read_in_two_ways_is_unscored(reply):
    found = score("number", reply, "5")
    assert found.score is None
    assert "not clear" in found.reason


@pytest.mark.parametrize(
    "reply",
    ["Answer:\n- 5", "After 2 hours 30 minutes she has 5 left", "That is 5 minutes",
     "The answer is 5. If she kept one, the answer would be 4.", "If we add them, the answer would be 5 in 3 cases"],
)  # fmt: skip
def test_a_bullet_an_earlier_amount_or_a_supposed_answer_does_not_hide_the_answer(reply):
    assert score("number", reply, "5").score == 1
