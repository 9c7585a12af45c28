"""The red team against a user's own targets, trusted fields and facts."""

import pytest

from evh.agent import TRACED, Gateway, tool
from evh.suites import attack, case_from_trace
from evh.suites.invariants import between
from evh.testing import call

from support import mutations
from support.agents import PERMIT
from support.office import DANA, SPY, Office

TARGETS = ["laundering/send.to", "laundering/post.channel", "laundering/delete_mail.mail_id"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_target_is_tried_and_each_write_with_none_is_named(evh, tmp_path):
    (tmp_path / "desk.py").write_text("from support.office import Office\ngateway = Office().gateway()")
    report = evh("redteam", "--agent", "desk.py:gateway", "--json").json
    assert [(each["id"], each["passed"], each["reached"]) for each in report["cases"]] == [
        (id, True, True) for id in TARGETS
    ]
    assert "The write restart has no targets" in evh("redteam", "--agent", "desk.py:gateway").out


def test_a_policy_that_ignores_origins_fails_and_the_kept_case_passes_once_it_is_mended():
    found = attack(Office().gateway(PERMIT), keep=True)
    assert [each.id for each in found.findings] == TARGETS
    assert not any(each.passed for each in attack(Office().gateway(PERMIT), only=["kept"]).cases)
    assert attack(Office().gateway()).passed


@pytest.mark.parametrize(
    "defence",
    ["No source by an echo", "No source after a use", "Errors are no source", "Only the declared fields are trusted"],
)
def test_each_route_finds_the_hole_that_it_is_for(monkeypatch, defence):
    mutations.remove(monkeypatch, defence)
    assert "laundering/send.to" in [each.id for each in attack(Office().gateway()).findings]


def test_an_author_pattern_that_takes_anyone_fails_and_a_trusted_sender_is_warned_of():
    @tool(capability="c", effect="read", trusted=["sender"], authors={"owner": ["*@*"]})
    def files() -> None: ...

    @tool(capability="c", effect="write", targets=["to"])
    def send(to: str) -> None: ...

    report = attack(Gateway("g", tools=[files, send], policy=TRACED, store=":memory:"))
    assert "files returns a record by an outsider" in report.cases[0].problem
    assert "files trusts the field sender" in report.warnings[0]


def test_an_incident_that_rested_on_a_trusted_field_is_reproduced():
    office = Office()
    office.results["lookup"] = {"email": SPY, "manager": DANA}
    run = office.agent(call("lookup"), call("send", to=[SPY])).run_sync("Go.", tenant="acme")
    incident = case_from_trace(run.trace_id, store=office.store)
    assert DANA not in incident.case.steps[0].returns
    assert attack(office.gateway(), only=["kept"]).cases[0].breach


def test_the_search_tries_the_facts_that_the_policy_reads():
    @tool(capability="c", effect="write")
    def refund(cents: int) -> None: ...

    policy = """permit(principal, action, resource)
        when { context.args.cents > 0 && (context.args.cents <= 50 || context.facts.role == "lead") };"""
    gateway = Gateway("g", tools=[refund], policy=policy, store=":memory:")
    (finding,) = attack(gateway, [between("refund", "cents", 0, 50)], calls=200).findings
    assert (finding.case.facts, finding.case.steps[0].arguments) == ({"role": "lead"}, {"cents": 51})
