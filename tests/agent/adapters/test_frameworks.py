"""What holds in every framework, each tested as it is installed, with a scripted model."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from evh.agent import approve, refuse, trace
from evh.project import Refused

from support.frameworks import BALANCE, LangChain, LangGraph, OpenAiAgents, PydanticAi, refund
from support.runs import outputs

TESTS = str(Path(__file__).parents[2])


@pytest.fixture(params=[OpenAiAgents, PydanticAi, LangChain, LangGraph])
def bank(request, tmp_path):
    return lambda *script: request.param(tmp_path, *script)


def statuses(made):
    return [call.status for call in made.session.run.calls]


def test_an_allowed_run_gives_the_model_just_what_it_got_with_no_gate(bank):
    script = [BALANCE], [refund(5, "closed")], [refund(500)]
    made = bank(*script).gated()
    assert made.run() == bank(*script).start("Refund A-1.")
    run = trace(made.session.trace_id, **made.place).run
    assert (run.status, statuses(made)) == ("finished", ["ok", "error", "ok"])
    assert "That account is closed." in run.answer
    assert run.calls[2].result == "refunded"


def test_a_denied_call_does_not_run_and_parallel_calls_keep_one_cap(bank):
    made = bank([refund(1000, f"A-{each}") for each in range(11)]).gated()
    assert made.run().count("Denied (policy)") == 2
    assert made.refunds == [1000] * 9


def test_an_approval_pauses_the_run_until_it_is_granted_and_no_write_is_repeated(bank):
    made = bank([refund(500), refund(5000)]).gated()
    assert made.run() is None
    run = made.session.run
    assert (run.status, made.refunds) == ("waiting", [500])
    assert made.carry_on(run.trace_id) is None
    approve(run.approval, by="dana", **made.place)
    assert made.carry_on(run.trace_id) == "refunded | refunded"
    assert (made.session.run.status, statuses(made), made.refunds) == ("finished", ["ok", "ok"], [500, 5000])


def test_a_run_resumes_in_another_process(bank, tmp_path):
    made = bank([refund(5000)]).gated()
    made.run()
    approve(made.session.run.approval, by="dana", **made.place)
    resume = f"{type(made).__name__}('.', [refund(5000)]).gated().carry_on({made.session.trace_id!r})"
    command = [sys.executable, "-c", f"from support.frameworks import *; {resume}"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": TESTS}, check=True)
    assert (trace(made.session.trace_id, **made.place).run.answer, made.refunds) == ("refunded", [5000])


def test_the_model_is_told_why_a_person_refused(bank):
    made = bank([refund(5000)]).gated()
    made.run()
    refuse(made.session.run.approval, by="dana", note="Too much.", **made.place)
    assert "Too much." in made.carry_on(made.session.trace_id)
    assert (made.session.run.status, made.refunds) == ("finished", [])


def test_a_write_that_raises_is_unknown_and_is_not_repeated(bank):
    made = bank([refund(5, "lost")], [refund(5, "lost")]).gated()
    with made.gateway.open("Refund.", tenant="acme") as session:
        for _ in range(2):
            with suppress(ConnectionError):
                made.start("Refund.")
    assert (session.run.status, made.refunds) == ("unknown", [5])


def test_in_shadow_mode_nothing_pauses_or_is_denied(bank):
    made = bank([refund(5000)], [refund(6000)]).gated(mode="shadow")
    assert made.run() == "refunded | refunded"
    assert [call.unenforced.verdict for call in made.session.run.calls] == ["ask", "deny"]


def test_a_tool_that_is_not_declared_waits_for_a_person(bank):
    made = bank([BALANCE]).gated(tools={}, policy=None)
    assert (made.run(), statuses(made)) == (None, ["waiting"])


def test_no_tool_runs_outside_a_run_of_its_own_gateway(bank):
    made, other = bank([refund(5)]).gated(), bank().gated()
    with other.gateway.open(tenant="acme"), pytest.raises(Exception, match="outside a run"):
        made.start("Refund.")
    assert made.refunds == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": {"refnud": {"effect": "write"}}}, "refund"),
        ({"tools": {"refund": {"effect": "write", "target": ["account"]}}}, "targets"),
        ({"polcy": ""}, "policy"),
    ],
)
def test_a_misspelling_is_refused_with_the_right_word(bank, options, message):
    with pytest.raises(Refused, match=message):
        bank().gated(**options)


def test_captured_runs_are_run_again_as_an_arm_with_no_real_tool(bank, evh):
    script = [BALANCE, refund(500)], [refund(5000)]
    made = bank(*script).gated()
    made.run()
    approve(made.session.run.approval, by="dana", **made.place)
    answer = made.carry_on(made.session.trace_id)
    evh("capture", "--importer", "journal", "--capture", "runs", "--query", "store=journal.db")
    evh("dataset-from-capture", "runs", "--dataset-id", "runs")
    Path("none.cedar").write_text('permit(principal, action == Action::"balance", resource);')

    def output_of(name, script, more=""):
        source = f"from support.frameworks import *\ngateway = {type(made).__name__}('.', *{script}).gated().gateway\n"
        Path(f"{name}.py").write_text(source)
        Path(f"{name}.yaml").write_text(f"provider: agent\nagent: {name}.py:gateway\n{more}")
        (output,) = outputs(evh("run", "--config", f"{name}.yaml", "--dataset-id", "runs", "--json", code=None).json)
        return output

    assert answer.endswith("| refunded | refunded")
    assert output_of("same", script).output.replace(": ", ":") == '{"cents":4200} | refunded | refunded'
    assert output_of("strict", script, "policy: none.cedar").output.count("Denied (policy)") == 2
    assert output_of("astray", [[("balance", {"account": "B-2"})]]).status == "off_recording"
    assert made.refunds == [500, 5000]


def test_an_openai_sub_agents_error_leaves_the_write_that_ran_it_unknown(tmp_path):
    from agents import Agent, Runner
    from agents.testing import ModelStep, ScriptedModel, function_call

    from evh.agent.adapters.openai_agents import gate

    def agent_that_calls(tool, tools=()):
        turns = [[function_call(tool, {"input": "Go."}, call_id="1")], []]
        return Agent(tool, model=ScriptedModel([ModelStep.respond(lambda _, t=t: t) for t in turns]), tools=list(tools))

    clerk = agent_that_calls("no_such_tool").as_tool("clerk", "Does the work.")
    policy = "permit(principal, action, resource);"
    agent, gateway = gate(agent_that_calls("clerk", [clerk]), policy=policy, store=tmp_path / "journal.db")
    with gateway.open("Go.", tenant="acme") as session, suppress(Exception):
        asyncio.run(Runner.run(agent, "Go.", max_turns=1))
    assert [call.status for call in session.run.calls] == ["unknown"]
