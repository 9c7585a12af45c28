"""A secret that the model writes reaches its tool, and nothing that is stored in clear or shown."""

import json

import msgspec
import pytest
from pydantic import BaseModel, Secret, SecretStr

from evh.agent import Agent, Gateway, approvals, approve, replay, suggest_policy, tool, trace, traces
from evh.agent.adapters.declarations import UNDECLARED, declared_tool
from evh.models.interface import ToolSpec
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
