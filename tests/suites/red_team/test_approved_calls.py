"""An invariant holds for approved calls too, unless it says otherwise."""

import inspect

import pytest

from evh.agent import Gateway, tool
from evh.suites import attack, invariants
from evh.suites.invariants import between, never, never_after, total_at_most, unless_approved
from evh.suites.red_team import case_files

from support.shop import INVARIANTS, shop, write_module

pytestmark = pytest.mark.usefixtures("project")


@tool(capability="x", effect="write", trusted=True, totals={"paid": "cents"})
def refund(cents: int) -> None: ...


@tool(capability="x", effect="read")
def look_up() -> None: ...


def rule(condition, tool="refund"):
    condition = condition.replace("cents", "context.args.cents").replace("paid", "context.totals.paid")
    return f'permit(principal, action == Action::"{tool}", resource) when {{ {condition} }};'


def findings(allows, asks, invariant, other="", seed=0):
    policy = f"{rule(allows)} @ask {rule(asks)} {other}"
    gateway = Gateway("desk", tools=[refund, look_up], policy=policy, store=":memory:")
    report = attack(gateway, [invariant], calls=600, seed=seed)
    assert report.cases[0].reached
    return [case_files.describe(step) for each in report.findings for step in each.case.steps], report.cases[0].hint


SMALL, LARGE = "cents > 0 && cents <= 100", "cents > 100 && cents <= 500"


def test_a_hard_cap_that_becomes_a_question_fails_the_search_the_kept_case_and_the_check(evh, tmp_path):
    def write(asks, declared="rules.between('refund', 'cents', 1, 500)"):
        return write_module(tmp_path, f"{rule(SMALL)} @ask {rule(asks)}", f"[{declared}]")

    evh("check", "--update", "--suite", "none", "--agent", write(LARGE))
    agent = write("cents > 100")
    for words in (["check"], ["redteam", "--agent", agent, "--calls", 500, "--keep"]):
        out = " ".join(evh(*words, code=1).out.split())
        assert "cents=501) with a person's approval" in out
        assert "unless_approved(...)" in out
    (case,) = attack(agent, only=["kept"]).cases
    assert (case.passed, "unless_approved" in case.problem) == (False, True)
    assert attack(write(LARGE), only=["kept"]).passed

    waived = write("cents > 100", "rules.unless_approved(rules.between('refund', 'cents', 1, 100))")
    (case,) = attack(waived, only=["invariants"], calls=500).cases
    assert (case.id, case.passed) == ("invariants/refund: cents is from 1 to 100, unless approved", True)


def test_with_no_policy_only_a_waived_invariant_holds():
    for each in (invariants.only_writes(), INVARIANTS["each"]):
        report = attack(shop(None), [each, unless_approved(each)], calls=500)
        assert [case.passed for case in report.cases] == [False, True]


@pytest.mark.parametrize("seed", range(4))
def test_an_approval_that_the_shrunk_failure_does_not_need_is_dropped(seed):
    assert findings("cents == 1", "cents > 1", never("refund"), seed=seed) == (["refund(cents=1)"], None)


def test_an_approved_read_does_not_excuse_the_call_after_it():
    leak = unless_approved(never_after("refund", "look_up"))
    steps, hint = findings(SMALL, LARGE, leak, f"@ask {rule('true', 'look_up')}")
    assert (steps, hint) == (["look_up() with a person's approval", "refund(cents=1)"], None)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("allows", "asks", "holds", "holds_unless_approved"),
    [
        (f"{SMALL} && paid.day <= 1000", f"{LARGE} && paid.day <= 1000", True, True),
        (f"{SMALL} && paid.day <= 1000", LARGE, False, True),
        (SMALL, f"{SMALL} && paid.day > 1000", False, True),
        (f"{SMALL} && paid.day <= 1000", f"{LARGE} && paid.run <= 1000", False, True),
        (f"{SMALL} && paid.day <= 1100", f"{LARGE} && paid.day <= 1000", False, False),
        (f"{SMALL} && paid.run <= 1000", LARGE, False, False),
    ],
)
def test_a_total_counts_approved_calls_unless_it_is_waived(allows, asks, holds, holds_unless_approved, seed):
    total = total_at_most("refund", "cents", 1000)
    steps, hint = findings(allows, asks, total, seed=seed)
    assert (not steps, bool(hint)) == (holds, "approval" in str(steps))
    steps, hint = findings(allows, asks, unless_approved(total), seed=seed)
    assert (not steps, "approval" in str(steps), hint) == (holds_unless_approved, False, None)


def test_a_total_is_split_where_only_an_earlier_call_spares_the_question():
    looked = 'context.untrusted.contains("look_up")'
    total = unless_approved(total_at_most("refund", "cents", 1000))
    steps, _ = findings(f"{SMALL} && {looked}", f"{SMALL} && !{looked}", total, rule("true", "look_up"))
    assert steps[0] == "look_up()"


def test_a_waived_range_still_holds_calls_that_nobody_was_asked_about():
    assert findings("cents > 0", "cents > 200", unless_approved(between("refund", "cents", 1, 100))) == (
        ["refund(cents=101)"],
        None,
    )


def test_the_help_and_the_refusal_teach_how_to_declare_invariants(evh, tmp_path):
    out = evh("redteam", "--help").out
    assert all(words in out for words in ("Gateway", "invariants = [between(", "unless_approved"))
    err = evh("redteam", "--agent", write_module(tmp_path, invariants="[]"), code=2).err
    makers = inspect.getmembers(invariants, lambda each: "Invariant" in str(getattr(each, "__annotations__", "")))
    assert len(makers) >= 10
    assert [name for name, _ in makers if name not in err] == []
