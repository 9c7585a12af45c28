import asyncio
from functools import cache
from types import SimpleNamespace

from evh.models import Message, Request, client, open_model

from support.model_servers import ModelServer


def test_a_calls_latency_leaves_out_getting_the_client_and_the_prices_ready(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(client, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    with ModelServer() as server:
        model = open_model(server.spec())
        connect = model.wire._connect

        async def slow_connect(loop):
            now[0] += 60
            return await connect(loop)

        @cache
        def slow_prices():
            now[0] += 5

        monkeypatch.setattr(model.wire, "_connect", slow_connect)
        monkeypatch.setattr(model.wire, "_pricing", lambda *_: slow_prices())
        _, seconds = asyncio.run(model.complete_timed(Request([Message("user", "Hello.")])))
    assert (now[0], seconds) == (65, 0)
