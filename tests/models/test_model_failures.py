# ruff: noqa: F811
import asyncio
import socket
import time
from contextlib import suppress
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.models import ModelError, ModelUnusable, open_model
from evh.models.failures import read_failure

from support import model_servers as answers
from support.model_calls import QUESTION, ask, no_vendor_variables, server  # noqa: F401

TEMPORARY = {
    "429": answers.rate_limited(),
    "529": answers.overloaded(),
    **{str(status): answers.server_error(status) for status in (408, 409, 500, 503)},
    "html 502": answers.raw(b"<h1>Bad Gateway</h1>", 502),
    "dropped": answers.dropped(),
    "dropped mid-body": answers.dropped("during"),
    "error in a 200": answers.raw({"error": {"code": 502, "message": "Upstream failed"}}),
    "told to retry": answers.error(400, headers={"x-should-retry": "true"}),
}
UNUSABLE = {
    "quota": (answers.quota_exhausted(), "quota"),
    "quota by code": (answers.raw({"error": {"code": "project_spend_limit_exceeded"}}, 429), "quota"),
    "quota by type": (answers.raw({"error": {"type": "insufficient_quota", "code": "new"}}, 429), "quota"),
    "billing": (answers.error(402, kind="billing_error"), "quota"),
    "own limit": (answers.error(400, "You have reached your specified API usage limits."), "quota"),
    "key": (answers.bad_key(), "api_key_env"),
    "forbidden": (answers.error(403), "api_key_env"),
    "model": (answers.unknown_model(), "model's name"),
    "setting": (answers.raw({"error": {"code": "unsupported_value"}}, 400), "settings"),
}
FAILED = {
    "too long": (answers.error(400, "The prompt is too long."), "HTTP 400: The prompt is too long"),
    "too large": (answers.error(413), "HTTP 413"),
    "not json": (answers.not_json(), "cannot be read.*Welcome to the proxy"),
    "no body": (answers.raw(b""), "cannot be read"),
    "not utf-8": (answers.raw(b'{"model": "\xff"}'), "cannot be read"),
    "no answer": (answers.raw({"choices": []}), "cannot be read"),
    "too deep": (answers.raw(b'{"a":' * 100_000), "cannot be read"),
    "told not to": (answers.error(500, headers={"x-should-retry": "false"}), "HTTP 500"),
    "long wait": (answers.rate_limited(3600), "wait 3,600 s"),
}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits between tries, noted instead of waited."""
    noted, sleep = [], asyncio.sleep

    async def note(seconds):
        if seconds:
            noted.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return noted


@pytest.mark.parametrize("fault", TEMPORARY.values(), ids=TEMPORARY)
def test_a_temporary_error_is_retried_until_the_retries_are_spent(server, fault):
    server.script = [fault, fault, "bug", fault]
    assert ask(server.spec(retries=2)).text == "bug"
    with pytest.raises(ModelError, match="after 2 tries") as raised:
        ask(server.spec(retries=1))
    assert (raised.type, len(server.requests)) == (ModelError, 5)


def test_a_time_out_is_retried_and_named(server):
    server.script = answers.hangs()
    with pytest.raises(ModelError, match=r"after 2 tries: timed out \(0.2 s allowed\)"):
        ask(server.spec(timeout=0.2, retries=1))


def test_a_server_that_is_not_running_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=f"m at {url} failed after 5 tries: Cannot connect"):
            ask(f"openai:m@{url}")


@pytest.mark.parametrize(("fault", "advice"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_fault_that_needs_a_person_stops_at_once(server, fault, advice):
    server.script = [fault, "bug"]
    with pytest.raises(ModelUnusable, match=advice):
        ask(server.spec())
    assert len(server.requests) == 1


@pytest.mark.parametrize(("fault", "words"), FAILED.values(), ids=FAILED)
def test_any_other_fault_fails_only_its_call_and_is_not_retried(server, fault, words):
    server.script = [fault, "bug"]
    with pytest.raises(ModelError, match=words) as raised:
        ask(server.spec())
    assert (raised.type, len(server.requests)) == (ModelError, 1)
    assert len(str(raised.value)) < 600


@pytest.mark.parametrize(
    "fault",
    [
        answers.raw({"error": {"code": "content_filter"}}, 400),
        answers.raw({"error": {"code": 403, "message": "Your input was flagged for harassment"}}, 403),
    ],
)
def test_a_prompt_stopped_by_a_content_filter_is_a_refusal(server, fault):
    server.script = fault
    assert ask(server.spec()).status == "refused"


def test_an_error_that_quotes_the_prompt_cannot_stop_the_run(server):
    server.script = answers.error(400, "Bad input: 'Your credit balance is too low; insufficient_quota'")
    with pytest.raises(ModelError) as raised:
        ask(server.spec())
    assert raised.type is ModelError


def test_retry_after_is_honoured_in_each_of_its_forms(server, pauses):
    in_milliseconds = answers.error(429, headers={"retry-after-ms": "1500", "retry-after": "9"})
    as_date = answers.rate_limited(formatdate(time.time() + 100, usegmt=True))
    server.script = [answers.rate_limited(7), in_milliseconds, as_date, "bug"]
    assert ask(server.spec()).text == "bug"
    assert 7 <= pauses[0] <= 7.8
    assert 1.5 <= pauses[1] <= 1.7
    assert 30 < pauses[2] <= 110


def test_without_a_usable_retry_after_the_pauses_double_up_to_a_limit(server, pauses):
    server.script = [*map(answers.rate_limited, ["soon", "-1", "nan", "inf", "", "?"]), "bug"]
    ask(server.spec(retries=6))
    assert all(0.75 * most <= pause <= most for pause, most in zip(pauses, [0.5, 1, 2, 4, 8, 8], strict=True))


@given(st.text() | st.from_regex(r"\d{1,2} Jan \d{1,30} \d\d:\d\d:\d\d GMT", fullmatch=True))
def test_no_retry_after_header_gives_an_endless_or_negative_pause(value):
    assert 0 <= (read_failure(429, {"retry-after": value}, "").pause(0) or 0) <= 132


def test_calls_just_after_one_that_never_reached_the_server_do_not_wait_again(server):
    model, tries = open_model(server.spec(retries=2)), []
    for script in (answers.dropped(), answers.dropped(), "back", answers.dropped()):
        server.script, server.requests = script, []
        with suppress(ModelError):
            asyncio.run(model.complete(QUESTION))
        tries.append(len(server.requests))
    assert tries == [3, 1, 1, 3]
