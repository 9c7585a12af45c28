"""Users' code that does not come back, or comes back by an odd way, costs one item."""

import pytest

from support.runs import config, outputs, scores, tickets

RUN = ("run", "--config", "code", "--json")
ADAPTER = """
import asyncio, sys, threading

forever = threading.Event().wait

async def stubborn():
    while True:
        try:
            await asyncio.sleep(600)
        except BaseException:
            pass

async def cancelled():
    lookup = asyncio.create_task(asyncio.sleep(0))
    lookup.cancel()
    await lookup

async def leave():
    sys.exit(1)

async def cancel_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)

{kind} call(item, params):
    {pause}
    if item.id == "t7":
        {fault}
    return "bug"
"""


def errors(run, evh, fault, **keys):
    tickets(evh, 20)
    is_async = fault.startswith("await") or fault.endswith("# on the loop")
    kind, pause = ("async def", "await asyncio.sleep(0.001)") if is_async else ("def", "pass")
    config("code", keys, adapter=ADAPTER.format(kind=kind, pause=pause, fault=fault))
    found = outputs(run(*RUN).json)
    assert len(found) == 20
    return {each.id: each.error for each in found if each.status != "ok"}


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    "hang", ["forever()", "await asyncio.sleep(600)", "await asyncio.to_thread(forever)", "forever()  # on the loop"]
)
def test_a_call_that_hangs_fails_alone_and_the_process_still_ends(evh, evh_process, hang, concurrency):
    found = errors(evh_process, evh, hang, timeout=1, concurrency=concurrency)
    assert found == {"t7": "timed out (1 s allowed by `timeout:`)"}


def test_a_call_that_will_not_be_cancelled_is_left_behind(evh, evh_process):
    assert list(errors(evh_process, evh, "await stubborn()", timeout=1)) == ["t7"]


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("await cancelled()", "CancelledError"),
        ("asyncio.run(cancelled())", "CancelledError"),
        ("await cancel_itself()", "CancelledError"),
        ("await asyncio.create_task(leave())", "SystemExit"),
    ],
)
def test_an_error_that_is_no_exception_fails_only_its_item(evh, fault, named):
    found = errors(evh, evh, fault)
    assert list(found) == ["t7"]
    assert found["t7"].startswith(named)


def test_a_scorer_that_is_cancelled_fails_only_its_item(evh):
    tickets(evh, 20)
    score = "def score(output, label, item): return asyncio.run(cancelled()) if item.id == 't7' else 1"
    config("code", adapter=ADAPTER.format(kind="def", pause="pass", fault="pass") + score)
    assert evh(*RUN).json["scoring"]["means"]["adapter"]["scored"] == 19


@pytest.mark.parametrize("hang", ["forever()", "while True: pass", "retrying()"])
def test_a_scorer_that_hangs_fails_only_its_item(evh, monkeypatch, hang):
    monkeypatch.setattr("evh.scoring.time_limit.LIMIT_SECONDS", 0.5)
    tickets(evh, 20)
    score = f"""
def retrying():
    while True:
        try:
            forever()
        except Exception:
            pass

def score(output, label, item):
    assert threading.current_thread() is threading.main_thread()
    if item.id == "t7":
        {hang}
    return 1
"""
    config("code", adapter=ADAPTER.format(kind="def", pause="pass", fault="pass") + score)
    found = {each.id: (each.fault, each.reason) for each in scores(evh(*RUN).json, "adapter") if each.fault}
    assert found == {"t7": ("scorer_failed", "timed out (0.5 s allowed)")}
