"""Sessions across threads, calls that outlive them, and what time does to grants and approvals."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from evh.agent import Gateway, approvals, replay, sign_grant, tool, trace
from evh.project import Refused
from evh.telemetry import Telemetry
from evh.testing import say

from support.agents import ASK, PERMIT, Desk, buy, codes

NEWS = ("news", {"topic": "x"})


def gateway_of(desk, **settings):
    return Gateway(
        "g", **{"tools": [desk.news], "policy": PERMIT, "store": desk.store, "clock": desk.clock, **settings}
    )


def test_a_sessions_block_may_end_on_another_thread_and_in_another_context(tmp_path, caplog):
    exporter = InMemorySpanExporter()
    gateway = gateway_of(Desk(tmp_path / "journal.db"), telemetry=Telemetry(exporter=exporter))
    block = gateway.open(tenant="acme")
    with ThreadPoolExecutor(1) as pool:
        session = pool.submit(Context().run, block.__enter__).result()
    session.call_sync(*NEWS)
    Context().run(block.__exit__, None, None, None)
    assert trace(session.trace_id, store=gateway.store).run.status == "finished"
    assert {f"{each.context.trace_id:032x}" for each in exporter.get_finished_spans()} == {session.trace_id}
    assert (len(exporter.get_finished_spans()), caplog.records) == (2, [])


def test_a_sessions_own_guarded_tools_work_on_any_thread_and_the_gateways_say_so():
    gateway = gateway_of(Desk())
    with gateway.open(tenant="acme") as session, ThreadPoolExecutor(1) as pool:
        assert "News of x." in pool.submit(session.guarded()[0], "x").result()
        with pytest.raises(Refused, match="thread"):
            pool.submit(gateway.guarded()[0], "x").result()


def test_a_read_that_outlives_its_session_is_given_up_and_its_result_is_not_shown():
    async def serve():
        go = asyncio.Event()

        @tool(capability="c", effect="read")
        async def slow() -> str:
            await go.wait()
            return "late"

        gateway = gateway_of(Desk(), tools=[slow])
        with gateway.open(tenant="acme") as session:
            task = asyncio.create_task(session.call("slow"))
            await asyncio.sleep(0)
        go.set()
        return await task, trace(session.trace_id, store=gateway.store).run

    call, run = asyncio.run(serve())
    assert (call.code, call.result, run.status, codes(run)) == ("interrupted", "", "finished", ["interrupted"])


def test_the_default_grant_does_not_expire_under_a_session():
    desk = Desk()
    with gateway_of(desk).open(tenant="acme") as session:
        desk.clock.advance(30 * 24 * 3600)
        assert session.call_sync(*NEWS).status == "ok"


@pytest.mark.parametrize(("seconds", "code"), [(3, None), (60, "grant_invalid"), (-3, None), (-60, "grant_expired")])
def test_an_outside_issuers_clock_may_be_a_few_seconds_off(seconds, code):
    key, desk = Ed25519PrivateKey.generate(), Desk()
    gateway = gateway_of(desk, grant_key=key.public_key())
    token = sign_grant(key, tenant="acme", agent="g", capabilities=["news:read"], seconds=seconds, now=desk.clock())
    if seconds > 0:
        claims = jwt.decode(token, options={"verify_signature": False})
        times = dict.fromkeys(("iat", "nbf"), int(time.time()) + seconds)
        token = jwt.encode(claims | times, jwt.Key.load(key, "EdDSA"))
    with gateway.open(tenant="acme", grant=token) as session:
        assert session.call_sync(*NEWS).code == code


def test_a_conversation_goes_on_once_its_approval_has_expired_and_both_turns_replay():
    desk = Desk()
    agent = desk.agent([buy(5000), buy(5)], say("Hello."), policy=ASK)
    first = agent.run_sync("Buy.", tenant="acme", conversation="c")
    with pytest.raises(Refused, match="not over"):
        agent.run_sync("Hello?", tenant="acme", conversation="c")
    desk.clock.advance(25 * 3600)
    second = agent.run_sync("Hello?", tenant="acme", conversation="c")
    first = agent.resume_sync(first.trace_id, tenant="acme")
    assert (first.status, first.reason, second.answer) == ("stopped", "approval_expired", "Hello.")
    assert (codes(first), desk.orders) == (["approval_expired", "run_stopped"], [])
    assert [each.status for each in approvals(decided=True, **desk.place)] == ["expired"]
    assert all(replay(each.trace_id, **desk.place).identical for each in (first, second))


def test_replaying_all_fails_when_no_run_could_be_replayed(evh):
    with gateway_of(Desk("journal.db")).open(tenant="acme"):
        pass
    assert "nothing was tested" in evh("replay", "--all", "--store", "journal.db", code=1).out
