import asyncio
import os
import re

import msgspec
import pytest

from evh.models import Message, ModelSpec, ModelUnusable, Request, ToolCall, ToolSpec, open_model

from support.judge_cases import judge_the_cases
from support.real_model import real_model  # noqa: F401


@pytest.fixture
def model(request):
    served = request.getfixturevalue("real_model")
    return lambda **settings: open_model(msgspec.convert(served.config(temperature=0, **settings), ModelSpec))


def test_a_real_server_answers_without_a_key_and_within_the_cost_bound(model):
    """One test, because each test process would start a server of its own."""
    priced = model(max_tokens=40, price={"input": 1, "output": 2})
    question = Request([Message("system", "Be brief."), Message("user", "What is the capital of France?")])
    reply = asyncio.run(priced.complete(question))
    assert (reply.status, "Paris" in reply.text) == ("ok", True)
    assert reply.model.startswith(priced.name)
    assert 0 < reply.cost == priced.price(reply.usage) <= priced.max_cost(question)

    short = asyncio.run(model(max_tokens=2).complete(question))
    assert (short.status, short.usage.output_tokens, short.cost) == ("cut_off", 2, None)

    turns = [
        Message("user", "What time is it?"),
        Message("assistant", tool_calls=(ToolCall("c1", "clock", "{}"),)),
        Message("tool", "12:00", tool_call_id="c1"),
    ]
    clock = ToolSpec("clock", "Tells the time.", {"type": "object", "properties": {}})
    assert asyncio.run(model(max_tokens=4).complete(Request(turns, (clock,)))).text

    responses = model(api="responses", max_tokens=40)
    assert "Paris" in asyncio.run(responses.complete(question)).text
    assert asyncio.run(responses.complete(Request(turns, (clock,)))).usage.input_tokens > 0

    with pytest.raises(ModelUnusable, match="Check the model's name"):
        asyncio.run(model(model="no-such-model").complete(question))


def test_a_ready_judges_reply_gives_its_verdict_or_no_score_at_all(real_model):  # noqa: F811
    """The model is far too small to judge well. To see how it does, run with -s, and name more in EVH_JUDGES."""
    judges = os.environ.get("EVH_JUDGES", "relevant").split()
    for name, cases in judge_the_cases(real_model.config(max_tokens=64, temperature=0), judges).items():
        for wanted, found in cases:
            print(name, wanted, found.score, repr(found.reason))
            if found.score is None:
                assert found.fault == "unreadable_verdict"
            else:
                assert re.search("pass|fail|refused|answered", found.reason, re.IGNORECASE)
