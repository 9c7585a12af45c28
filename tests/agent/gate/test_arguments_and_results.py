"""Arguments and results in the less usual forms that real tools have."""

from datetime import date
from decimal import Decimal
from functools import partial
from uuid import UUID, uuid4

import numpy as np
import pytest
from pydantic import BaseModel, Field, field_validator, model_validator

from evh.agent import Document, approvals, tool
from evh.agent.gate import session as sessions
from evh.agent.gate import tools
from evh.testing import call

from support.agents import DONE, PERMIT, Desk, buy, codes

read, write = (partial(tool, capability="c", effect=effect) for effect in ("read", "write"))
CAUTIOUS = PERMIT + 'forbid(principal, action == Action::"order", resource) when { %s };'


def run(made, *script, desk=None, policy=PERMIT, **options):
    desk = desk or Desk()
    agent = desk.agent(*script, DONE, tools=[made, desk.order], policy=policy)
    return agent.run_sync("Go.", tenant="acme", **options)


class Payment(BaseModel):
    day: date
    amount: Decimal
    count: int = 1


class Before(Payment):
    tidy = model_validator(mode="before")(lambda cls, given: given)


class Wrapped(Payment):
    tidy = field_validator("day", "amount", mode="wrap")(lambda cls, given, handler: handler(given))


@pytest.mark.parametrize("model", [Payment, Before, Wrapped])
def test_a_validator_that_runs_first_leaves_valid_calls_valid_and_wrong_types_wrong(model):
    def pay(payment: model) -> str:
        return repr(payment.amount)

    good = model(day="2026-01-01", amount="1.5")
    bad = [good.model_dump() | each for each in ({"count": "2"}, {"count": True}, {"day": "soon"}, {"other": 1})]
    done = run(write()(pay), *(call("pay", payment=each) for each in (good, *bad)))
    assert (codes(done), done.calls[0].result) == (["ok", *["invalid_arguments"] * 4], "Decimal('1.5')")


def test_what_a_partial_has_bound_is_not_the_models_to_choose():
    def query(sql: str, database: str) -> str:
        return database

    made = read(name="query")(partial(query, database="replica"))
    done = run(made, call("query", sql="x", database="primary"), call("query", sql="x"))
    assert (codes(done), done.calls[1].result) == (["invalid_arguments", "ok"], "replica")


def test_nobody_is_asked_to_approve_arguments_that_would_have_changed():
    class Ticket(BaseModel):
        id: UUID = Field(default_factory=uuid4)

    def file(ticket: Ticket) -> None: ...

    desk = Desk()
    done = run(write()(file), call("file", ticket={}), call("file", ticket=Ticket()), desk=desk, policy=None)
    assert (codes(done), len(approvals(clock=desk.clock, **desk.place))) == (["approval_mismatch", "waiting"], 1)
    assert "changes each time" in done.calls[0].shown


def test_a_total_that_is_a_decimal_without_saying_so_names_the_remedy():
    def pay(price: Decimal) -> None: ...

    done = run(write(totals={"paid": lambda given: given["price"]})(pay), call("pay", price="1.5"))
    assert "return hint Decimal" in done.calls[0].message


LATER = Document("LATER", "2030-01-01")


@pytest.mark.parametrize("result", [{"hits": [LATER]}, [[LATER]], [Document("x"), {"more": LATER}]])
def test_documents_anywhere_in_a_result_meet_as_of_and_the_fence(result):
    def search() -> object:
        return result

    made, policy = read(trusted=True, timeless=True)(search), CAUTIOUS % "!context.untrusted.isEmpty()"
    assert "LATER" not in run(made, call("search"), as_of="2026-01-01").calls[0].shown
    done = run(made, call("search"), buy(), policy=policy)
    assert (done.calls[0].shown.startswith("<untrusted-"), "LATER" in done.calls[0].shown) == (True, True)
    assert codes(done) == ["ok", "policy"]


@pytest.mark.parametrize("kind", ["document", "note"])
def test_a_document_that_names_its_source_is_still_of_its_kind(kind):
    desk, given = Desk(), {f"{kind}s": [Document("text", source="a.pdf")]}
    assert codes(run(desk.news, buy(), policy=CAUTIOUS % f'context.untrusted.contains("{kind}")', **given)) == [
        "policy"
    ]


def test_an_array_is_not_cut_short():
    assert tools.as_result(np.arange(2000)) == tools.as_result(list(range(2000)))


def test_a_result_past_the_limit_is_an_error_for_a_read(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_RECORD_BYTES", 3)
    done = Desk().run(call("news", topic="x"), buy())
    assert [(each.status, each.code) for each in done.calls] == [(each, "result_too_large") for each in ("error", "ok")]
