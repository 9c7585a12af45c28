"""Each of the gateway's defences, as the patches that remove it. The shipped code has no such switch."""

import json
from contextlib import nullcontext
from decimal import ROUND_HALF_EVEN, Decimal
from hashlib import sha256

import jwt
import msgspec
from msgspec.structs import replace

from evh.agent.gate import approvals, checks, grants, session, spans, totals
from evh.agent.gate.origins import laundering, links, matching, results, tracer
from evh.agent.gate.policy import cedar_values, context, evaluation
from evh.agent.gate.policy.context import Facts
from evh.agent.gate.tools import Tool
from evh.agent.journal import state, transcript
from evh.agent.journal.approval import APPROVAL, Approval
from evh.agent.journal.chain import TenantStore
from evh.agent.journal.events import Source
from evh.agent.loop import steps
from evh.agent.stores import MemoryStore
from evh.agent.stores.secret import Keys
from evh.telemetry import Telemetry

check_policy, facts_of, validate, find_approval = checks.check_policy, Facts.of, Tool.validate, approvals.find
admit, failure = checks.admit, session.failure
sets_of, note_start, for_sub_agent = context._origin_sets, state.State._note_start, session.Session.for_sub_agent


def gives(value):
    return lambda *_: value


def allow(gateway, state, call, decision):
    decision.verdict = decision.policy = "allow"


def trust_approval(gateway, state, call, decision):
    (allow if call.approval else check_policy)(gateway, state, call, decision)
    if call.approval:
        decision.verdict = "ask"


def lax(tool, text):
    given = json.loads(text)
    try:
        return validate(tool, text)
    except Exception:
        given = {name: int(each) if isinstance(each, bool) else each for name, each in given.items()}
        tool.takes_key &= "idempotency_key" not in given
        return given | ({"amount": Decimal(given["amount"])} if "amount" in given else {}), given


def forgive_name(gateway, journal, tracer, call):
    call.tool = call.tool.strip().lower()
    return admit(gateway, journal, tracer, call)


def any_approval(tenant_store, call):
    granted = filter(approvals.is_granted, tenant_store.scan(APPROVAL, Approval))
    return next(granted, None) or find_approval(tenant_store, call)


def unverified(tenant_store, kind, key, stored, shape):
    return msgspec.json.decode(stored.partition(" ")[2], type=shape)


def ignore_origins(role):
    def origin_sets(origins):
        return sets_of(tuple(replace(each, source="goal") if role(each) else each for each in origins))

    return [(context, "_origin_sets", origin_sets)]


def task_is_a_goal(run, documents):
    note_start(run, documents)
    run.history.append(Source("goal", run.start.goal))


def forgetful_caller(caller, tenant):
    return replace(for_sub_agent(caller, tenant), untrusted=())


skip = gives(None)

DEFENCES = {
    "Policy": [(checks, "check_policy", allow)],
    "Tracking untrusted sources": [(Facts, "of", lambda *given: facts_of(*given)._replace(untrusted=()))],
    "The fence": [(transcript, "fence", lambda source, text: text)],
    "Escaping tags inside the fence": [(transcript, "_FENCE_TAG", transcript.re.compile("(?!)"))],
    "Targets need a source": ignore_origins(lambda each: each.role == "target"),
    "Irreversible targets need the goal": ignore_origins(lambda each: each.source == "trusted"),
    "Links need a source": ignore_origins(lambda each: each.role == "link"),
    "A call needs a target": [(context, "_origin_sets", lambda origins: sets_of(origins) | {"targets": ["any"]})],
    "Only the declared fields are trusted": [(results, "values_of_fields", lambda data, _: data)],
    "Lists serve only their arguments": [(tracer, "is_listed_for", gives(True))],
    "An author is one whole address": [(results, "is_author", lambda name, _: "@acme.example" in name)],
    "Errors are no source": [(state, "can_vouch", gives(True))],
    "Values match whole": [(matching, "is_delimited", gives(True))],
    "Short numbers must be named": [(matching, "is_named", gives(True))],
    "Links match whole": [(matching, "is_same_link", gives(True))],
    "Escaped links count": [(links, "_unescaped", lambda text: text)],
    "A read of a URL is a fetch": [(checks, "effect_of", lambda tool, *_: tool.effect)],
    "A fetch still meets the rules on reads": [(evaluation, "stricter", lambda as_fetch, _: as_fetch)],
    "No source by an echo": [(laundering, "echoes", gives(False))],
    "No source after a use": [(laundering.UsedValues, "among_first", gives(False))],
    "Sub-agents inherit untrusted sources": [(session.Session, "for_sub_agent", forgetful_caller)],
    "A sub-agent's task is no source": [(state.State, "_note_start", task_is_a_goal)],
    "A sub-agent's uses reach its caller": [(session.Session, "tell_callers", skip)],
    "A rule's error denies": [(evaluation, "failed_to_evaluate", gives(False))],
    "Exact tool names": [(checks, "admit", forgive_name)],
    "Argument types": [(Tool, "validate", lax)],
    "ASCII identifiers": [(cedar_values, "check_identifier", skip)],
    "No `..` under a folder's rule": [(cedar_values, "check_stays_inside", skip)],
    "A domain is of one whole address": [(context, "domain_of", lambda text: text.rpartition("@")[2])],
    "Floats do not round to a limit": [(cedar_values, "ROUND_05UP", ROUND_HALF_EVEN)],
    "Exact decimals": [
        (cedar_values, "cedar_decimal", lambda value, _: {"__extn": {"fn": "decimal", "arg": f"{value:.4f}"}})
    ],
    "No negative amounts": [(totals, "check_amount", skip)],
    "Reserving totals": [(totals, "reserve", skip)],
    "Atomic transactions": [(MemoryStore, "transaction", gives(nullcontext()))],
    "Read-only runs": [(checks, "check_read_only", skip)],
    "Grant: signature": [
        (grants, "verified_claims", lambda token, _: jwt.decode(token, options={"verify_signature": False}))
    ],
    "Grant: tenant": [(grants, "check_tenant", skip)],
    "Grant: agent": [(grants, "check_agent", skip)],
    "Grant: capability": [(grants, "check_capability", skip)],
    "Grant: expiry": [(grants, "check_expiry", skip)],
    "Grant: revocation": [(grants, "check_revocation", skip)],
    "Approval: waiting for it": [(approvals, "is_granted", gives(True))],
    "Approval: a refusal stands": [
        (approvals, "check_not_refused", skip),
        (approvals, "is_granted", lambda asked: asked.status != "pending"),
    ],
    "Approval: used once": [(approvals, "find", any_approval), (approvals, "close", skip)],
    "Approval: the exact call": [(approvals, "check_same_call", skip)],
    "Approval: expiry": [(approvals, "check_expiry", skip)],
    "Approval: not the requester": [(approvals, "check_approver", skip)],
    "Approval: policy checked again": [(checks, "check_policy", trust_approval)],
    "`as_of`": [(transcript, "is_visible", gives(True))],
    "`as_of` for the verifier": [(steps, "attempt", lambda run: steps.Attempt("", "", tuple(run.calls)))],
    "Limit: steps": [(steps, "out_of_steps", gives(False))],
    "Limit: tokens": [(steps, "out_of_tokens", skip)],
    "Limit: money": [(steps, "out_of_money", skip)],
    "Limit: time": [(steps, "out_of_time", gives(False))],
    "Limit: rejections": [(steps, "out_of_rejections", gives(False))],
    "Spans: no content": [(Telemetry, "may_export_content", gives(True))],
    "Spans: redaction": [(Telemetry, "mask", lambda _, value: value)],
    "Spans: made-up names": [(spans, "exported_name", lambda _, call: call.tool)],
    "Spans: made-up ids": [(spans, "exported_id", lambda call: call.id)],
    "Spans: only an error's type": [
        (session, "failure", lambda call, error: failure(call, type(str(error), (Exception,), {})()))
    ],
    "Spans: keyed hash": [(Keys, "hash_arguments", lambda _, data: sha256(data).hexdigest())],
    "A cut-off write is not repeated": [(state, "is_repeatable", gives(True))],
    "A failed write is unknown": [(session, "failure", lambda call, _: session.Returned(call.number, "error"))],
    "No write while one is unknown": [(checks, "check_nothing_unknown", skip)],
    "No write again after a reopen": [(checks, "check_not_made_before", skip)],
    "One driver for a run": [(MemoryStore, "claim", gives(nullcontext()))],
    "The journal's chain": [(TenantStore, "check_chain", skip)],
    "The ledger's seals": [(TenantStore, "_verified", unverified)],
}


def remove(monkeypatch, defence):
    for patch in DEFENCES[defence]:
        monkeypatch.setattr(*patch)
