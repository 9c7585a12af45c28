from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.models import Image, Message, ModelSpec, Price, Reply, Request, ToolSpec, Usage, estimate_tokens, open_model
from evh.project import Refused

from support import model_servers as answers
from support.model_calls import QUESTION, ask, no_vendor_variables  # noqa: F401
from support.model_servers import ModelServer

USAGE = Usage(1000, 100)


@pytest.mark.parametrize(
    ("name", "dollars"),
    [
        ("openai:gpt-4o", "0.0035"),
        ("openai:GPT-4o-2024-08-06", "0.0035"),
        ("anthropic:claude-sonnet-4-5", "0.0045"),
        ("anthropic:claude-sonnet-4-5-20250929", "0.0045"),
        ("anthropic:claude-3-haiku-latest", "0.000375"),
    ],
)
def test_a_listed_model_is_priced_without_a_key(name, dollars):
    assert open_model(name).price(USAGE) == Decimal(dollars)


@pytest.mark.parametrize(
    "name",
    [
        "openai:gpt-99",
        "openai:gpt-4o-mine",
        "openai:whisper-1",
        "anthropic:claude-sonnet-4-5-made-up",
        "anthropic:claude-3-haiku-mine",
        "openai:gemini-2.5-pro-fake@https://generativelanguage.googleapis.com/v1beta/openai",
        "openai:gpt-4o@http://127.0.0.1:8000/v1",
        "openai:gpt-4o@https://gateway.example.org/v1",
    ],
)
def test_a_loose_match_or_another_host_is_not_a_price(name):
    assert open_model(name).price(USAGE) is None


def test_cached_tokens_long_prompts_and_service_tiers_have_their_own_rates():
    model = open_model("anthropic:claude-sonnet-4-5")
    assert model.price(Usage(3000, 0, 1000, 1000)) == Decimal("0.003") + Decimal("0.0003") + Decimal("0.00375")
    assert model.price(Usage(300_000, 0)) > 3 * model.price(Usage(100_000, 0))
    priority = open_model(ModelSpec(provider="openai", model="gpt-4o", params={"service_tier": "priority"}))
    assert priority.price(USAGE) > open_model("openai:gpt-4o").price(USAGE)


def test_the_configs_price_wins_and_zero_is_a_price():
    def priced(*rates):
        return open_model(ModelSpec(provider="openai", model="gpt-4o", price=Price(*rates)))

    assert priced(0.1, 0.3).price(Usage(1000, 100, 500)) == Decimal("0.00013")
    assert priced(1, 2, 0, 4).price(Usage(3, 1, 1, 1)) == Decimal("0.000007")
    assert priced(0, 0).price(USAGE) == 0


@pytest.mark.parametrize("usage", [Usage(10, 1, 11), Usage(10, -1), Usage(-1, 1)])
def test_impossible_counts_have_no_price(usage):
    assert open_model("openai:gpt-4o").price(usage) is None


def test_a_reply_is_priced_as_the_model_that_answered_and_keeps_the_matched_id():
    reply = open_model("openai:gpt-4o").wire.priced(Reply(model="gpt-4o-2024-05-13", usage=USAGE))
    assert reply.cost == Decimal("0.0065")
    assert reply.priced_as == f"openai/gpt-4o-2024-05-13 (genai-prices {genai_prices.__version__})"
    assert open_model("openai:gpt-4o").wire.priced(Reply(model="unlisted", usage=USAGE)).cost == Decimal("0.0035")


def test_a_reply_carries_its_cost():
    with ModelServer(answers.says("bug", usage=(1000, 100))) as server:
        reply = ask(server.spec(price={"input": 2, "output": 10}))
    assert (reply.cost, reply.priced_as) == (Decimal("0.003"), "config")


@given(st.text(max_size=2000), st.floats(0, 1), st.integers(0, 50))
def test_the_bound_covers_a_token_for_every_byte_however_it_is_cached(text, cached, output):
    model = open_model(ModelSpec(provider="anthropic", model="claude-sonnet-4-5", max_tokens=50))
    tokens = 40 * len(text.encode()) + 20
    bound = model.max_cost(Request([Message("user", "." + text * 40)]))
    assert model.price(Usage(tokens, output, 0, int(cached * tokens))) <= bound


def test_the_bound_is_near_the_cost_of_a_full_reply_and_counts_tools():
    model = open_model(ModelSpec(provider="openai", model="gpt-4o", max_tokens=1000))
    assert Decimal("0.01") < model.max_cost(QUESTION) < Decimal("0.011")
    with_tool = Request(QUESTION.messages, (ToolSpec("f", "x" * 4000, {}),))
    assert model.max_cost(with_tool) > model.max_cost(QUESTION) + model.price(Usage(4000, 0))


def test_a_bound_needs_a_price_and_an_output_cap():
    with pytest.raises(Refused, match="needs a price"):
        open_model(ModelSpec(provider="openai", model="gpt-99", max_tokens=5)).max_cost(QUESTION)
    with pytest.raises(Refused, match="max_tokens"):
        open_model("openai:gpt-4o").max_cost(QUESTION)


def test_the_estimate_is_about_a_token_a_short_word():
    assert 900 < estimate_tokens(Request([Message("user", "the cat sat on a warm mat " * 150)])) < 1200


def test_writes_to_the_one_hour_cache_cost_more_and_are_in_the_bound():
    usage = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 1000, "ephemeral_5m_input_tokens": 2000}
    with ModelServer(answers.raw({"content": [], "usage": usage}), "anthropic") as server:
        reply = ask(server.spec(price={"input": 1, "output": 1, "cache_write": 2, "cache_write_1h": 5}))
    assert reply.cost == Decimal("0.009")
    listed = open_model("anthropic:claude-sonnet-4-5")
    assert listed.price(reply.usage) == Decimal("0.0075") + Decimal("0.006")
    for_an_hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    model = open_model(ModelSpec(provider="anthropic", model="claude-sonnet-4-5", max_tokens=1, params=for_an_hour))
    assert model.max_cost(Request([Message("user", "x" * 10_000)])) > listed.price(Usage(10_000, 1, 0, 10_000, 10_000))


def test_a_reply_is_priced_at_the_tier_that_served_it_and_bounded_at_the_dearer():
    def model(tier):
        return open_model(ModelSpec(provider="openai", model="gpt-5", max_tokens=100, params={"service_tier": tier}))

    standard = model("default").price(USAGE)
    assert model("priority").wire.priced(Reply(usage=USAGE, service_tier="default")).cost == standard
    assert model("auto").wire.priced(Reply(usage=USAGE, service_tier="flex")).cost == standard / 2
    assert model("flex").max_cost(QUESTION) >= model("default").price(Usage(100, 100))


@pytest.mark.parametrize(
    ("reported", "dollars", "source"),
    [
        ({"cost": 0.25}, "0.25", "server"),
        ({"cost": 0}, "0", "server"),
        ({"cost": {"total_cost": 0.25}}, "0.25", "server"),
        ({"cost_in_usd_ticks": 25 * 10**8}, "0.25", "server"),
        ({"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, "1.05", "server"),
        ({"cost": 0.05, "is_byok": True}, "0.74", "config"),
        ({"cost": -1}, "0.74", "config"),
        ({"cost": 1e300}, "0.74", "config"),
        ({"cost": "free"}, "0.74", "config"),
    ],
)
def test_a_cost_that_the_server_reports_comes_first(reported, dollars, source):
    usage = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109, **reported}
    with ModelServer(answers.raw({"choices": [{"message": {"content": "bug"}}], "usage": usage})) as server:
        reply = ask(server.spec(price={"input": 0, "output": 10_000}))
    assert (reply.cost, reply.priced_as) == (Decimal(dollars), source)


def test_an_image_counts_as_an_image_whatever_the_length_of_its_url():
    model = open_model(ModelSpec(provider="openai", model="gpt-4o-mini", max_tokens=100))
    urls = ("https://example.org/a.png", "data:image/png;base64," + "A" * 4_000_000)
    linked, inline = (Request([Message("user", "What is it?", images=(Image(url),))]) for url in urls)
    assert model.max_cost(linked) == model.max_cost(inline) > model.price(Usage(48_169, 100))
    assert estimate_tokens(linked) == estimate_tokens(inline) < 2000


@pytest.mark.parametrize(
    "name",
    [
        "google:gemini-2.5-flash",
        "google-cloud:gemini-2.5-flash",
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "bedrock:us.amazon.nova-pro-v1:0",
        "pydantic-ai:groq:llama-3.3-70b-versatile",
        "openai:gpt-4o@https://mine.openai.azure.com",
    ],
)
def test_other_vendors_models_are_priced_from_the_list(name):
    assert open_model(name).price(USAGE) > 0
