import json
import shlex
import shutil
import signal
from pathlib import Path

import pytest

from evh.project import Project, Stopped
from evh.runs import run_arm
from evh.runs.cost_cap import Budget
from evh.runs.run import ARRIVED
from evh.views.public import open_catalog

from support.commands import snapshot, write_jsonl
from support.model_servers import ModelServer, bad_key
from support.pages import Visitor, with_mcp
from support.runs import (
    PRICED,
    answering,
    config,
    footers,
    judge,
    knows,
    likes_good,
    squeezed,
    start,
    tickets,
    wait_until,
)

RIGHT = answering('"noise" if n % 2 else "bug"')
WAITS_AT_THE_FOURTH = """
import os, time
def call(item, params):
    with open("calls.txt", "a") as calls:
        calls.write(item.id + "\\n")
    while item.id == "t3" and not os.path.exists("go"):
        time.sleep(0.05)
    return "bug"
"""


def listed(evh, arm):
    return [run for run in evh("runs", "--json").json if run["arm"] == arm]


def type_in(evh, line, code=0):
    program, *words = shlex.split(line)
    assert program == "evh"
    return evh(*words, code=code)


def mcp_listing(root, tool):
    async def call(client):
        return (await client.call_tool(tool, {})).structured_content

    return with_mcp(root, call)


def test_a_killed_run_is_stopped_at_every_door_and_its_command_carries_on(evh, project):
    tickets(evh)
    config("slow", adapter=WAITS_AT_THE_FOURTH)
    with start("run", "--config", "slow", "--concurrency", 1) as process:
        try:
            wait_until(lambda: [run["detail"] for run in listed(evh, "slow")] == ["It has 3 of 10 answers so far."])
            assert (listed(evh, "slow")[0]["state"], listed(evh, "slow")[0]["command"]) == ("running", None)
            visitor = Visitor(project.root)
            assert "▶ running" in visitor.get("/").text
            wait_until(lambda: "t3" in Path("calls.txt").read_text())
        finally:
            process.send_signal(signal.SIGKILL)
    before = snapshot(project.root)
    (run,) = listed(evh, "slow")
    assert (run["state"], run["detail"]) == ("stopped", "It stopped with 3 of 10 answers saved.")
    assert run["command"] == "evh run --config slow --concurrency 1"
    assert run["command"] in evh("runs").out
    for page in ("/", "/runs"):
        text = visitor.get(page).text
        assert "■ stopped" in text
        assert "▶ running" not in text
        assert run["command"] in text
    assert mcp_listing(project.root, "list_runs")["runs"][-1] == run
    assert snapshot(project.root) == before
    Path("go").touch()
    type_in(evh, run["command"])
    assert [(each["run"], each["state"]) for each in listed(evh, "slow")] == [(run["run"], "finished")]
    assert len(Path("calls.txt").read_text().split()) == 11  # Only the call that the kill cut off is made twice.


def test_a_worker_that_an_arm_forked_does_not_keep_a_killed_run_running(evh):
    tickets(evh, 1)
    adapter = """
import os, time
def call(item, params):
    if os.fork() == 0:
        open("forked", "w").close()
        for _ in range(600):
            if not os.path.exists("go"):
                time.sleep(0.05)
        os._exit(0)
    time.sleep(60)
"""
    config("forking", adapter=adapter)
    with start("run", "--config", "forking") as process:
        try:
            wait_until(Path("forked").exists)
        finally:
            process.kill()
    state = listed(evh, "forking")[0]["state"]
    Path("go").touch()
    assert state == "stopped"


def test_a_stopped_run_is_carried_on_from_the_folder_that_it_was_typed_in(evh, project, monkeypatch):
    tickets(evh)
    Path("in here").mkdir()
    monkeypatch.chdir("in here")
    with ModelServer(knows) as server:
        Path("model.yaml").write_text(json.dumps(server.config(**PRICED)))
        evh("run", "--config", "model.yaml", "--max-cost", 0.0105, "--concurrency", 1, "--json", code=3)
    expected = "cd 'in here' && evh run --config model.yaml --max-cost 0.0105 --concurrency 1"
    assert listed(evh, "model")[0]["command"] == expected


def test_a_run_that_python_began_gets_a_command_that_keeps_its_cap_and_its_flags(evh):
    tickets(evh)
    with ModelServer(knows) as server:
        config("model", server.config(**PRICED))
        with pytest.raises(Stopped):
            run_arm("model", repeat=2, limit=6, fresh=True, concurrency=1, budget=Budget(0.0105))
        (run,) = listed(evh, "model")
        assert run["command"].endswith("--repeat 2 --fresh --limit 6 --max-cost 0.0105")
        assert "of 12 answers saved" in run["detail"]
        assert "counts towards its --max-cost" in run["detail"]
        type_in(evh, run["command"].replace("0.0105", "1"))
        assert [(each["run"], each["outputs"]) for each in listed(evh, "model")] == [(run["run"], 12)]


def test_a_limited_run_is_partial_and_its_command_completes_it(evh):
    tickets(evh)
    config("new", adapter=RIGHT)
    evh("run", "--config", "new", "--limit", 4)
    (run,) = listed(evh, "new")
    assert (run["state"], run["detail"]) == ("partial", "It was limited to 4 of 10 items.")
    assert "reusing 4 of 10" in type_in(evh, run["command"]).err
    assert [(each["state"], each["command"]) for each in listed(evh, "new")] == [("partial", None), ("finished", None)]


def test_the_command_that_completes_a_partial_run_keeps_its_cap(evh):
    tickets(evh)
    with ModelServer(knows) as server:
        config("model", server.config(**PRICED))
        evh("run", "--config", "model", "--limit", 2, "--max-cost", 0.0105, "--concurrency", 1)
        (run,) = listed(evh, "model")
        assert "could pass the cap of $0.0105" in type_in(evh, run["command"], code=3).err


def stopped_on_the_pages(project):
    (run,) = [each for each in mcp_listing(project.root, "list_runs")["runs"] if each["state"] == "stopped"]
    return run


def test_a_stopped_run_on_a_hidden_dataset_gets_a_command_that_carries_on_and_quotes_nothing_typed(evh, project):
    tickets(evh)
    with ModelServer(knows) as server:
        config("model", server.config(**PRICED))
        evh("run", "--config", "model", "--max-cost", 0.0105, "--concurrency", 1, code=3)
        evh("dataset-hide", "tickets")
        command = stopped_on_the_pages(project)["command"]
        assert command == "evh run --config model --dataset-id tickets --max-cost 0.0105"
        assert command in Visitor(project.root).get("/").text
        assert "reusing" in type_in(evh, command.replace("0.0105", "1")).err


def test_the_command_of_an_eval_is_shown_until_its_own_dataset_is_hidden(evh, project):
    tickets(evh)
    other = write_jsonl("other.jsonl", [{"q": "Something private.", "a": "x"}])
    evh("eval", other, "--input", "q", "--output", "a")
    evh("dataset-hide", "other")
    with ModelServer(lambda seen: knows(seen) if len(server.requests) < 4 else bad_key()) as server:
        flags = ("--id", "id", "--input", "text", "--expected", "truth", "--model", server.flag, "--concurrency", 1)
        evh("eval", "tickets.jsonl", *flags, code=3)
    assert stopped_on_the_pages(project)["command"].startswith("evh eval tickets.jsonl")
    evh("dataset-hide", "tickets")
    run = stopped_on_the_pages(project)
    assert (run["command"], "`evh runs` gives the command" in run["detail"]) == (None, True)


def test_a_run_with_failed_calls_is_partial_and_its_command_tries_them_again(evh):
    tickets(evh, 20)
    config("new", adapter="import os\n" + answering('1 / 0 if n == 3 and not os.path.exists("mended") else "bug"'))
    evh("run", "--config", "new")
    (run,) = listed(evh, "new")
    assert (run["state"], run["detail"]) == ("partial", "1 of its 20 calls failed.")
    Path("mended").touch()
    assert "reusing 19 of 20" in type_in(evh, run["command"]).err
    assert listed(evh, "new")[-1]["state"] == "finished"


def test_a_run_that_stopped_while_it_was_judged_gets_the_command_that_judges_the_rest(evh):
    tickets(evh)
    with ModelServer(likes_good) as server:
        config("new", adapter=RIGHT, scorers=[judge(server, PRICED)])
        evh("run", "--config", "new", "--max-cost", 0.0105, "--concurrency", 1, code=3)
        (run,) = listed(evh, "new")
        judging = f"evh rescore --run {run['run']} --judge fair --max-cost"
        assert (run["state"], run["command"]) == ("stopped", f"{judging} 0.0105")
        assert "counts towards its --max-cost" in run["detail"]
        type_in(evh, f"{judging} 0.011", code=3)
        assert listed(evh, "new")[0]["command"] == f"{judging} 0.011"
        type_in(evh, f"{judging} 1")
    assert listed(evh, "new")[0]["state"] == "finished"


def test_the_command_begins_by_going_to_the_project_when_it_is_listed_from_elsewhere(evh, project, monkeypatch):
    tickets(evh)
    config("new", adapter=RIGHT)
    evh("run", "--config", "new", "--limit", 4)
    monkeypatch.chdir(project.data)
    assert f"cd {project.root} && evh run --config new" in evh("runs").out


def test_damaged_answers_of_a_stopped_run_make_it_damaged(evh, project):
    tickets(evh)
    with ModelServer(knows) as server:
        config("model", server.config(**PRICED))
        evh("run", "--config", "model", "--max-cost", 0.0105, "--concurrency", 1, code=3)
    journal = next(project.data.glob(f"runs/model-*/{ARRIVED}"))
    journal.write_text("{\n" + journal.read_text())
    assert listed(evh, "model")[0]["state"] == "damaged"
    journal.with_name("started.json").write_text("{")
    assert "started.json is damaged" in listed(evh, "model")[0]["detail"]


def spoil(path, how):
    if how == "deleted":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-7])


@pytest.mark.parametrize("how", ["cut", "deleted"])
@pytest.mark.parametrize(
    ("files", "listing"),
    [
        ("runs/*/run.json", "runs"),
        ("runs/*/outputs-*", "runs"),
        ("datasets/*/dataset.json", "datasets"),
        ("datasets/*/items-*", "datasets"),
        ("labels/*/*/labels.json", "labels"),
        ("captures/*/capture.json", "captures"),
        ("captures/*/records-*", "captures"),
    ],
)
def test_a_damaged_file_is_named_at_every_door_and_never_taken_for_nothing(evh, project, files, listing, how):
    tickets(evh)
    path = next(project.data.glob(files))
    spoil(path, how)
    named = path.relative_to(project.root).as_posix()
    visitor = Visitor(project.root)
    for page in ("/", f"/{listing}"):
        text = visitor.get(page).text
        assert named in text
        assert " yet<" not in text
        assert "is empty" not in text
    assert named in json.dumps(mcp_listing(project.root, f"list_{listing}")["faults"])
    is_refused = listing != "runs" and path.suffix == ".json"
    said = evh(listing, code=2 if is_refused else 0)
    assert named in said.out + said.err
    assert " yet." not in said.out
    if listing == "runs":
        assert [run["state"] for run in evh("runs", "--json").json] == ["damaged"]


@pytest.mark.parametrize("fixture", ["format-1", "format-2"])
def test_nothing_in_a_sound_project_is_called_damaged(triage, fixture):
    stored = next(Path(__file__).parents[1].glob(f"fixtures/{fixture}/**/evh.toml")).parent
    assert [open_catalog(root).listing("faults") for root in (triage, stored)] == [[], []]


def test_a_large_file_that_was_cut_short_is_found_without_reading_it_all(evh, project, monkeypatch):
    monkeypatch.setattr("evh.views.damage.HASHED_BYTES", 10)
    tickets(evh)
    assert listed(evh, "production")[0]["state"] == "finished"
    spoil(next(project.data.glob("runs/*/outputs-*")), "cut")
    assert "is cut short" in listed(evh, "production")[0]["detail"]


def test_an_earlier_promotion_does_not_take_the_place_of_a_damaged_one(evh, project):
    tickets(evh)
    config("new", adapter=RIGHT)
    evh("run", "--config", "new")
    for arm in ("production", "new"):
        evh("run-promote", "--run", arm, "--reason", "good")
    path = max(project.data.glob("promotions/*/promotion.json"))
    spoil(path, "cut")
    named = path.relative_to(project.root).as_posix()
    said = evh("runs", "--json")
    assert named in said.err
    assert not any(run["promoted"] and run["promoted"]["current"] for run in said.json)
    overview = Visitor(project.root).get("/").text
    assert named in overview
    assert "★ promoted" not in overview


def test_the_promoted_run_stays_on_the_sheet_after_a_newer_run_of_its_arm(evh):
    tickets(evh)
    config("new", adapter=RIGHT)
    promoted = evh("run", "--config", "new", "--json").json["run"]
    evh("run-promote", "--run", "new", "--reason", "good")
    assert list(footers(evh)) == ["production", "new"]
    config("new", adapter=answering('"noise"'))
    evh("run", "--config", "new")
    means = {name: run["mean"] for name, run in footers(evh).items()}
    assert list(means.items()) == [("production", 0.5), ("new", 0.5), (promoted, 1.0)]
    assert [run["promoted"] for run in footers(evh).values()] == [False, False, True]
    printed = evh("inspect").out
    assert "the promoted run" in printed
    assert "stale" not in printed
    assert list(footers(evh, "--runs", "production,new")) == ["production", "new"]
    assert promoted in Visitor(Project.find().root).get("/sheet").text
    shutil.rmtree(f"data/runs/{promoted}")
    assert list(footers(evh)) == ["production", "new"]


def test_promoting_a_run_that_stopped_early_and_its_deploy_sheet_both_say_so(evh):
    tickets(evh, 400)
    config("new", adapter=RIGHT, params={"model": "m1"})
    run = evh("run", "--config", "new", "--until-decided", "--json").json
    said = f"It stopped early, after {listed(evh, 'new')[0]['items']} of 400 items."
    assert said in squeezed(evh("run-promote", "--run", run["run"], "--reason", "good").err)
    assert said in squeezed(evh("deploy-sheet", code=1).out)
    assert evh("deploy-sheet", "--json", code=1).json["lacks"] == said
    type_in(evh, listed(evh, "new")[0]["command"])
    assert (listed(evh, "new")[-1]["state"], listed(evh, "new")[-1]["items"]) == ("finished", 400)


def test_a_run_until_decided_allows_for_the_promoted_run_that_its_sheet_will_have(evh):
    tickets(evh, 400)
    config("new", adapter=answering('"noise"'))
    evh("run", "--config", "new")
    evh("run-promote", "--run", "new", "--reason", "good")
    config("new", adapter=RIGHT)
    evh("run", "--config", "new", "--until-decided")
    runs = footers(evh)
    assert (runs["new"]["stopping"]["arms"], len(runs), runs["new"]["verdict"]) == (2, 3, "better")


def test_an_eval_that_stopped_is_carried_on_by_the_command_that_was_typed(evh):
    tickets(evh)
    with ModelServer(lambda seen: knows(seen) if len(server.requests) < 4 else bad_key()) as server:
        flags = ("--id", "id", "--input", "text", "--expected", "truth", "--model", server.flag, "--concurrency", 1)
        evh("eval", "tickets.jsonl", *flags, code=3)
        (run,) = [each for each in evh("runs", "--json").json if each["state"] == "stopped"]
        server.script = knows
        assert "reusing 3 of 10" in type_in(evh, run["command"]).err
    assert {each["state"] for each in evh("runs", "--json").json} == {"finished"}
