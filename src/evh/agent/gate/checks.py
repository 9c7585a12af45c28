"""The checks that a call must pass, in order. All of them run inside the transaction that records the decision."""

from typing import Any, NamedTuple

from evh.agent.gate import approvals, grants, shadow, totals
from evh.agent.gate.denial import Denied
from evh.agent.gate.origins import explanations
from evh.agent.gate.origins.arguments import effect_of
from evh.agent.gate.origins.tracer import Tracer
from evh.agent.gate.policy.context import Facts
from evh.agent.gate.settings import GateSettings
from evh.agent.gate.tools import Tool
from evh.agent.journal.approval import Approval
from evh.agent.journal.calls_and_runs import Call
from evh.agent.journal.chain import Journal
from evh.agent.journal.events import Decided, Origin
from evh.agent.journal.state import State
from evh.agent.stores import Store


class _Judged(NamedTuple):
    decision: Decided
    arguments: dict[str, Any] | None  # as the tool takes them
    asked: Approval | None  # the approval that this call has asked for before


def admit(gateway: GateSettings, journal: Journal, tracer: Tracer, call: Call) -> dict[str, Any] | None:
    """Decide on a call, durably. Gives the tool's arguments if it may run."""
    with journal.transaction():
        judged = _judge(gateway, journal, tracer, call)
        _record(gateway, journal, call, judged)
    return judged.arguments if judged.decision.verdict == "allow" else None


def ask_if_needed(gateway: GateSettings, journal: Journal, tracer: Tracer, call: Call) -> bool:
    """Whether a call must wait for a person, who is then asked. Any other verdict is left for `admit` to reach."""
    with journal.transaction():
        judged = _judge(gateway, journal, tracer, call)
        if judged.decision.verdict == "ask":
            _record(gateway, journal, call, judged)
    return judged.decision.verdict == "ask"


def _judge(gateway: GateSettings, journal: Journal, tracer: Tracer, call: Call) -> _Judged:
    tenant_store, arguments, asked = journal.tenant_store, None, None
    decision = Decided(at=journal.now(), call=call.number, approval=call.approval)
    try:
        asked = approvals.find(tenant_store, call)
        arguments = _examine(gateway, journal, tracer, call, decision)
        if _is_only_watched(gateway, journal.state, call):
            shadow.let_through(decision)
        elif asked:
            approvals.check(asked, call, tenant_store.secrets.masked_decision(call.tool, decision))
            decision.origins = _as_shown(decision.origins, asked.origins)
        elif decision.verdict == "ask":
            check_can_ask(tenant_store.store)
            decision.origins = explanations.explain(decision.origins, journal.state)
            approvals.check_approvable(decision.arguments, gateway.tools[call.tool].validate(call.arguments)[1])
        if decision.verdict == "ask" and asked and approvals.is_granted(asked):
            decision.verdict = "allow"
    except Denied as denial:
        decision.verdict, decision.code, decision.message = "deny", denial.code, denial.message
    except Exception as error:
        decision.verdict, decision.code = "deny", "gateway_error"
        decision.message = f"The call could not be checked ({type(error).__name__})."
    if decision.verdict != "allow":
        decision.unenforced = None
    if not asked and decision.verdict != "ask":  # Whoever reads the trace will ask, also of a call that ran.
        decision.origins = explanations.explain(decision.origins, journal.state)
    return _Judged(decision, arguments, asked)


def _record(gateway: GateSettings, journal: Journal, call: Call, judged: _Judged) -> None:
    tenant_store, decision = journal.tenant_store, judged.decision
    if decision.verdict == "ask":
        if judged.asked:  # It is still pending, and there is nothing new to record.
            return
        decision.approval = approvals.request(tenant_store, journal.state, call, decision, gateway.approval_seconds)
    elif judged.asked:
        approvals.close(tenant_store, judged.asked, decision)
    if decision.verdict == "allow":
        totals.reserve(tenant_store, decision)
    journal.record(decision)


def _examine(gateway: GateSettings, journal: Journal, tracer: Tracer, call: Call, decision: Decided) -> dict[str, Any]:
    """Fills in the decision with what each check finds, so that a denial keeps what was known by then."""
    state, tenant_store = journal.state, journal.tenant_store
    tool = find_tool(gateway, call.tool)
    decision.effect, decision.trusted, decision.timeless = tool.effect, tool.info.trusted, tool.info.timeless
    decision.trust = tool.info.trust
    grants.check(state.grant, tenant_store, state.start.agent, tool.capability, decision.at)
    check_read_only(state, tool)
    watched = _is_only_watched(gateway, state, call)
    with shadow.noting_denial(decision, watched):
        check_nothing_unknown(state, tool)
    with shadow.noting_denial(decision, watched):
        arguments, decision.arguments = tool.validate(call.arguments)
    if decision.unenforced and decision.arguments is None:
        return shadow.unchecked_arguments(tool, call.arguments, decision.unenforced)
    with shadow.noting_denial(decision, watched):
        check_not_made_before(state, tool, call, decision)
    with shadow.noting_denial(decision, watched):
        decision.amounts = totals.amounts_of(tool, arguments)
    _gather_facts(gateway, journal, tracer, tool, decision)
    with shadow.noting_denial(decision, watched):
        check_policy(gateway, state, call, decision)
    return arguments


def _is_only_watched(gateway: GateSettings, state: State, call: Call) -> bool:
    """Once a person has been asked, their answer counts in any mode."""
    return call.approval is None and shadow.is_shadow(gateway, state)


def _gather_facts(
    gateway: GateSettings, journal: Journal, tracer: Tracer, tool: Tool[..., Any], decision: Decided
) -> None:
    """Put in the decision all that the policy may read of the run."""
    assert decision.arguments is not None
    state, tenant_store = journal.state, journal.tenant_store
    decision.totals = totals.totals_after(
        tenant_store, gateway.total_names, state.totals, decision.amounts, decision.at
    )
    decision.untrusted = tuple(sorted(state.untrusted))
    decision.effect = effect_of(tool.info, decision.arguments, decision.untrusted)
    if gateway.traces_values:
        tracer.catch_up()  # A little at each step, so that no write has to index the whole run.
    if decision.effect != "read":
        decision.origins = tracer.trace(tool.info, decision.arguments)


def _as_shown(origins: tuple[Origin, ...], shown: tuple[Origin, ...]) -> tuple[Origin, ...]:
    """The origins with the explanations that the approver was given, if they are still the same origins."""
    same = [(each.value, each.source) for each in origins] == [(each.value, each.source) for each in shown]
    return shown if same else origins


def check_can_ask(store: Store) -> None:
    """Only a read that turned out to be a fetch can ask in a store that has no transactions."""
    if not store.atomic:
        raise Denied("policy", "This call needs an approval, which this agent's store cannot keep.")


def find_tool(gateway: GateSettings, name: str) -> Tool[..., Any]:
    """The tool of exactly this name."""
    if name not in gateway.tools:
        raise Denied("unknown_tool", "There is no such tool.")
    return gateway.tools[name]


def check_read_only(state: State, tool: Tool[..., Any]) -> None:
    """Deny a write in a run that may only read."""
    if state.start.read_only and tool.effect == "write":
        raise Denied("read_only", "This run may only read.")


def check_nothing_unknown(state: State, tool: Tool[..., Any]) -> None:
    """Another framework's agent carries on after an unknown outcome, and might repeat the write in other words."""
    if tool.effect == "write" and state.unknown():
        raise Denied("outcome_unknown", "No write can be made until an earlier one's outcome is known.")


def check_not_made_before(state: State, tool: Tool[..., Any], call: Call, decision: Decided) -> None:
    """Another framework resumes from a checkpoint of its own, and so may ask again for a write that was made."""
    for made in state.earlier_writes if call.number > state.reopened_after else ():
        if made.tool == call.tool and tool.comparable(made.validated) == tool.comparable(decision.arguments):
            raise Denied("already_made", f"This write was made before, and is not repeated. It gave: {made.shown}")


def check_policy(gateway: GateSettings, state: State, call: Call, decision: Decided) -> None:
    """Put the call to the policy, and note its verdict in the decision."""
    ruling = gateway.policy.decide(Facts.of(state.tenant, state.start, call.tool, decision))
    decision.verdict = decision.policy = ruling.verdict
    decision.rule, decision.message = ruling.rule, ruling.message
    if ruling.verdict == "deny":
        raise Denied(ruling.code or "policy", ruling.message or "")
