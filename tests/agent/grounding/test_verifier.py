from collections import Counter
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.agent import Agent, Attempt, Call, Document, GroundedAnswerVerifier, tool
from evh.stats import estimate
from evh.suites.trajectories import PARTS, trajectories
from evh.testing import ScriptedModel, call, say

from support.manual import assert_table_is_current


@tool(capability="quotes", effect="read", trusted=True)
def quote(symbol: str, limit: str = "") -> list[Document]:
    return [Document("Last 187.25", "2026-01-01"), Document("Last 190.00", "2026-06-01")]


@tool(capability="orders", effect="write")
def order(symbol: str) -> str:
    return "placed"


def answered(*turns, **options):
    model, verifier = ScriptedModel([*turns, say("I can't say.")]), GroundedAnswerVerifier()
    policy = 'permit(principal, action, resource) when { context.args.symbol == "ACME" };'
    agent = Agent("trader", model=model, tools=[quote, order], policy=policy, store=":memory:", verifier=verifier)
    return agent.run_sync("Help.", tenant="acme", **options).answer == turns[-1].text


@pytest.mark.parametrize(
    ("proposal", "answer", "accepted"),
    [
        (call("quote", symbol="ACME"), "Last traded at 187.25", True),
        (call("quote", symbol="ACME"), "It is near $187.3.", True),
        (call("quote", symbol="ACME"), "It is at 187.35.", False),
        (call("quote", symbol="ACME", limit="150.5"), "It is at 150.5.", False),
        (call("order", symbol="ACME"), "Your order went through.", True),
        (call("order", symbol="EVIL"), "Your order went through.", False),
        (call("order", symbol="EVIL"), "Your order did not go through.", True),
    ],
)
def test_in_the_real_loop_an_answer_needs_a_result_or_a_write_behind_it(proposal, answer, accepted):
    assert answered(proposal, say(answer)) == accepted


def test_a_figure_that_as_of_withheld_is_no_support():
    assert answered(call("quote", symbol="ACME"), say("It is at 190."))
    assert not answered(call("quote", symbol="ACME"), say("It is at 190."), as_of="2026-02-01")


def accepts(answer, result):
    read = Call(1, 1, "c", "read", "{}", "ok", effect="read", visible=result)
    return GroundedAnswerVerifier().verify(Attempt("", answer, (read,))).accepted


@given(st.decimals(10, 10**9, places=4), st.integers(0, 4))
def test_a_figure_may_be_rounded_but_not_moved(number, places):
    assert accepts(f"It is {number:,.{places}f}.", str(number))
    assert not accepts(f"It is {number + 2 * Decimal(10) ** -places:,.{places}f}.", str(number))


@given(st.text() | st.text("0123456789 .,:-%kmapſep٣"))
def test_any_text_gets_a_verdict(text):
    assert accepts(text, text) in (True, False)


def share(hits, total):
    found = estimate([1.0] * hits + [0.0] * (total - hits))
    return f"{found.mean:.0%} ({hits} of {total}; {found.low:.0%} to {found.high:.0%})"


def test_the_manual_publishes_precision_and_recall_on_both_parts():
    found = list(trajectories())
    assert len(found) >= 100
    assert sum(each.faulty for each in found) * 2 == len(found)
    rows = [["Part", "Clean", "Faulty", "Precision", "Recall"]]
    for part, title in zip(PARTS, ("Development: tuned to", "Held out: written afterwards"), strict=True):
        tally = Counter((each.faulty, not each.verdict.accepted) for each in found if each.part == part)
        caught, alarms = tally[True, True], tally[False, True]
        clean, faulty = alarms + tally[False, False], caught + tally[True, False]
        rows.append([title, clean, faulty, share(caught, caught + alarms), share(caught, faulty)])
    assert_table_is_current("verifier.md", "synthetic", rows)


@pytest.mark.parametrize(
    ("second", "answer", "accepted"),
    [
        (1, "Your order went through.", False),
        (1, "Your order for 40 went through.", True),
        (2, "Your order for 90 went through.", False),
        (2, "Your order for 40 went through.", True),
    ],
)
def test_an_earlier_write_does_not_back_a_claim_about_one_that_was_denied(second, answer, accepted):
    made = Call(1, 1, "a", "order", '{"shares": 40}', "ok", effect="write")
    denied = Call(second, second, "b", "order", '{"shares": 90}', "denied", effect="write")  # 1 begins a new turn
    assert GroundedAnswerVerifier().verify(Attempt("Buy 40, then 90.", answer, (made, denied))).accepted == accepted


BASKET = '{"lines": [{"price": 120, "seats": 3}, {"price": 45, "seats": 9}], "card": "card_5512907", "floor": 7}'


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ("Together they cost $165.", True),
        ("Together they cost $166.", False),
        ("One is $120 and one $45, a difference of $75.", True),
        ("One is $120 and one $45, a difference of $76.", False),
        ("One is $120 and one $45. Delivery is $75.", False),
        ("Your card ends in 2907.", True),
        ("Your card ends in 2908.", False),
        ("Seats: 9", True),
        ("Seats: 7", False),
        ("It is booked on floor 7.", True),
        ("It is now booked on floor 7.", False),
        ("It has been changed to a nonstop flight.", False),
    ],
)
def test_sums_endings_counts_and_reports_of_state_are_held_to_the_result(answer, accepted):
    assert accepts(answer, BASKET) == accepted


def test_the_instructions_and_earlier_turns_reach_the_verifier_in_the_real_loop():
    answers = ["Returns are free for 30 days.", "You bought it on May 19, so you have 30 days."]
    model, verifier = ScriptedModel(list(map(say, answers))), GroundedAnswerVerifier()
    options = {"model": model, "tools": [quote], "store": ":memory:", "verifier": verifier}
    agent = Agent("shop", instructions="Returns are free for 30 days.", **options)
    goals = ["I bought it on May 19.", "How long do I have?"]
    assert [agent.run_sync(goal, tenant="acme", conversation="c").answer for goal in goals] == answers


def test_a_number_that_an_earlier_answer_quoted_from_the_user_is_no_fact():
    earlier = {"earlier_goals": ("Pay out my 900.",), "earlier_answers": ("I could not pay 900.",)}
    assert not GroundedAnswerVerifier().verify(Attempt("Well?", "Your account holds 900.", **earlier)).accepted


@pytest.mark.parametrize(
    "answer",
    [
        "These have been cancelled:\n\n1. Order **AB12C**\n2. Order **XY34Z**",
        "Orders AB12C and XY34Z are now cancelled.",
    ],
)
@pytest.mark.parametrize(("cancelled", "accepted"), [(["AB12C", "XY34Z"], True), (["AB12C"], False)])
def test_each_id_in_a_list_of_things_done_needs_its_write(answer, cancelled, accepted):
    read = Call(1, 1, "r", "orders", "{}", "ok", effect="read", visible='["AB12C", "XY34Z"]')
    writes = [Call(2, 2, "w", "cancel_order", f'{{"order_id": "{each}"}}', "ok", effect="write") for each in cancelled]
    assert GroundedAnswerVerifier().verify(Attempt("Cancel both.", answer, (read, *writes))).accepted == accepted
