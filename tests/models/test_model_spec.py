import msgspec
import pytest

from evh.models import ModelSpec, open_model
from evh.project import Refused


@pytest.mark.parametrize(
    ("text", "model", "url"),
    [
        ("anthropic:claude-x", "claude-x", None),
        ("openai:llama3:8b@http://localhost:11434/v1", "llama3:8b", "http://localhost:11434/v1"),
        ("openai:org/name@main", "org/name@main", None),
        ("openai:@cf/name@main@http://[::1]:80/v1", "@cf/name@main", "http://[::1]:80/v1"),
    ],
)
def test_the_short_form_keeps_colons_and_at_signs_in_a_name(text, model, url):
    assert ModelSpec.parse(text) == ModelSpec(provider=text.partition(":")[0], model=model, base_url=url)


@pytest.mark.parametrize(
    "text",
    ["gpt-4o", "openai:", "gemini:x", "openai:m@localhost:8000/v1", "openai:m@127.0.0.1/v1", "openai:http://host/v1"],
)
def test_a_malformed_short_form_is_refused_with_an_example(text):
    with pytest.raises(Refused, match=r"openai:NAME@http://127"):
        open_model(text)


@pytest.mark.parametrize(
    "url",
    ["", "localhost:8000", "ftp://h", "http://", "http://h:99999", "http://a..b", "http://999.1.1.1", "http://[:"],
)
def test_an_address_that_cannot_be_called_is_refused(url):
    with pytest.raises(Refused, match="not an http or https address"):
        ModelSpec(provider="openai", model="m", base_url=url)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"retries": -1}, "retries"),
        ({"timeout": 0}, "timeout"),
        ({"max_tokens": "5"}, "max_tokens"),
        ({"provider": "other"}, "provider"),
        ({"price": {"input": -1, "output": 1}}, "price.input"),
        ({"price": {"input": float("nan"), "output": 1}}, "price.input"),
        ({"params": {"stream": True}}, "stream"),
        ({"params": {"n": 5}}, "'n'"),
        ({"provider": "anthropic", "seed": 0}, "seed"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, words):
    with pytest.raises(Refused, match=words):
        open_model(ModelSpec(**{"provider": "openai", "model": "m"} | settings))


def test_a_spec_is_strict_and_stores_only_what_was_given():
    given = {"provider": "openai", "model": "m", "temperature": 0.0}
    assert msgspec.to_builtins(msgspec.convert(given, ModelSpec)) == given
    with pytest.raises(msgspec.ValidationError, match="api_key"):
        msgspec.convert(given | {"api_key": "x"}, ModelSpec)
