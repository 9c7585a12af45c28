"""Gemini, Vertex AI, Bedrock and every other vendor that pydantic-ai knows. It is imported only for a call."""

import os
from importlib.util import find_spec
from typing import Any

from evh.models.apis.base import Api, Connection
from evh.models.endpoint import Endpoint
from evh.models.interface import Request
from evh.models.spec import ModelSpec
from evh.project.errors import missing_extra


class OtherVendors(Api):
    """A model that pydantic-ai speaks to. `params` are its model settings."""

    name = "pydantic-ai"

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        super().__init__(spec, endpoint)
        stop = [spec.stop] if isinstance(spec.stop, str) else spec.stop and list(spec.stop)
        self.settings = self.body_settings(model=None, max_tokens=spec.max_tokens, seed=spec.seed, stop_sequences=stop)

    def write(self, request: Request) -> dict[str, Any]:
        """What pydantic-ai will write the body from, and so a measure of its size."""
        return {"settings": self.settings, "request": request}

    def check_key(self) -> None:
        self.connect()  # Each provider knows what it needs, and none opens a socket of its own before a call.

    def connect(self) -> Connection:
        if find_spec("pydantic_ai") is None:
            raise missing_extra("vendors", f"The provider {self.spec.provider}")
        os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")  # Else it may ask online for a newer release.
        from evh.models.apis.pydantic_ai_calls import PydanticAiConnection

        return PydanticAiConnection(self, self.settings)
