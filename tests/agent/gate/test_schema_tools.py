"""Tools that are described only by a JSON Schema."""

import pytest

from evh.agent import Gateway, Tool
from evh.project import Refused

EVERYTHING = "permit(principal, action, resource);"
PAYMENT = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "from": {"type": "string", "pattern": r"^\p{L}+$"},
        "to": {"$ref": "#/properties/from"},
        "amount": {"type": "number", "default": 100},
        "note": {"type": ["string", "null"]},
        "lines": {"type": "array", "items": {"$ref": "#/definitions/line"}},
    },
    "required": ["from", "to"],
    "definitions": {"line": {"properties": {"count": {"type": "integer", "default": 1}}}},
}


def pay(arguments, policy=EVERYTHING, **declared):
    tool = Tool(lambda **given: given, name="bank.pay", schema=PAYMENT, capability="pay", effect="write", **declared)
    with Gateway("desk", tools=[tool], policy=policy, store=":memory:").open(tenant="acme") as session:
        return session.call_sync("bank.pay", {"from": "ann", "to": "bo", **arguments})


def test_the_function_gets_json_values_with_the_defaults():
    call = pay({"lines": [{}]})
    assert call.result == '{"amount":100,"from":"ann","lines":[{"count":1}],"to":"bo"}'


@pytest.mark.parametrize("arguments", [{"to": "b0"}, {"amount": "5"}, {"To": "eve"}, {"lines": [{"Count": 2}]}])
def test_arguments_that_do_not_fit_or_are_not_named_are_denied(arguments):
    call = pay(arguments)
    assert (call.status, call.code) == ("denied", "invalid_arguments")


def test_leaving_an_argument_out_does_not_slip_past_a_rule_on_its_default():
    policy = 'permit(principal, action, resource) when { context.args.amount.lessThan(decimal("50.0")) };'
    assert [pay(each, policy).status for each in ({}, {"amount": 49.5})] == ["denied", "ok"]


def test_a_rule_must_test_for_an_argument_that_may_be_absent():
    with pytest.raises(Refused, match="does not fit the tools"):
        pay({}, "permit(principal, action, resource) when { context.args.lines.isEmpty() };")
    policy = 'permit(principal, action, resource) unless { context.args has note && context.args.note == "x" };'
    assert [pay(each, policy).status for each in ({}, {"note": "x"})] == ["ok", "denied"]


def test_a_json_number_is_added_up_as_it_was_written():
    policy = 'permit(principal, action, resource) when { context.totals.paid.day == decimal("0.1") };'
    assert pay({"amount": 0.1}, policy, totals={"paid": "amount"}).status == "ok"


@pytest.mark.parametrize("reference", ["other.json#/a", "#/definitions/missing"])
def test_a_schema_that_refers_outside_itself_is_refused(reference):
    with pytest.raises(Refused, match="not inside it"):
        Tool(print, schema={"properties": {"a": {"$ref": reference}}}, capability="x", effect="read")
