"""Runs against a server with a rate limit."""

import pytest

from evh.models import pacing

from support import model_servers as faults
from support.model_servers import ModelServer, says
from support.runs import config, knows, outputs, squeezed, tickets

RUN = ("run", "--config", "model", "--json")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_rate_limit_uses_up_no_retries_and_fails_no_item(evh, provider):
    tickets(evh, 3)
    with ModelServer([faults.rate_limited()] * 9 + [faults.server_error(), knows], provider) as server:
        config("model", server.config(retries=1), concurrency=1)
        done = evh(*RUN)
    assert (done.json["statuses"], done.err.count("has a rate limit")) == ({"ok": 3}, 1)


def test_without_retries_nothing_waits(evh):
    tickets(evh, 20)
    with ModelServer([knows, faults.rate_limited(100), knows]) as server:
        config("model", server.config(retries=0))
        assert evh(*RUN).json["statuses"] == {"failed": 1, "ok": 19}


@pytest.mark.parametrize(("retry_after", "said"), [(0, "no call through for 0.3 s"), (3600, "too long to wait")])
def test_a_limit_that_does_not_lift_stops_the_run_which_then_resumes(evh, monkeypatch, retry_after, said):
    tickets(evh, 30)
    with ModelServer([knows] * 5 + [faults.rate_limited(retry_after)]) as server:
        config("model", server.config())
        with monkeypatch.context() as patch:
            patch.setattr(pacing, "PATIENCE_SECONDS", 0.3)
            assert said in squeezed(evh(*RUN, code=3).err)
        server.script, server.requests = knows, []
        assert (evh(*RUN).json["statuses"], len(server.requests)) == ({"ok": 30}, 25)


def test_an_answers_latency_is_that_of_the_try_that_gave_it(evh, monkeypatch):
    tickets(evh, 1)
    with ModelServer([faults.rate_limited(2), says("bug", delay=0.05)]) as server:
        config("model", server.config())
        assert 0.05 < outputs(evh(*RUN).json)[0].latency < 2
