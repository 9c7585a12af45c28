"""Fixtures and shorthand for the tests of evh.models."""

import asyncio
import os

import pytest

from evh.models import Message, Request, open_model

from support.model_servers import ModelServer

QUESTION = Request([Message("user", "Is this a bug?")])


def ask(spec, request=QUESTION):
    return asyncio.run(open_model(spec).complete(request))


@pytest.fixture(autouse=True)
def no_vendor_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)


@pytest.fixture(params=["openai", "anthropic"])
def server(request):
    with ModelServer(provider=request.param) as running:
        yield running
