"""A secret that the model writes reaches its tool, and nothing that is stored in clear or shown."""

import json
from pathlib import Path

import msgspec
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, Secret, SecretStr

from evh.agent import Agent, Gateway, approvals, approve, refuse, replay, suggest_policy, tool, trace, traces
from evh.agent.adapters.declarations import UNDECLARED, declared_tool
from evh.agent.journal import transcript
from evh.execution.plugins import load_module
from evh.models.interface import ToolSpec
from evh.telemetry import Telemetry
from evh.testing import ScriptedModel, call

from support.agents import DONE, PERMIT

SECRET = "swordfish.example"


class Login(BaseModel):
    user: str
    password: SecretStr


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.glob("journal.db*") if path.is_file())


def test_a_secret_survives_an_approval_and_a_resume_and_is_never_stored_or_shown(tmp_path):
    got, store = [], tmp_path / "journal.db"

    @tool(capability="c", effect="write")
    def log_in(login: Login, spares: list[SecretStr], pin: Secret[int]) -> str:
        got.append((login.password.get_secret_value(), spares[0].get_secret_value(), pin.get_secret_value()))
        return "in"

    def agent():
        asked = call("log_in", login={"user": "ann", "password": SECRET}, spares=[SECRET], pin=90_817_263_545)
        return Agent("clerk", model=ScriptedModel([asked, DONE]), tools=[log_in], store=store)

    run = agent().run_sync("Log in.", tenant="acme")
    [asked] = approvals(store=store)
    assert asked.arguments == {
        "login": {"user": "ann", "password": "[secret]"},
        "spares": ["[secret]"],
        "pin": "[secret]",
    }
    approve(run.approval, by="bob", store=store)
    assert agent().resume_sync(run.trace_id, tenant="acme").status == "finished"
    assert got == [(SECRET, SECRET, 90_817_263_545)]
    assert replay(run.trace_id, store=store).identical
    assert traces(search="swordfish", store=store).total == 0
    written = stored_bytes(tmp_path) + msgspec.json.encode(trace(run.trace_id, store=store))
    assert b"ann" in written
    assert b"swordfish" not in written
    assert b"90817263545" not in written


@pytest.mark.parametrize("arguments", [f'{{"password": "{SECRET}"', f'{{"pasword": "{SECRET}"}}', f'"{SECRET}"'])
def test_a_secret_in_arguments_that_do_not_fit_is_masked_too(tmp_path, arguments):
    @tool(capability="c", effect="write")
    def log_in(password: SecretStr) -> None: ...

    with Gateway("g", tools=[log_in], store=tmp_path / "journal.db").open(tenant="acme") as session:
        assert session.call_sync("log_in", arguments).code == "invalid_arguments"
    assert b"swordfish" not in stored_bytes(tmp_path)


def test_a_secret_that_is_given_to_a_misspelt_tool_is_masked_too(tmp_path):
    @tool(capability="c", effect="write")
    def log_in(password: SecretStr) -> None: ...

    store, model = tmp_path / "journal.db", ScriptedModel([call("login", password=SECRET), DONE])
    run = Agent("clerk", model=model, tools=[log_in], store=store).run_sync("Log in.", tenant="acme")
    assert run.calls[0].code == "unknown_tool"
    assert replay(run.trace_id, store=store).identical
    assert b"swordfish" not in stored_bytes(tmp_path)


def test_a_password_in_another_programs_schema_is_masked_and_kept_out_of_a_drafted_policy(tmp_path):
    schema = {"type": "object", "properties": {"key": {"type": "string", "format": "password"}}}
    foreign = declared_tool(lambda key: "in", ToolSpec("log_in", "", schema), UNDECLARED)
    gateway = Gateway("g", tools=[foreign], policy=PERMIT, store=tmp_path / "journal.db")
    for _ in range(3):
        with gateway.open(tenant="acme") as session:
            assert session.call_sync("log_in", {"key": SECRET}).status == "ok"
    assert json.loads(trace(session.trace_id, store=gateway.store).calls()[0].arguments) == {"key": "[secret]"}
    drafted = suggest_policy(store=gateway.store)
    assert ("swordfish" in drafted.policy, drafted.what_if.changed) == (False, 0)
    assert b"swordfish" not in stored_bytes(tmp_path)


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_a_denial_that_quotes_a_secret_is_stored_without_it(tmp_path, mode):
    schema = {"type": "object", "properties": {"key": {"type": "string", "format": "password", "minLength": 40}}}
    foreign = declared_tool(lambda key: "in", ToolSpec("log_in", "", schema), UNDECLARED)
    with Gateway("g", tools=[foreign], mode=mode, store=tmp_path / "journal.db").open(tenant="acme") as session:
        made = session.call_sync("log_in", {"key": SECRET})
    assert (made.unenforced or made).code == "invalid_arguments"
    assert b"swordfish" not in stored_bytes(tmp_path)


def test_a_secret_passes_neither_to_a_sub_agents_journal_nor_back_to_its_callers(tmp_path):
    store = tmp_path / "journal.db"

    @tool(capability="c", effect="write", trusted=True)
    def log_in(password: SecretStr) -> str:
        return "welcome"

    def agent(name, *script, tools):
        return Agent(name, model=ScriptedModel([*script, DONE]), tools=tools, policy=PERMIT, store=store)

    @tool(capability="c", effect="read")
    def delegate(logs_in: bool) -> None:
        script, tools = ([call("log_in", password=SECRET)], [log_in]) if logs_in else ([], [])
        agent("helper", *script, tools=tools).run_sync("Help.", tenant="acme")

    giving = agent("a", call("log_in", password=SECRET), call("delegate", logs_in=False), tools=[log_in, delegate])
    taking = agent("b", call("delegate", logs_in=True), call("delegate", logs_in=False), tools=[delegate])
    for each in (giving, taking):
        assert {made.status for made in each.run_sync("Go.", tenant="acme").calls} == {"ok"}
    assert b"swordfish" not in stored_bytes(tmp_path)


def test_spans_that_carry_content_have_a_mask_for_a_secret():
    @tool(capability="c", effect="write")
    def log_in(user: str, phrase: SecretStr) -> str:
        return "in"

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    telemetry = Telemetry(tracer_provider=provider, capture_content=True)
    model = ScriptedModel([call("log_in", user="ann", phrase=SECRET), DONE])
    agent = Agent("clerk", model=model, tools=[log_in], policy=PERMIT, store=":memory:", telemetry=telemetry)
    agent.run_sync("Log in.", tenant="acme")
    sent = [str(dict(span.attributes)) for span in exporter.get_finished_spans()]
    assert sum("[secret]" in each and "ann" in each for each in sent) == 3  # two turns of the model, and the call
    assert "swordfish" not in "".join(sent)


VAULT = f"""
from pydantic import SecretStr
from evh.agent import Agent, tool
from evh.testing import ScriptedModel, call, say

@tool(capability="c", effect="read")
def look(phrase: SecretStr) -> str:
    return "three coins"

@tool(capability="c", effect="write")
def take(phrase: SecretStr) -> str:
    return "taken"

def report(request):
    return say(" | ".join(each.content for each in request.messages if each.role == "tool"))

script = [call("look", phrase="{SECRET}"), call("take", phrase="{SECRET}"), report]
agent = Agent("vault", model=ScriptedModel(script), tools=[look, take], store="journal.db")
"""


def test_an_agent_tried_on_a_recorded_run_meets_its_calls_again_and_stores_no_secret(evh, project):
    Path("vault.py").write_text(VAULT)
    Path("evh.toml").write_text('store = "journal.db"\n')
    agent = load_module(Path("vault.py")).agent
    waiting = agent.run_sync("Empty the vault.", tenant="acme")
    refuse(waiting.approval, by="bob", store="journal.db")
    recorded = agent.resume_sync(waiting.trace_id, tenant="acme")
    evh("capture", "--importer", "journal", "--capture", "c")
    evh("dataset-from-capture", "c", "--dataset-id", "d")
    Path("again.yaml").write_text("provider: agent\nagent: vault.py:agent\n")
    evh("run", "--config", "again.yaml")
    (tried,) = next(project.data.glob("runs/again-*/outputs-*")).read_text().splitlines()
    calls = json.loads(tried)["tool_calls"]
    assert [each["status"] for each in calls] == [each.status for each in recorded.calls] == ["ok", "denied"]
    assert "three coins" in tried
    assert not [path for path in project.data.rglob("*.json*") if b"swordfish" in path.read_bytes()]


def test_no_digest_that_could_confirm_a_guess_at_a_secret_is_stored_in_clear(tmp_path, monkeypatch):
    @tool(capability="c", effect="write")
    def take(phrase: SecretStr) -> str:
        return "taken"

    digests, digest = [], transcript.digest
    monkeypatch.setattr(transcript, "digest", lambda *given: digests.append(digest(*given)) or digests[-1])
    model, store = ScriptedModel([call("take", phrase="1234"), DONE]), tmp_path / "journal.db"
    run = Agent("clerk", model=model, tools=[take], policy=PERMIT, store=store).run_sync("Go.", tenant="acme")
    assert digests[1].encode() not in stored_bytes(tmp_path)
    assert replay(run.trace_id, store=store).identical
