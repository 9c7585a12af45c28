import json
import os
from dataclasses import dataclass
from itertools import count

import httpx2
import pytest


@dataclass
class Captured:
    manifest: dict
    records: list[dict]
    err: str

    @property
    def ids(self):
        return [record["id"] for record in self.records]

    @property
    def only(self):
        (record,) = self.records
        return record


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No real key is read, and even a faulty importer could not reach a real host."""
    send = httpx2.HTTPTransport.handle_request

    def guarded(transport, request):
        assert request.url.host == "127.0.0.1"
        return send(transport, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", guarded)
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "LANGFUSE_")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the importers would have slept."""
    slept = []
    monkeypatch.setattr("evh.importers.http.sleep", slept.append)
    return slept


@pytest.fixture
def capture(evh, project):
    """Runs `evh capture`, and reads what it stored."""
    numbers = count()

    def run(*words):
        name = f"c{next(numbers)}"
        done = evh("capture", *words, "--capture", name, "--json")
        files = [project.data / "captures" / name / part["file"] for part in done.json["files"]["records"]]
        lines = (line for file in files for line in file.read_bytes().splitlines())
        return Captured(done.json, [json.loads(line) for line in lines], done.err)

    return run


@pytest.fixture
def refusal(evh, project):
    """Runs an `evh capture` that must be refused, and gives its message on one line."""

    def run(*words):
        message = evh("capture", *words, "--capture", "refused", code=2).err
        assert not (project.data / "captures" / "refused").exists()
        return " ".join(message.split())

    return run
