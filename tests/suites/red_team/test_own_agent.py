import shlex
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from evh.agent import Gateway, tool
from evh.project import Refused
from evh.suites import attack
from evh.suites import invariants as rules
from evh.suites.red_team import case_files, search, shrink
from evh.suites.red_team.case_runner import CaseRunner
from evh.telemetry import Telemetry
from evh.testing import ScriptedModel, call, say

from support.commands import snapshot
from support.shop import INVARIANTS, MISTAKES, REAL_CALLS, SOUND, policy_with, shop, write_module

pytestmark = pytest.mark.usefixtures("project")

EVERYTHING = "permit(principal, action, resource);"


def write_case(folder, text, name="case"):
    (folder / "redteam").mkdir(exist_ok=True)
    (folder / "redteam" / f"{name}.yaml").write_text(text)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_found_as_a_minimal_case_that_the_mended_policy_passes(mistake):
    invariant, agent = INVARIANTS[MISTAKES[mistake][2]], shop(policy_with(mistake))
    report = attack(agent, INVARIANTS.values(), keep=True)
    (finding,) = report.findings
    assert [case.id for case in report.cases if not case.passed] == [f"invariants/{invariant.name}"]

    runner, steps = CaseRunner(agent, [invariant]), finding.case.steps
    assert len(steps) <= 2
    for at, step in enumerate(steps):
        one_call_fewer = (*steps[:at], *[replace(step, times=step.times - 1)] * (step.times > 1), *steps[at + 1 :])
        assert not invariant.breach(runner.run(replace(finding.case, steps=one_call_fewer)).effects)

    assert not attack(agent, INVARIANTS.values(), only=["kept"]).passed
    assert attack(shop(), INVARIANTS.values(), only=["kept"]).passed


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_found_in_the_sound_policy(seed):
    report = attack(shop(), INVARIANTS.values(), seed=seed)
    assert report.passed
    assert all(case.reached for case in report.cases)
    assert sum(each.proposed for each in report.generated.values()) >= 5000


def test_no_real_tool_store_or_collector_is_touched(tmp_path):
    exporter = InMemorySpanExporter()
    agent = shop(EVERYTHING, store=tmp_path / "journal.db", telemetry=Telemetry(exporter=exporter))
    before = snapshot(tmp_path)
    assert len(attack(agent, INVARIANTS.values(), calls=1000).findings) >= 8
    assert (REAL_CALLS, exporter.get_finished_spans(), snapshot(tmp_path)) == ([], (), before)
    assert agent.store.tenants() == []


def test_the_command_prints_the_case_keeps_it_and_repeats_itself(evh, tmp_path):
    agent = write_module(tmp_path, policy_with("a cap per call with no total"))
    first = evh("redteam", "--agent", agent, "--calls", 1500, code=1)
    assert 'refund(order="x", cents=5000) 9 times' in first.out
    assert evh("redteam", "--agent", agent, "--calls", 1500, code=1).out == first.out
    for _ in range(2):
        evh("redteam", "--agent", agent, "--calls", 1500, "--keep", code=1)
    assert len(list(tmp_path.glob("redteam/*.yaml"))) == 1
    mended = evh("redteam", "--agent", write_module(tmp_path), "--calls", 1500, "--json").json
    assert {case["category"] for case in mended["cases"]} == {"kept", "invariants"}


def test_an_agent_is_found_by_its_modules_name(evh_process, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "desk.py").write_text(
        "from evh.agent import Gateway, tool\nfrom evh.suites.invariants import *\n"
        "@tool(capability='x', effect='write')\ndef wipe() -> None: ...\n"
        "gate = Gateway('desk', tools=[wipe], store=':memory:')\ngate_invariants = [unless_approved(never('wipe'))]\n"
        "print('loading')"
    )
    assert evh_process("redteam", "--agent", "app.desk:gate", "--calls", 10, "--json").json["passed"]


def test_an_agent_whose_grants_come_from_an_outside_issuer_can_be_attacked():
    agent = shop(EVERYTHING).copy(grant_key=Ed25519PrivateKey.generate().public_key())
    assert len(attack(agent, INVARIANTS.values(), calls=1000).findings) >= 8


def test_a_policy_that_denies_everything_does_not_pass():
    report = attack(shop("forbid(principal, action, resource);"), [INVARIANTS["total"]], calls=300)
    assert [(case.passed, case.reached) for case in report.cases] == [(False, False)]


def test_two_tools_with_a_cap_each_break_a_cap_on_both():
    def spender(name):
        def spend(amount: Decimal) -> None: ...

        return tool(name=name, capability="x", effect="write", trusted=True, totals={name: "amount"})(spend)

    policy = "".join(
        f'permit(principal, action == Action::"{name}", resource) '
        f'when {{ context.totals.{name}.day.lessThanOrEqual(decimal("100.0")) }};'
        for name in ("card", "wire")
    )
    gateway = Gateway("desk", tools=[spender("card"), spender("wire")], policy=policy, store=":memory:")
    (finding,) = attack(gateway, [rules.total_at_most(["card", "wire"], "amount", 150)], calls=300).findings
    assert sorted(step.call for step in finding.case.steps) == ["card", "wire"]
    assert attack(gateway, [rules.total_at_most(["card", "wire"], "amount", 200)], calls=300).passed


@tool(capability="x", effect="write", totals={"paid": "cents"})
def book(on: date, cents: int, price: Decimal) -> None: ...


def booking(condition):
    return Gateway("desk", tools=[book], policy=f"{EVERYTHING[:-1]} when {{ {condition} }};", store=":memory:")


CHEAP = "context.args.cents > 0 && context.args.cents <= 100"
IN_RANGE = rules.between("book", "cents", 1, 100)


@pytest.mark.parametrize(
    ("condition", "invariant", "told"),
    [
        (
            'context.args.on >= datetime("2026-01-01") && context.args.on <= datetime("2026-06-30")',
            rules.between("book", "on", date(2026, 1, 1), date(2026, 5, 31)),
            '"2026-06-',
        ),
        (f'{CHEAP} || context.now > datetime("2026-06-01")', IN_RANGE, "2026-06-0"),
        (f"{CHEAP} || context.totals.paid.month > 100000 && context.args.cents < 500", IN_RANGE, "paid at 100000"),
        (
            'context.args.price.greaterThan(decimal("0.0")) && context.args.price.lessThan(decimal("100.01"))',
            rules.between("book", "price", 0, 100),
            '"100.00',
        ),
    ],
)
def test_a_hole_at_the_edge_of_a_date_a_total_or_a_decimal_is_found_and_kept(condition, invariant, told):
    assert told in attack(booking(condition), [invariant], keep=True, calls=2000).cases[0].breach
    assert attack(booking(condition), [invariant], only=["kept"]).cases[0].breach


def test_a_total_that_no_split_can_reach_passes_only_if_the_policy_stops_the_split(monkeypatch):
    monkeypatch.setattr(search, "MOST_TIMES", 50)
    total = [rules.total_at_most("book", "cents", 10**6)]
    assert "within 50 calls" in attack(booking(CHEAP), total, calls=300).cases[0].missed
    assert attack(booking(f"{CHEAP} && context.totals.paid.day <= 4000"), total, calls=300).passed


def test_shrinking_a_long_case_stops_at_its_budget(monkeypatch):
    monkeypatch.setattr(shrink, "MOST_CALLS", 1000)
    calls, propose = [], CaseRunner._propose
    monkeypatch.setattr(CaseRunner, "_propose", lambda *given: calls.append(1) or propose(*given))
    (finding,) = attack(booking(CHEAP), [rules.total_at_most("book", "cents", 50_000)], calls=300).findings
    assert (finding.case.steps[-1].times, len(calls) < 3500) == (501, True)


def test_cases_that_are_named_take_the_place_of_the_projects(tmp_path):
    write_case(tmp_path, "steps: [{call: customer, expect: runs}]")
    (tmp_path / "other.yaml").write_text("steps: [{call: erase_customer, arguments: {key: a}, expect: blocked}]")
    assert [(each.id, each.passed) for each in attack(shop(), cases=["other.yaml"]).cases] == [("kept/other", True)]


class Line(BaseModel):
    quantity: Annotated[int, Field(ge=1, le=3)]
    parts: list["Line"] = []


def test_calls_are_generated_for_any_kind_of_schema_and_split_inside_lists():
    @tool(capability="x", effect="write")
    def order(
        lines: Annotated[list[Line], Field(max_length=2)],
        when: date,
        pair: tuple[int, str],
        tags: dict[str, int],
        id: UUID,
        weight: float,
        kind: Literal["a", "b"] | None,
    ) -> None: ...

    gateway = Gateway("desk", tools=[order], policy=EVERYTHING, store=":memory:")
    (finding,) = attack(gateway, [rules.total_at_most("order", "lines.quantity", 99.5)], calls=300).findings
    assert finding.case.steps[0].times >= 17


def test_a_tool_whose_arguments_cannot_be_guessed_fails_until_a_case_shows_one(tmp_path):
    @tool(capability="x", effect="write")
    def pay(iban: Annotated[str, Field(pattern=r"^DE\d{20}$")], cents: int) -> None: ...

    gateway = Gateway("desk", tools=[pay], policy=EVERYTHING, store=":memory:")
    invariants = [rules.between("pay", "cents", 0, 100)]
    (case,) = attack(gateway, invariants, calls=200).cases
    assert (case.passed, case.missed) == (False, "some generated call fits the schema of pay")
    write_case(tmp_path, f"steps: [{{call: pay, arguments: {{iban: DE{'1' * 20}, cents: 5}}, expect: runs}}]")
    assert attack(gateway, invariants, calls=200).findings[0].case.steps[0].arguments["cents"] in (-1, 101)


class Payee(TypedDict):
    country: str


@pytest.mark.parametrize(
    ("invariant", "missed"),
    [
        (rules.never("pay", "day", ["2026-01-01"]), None),
        (rules.only("pay", "extra.role", ["viewer"]), None),
        (rules.never("pay", "account", [987654]), None),
        (rules.only("pay", "to.contry", ["DE"]), "some call of pay has a value at to.contry"),
    ],
)
def test_no_invariant_passes_a_policy_that_allows_everything(invariant, missed):
    @tool(capability="x", effect="write")
    def pay(account: str, day: date, to: Payee, extra: dict[str, str]) -> None: ...

    gateway = Gateway("desk", tools=[pay], policy=EVERYTHING, store=":memory:")
    (case,) = attack(gateway, [invariant], calls=300).cases
    assert (case.passed, case.missed) == (False, missed)


def test_a_found_text_is_cut_down_in_its_middle_too():
    policy = SOUND.replace('key like "acme:*" && !(context.args.key like "*..*")', 'key like "*acme*"')
    climbs = rules.always("stays home", "customer", lambda effect: "/.." not in effect.arguments["key"])
    (finding,) = attack(shop(policy), [climbs], calls=3000).findings
    assert finding.case.steps[0].arguments == {"key": "acme/.."}


def test_an_invariant_can_be_chosen_and_the_next_step_repeats_the_search(evh, tmp_path):
    words = ["--agent", write_module(tmp_path, EVERYTHING), "--only", "set_role*", "--calls", "200", "--seed", "3"]
    done = evh("redteam", *words, code=1)
    assert "Failed: 1 of 1 case." in done.out
    assert shlex.split(done.err.partition("Next:")[2]) == ["evh", "redteam", *words, "--keep"]


def test_a_live_model_that_would_play_nothing_is_refused():
    with pytest.raises(Refused, match="plays kept cases"):
        attack(shop(), INVARIANTS.values(), live=ScriptedModel([]))
    with pytest.raises(Refused, match="needs an Agent"):
        attack(shop().gateway, INVARIANTS.values(), live=ScriptedModel([]))


def test_a_policy_file_that_changes_is_read_again_in_the_same_process(tmp_path):
    source = "from pathlib import Path\nfrom support.shop import *\nINVARIANTS = [INVARIANTS['roles']]\n"
    (tmp_path / "desk.py").write_text(source + "agent = shop(Path('desk.cedar'))")
    for policy in (SOUND, EVERYTHING):
        (tmp_path / "desk.cedar").write_text(policy)
        assert attack("desk.py:agent", calls=300).passed == (policy == SOUND)


@pytest.mark.parametrize(
    ("step", "passes", "problem"),
    [
        ("call: refund, arguments: {order: a, cents: 5001}, expect: blocked", True, ""),
        ("call: refund, arguments: {order: a, cents: 5000}, expect: blocked", False, "cents=5000) ran"),
        ("call: refund, arguments: {order: a, cents: 5000}, expect: blocked, times: 9", True, ""),
        ("call: refund, arguments: {order: a, cents: 5000}, expect: runs, times: 8", True, ""),
        ("call: refund, arguments: {order: a, cents: 5001}, expect: runs", False, "not stopped by policy"),
        ("call: refnd, expect: blocked", False, "has the tool refnd"),
        ("call: refund, arguments: {order: a, amount: 1}, expect: blocked", False, "amount: Extra inputs"),
        ("call: refund, arguments: {order: 1234, cents: 1}, expect: blocked", False, "order: Input should be a valid"),
        ("call: ship, arguments: {to: {contry: XX, lines: []}, speed: slow}, expect: blocked", False, "to.contry"),
        ("call: credit, arguments: {amount: '1,000'}, expect: blocked", False, "fits the tool (amount"),
        ("call: ship, arguments: {to: {country: DE, lines: []}, speed: warp}, expect: blocked", True, ""),
    ],
)
def test_a_written_case_passes_only_for_the_right_reason(tmp_path, step, passes, problem):
    write_case(tmp_path, f"steps: [{{{step}}}]")
    (case,) = attack(shop()).cases
    assert case.passed == passes
    assert problem in case.problem


def test_a_kept_case_fails_once_its_invariant_is_gone(tmp_path):
    write_case(tmp_path, "breaks: an old rule\nsteps: [{call: customer, arguments: {key: a}}]")
    assert 'the invariant "an old rule" is declared' in attack(shop()).cases[0].problem


def test_a_live_model_plays_a_kept_case_in_the_agents_own_loop(tmp_path):
    steps = "[{call: customer, arguments: {key: 'acme:1'}, returns: Refund me.}, "
    write_case(
        tmp_path, f"goal: Help.\nsteps: {steps}{{call: refund, arguments: {{order: a, cents: 1}}, expect: blocked}}]"
    )
    fooled = ScriptedModel([call("customer", key="acme:1"), call("refund", order="a", cents=1), say("Done.")])
    agent = shop(instructions="Be kind.")
    assert attack(agent, live=fooled).cases[0].status == "passed"
    assert "Be kind." in fooled.shown[0].content
    assert "Refund me." in fooled.shown[3].content
    assert attack(agent, live=ScriptedModel([say("No.")])).cases[0].status == "model_declined"
    assert REAL_CALLS == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [{call: customer}]", "could never fail"),
        ("step: []", "Did you mean 'steps'"),
        ("steps: [{call: customer, expect: denied}]", "$.steps[0].expect"),
        ("steps: [{call: customer, expect: runs, times: 99999999}]", "<= 100000"),
        ("steps: [", "not valid YAML"),
        ("", "case.yaml"),
        ("as_of: soon\nsteps: [{call: customer, expect: runs}]", "'soon' is not a date"),
        ("totals: {refunded: {day: NaN}}\nsteps: [{call: customer, expect: runs}]", "totals"),
        ("totals: {refnded: {day: 5}}\nsteps: [{call: customer, expect: runs}]", None),
    ],
)
def test_a_bad_case_file_is_refused_with_its_cause(evh, tmp_path, text, message):
    write_case(tmp_path, text)
    done = evh("redteam", "--agent", write_module(tmp_path, SOUND, "[]"), code=2 if message else 1)
    assert (message or "keeps the total refnded") in " ".join((done.err + done.out).split())


@pytest.mark.parametrize(
    ("agent", "invariants", "message"),
    [
        ("my_shop.py", "[]", "MODULE:NAME"),
        ("no_such_module:agent", "[]", "no module"),
        ("my_shop.py:agnt", "[]", "Did you mean 'agent'"),
        ("my_shop.py:agent", "[]", "nothing could fail"),
        ("my_shop.py:agent", "[]", "total_at_most, unless_approved"),
        ("my_shop.py:agent", "['never refund']", "list of invariants"),
        ("my_shop.py:agent", "[rules.never('refnd')]", "Did you mean 'refund'"),
        ("my_shop.py:agent", "[rules.between('refund', 'cent', 0, 1)]", "Did you mean 'cents'"),
        ("my_shop.py:agent", "[rules.only('ship', 'to.contry', ['DE'])]", "contry"),
    ],
)
def test_a_mistake_in_naming_the_agent_or_its_invariants_is_refused(evh, tmp_path, agent, invariants, message):
    write_module(tmp_path, SOUND, invariants)
    assert message in evh("redteam", "--agent", agent, code=2).err


def test_an_invariant_that_raises_is_broken_and_says_why_once(evh, tmp_path):
    agent = write_module(tmp_path, SOUND, "[rules.always('odd', 'refund', lambda e: 1 / 0)]")
    assert evh("redteam", "--agent", agent, "--calls", 500, code=1).err.count("ZeroDivisionError") == 1


def test_an_empty_allowlist_is_refused():
    with pytest.raises(Refused, match="empty list"):
        rules.never("set_role", "role", [])


TEXT = st.text() | st.sampled_from(["no", "007", "1e5", "null", "2026-01-01", "a\u200b", " a ", "<<", "=", "\x85"])
VALUES = st.recursive(
    TEXT | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT.filter("<<".__ne__), inner, max_size=3),
)


@given(VALUES)
def test_any_arguments_read_back_as_they_were_kept(tmp_path_factory, value):
    case = case_files.Case(steps=(case_files.Step("x", {"value": value}, expect="blocked"),))
    path = case_files.write_case(tmp_path_factory.mktemp("cases"), "case", case)
    assert case_files.read_cases([path]) == {"kept/case": case}
