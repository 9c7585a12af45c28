"""Python and recorded arms, and what a run leaves on disk."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evh.captures import capture

from support.commands import snapshot, write_jsonl
from support.runs import answering, config, footers, label, outputs, scores, squeezed, tickets

RUN = ("run", "--config", "code", "--json")
RIGHT = answering("'noise' if n % 2 else 'bug'")
STOPS = """
import os
from pathlib import Path

def call(item, params):
    if item.id == "t3" and Path("stop").exists():
        os._exit(9)
    return "bug"
"""


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_call_sees_the_body_its_params_and_only_the_fields_named(evh, kind):
    tickets(evh, 2, "--field", "team", "tier", team=lambda n: "web", tier=lambda n: 1)
    source = f"{kind} call(item, params):\n    return [item.body, item.fields, params.pop('k')]"
    config("code", adapter=source, params={"k": 3}, fields=["team"])
    assert [each.output for each in outputs(evh(*RUN).json)] == [[f"ticket {n}", {"team": "web"}, 3] for n in (0, 1)]


@pytest.mark.parametrize("file", ["Mine.YAML", "data/Mine.json"])
def test_a_config_may_be_any_file_and_its_stem_names_the_arm(evh, file):
    tickets(evh, 2)
    Path(file).write_text(Path("data/configs/production.yaml").read_text())
    assert evh("run", "--config", file, "--json").json["arm"] == "Mine"


def test_a_plain_call_runs_concurrently(evh):
    tickets(evh, 8)
    source = "import threading\nmet = threading.Barrier(8)\ndef call(item, params):\n    return met.wait(60)"
    config("code", adapter=source)
    assert evh(*RUN).json["statuses"] == {"ok": 8}


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_what_a_call_prints_stays_out_of_the_json(evh, evh_process, kind):
    tickets(evh, 2)
    source = f"print('loading')\n{kind} call(item, params): print('hello')\ndef score(o, l, i): return print('x') or 1"
    config("code", adapter=source)
    done = evh_process(*RUN)
    assert (done.json["total"], done.err.count("hello")) == (2, 2)


def test_a_crash_is_unscored_and_names_its_line_while_no_answer_is_wrong(evh):
    tickets(evh, 5)
    config("code", adapter=answering("[lambda: 1 / 0, object, exit, lambda: None, lambda: 'bug'][n]()"))
    result = evh(*RUN, code=3).json
    assert [each.score for each in scores(result)] == [None, None, None, 0, 1]
    assert outputs(result)[0].error == "ZeroDivisionError: division by zero (code_adapter.py, line 3)"


def test_a_run_whose_first_calls_all_fail_stops_and_a_second_try_goes_through(evh):
    tickets(evh, 70)
    config("code", adapter=answering("1 / (n >= 60)"), concurrency=1)
    assert "first 50 calls all failed" in evh(*RUN, code=3).err
    assert evh(*RUN, code=3).json["statuses"] == {"failed": 60, "ok": 10}


def test_answers_lapse_when_a_module_that_the_adapter_imports_changes(evh, evh_process):
    tickets(evh, 2)
    config("code", adapter="from system import ANSWER\ndef call(item, params): return ANSWER")
    for answer in ("bug", "something else"):
        Path("system.py").write_text(f"ANSWER = {answer!r}")
        assert outputs(evh_process(*RUN).json)[0].output == answer


def test_a_limit_draws_by_hash_and_an_arms_name_never_means_a_partial_run(evh):
    tickets(evh, 100)
    config("code", adapter=RIGHT)
    small, larger = (evh(*RUN, "--limit", limit).json for limit in (5, 20))
    ids = [{each.id for each in outputs(result)} for result in (small, larger)]
    assert (small["partial"], larger["reused"]) == (True, 5)
    assert {f"t{n}" for n in range(5)} != ids[0] < ids[1]
    assert "only partial runs" in evh("inspect", "--runs", "production,code", code=2).err
    assert footers(evh, "--runs", f"production,{larger['run']}")["code"]["pairs"] == 20


def test_the_finished_files_are_the_same_whatever_the_concurrency(evh):
    tickets(evh, 40)
    config("code", adapter="import time\n" + answering("time.sleep(n * 7 % 5 / 1000) or n"))
    found = []
    for concurrency in (1, 16):
        folder = Path("data/runs") / evh(*RUN, "--repeat", 2, "--concurrency", concurrency).json["run"]
        files = [path for path in sorted(folder.rglob("*.*")) if "decisions" not in path.name]  # It has latencies.
        clock = rb'"(latency|created_at|hash)": ?[^,}\n]+|scores-\d{8}T[^"]+'
        clock += rb'|(outputs|decisions)-\w+.jsonl",\s+"sha256": "\w+"'
        found.append([re.sub(clock, b"", path.read_bytes()) for path in files])
        shutil.rmtree(folder)
    assert len(found[0]) == 6
    assert found[0] == found[1]


def test_a_journal_left_beside_a_finished_run_is_harmless_and_cleared(evh, evh_process):
    tickets(evh)
    config("code", adapter=STOPS, concurrency=1)
    Path("stop").touch()
    evh_process(*RUN, code=9)
    left = {path: data for path, data in snapshot("data/runs").items() if path.stem in ("started", "arrived")}
    Path("stop").unlink()
    first, finished = evh(*RUN).json, snapshot("data/runs")
    assert len(left) == 2
    for path, data in left.items():
        path.write_bytes(data)
    assert [run["finished"] for run in evh("runs", "--json").json] == [True, True]
    assert (evh(*RUN, "--reuse").json, snapshot("data/runs")) == (first, finished)


@pytest.mark.parametrize(("change", "unfinished"), [({"scorers": ["exact"]}, 0), ({"params": {"k": 1}}, 1)])
def test_a_stopped_run_is_cleared_away_only_when_a_finished_one_has_its_answers(evh, evh_process, change, unfinished):
    tickets(evh)
    config("code", adapter=STOPS, concurrency=1)
    Path("stop").touch()
    evh_process(*RUN, code=9)
    Path("stop").unlink()
    config("code", change, adapter=STOPS)
    assert evh(*RUN).json["reused"] == 3 * (not unfinished)
    assert evh("runs").out.count("is stopped") == unfinished


def test_rescoring_calls_no_arm_and_keeps_the_earlier_scores(evh):
    tickets(evh, 4)
    config("code", adapter=answering("open('calls', 'a').write('x') and 'It is a bug'"))
    first = evh(*RUN).json
    label("all_bugs", dict.fromkeys(range(4), "bug"))
    steps = [("--scorer", "contains"), ("--labels", "all_bugs"), ("--scorer", "exact", "--extract", r"a (\w+)"), ()]
    found = [evh("rescore", "code", *words, "--json").json for words in steps]
    assert [each["mean"] for each in (first, *found)] == [0, 0.5, 1, 0.5, 0.5]
    assert found[-1]["scoring"] == found[-2]["scoring"]
    assert (Path("calls").read_text(), len(scores(first))) == ("xxxx", 4)


def test_an_old_run_keeps_its_adapter_until_it_is_rescored(evh):
    tickets(evh, 4)
    config("code", adapter=RIGHT + "def score(output, label, item): return 0.25")
    evh(*RUN)
    config("code", adapter="def score(output, label, item): return 0.75, 'because'")
    assert [run["scores"]["adapter"]["mean"] for run in footers(evh).values()] == [0.25, 0.25]
    assert scores(evh("rescore", "code", "--json").json, "adapter")[0].reason == "because"
    assert [run["scores"]["adapter"]["mean"] for run in footers(evh).values()] == [0.75, 0.75]


def test_several_scorers_each_read_their_own_part(evh):
    tickets(evh, 4)
    scorers = {"kind": {"path": "kind"}, "polite": {"type": "regex", "path": "note", "pattern": "please"}}
    config("code", adapter=answering("{'kind': 'bug', 'note': 'please' if n else 'now'}"), scorers=scorers)
    evh(*RUN)
    found = footers(evh)
    assert [run["scores"]["kind"]["mean"] for run in found.values()] == [0.5, 0.5]
    assert found["code"]["scores"]["polite"]["mean"] == 0.75
    assert evh("rescore", "code", "--scorer", "polite", "--json").json["mean"] == 0.75


def test_a_recorded_arm_reads_records_through_another_configs_adapter_and_spends_nothing(evh):
    tickets(evh, 4, raw=lambda n: "NOISE!", cost=lambda n: 0.25)
    config("code", adapter="def recorded_output(record): return record.fields['raw'][:-1]", scorers=["match", "exact"])
    result = evh("arm-from-capture", "--as", "live", "--like", "code", "--json").json
    assert [mean["mean"] for mean in result["scoring"]["means"].values()] == [0.5, 0]
    assert (result["spent"], result["cost"], len(result["config"]["recording"]["capture_hash"])) == (0, None, 64)
    assert evh("run", "--config", "live", "--json").json["run"] == result["run"]
    assert evh("run", "--config", "live", "--limit", 2, "--json").json["total"] == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--as", "live"], "Nothing says where"),
        (["--as", "live", "--field", "producton"], "Did you mean"),
        (["--as", "code", "--field", "production"], "is taken"),
        (["--as", "live", "--like", "code"], "recorded_output failed on 't0'"),
        (["--as", "live", "--field", "said", "--capture", "few"], "no record for 3 of the items"),
    ],
)
def test_a_recorded_arm_that_cannot_be_read_is_refused_and_writes_nothing(evh, words, said):
    tickets(evh, 4)
    config("code", adapter="def recorded_output(record): return record.fields['nope']")
    write_jsonl("few.jsonl", [{"id": "t0", "body": "ticket 0", "fields": {"said": "bug"}}])
    capture("jsonl", {"path": "few.jsonl"}, "few")
    before = snapshot("data")
    assert said in evh("arm-from-capture", *words, code=2).err
    assert snapshot("data") == before


def test_the_footer_has_class_figures_and_pass_k(evh):
    tickets(evh, 4)
    source = "import itertools\nturn = itertools.count()\n" + answering("'noise' if next(turn) == 2 else 'bug'")
    config("code", adapter=source, concurrency=1)
    evh(*RUN, "--repeat", 2)
    footer = footers(evh)["code"]
    assert (footer["mean"], footer["scored"], footer["pass_k"]) == (0.625, 4, [0.625, 0.5])
    assert footer["classes"]["confusion"] == {"bug": {"bug": 4}, "noise": {"bug": 3, "noise": 1}}


def test_a_margin_turns_undecided_into_no_worse(evh):
    tickets(evh, 400)
    config("code", adapter=answering("'noise' if n < 4 else 'bug'"))
    evh(*RUN)
    assert [footers(evh, *words)["code"]["verdict"] for words in ([], ["--margin", 0.05])] == ["undecided", "no_worse"]


def test_too_few_groups_give_no_verdict(evh):
    tickets(evh, 60, "--field", "team", team=lambda n: n % 3)
    config("code", adapter=RIGHT)
    evh(*RUN)
    assert footers(evh)["code"]["verdict"] == "better"
    assert footers(evh, "--cluster-by", "team")["code"]["reason"] == "few_groups"


def test_unscored_items_that_could_overturn_a_verdict_leave_it_undecided(evh):
    tickets(evh, 60)
    config("code", adapter=answering("'noise' if n % 2 else 1 / 0"))
    evh(*RUN, code=3)
    assert "its unscored items could overturn" in squeezed(evh("inspect").out)


def test_evaluating_a_file_imports_nothing_that_only_calls_or_plugins_need(project):
    write_jsonl("one.jsonl", [{"q": "a", "out": "b"}])
    code = "import sys, evh; evh.evaluate('one.jsonl', input='q', output='out'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "evh.runs.metrics" in loaded
    assert not {"asyncio", "importlib.metadata", "openai", "anthropic", "evh.runs.call_judge"} & {*loaded}
