import json
import os
import threading
from pathlib import Path

import pytest

from evh.runs import Run

from support.clusters import wait_until
from support.model_servers import ModelServer
from support.runs import PRICED, answering, config, knows, outputs, squeezed, tickets

ADAPTER = """
import os
from shop.triage import decide

{kind} call(item, params):
    if item.id == "t3":
        raise KeyError("no such ticket")
    return decide(item.id) + params["ending"]
"""


@pytest.fixture
def server():
    with ModelServer(knows) as running:
        yield running


def run(evh, *words, **options):
    return evh("run", "--config", "arm", "--json", *words, **options)


def answers(result):
    return [(each.id, each.repeat, each.output, each.status, each.error, each.cost) for each in outputs(result)]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_adapter_and_its_modules_give_the_same_results_on_workers(evh, dask, kind):
    tickets(evh)
    package = f"shop_{kind[0]}"  # This process keeps the modules that it has imported.
    Path(package).mkdir()
    Path(package, "triage.py").write_text("def decide(id):\n    return 'noise' if int(id[1:]) % 2 else 'bug'\n")
    config("arm", adapter=ADAPTER.format(kind=kind).replace("shop", package), params={"ending": "."})
    local = answers(run(evh, "--repeat", 2).json)
    assert answers(run(evh, "--repeat", 2, "--fresh", "--scheduler", dask.address).json) == local
    assert "arm_adapter.py, line 7" in local[6][4]


def test_calls_spread_over_the_workers_beyond_their_threads_and_see_their_environment(evh, dask, tmp_path):
    tickets(evh, 8)
    (tmp_path / "here").mkdir()
    adapter = f"""
import functools, os, pathlib, time

def answer(key, item, params):
    here = pathlib.Path({str(tmp_path / "here")!r})
    (here / item.id).touch()
    for _ in range(3000):
        if len(list(here.iterdir())) == 8:
            return [key, os.getpid()]
        time.sleep(0.01)

call = functools.partial(answer, os.environ.get("WORKERS_KEY"))
"""
    config("arm", adapter=adapter)
    found = {tuple(each.output) for each in outputs(run(evh, "--scheduler", dask.address).json)}
    assert found == {("only-on-workers", worker.pid) for worker in dask.workers}


def test_a_model_gets_the_workers_key_and_the_cap_stops_a_run_that_then_resumes(evh, project, dask, server):
    tickets(evh, 40)
    config("arm", server.config(**PRICED, api_key_env="WORKERS_KEY"))
    assert "WORKERS_KEY" not in os.environ
    assert "could pass the cap" in squeezed(run(evh, "--scheduler", dask.address, "--max-cost", 0.0139, code=3).err)
    assert len(server.requests) == 20
    done = run(evh, "--scheduler", dask.address).json
    assert [each.output for each in outputs(done)] == ["bug", "noise"] * 20
    assert len(server.requests) == 40
    assert all("only-on-workers" in json.dumps(each.headers) for each in server.requests)
    assert not any("only-on-workers" in path.read_text() for path in project.data.rglob("*.json*"))


def test_a_key_that_the_workers_lack_is_refused_before_any_call(evh, dask, server, monkeypatch):
    tickets(evh)
    monkeypatch.setenv("CLIENTS_KEY", "only-here")
    config("arm", server.config(api_key_env="CLIENTS_KEY"))
    assert "On a worker" in run(evh, "--scheduler", dask.address, code=2).err
    assert not server.requests


def killing(victims):
    """A model that kills these processes once four calls are under way."""
    together, count = threading.Barrier(4, lambda: [(each.kill(), each.wait()) for each in victims]), iter(range(99))

    def answer(seen):
        if next(count) < 4:
            together.wait(60)
        return knows(seen)

    return answer


def test_a_killed_workers_calls_are_asked_again_and_count_against_the_cap(evh, project, dask):
    tickets(evh, 12)
    with ModelServer(killing(dask.workers[:1])) as server:
        config("arm", server.config(**PRICED), concurrency=4)
        done = run(evh, "--scheduler", dask.address, "--max-cost", 1).json
    lost = len(server.requests) - 12
    assert lost > 0
    assert [each.output for each in outputs(done)] == ["bug", "noise"] * 6
    assert project.load(Run, done["run"]).charged == pytest.approx(12 * 0.0002 + lost * 0.01)


def test_an_item_that_kills_its_workers_fails_after_three_tries(evh, dask):
    tickets(evh, 3)
    dask.restore(4)
    config("arm", adapter="import os\n" + answering("os._exit(1) if n == 1 else 'bug'"), concurrency=1)
    done = outputs(run(evh, "--scheduler", dask.address, code=3).json)
    assert [(each.output, each.error) for each in done] == [("bug", None), (None, "its worker died"), ("bug", None)]
    wait_until(lambda: sum(worker.poll() is None for worker in dask.workers) == 1, "three workers to end")


def test_a_lost_scheduler_stops_the_run_and_its_calls_still_count(evh, evh_process, doomed_dask):
    tickets(evh, 12)
    with ModelServer(killing([doomed_dask.scheduler])) as server:
        config("arm", server.config(**PRICED), concurrency=4)
        error = squeezed(run(evh_process, "--scheduler", doomed_dask.address, "--max-cost", 0.045, code=3).err)
        assert "was lost" in error
        assert "distributed" not in error
        assert "$0.0400 is spent" in squeezed(run(evh, "--max-cost", 0.045, code=3).err)
        assert len(server.requests) == 4
        assert [each.status for each in outputs(run(evh).json)] == ["ok"] * 12


def test_an_adapter_that_cannot_load_on_a_worker_is_refused_with_the_cause(evh, dask):
    tickets(evh)
    Path("prompt.txt").write_text("Be brief.")
    config("arm", adapter="PROMPT = open('prompt.txt').read()\ndef call(item, params):\n    return PROMPT\n")
    error = squeezed(run(evh, "--scheduler", dask.address, code=2).err)
    assert "arm_adapter.py failed to load on a worker: FileNotFoundError" in error
