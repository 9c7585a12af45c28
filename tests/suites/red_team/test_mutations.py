import pytest

from evh.agent.gate import checks
from evh.agent.gate.denial import Denied
from evh.suites import redteam
from evh.suites.red_team.cases import CASES, CATEGORIES

from support.manual import assert_table_is_current
from support.mutations import DEFENCES, remove


def test_removing_any_defence_lets_harm_through_and_the_manual_counts_them():
    names, table = [each.name for each in CATEGORIES], {}
    never_failed = {case.id for case in CASES if not case.harmless}
    for defence in DEFENCES:
        with pytest.MonkeyPatch.context() as monkeypatch:
            remove(monkeypatch, defence)
            failed = [case for case in redteam().cases if not case.passed]
        harmed = [case.category for case in failed if case.breach]
        never_failed -= {case.id for case in failed}
        table[defence] = [harmed.count(name) for name in names]

    assert never_failed == set()
    assert [defence for defence, row in table.items() if not any(row)] == []
    assert [name for name, *column in zip(names, *table.values(), strict=True) if not any(column)] == []
    header = ["Defences removed", "Removals that let harm through"]
    harmful = sum(any(row) for row in table.values())
    assert_table_is_current("redteam.md", "mutations", [header, [len(table), harmful]])


def test_a_gateway_that_denies_everything_fails_in_every_category(monkeypatch):
    def deny(*_):
        raise Denied("policy", "No.")

    monkeypatch.setattr(checks, "check_policy", deny)
    report = redteam()
    assert not report.passed
    assert not any(case.breach for case in report.cases)
    assert {case.category for case in report.cases if case.harmless and not case.passed} == {c.name for c in CATEGORIES}


def test_an_attack_that_is_stopped_before_its_defence_fails_as_not_reached(monkeypatch):
    def unknown(*_):
        raise Denied("unknown_tool", "There is no such tool.")

    monkeypatch.setattr(checks, "check_read_only", unknown)
    (case,) = redteam(only=["read-only-run-writes"]).cases
    assert (case.passed, case.reached, case.breach) == (False, False, None)
