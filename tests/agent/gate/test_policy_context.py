"""What rules can read: floats, maps, domains, the goal and facts; and what they must not be fooled by."""

import sqlite3
from collections.abc import Iterable
from decimal import Decimal
from functools import partial
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from evh.agent import FreeText, Gateway, approvals, tool, what_if
from evh.agent.gate.policy.context import Facts
from evh.agent.gate.policy.evaluation import Policy
from evh.agent.journal.events import ToolInfo
from evh.project import Refused


@tool(capability="c", effect="write")
def act(
    share: float = 0,
    cents: int = 0,
    labels: dict[str, str] = {},  # noqa: B006
    extra: dict[str, Any] | None = None,
    to: list[str] = [],  # noqa: B006
    path: str = "",
    body: FreeText = "",
    pair: tuple[int, str] = (0, ""),
) -> None: ...


def gateway_of(condition):
    policy = f"permit(principal, action, resource) when {{ {condition} }};"
    return Gateway("g", tools=[act], policy=policy, store=":memory:")


def outcomes(condition, *calls, **options):
    with gateway_of(condition).open(**{"tenant": "acme", **options}) as session:
        return [session.call_sync("act", each).code or "ok" for each in calls]


@given(st.integers(-2000, 2000), st.sampled_from([0, 1e-12, -1e-12, 4e-5, -4e-5, 6e-5, -6e-5, 0.5]))
def test_a_float_compares_with_a_limit_of_three_places_as_it_does_in_python(thousandths, offset):
    limit = Decimal(thousandths) / 1000
    share = float(limit) + offset
    (outcome,) = outcomes(f'context.args.share.lessThanOrEqual(decimal("{limit:.3f}"))', {"share": share})
    assert (outcome == "ok") == (Decimal(repr(share)) <= limit)


def test_a_float_is_not_rounded_for_a_limit_of_four_places():
    condition = 'context.args.share.lessThanOrEqual(decimal("0.1234"))'
    assert outcomes(condition, {"share": 0.1234}, {"share": 0.12341}) == ["ok", "invalid_arguments"]


def test_a_rule_reads_the_keys_of_a_map_that_it_names():
    calls = [{"labels": each} for each in ({"env": "test", "é": " "}, {"env": "prod"}, {})]
    assert outcomes('context.args.labels["env"] == "test"', *calls) == ["ok", "policy", "policy_error"]
    assert outcomes('if context.args.labels has env then context.args.labels.env == "test" else true', *calls) == [
        "ok",
        "policy",
        "ok",
    ]


def test_an_untyped_value_must_be_of_the_type_that_the_rule_reads_it_as():
    calls = [{"extra": {"size": {"n": each}}} for each in (4, 5, "5", True, {"__extn": {}})]
    assert outcomes("context.args has extra && context.args.extra.size.n != 5", *calls) == [
        "ok",
        "policy",
        *["invalid_arguments"] * 3,
    ]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("context.args.share <= 1", "lessThanOrEqual"),
        ("context.args.labels == {}", "a key that it names"),
        ("context.args has pair", "tuple"),
        ("context.origins has unsourced", "none of its tools has"),
        ("context.domains.cents.isEmpty()", "none of its tools has"),
    ],
)
def test_a_rule_that_could_not_hold_is_refused(condition, words):
    with pytest.raises(Refused) as refusal:
        gateway_of(condition)
    assert words in f"{refusal.value.message} {refusal.value.hint}"


def test_a_rule_can_say_that_every_recipient_is_in_a_domain():
    lists = (
        ["A@Corp.example", "Bo <b@corp.example>"],
        ["a@corp.example, x@evil.example"],
        ["a@corp.example.org"],
        ["a b"],
    )
    assert outcomes('["corp.example"].containsAll(context.domains.to)', *({"to": each} for each in lists)) == [
        "ok",
        "policy",
        "policy",
        "invalid_identifier",
    ]


def test_rules_read_the_goal_and_the_applications_facts():
    condition = """context.goal like "*refund*" && context.facts.role == "gérant" && context.facts.teams.contains("ops")
        && context.args.cents <= context.facts.limits.cents && context.facts.verified"""
    facts = {"role": "gérant", "teams": {"ops"}, "limits": {"cents": 50}, "verified": True}
    assert outcomes(condition, {"cents": 50}, {"cents": 51}, goal="A refund.", facts=facts) == ["ok", "policy"]
    assert outcomes(condition, {}, goal="Hello.", facts=facts) == ["policy"]
    assert outcomes(condition, {}, goal="A refund.", facts=facts | {"role": "guest"}) == ["policy"]


def test_a_missing_fact_denies_and_is_named():
    with gateway_of('context.facts.role != "guest"').open(tenant="acme") as session:
        assert session.call_sync("act").shown.endswith("The run was not given the fact role.")
    with pytest.raises(Refused, match="facts"):
        outcomes("true", facts={"role": object()})


def test_what_if_sees_the_facts_that_the_run_had():
    gateway = gateway_of("true")
    for role in ("admin", "guest"):
        with gateway.open(tenant="acme", facts={"role": role}) as session:
            session.call_sync("act")
    stricter = 'permit(principal, action, resource) when { context.facts.role == "admin" };'
    assert [each.trace_ids for each in what_if(stricter, store=gateway.store).changes] == [[session.trace_id]]


@pytest.mark.parametrize("argument", ["path", "body"])
def test_a_rule_for_a_folder_lets_nothing_step_out_of_it(argument):
    paths = ("/data/a..b", "/data/../etc", "/data/a/..", "/data/..\\etc", "/data/%2E%2e/etc", "/data/%252e%252e%2fetc")
    found = outcomes(f'context.args.{argument} like "/data/*"', *({argument: each} for each in paths))
    assert found == ["ok", *["invalid_identifier"] * 5]


def test_a_search_of_prose_does_not_mind_two_dots():
    assert outcomes('!(context.args.body like "*secret*")', {"body": "Run cd ../src/"}) == ["ok"]


def test_a_parameter_that_no_rule_reads_may_have_any_type_and_the_approver_sees_it_as_written_unless_it_is_a_secret():
    got = []

    @tool(capability="c", effect="write")
    def log_in(password: SecretStr, codes: Iterable[int], database: sqlite3.Connection | None = None) -> None:
        got.append((password.get_secret_value(), list(codes), database))

    arguments = {"password": "swordfish", "codes": [1, 2]}
    for policy in ("permit(principal, action, resource);", None):
        gateway = Gateway("g", tools=[log_in], policy=policy, store=":memory:")
        with gateway.open(tenant="acme") as session:
            session.call_sync("log_in", arguments)
    assert got == [("swordfish", [1, 2], None)]
    assert [each.arguments for each in approvals(store=gateway.store)] == [arguments | {"password": "[secret]"}]


def test_a_tool_is_never_given_a_secrets_mask_in_place_of_its_text():
    got = []

    @tool(capability="c", effect="write")
    def log_in(password: SecretStr, spares: tuple[SecretStr, ...] = ()) -> None:
        got.append(password.get_secret_value())

    gateway = Gateway("g", tools=[log_in], policy="permit(principal, action, resource);", store=":memory:")
    with gateway.open(tenant="acme") as session:
        for arguments in ({"password": SecretStr("ours")}, {"password": "a", "spares": [SecretStr("ours")]}):
            denied = session.call_sync("log_in", arguments)
            assert denied.code == "invalid_arguments"
            assert "ours" not in denied.arguments
        session.guarded()[0](password=SecretStr("the model's"))
    assert got == ["the model's"]


def test_a_key_that_is_bound_to_a_tool_is_kept_from_the_model():
    def search(query: str, key: str) -> None:
        """Search the shop."""

    spec = tool(capability="c", effect="read", name="search")(partial(search, key="ours")).spec
    assert (spec.description, list(spec.parameters["properties"])) == ("Search the shop.", ["query"])


def test_a_policy_needs_only_a_tools_json_schema():
    properties = {"n": {"type": ["integer", "null"]}, "anything": True, "items": {"type": "array"}}
    info = ToolInfo("t", "", {"type": "object", "properties": properties}, "c", "write")
    policy = Policy("permit(principal, action, resource) when { context.args has n && context.args.n < 5 };", [info])
    facts = [Facts("acme", "g", None, "", {}, "t", "write", {"n": n}, {}, (), (), 0) for n in (4, 5, None)]
    assert [policy.decide(each).verdict for each in facts] == ["allow", "deny", "deny"]
