"""Filtering and searching a journal of 100,000 synthetic runs, as a page that is already being served does it."""

import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.measure import EVH, WORK, Cost, Row, timed, typical
from evh.agent import Agent, MemoryStore, open_store, tool
from evh.agent.journal.chain import TenantStore, keys_of
from evh.agent.stores.base import Head
from evh.testing import ScriptedModel, call, say

RUNS = 100_000
START = 1_772_323_200.0
TENANTS = ("acme", "globex")
WORDS = "order refund late parcel size colour broken return label address invoice très 注文 please thanks".split()  # noqa: SIM905
POLICY = """
@id("usual") permit(principal, action, resource);
@id("large-refund") forbid(principal, action == Action::"refund", resource) when { context.args.cents > 9000 };
"""
QUERIES = {
    "no filter": {},
    "denied": {"verdict": "denied"},
    "tool and rule": {"tool": "refund", "rule": "usual"},
    "tenant and status": {"tenant": "acme", "status": "finished"},
    "one day": {"since": "2026-03-05", "until": "2026-03-06"},
    "search, a common word": {"search": "parcel"},
    "search, a word in one run": {"search": "ticket-77777."},
    "search, a Chinese word in one run": {"search": "退货"},
}


def rows() -> Iterator[Row]:
    from evh.views.public import Catalog
    from evh.web.pages.traces import TracesState
    from evh.web.rendering import Renderer

    folder = project(RUNS)
    renderer = Renderer(Catalog(folder), lambda page, _: page, live=True)
    renderer.page("traces", TracesState())
    for name, query in QUERIES.items():
        costs = []
        for _ in range(3):
            began, cpu = time.perf_counter(), time.process_time()
            page = renderer.page("traces", TracesState(**query))
            costs.append(Cost(time.perf_counter() - began, cpu=time.process_time() - cpu))
        if b"data-row" not in page:
            raise SystemExit(f"No trace was found for: {name}")
        yield Row(f"A page of {RUNS:,} traces: {name}", typical(costs))
    yield Row(
        f"`evh traces --verdict denied`, {RUNS:,} traces", timed([EVH, "traces", "--verdict", "denied"], folder=folder)
    )


def project(runs: int) -> Path:
    """A project whose journal has so many runs: copies of 200 real ones, each with its own id, time and ticket."""
    folder = WORK / f"journal-{runs}"
    if (folder / "evh.toml").exists():
        return folder
    originals = _originals()
    with open_store(folder / "journal.db") as store:
        keys = keys_of(store)
        for place, tenant in enumerate(TENANTS):
            with store.transaction(tenant):
                for number in range(place, runs, len(TENANTS)):
                    _copy(TenantStore(store, tenant, keys), random.Random(number).choice(originals), number)
    (folder / "evh.toml").write_text('store = "journal.db"\n')
    return folder


def _originals() -> list[tuple[Head, list[tuple[str, str]]]]:
    draw, store = random.Random(0), MemoryStore()

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    @tool(capability="orders:read", effect="read")
    def find_order(order: int) -> str:
        return text(60)

    @tool(capability="refunds:write", effect="write")
    def refund(order: int, cents: int) -> str:
        return "refunded"

    for order in range(200):
        script = [call("find_order", order=order)] * draw.randint(1, 3)
        script += [call("refund", order=order, cents=draw.randrange(10_000))] * draw.randint(0, 1)
        model = ScriptedModel([*script, say(text(30))], price_per_token="0.000002")
        agent = Agent("support", model=model, tools=[find_order, refund], policy=POLICY, store=store)
        agent.run_sync(f"TICKET. {text(30)}", tenant="acme")
    return [store.read("acme", head.trace_id) for head in store.heads("acme")]


def _copy(tenant_store: TenantStore, original: tuple[Head, list[tuple[str, str]]], number: int) -> None:
    (head, entries), trace_id, started = original, os.urandom(16).hex(), START + number * 10
    ticket = "退货" if number == 33_333 else f"ticket-{number}"
    link, chained = trace_id, []
    for position, (written, _) in enumerate(entries):
        event = msgspec.json.decode(written.replace("TICKET", ticket)) | {"at": started + position / 2}
        body = msgspec.json.encode(event).decode()
        link = tenant_store.sign("event", link, body)
        chained.append((body, link))
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(started))
    changes = {"trace_id": trace_id, "tenant": tenant_store.tenant, "started_at": stamp}
    summary = msgspec.json.encode(msgspec.json.decode(head.summary) | changes).decode()
    seal = tenant_store.sign_head(link, started, summary)
    tenant_store.store.append(Head(tenant_store.tenant, trace_id, started, len(chained), summary, seal), chained)
