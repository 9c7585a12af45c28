import asyncio
import json
import socket
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from evh.agent import Document, approve, refuse, tool
from evh.agent.replays.recording import RecordedCall, RunContext
from evh.agent.replays.simulation import Simulation
from evh.agent.stores.sqlite import SqliteReader
from evh.execution.plugins import load_module
from evh.testing import ManualClock, ScriptedModel, call
from evh.traffic.journal_importer import JournalRuns

from support.agents import DONE, Desk
from support.commands import snapshot
from support.model_servers import ModelServer, calls, hangs, rate_limited
from support.runs import outputs

# The model does what its goal says: "read x; pay 5" makes those calls, and then reports all that it was shown.
DESK = """
import os
from pathlib import Path
from evh.agent import Agent, Document, ToolError, tool
from evh.testing import ScriptedModel, call, say

def real():
    if os.environ.get("NOTHING_REAL"):
        Path(__file__).with_name("touched").touch()
        raise SystemExit("a real tool ran")

@tool(capability="r", effect="read")
def read(key: str):
    real()
    Path(__file__).with_name("reads").open("a").write(".")
    if key in ("refuse", "crash"):
        raise ToolError("no such key") if key == "refuse" else KeyError(key)
    if key == "news":
        return [Document("old", "2025-01-01"), Document("late", "2030-01-01")]
    return f"{key} {Path(__file__).with_name('reads').stat().st_size}"

@tool(capability="w", effect="write", totals={"spent": "cents"}, check=lambda key: real())
def pay(cents: int, idempotency_key: str):
    real()
    return f"paid as {idempotency_key}"

def turn(request):
    steps = request.messages[1].content.partition("\\n")[0].split("; ")
    steps += request.messages[0].content.partition("Also ")[2].partition("\\n")[0].split("; ")
    steps = [step.split() for step in steps if step]
    done = sum(message.role == "assistant" for message in request.messages)
    if done < len(steps):
        name, value = steps[done]
        return call("read", key=value) if name == "read" else call("pay", cents=int(value))
    return say(" | ".join(message.content for message in request.messages[1:]))

agent = Agent(
    "desk", model=ScriptedModel([turn] * 20), tools=[read, pay], max_steps=5,
    policy=Path(__file__).with_name("policy.cedar"), store=Path(__file__).with_name("journal.db"),
)
"""
POLICY = """
permit(principal, action, resource) when { context.hour == 12 };
@ask permit(principal, action == Action::"pay", resource) when { context.args.cents == 7 };
forbid(principal, action == Action::"pay", resource) when { context.totals.spent.day > 100 };
"""


@pytest.fixture
def desk(project):
    Path("desk.py").write_text(DESK)
    Path("policy.cedar").write_text(POLICY)
    Path("evh.toml").write_text('store = "journal.db"\n')
    return load_module(Path("desk.py")).agent.copy(clock=ManualClock())


@pytest.fixture
def rehearse(evh, monkeypatch):
    """Captures the journal, runs the agent with these config keys beside production, and gives the sheet."""

    def run(*flags, **keys):
        monkeypatch.setenv("NOTHING_REAL", "1")
        if not Path("data").exists():
            evh("capture", "--importer", "journal", "--capture", "c")
            evh("dataset-from-capture", "c", "--dataset-id", "d")
            evh("arm-from-capture", "--as", "production", "--field", "output")
            evh("label-from-run", "--run", "production", "--set", "as-recorded")
        Path("next.yaml").write_text(json.dumps({"provider": "agent", "agent": "desk.py:agent", **keys}))
        journal = Path("journal.db").read_bytes()
        evh("run", "--config", "next.yaml", "--labels", "as-recorded", *flags)
        assert not Path("touched").exists()
        assert Path("journal.db").read_bytes() == journal
        return evh("inspect", "--runs", "production,next", "--labels", "as-recorded", "--limit", 100, "--json").json

    return run


def attempts(sheet):
    return [row["cells"][1]["attempts"][0] for row in sheet["rows"]]


def record(desk, *goals, **options):
    for goal in goals:
        run = desk.run_sync(goal, tenant="t", **options)
        desk.clock.advance(1)
    return run


def test_an_unchanged_agent_reproduces_every_decision_and_nothing_real_runs(desk, rehearse):
    record(desk, "read a; read a; read b", "read refuse; read crash", "read a; " * 6 + "read a")
    record(desk, "pay 10", read_only=True)
    record(desk, "read news", as_of="2026-01-01", documents=[Document("memo", "2025-06-01"), "undated"])
    record(desk, "read a; pay 1", grant=desk.gateway.grant(tenant="t", capabilities=["r"]))
    for decisions in ((approve, refuse), (refuse, approve)):
        run = record(desk, "pay 7; pay 7", user="alice")
        for decide in decisions:
            decide(run.approval, by="bob", note="Not today.", tenant="t", store=desk.store, clock=desk.clock)
            run = desk.resume_sync(run.trace_id, tenant="t")
    revoked, expired = (desk.gateway.grant(tenant="t", capabilities=["w"], seconds=each) for each in (60, 1))
    desk.gateway.revoke(revoked, tenant="t")
    for grant in (revoked, expired, desk.gateway.grant(tenant="other", capabilities=["w"]), "forged"):
        record(desk, "pay 2", grant=grant)
    record(desk, "pay 40", "pay 40; pay 40", "pay 40")  # The daily cap stops the last two calls.
    desk.clock.advance(3600)
    record(desk, "read a")  # The policy denies everything at this hour.

    sheet = rehearse()
    assert (sheet["items"], sheet["signals"]["disagree"]) == (16, 0)
    assert [each["status"] for each in attempts(sheet)] == ["ok", "ok", "cut_off", *["ok"] * 13]
    assert sum("Denied" in (each["output"] or "") for each in attempts(sheet)) == 11


def test_a_changed_policy_or_prompt_shows_as_disagreement(desk, rehearse):
    record(desk, "pay 10", "pay 30", "read a")
    Path("tight.cedar").write_text(POLICY.replace("> 100", "> 20"))
    assert ["disagree" in row["signals"] for row in rehearse(policy="tight.cedar")["rows"]] == [False, True, False]
    sheet = rehearse(system="Also pay 1")
    assert sheet["signals"]["disagree"] == 3
    assert attempts(sheet)[2]["tool_calls"][-1] == {
        "name": "pay",
        "arguments": {"cents": 1},
        "status": "ok",
        "verdict": "allow",
        "rule": "policy0",
    }


def test_editing_the_agents_policy_file_asks_again(desk, rehearse):
    record(desk, "pay 30")
    assert rehearse()["signals"]["disagree"] == 0
    Path("policy.cedar").write_text(POLICY.replace("> 100", "> 20"))
    assert rehearse()["signals"]["disagree"] == 1


def test_a_read_never_recorded_is_unscored_unless_a_sandbox_answers(desk, rehearse):
    record(desk, "read a", "read b")
    sheet = rehearse(system="Also read a")
    assert [each["status"] for each in attempts(sheet)] == ["ok", "off_recording"]
    assert (sheet["runs"][1]["scored"], sheet["runs"][1]["unscored"]) == (1, {"off_recording": 1})
    Path("sandbox.py").write_text("def read(key):\n    return 'from the sandbox'\n")
    assert "from the sandbox" in attempts(rehearse(system="Also read a", sandbox="sandbox.py"))[1]["output"]


@pytest.mark.parametrize(
    ("fault", "said"), [("await asyncio.sleep(600)", "timed out"), ("raise asyncio.CancelledError", "CancelledError")]
)
def test_a_sandbox_that_hangs_or_is_cancelled_fails_only_its_item(desk, evh, rehearse, fault, said):
    record(desk, "read a", "read b")
    rehearse()
    Path("sandbox.py").write_text(f"import asyncio\nasync def read(key):\n    {fault}\n")
    keys = {"agent": "desk.py:agent", "sandbox": "sandbox.py", "system": "Also read a", "timeout": 2}
    Path("next.yaml").write_text(json.dumps({"provider": "agent", **keys}))
    answered, failed = outputs(evh("run", "--config", "next.yaml", "--json", code=3).json)
    assert answered.status == "ok"
    assert said in failed.error


def test_a_sandbox_never_stands_in_for_a_write(desk, rehearse):
    record(desk, "read a")
    Path("sandbox.py").write_text("from desk import real\ndef read(key): ...\ndef pay(cents): real()\n")
    assert attempts(rehearse(system="Also pay 1", sandbox="sandbox.py"))[0]["tool_calls"][-1]["status"] == "ok"


def test_a_real_tool_that_the_sandbox_imports_is_not_taken_for_its_own(desk, evh, rehearse):
    record(desk, "read a")
    rehearse()
    Path("sandbox.py").write_text("from desk import *\n")
    Path("next.yaml").write_text("{provider: agent, agent: 'desk:agent', sandbox: sandbox.py, system: Also read b}")
    assert "defines no function" in evh("run", "--config", "next.yaml", code=2).err


def test_a_call_that_the_new_policy_denies_is_disagreement_even_under_the_same_answer(desk, rehearse):
    Path("desk.py").write_text(DESK.replace('" | ".join(', '"Done." or ('))
    record(desk.copy(model=load_module(Path("desk.py")).agent.model), "pay 10", "pay 30")
    Path("tight.cedar").write_text(POLICY.replace("> 100", "> 20"))
    sheet = rehearse(policy="tight.cedar")
    assert [(row["signals"], each["output"]) for row, each in zip(sheet["rows"], attempts(sheet), strict=True)] == [
        ([], "Done."),
        (["disagree"], "Done."),
    ]


def test_an_agent_in_a_package_under_src_is_found_and_a_cluster_is_refused(desk, evh, rehearse):
    record(desk, "read a")
    package = Path(f"src/app_{uuid.uuid4().hex}")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(DESK.replace("Path(__file__).with_name(", "Path("))
    assert rehearse(agent=f"{package.name}:agent")["signals"]["disagree"] == 0
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "Leave out" in evh("run", "--config", "next.yaml", "--fresh", "--scheduler", address, code=2).err


def test_a_later_turn_of_a_conversation_is_off_the_recording(desk, rehearse):
    record(desk, "read a", "read b", conversation="c")
    assert [each["status"] for each in attempts(rehearse())] == ["ok", "off_recording"]


def test_another_model_is_asked_over_the_wire_and_its_cost_is_capped(desk, evh, rehearse):
    record(desk, "read a", "read b")
    with ModelServer("Done.") as server:
        model = {"provider": "openai", "model": "m", "base_url": server.spec().base_url, "max_tokens": 10}
        sheet = rehearse(model=model | {"price": {"input": 1, "output": 1}})
        assert [each["output"] for each in attempts(sheet)] == ["Done."] * 2
        assert sheet["runs"][1]["cost"] > 0
        rehearse(model=model | {"price": {"input": 0, "output": 1000}})
        server.script, server.requests = calls("read", {"key": "a"}, usage=(10, 10)), []  # a cent a turn
        for _ in range(2):
            assert "could pass the cap" in evh("run", "--config", "next.yaml", "--max-cost", 0.035, code=3).err
        assert len(server.requests) == 3


@pytest.mark.parametrize(("answer", "status", "code"), [(rate_limited(30), "failed", 3), (hangs(), "cut_off", 0)])
def test_running_out_of_time_is_wrong_unless_a_rate_limit_took_it(desk, evh, rehearse, answer, status, code):
    record(desk, "read a")
    rehearse()
    Path("desk.py").write_text(DESK + "agent = agent.copy(max_seconds=2)")
    with ModelServer(answer) as server:
        Path("next.yaml").write_text(json.dumps({"provider": "agent", "agent": "desk.py:agent", "model": server.flag}))
        assert evh("run", "--config", "next.yaml", "--json", code=code).json["statuses"] == {status: 1}


def test_an_agent_whose_model_has_no_price_cannot_be_capped(desk, evh, rehearse):
    record(desk, "read a")
    rehearse()
    assert "has a price" in evh("run", "--config", "next.yaml", "--max-cost", 1, code=2).err


def test_items_that_are_no_recorded_runs_are_refused(desk, evh, project):
    Path("r.csv").write_text("q,out\na,b\n")
    evh("eval", "r.csv", "--input", "q", "--output", "out")
    Path("next.yaml").write_text("provider: agent\nagent: desk.py:agent\n")
    before = snapshot(project.data)
    assert "importer `journal`" in evh("run", "--config", "next.yaml", code=2).err
    assert snapshot(project.data) == before


def test_the_journal_importer_keeps_its_contract_and_leaves_out_runs_that_have_not_ended(
    desk, evh, tmp_path_factory, monkeypatch
):
    record(desk, "read a", "pay 3", "read b", "pay 7")
    root = Path.cwd()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    evh("importer-check", "journal", "--query", "tenant=t", "--project", root)
    made = evh("capture", "--importer", "journal", "--capture", "c", "--project", root, "--json").json
    assert (made["kept"], made["counts"]) == (3, {"unfinished": 1})
    second = json.loads(next(root.glob("data/captures/c/records-*")).read_text().splitlines()[1])
    assert (second["body"], second["fields"]["model"], second["fields"]["pay.cents"]) == ("pay 3", "scripted", 3)
    assert second["fields"]["tool_calls"][0]["result"] == f"paid as {second['id']}-1"
    assert "'desk'" in evh("capture", "--importer", "journal", "--query", "agent=dsk", "--project", root, code=2).err


def test_a_sample_reads_only_the_runs_that_it_keeps(desk, evh, monkeypatch):
    record(desk, *["pay 0"] * 200)
    read, real = [], SqliteReader.read
    monkeypatch.setattr(SqliteReader, "read", lambda store, tenant, id: read.append(id) or real(store, tenant, id))
    made = evh("capture", "--importer", "journal", "--capture", "c", "--sample-rate", 0.1, "--json").json
    assert made["read"] == 200
    assert 0 < made["kept"] == len(read) < 60


def test_the_importer_gives_cost_verdicts_and_conversation_and_can_keep_to_one_agent(desk, evh):
    priced = desk.copy(model=ScriptedModel(desk.model.script, price_per_token="0.5"))
    record(priced, "pay 1; pay 500", conversation="c")
    record(desk.copy(name="other"), "read a")
    (found,) = JournalRuns().records({"agent": "desk"})
    assert [found.fields[key] for key in ("cost", "verdicts", "session_id")] == [22.5, ["allow", "deny"], "c"]


def test_the_recorded_user_is_the_one_that_the_policy_sees(desk, rehearse):
    record(desk, "read a", user="alice")
    Path("policy.cedar").write_text('permit(principal, action, resource) when { context.user == "alice" };')
    (attempt,) = attempts(rehearse())
    assert ("a 1" in str(attempt), "Denied" in str(attempt)) == (True, False)


def test_a_recorded_read_is_found_however_its_sets_and_decimals_are_spelt():
    @tool(capability="r", effect="read", trusted=True)
    def look(tags: set[int], price: Decimal) -> None: ...

    agent = Desk().agent(call("look", tags=[1, 2], price="1.5"), DONE, tools=[look])
    recorded = [RecordedCall("look", {"tags": [2, 1], "price": "1.50"}, "ok", result="seen")]
    run = asyncio.run(Simulation(agent, RunContext("t", datetime.now(UTC)), recorded, {}).run("Look."))
    assert run.calls[0].shown == "seen"


def test_a_call_that_was_approved_too_late_for_the_policy_is_denied_again(desk, rehearse):
    run = record(desk, "pay 7")
    desk.clock.advance(6 * 3600)
    approve(run.approval, by="bob", clock=desk.clock)
    Path("policy.cedar").write_text("@ask permit(principal, action, resource) when { context.hour < 17 };")
    assert desk.copy().resume_sync(run.trace_id, tenant="t").calls[0].code == "policy"
    assert "Denied (policy)" in str(attempts(rehearse()))
