"""A real model behind a real chat server, on loopback. .ci/tools/chat_model.sh installs both.

    from support.real_model import real_model  # noqa: F401

    def test_something(real_model):
        real_model.base_url, real_model.name, real_model.flag, real_model.config(max_tokens=8)

The model is tiny: it proves the wire, not the quality of answers. Cap its output, or replies are slow.
"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 300


@dataclass(frozen=True)
class RealModel:
    base_url: str
    name: str = NAME

    @property
    def flag(self):
        return f"openai:{self.name}@{self.base_url}"

    def config(self, **settings):
        return {"provider": "openai", "model": self.name, "base_url": self.base_url, **settings}


@contextmanager
def serve_real_model(transformers):
    """Starts the `transformers` program at that path, and ends it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "HF_HUB_CACHE": str(Path(transformers).resolve().parent.parent / "hub"),
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_UPDATE_CHECK": "1",
        "OMP_NUM_THREADS": "1",  # More threads only contend when other tests run beside it.
    }
    line = [transformers, "serve", NAME, "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(line, env=environment, stdout=log, stderr=log) as server:
        try:
            if not _starts_listening(server, port):
                log.seek(0)
                pytest.fail(f"The model server did not start:\n{log.read()}")
            yield RealModel(f"http://127.0.0.1:{port}/v1")
        finally:
            server.kill()


@pytest.fixture(scope="module")
def real_model(program):
    with serve_real_model(program("transformers")) as model:
        yield model


def _starts_listening(server, port):
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.2)
    return False
