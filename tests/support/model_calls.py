"""Fixtures and shorthand for the tests of evh.models."""

import asyncio
import os
from functools import partial

import pytest

from evh.models import Message, Request, open_model

from support.model_servers import ModelServer

QUESTION = Request([Message("user", "Is this a bug?")])


def ask(spec, request=QUESTION):
    return asyncio.run(open_model(spec).complete(request))


@pytest.fixture(autouse=True)
def no_vendor_variables(monkeypatch):
    """Leaves no vendor's SDK a key to find, or a reason to look for one on the network."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_", "GOOGLE_", "GEMINI_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture(params=["openai", "anthropic"])
def server(request):
    with ModelServer(provider=request.param) as running:
        yield running


WIRES = {
    "chat": ("openai", {}),
    "responses": ("openai", {"api": "responses"}),
    "anthropic": ("anthropic", {}),
    "anthropic streamed": ("anthropic", {"max_tokens": 32_000}),
}


@pytest.fixture(params=WIRES)
def any_wire(request):
    """A server for each API that evh speaks itself. Its `spec` and `config` choose that API."""
    provider, settings = WIRES[request.param]
    with ModelServer(provider=provider) as running:
        running.config = partial(running.config, **settings)
        yield running


def sent_to(provider, request=QUESTION, **settings):
    """What a server sees of a request."""
    with ModelServer(provider=provider) as running:
        ask(running.spec(**settings), request)
    return running.requests[0]


def try_once(spec, request=QUESTION):
    wire = open_model(spec).wire
    return asyncio.run(wire.send(wire.encode(request)))
