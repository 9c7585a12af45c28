"""What a sheet does in a test and in a notebook."""

import json
import pickle
import random
from pathlib import Path

import pytest

from evh import Refused, evaluate

pytestmark = pytest.mark.usefixtures("project")

ROWS = [{"id": f"t{n}", "q": str(n), "a": "yes"} for n in range(100)]


def wrong_on(count):
    return lambda text: "no, never" if int(text) < count else "yes"


def failing_on(count):
    return lambda text: 1 / 0 if int(text) % 100 >= 100 - count else "yes"


def short(output):
    return len(output) < 5, f"{len(output)} letters"


def sheet_of(rows=ROWS, scorers=("match", short), **arms):
    return evaluate(rows, input="q", expected="a", arms=arms, scorers=scorers, progress=False)


class TestNoWorse:
    def test_it_names_each_scorer_that_is_worse_and_the_worst_items(self):
        with pytest.raises(AssertionError) as failure:
            sheet_of(old=wrong_on(0), same=wrong_on(0), new=wrong_on(20)).assert_no_worse()
        on_match, on_short = str(failure.value).split("\n\n")
        assert on_match.startswith("new is worse than old on match: 80.0% against 100.0%, a change of -20.0 (")
        assert on_short.splitlines()[1:5] == [
            "  t0  0",
            "      expected: yes",
            "      old:      yes  [1: 3 letters]",
            "      new:      no, never  [0: 9 letters]",
        ]
        assert on_short.endswith("and 15 more")

    @pytest.mark.parametrize(
        ("new", "margin", "message"),
        [
            (wrong_on(0), 0.01, None),
            (wrong_on(3), None, None),
            (wrong_on(3), 0.03, None),
            (wrong_on(3), 0.02, "with a margin of 2.0 points"),
            (wrong_on(3), {"short": 0.02}, "worse than old on short"),
            (wrong_on(12), 0.13, "is worse"),
            (wrong_on(12), 0.3, None),
            (failing_on(10), None, "no score for 10 items that old has"),
            (failing_on(1), 0.02, None),
        ],
    )
    def test_it_fails_on_a_verdict_on_a_loss_past_the_margin_and_on_failures(self, new, margin, message):
        sheet = sheet_of(old=wrong_on(0), new=new)
        if message is None:
            sheet.assert_no_worse(margin=margin)
        else:
            with pytest.raises(AssertionError, match=message):
                sheet.assert_no_worse(margin=margin)

    def test_lower_may_be_better(self):
        length = {"length": {"function": lambda output: len(output), "lower_is_better": True}}
        sheet_of(scorers=length, old=wrong_on(30), new=wrong_on(0)).assert_no_worse()
        with pytest.raises(AssertionError, match="worse than old on length"):
            sheet_of(scorers=length, old=wrong_on(0), new=wrong_on(30)).assert_no_worse()

    def test_it_is_refused_where_it_could_not_fail(self):
        with pytest.raises(Refused, match="no second arm"):
            sheet_of(new=wrong_on(50)).assert_no_worse()
        with pytest.raises(Refused, match="Nothing is scored"):
            evaluate(ROWS, input="q", arms={"old": str, "new": repr}).assert_no_worse()
        with pytest.raises(Refused, match="any arm would pass"):
            sheet_of(old=wrong_on(0), new=wrong_on(50)).assert_no_worse(margin=2)


class TestAtLeast:
    def test_it_holds_every_arm_to_the_score_unless_one_is_named(self):
        sheet = sheet_of(old=wrong_on(20), new=wrong_on(10))
        sheet.assert_at_least(0.9, arm="new")
        with pytest.raises(AssertionError, match=r"^old scores 80.0% \(.*\) on short, which is below 90.0%.\n  t0"):
            sheet.assert_at_least(0.9, scorer="short")

    def test_failed_calls_cannot_lift_an_arm_over_it(self):
        sheet = sheet_of(new=failing_on(20))
        sheet.assert_at_least(0.8)
        with pytest.raises(AssertionError, match=r"(?s)could take it below 90.0%: 20 failed.*ZeroDivisionError"):
            sheet.assert_at_least(0.9)


class TestBaselineFile:
    FILE = "tests/baseline.json"

    def test_a_loss_fails_once_it_has_shown_in_every_try(self):
        with pytest.raises(Refused, match="update=True"):
            sheet_of(bot=wrong_on(0)).assert_no_worse(baseline=self.FILE)
        sheet_of(bot=wrong_on(0)).assert_no_worse(baseline=self.FILE, update=True)
        assert json.loads(Path(self.FILE).read_text())["runs"]["rows:bot"]["tries"] == 5
        sheet_of(bot=wrong_on(2)).assert_no_worse(baseline=self.FILE)
        worse = sheet_of(bot=wrong_on(3))
        worse.assert_no_worse(0.05, baseline=self.FILE)
        with pytest.raises(AssertionError, match=r"(?s)on match. From 1 to 0.97: 3 worse.*each of 6 tries.*no, never"):
            worse.assert_no_worse(baseline=self.FILE)

    def test_one_bad_try_is_noise(self):
        sheet_of(bot=wrong_on(0)).assert_no_worse(baseline=self.FILE, update=True)
        calls = []

        def unlucky_at_first(text):
            calls.append(text)
            return "no" if len(calls) <= 30 else "yes"

        sheet_of(bot=unlucky_at_first).assert_no_worse(baseline=self.FILE)
        assert len(calls) == 200

    def test_other_items_scorers_or_arms_fail_until_they_are_accepted(self):
        def other_short(output):
            return True

        rows = ROWS[:10]
        sheet_of(rows, bot=wrong_on(1)).assert_no_worse(baseline=self.FILE, update=True)
        sheet_of(random.Random(0).sample(ROWS[:20], 20), bot=wrong_on(1)).assert_no_worse(baseline=self.FILE)
        changed = {
            "right answers have changed": sheet_of([row | {"a": "no"} for row in rows], bot=wrong_on(1)),
            "short is gone": sheet_of(rows, ["match"], bot=wrong_on(1)),
            "short has changed": sheet_of(rows, {"match": "match", "short": other_short}, bot=wrong_on(1)),
            "has no arm other": sheet_of(rows, other=wrong_on(1)),
        }
        for message, sheet in changed.items():
            with pytest.raises(AssertionError, match=message):
                sheet.assert_no_worse(baseline=self.FILE)

    def test_an_edited_lambda_is_another_scorer(self):
        strict, lax = {"short": lambda output: len(output) < 5}, {"short": lambda output: len(output) < 50}
        sheet_of(ROWS[:10], strict, bot=wrong_on(1)).assert_no_worse(baseline=self.FILE, update=True)
        sheet_of(ROWS[:10], strict, bot=wrong_on(1)).assert_no_worse(baseline=self.FILE)
        with pytest.raises(AssertionError, match="short has changed"):
            sheet_of(ROWS[:10], lax, bot=wrong_on(9)).assert_no_worse(baseline=self.FILE)

    @pytest.mark.parametrize("arm", [failing_on(20), wrong_on(100)])
    def test_scores_that_would_guard_nothing_are_not_accepted(self, arm):
        with pytest.raises(Refused, match="guard nothing"):
            sheet_of(bot=arm).assert_no_worse(baseline=self.FILE, update=True)

    def test_the_file_of_evh_check_is_read_and_never_written(self, evh):
        def recorded(wrong):
            rows = [row | {"bot": wrong_on(wrong)(row["q"])} for row in ROWS]
            return evaluate(rows, input="q", expected="a", output="bot", project="." if not wrong else None)

        recorded(0)
        evh("check", "--update", "--suite", "none", "--run", "rows:bot")
        recorded(1).assert_no_worse(baseline="evh-baseline.json")
        with pytest.raises(AssertionError, match=r"From 1 to 0\.9"):
            recorded(10).assert_no_worse(baseline="evh-baseline.json")
        with pytest.raises(Refused, match="belongs to `evh check`"):
            recorded(10).assert_no_worse(baseline="evh-baseline.json", update=True)


def test_a_least_score_that_no_arm_could_reach_is_refused():
    with pytest.raises(Refused, match=r"90% right is 0\.9"):
        sheet_of(ROWS[:5], bot=wrong_on(0)).assert_at_least(90)


def test_the_html_has_a_plot_for_each_arm_and_scorer_and_keeps_errors_as_text():
    def hostile(output):
        if output != "yes":
            raise ValueError("<script>alert(1)</script>\x1b[2J")
        return True

    sheet = sheet_of(scorers=["match", hostile], old=wrong_on(30), new=wrong_on(0))
    html = sheet._repr_html_()
    assert (html.count("<svg"), html.count("▲ better")) == (4, 1)
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert "\x1b" not in html + repr(sheet)


def test_a_pickled_sheet_keeps_its_figures_and_says_what_it_lost():
    sheet = sheet_of(new=wrong_on(1))
    copy = pickle.loads(pickle.dumps(sheet))
    assert repr(copy) == repr(sheet)
    with pytest.raises(Refused, match="only its figures"):
        copy.to_pandas()


@pytest.mark.parametrize("scorers", ["match", {"size": lambda output: 10 * len(output)}], ids=["share", "no range"])
def test_a_collapse_on_a_handful_of_items_fails_without_a_margin(scorers):
    rows = [{"q": str(number), "a": "right"} for number in range(5)]
    arms = {"old": lambda _: "right", "new": lambda _: "no"}
    with pytest.raises(AssertionError, match="new may be far worse than old"):
        evaluate(rows, input="q", expected="a", arms=arms, scorers=scorers).assert_no_worse()
    evaluate(rows, input="q", expected="a", arms=arms, scorers=scorers, baseline="new").assert_no_worse()
