"""Every command, given bad input and a bad machine.

The cases come from each command's own flags and from the files that it is seen to open. A seeded sample of them runs:
set EVH_SWEEP=10 for ten times as many, and EVH_SWEEP_SEED for others.
"""

import math
import os
import random
import re
import shlex
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

from evh.cli import application
from evh.cli.commands import COMMANDS

from support import bad_input
from support.crashes import cut_off, limit_files, obey_permissions
from support.mcp_gate import SHOP
from support.sweep import Bench, contents, figures, make_project

LINES = [
    "demo new --alerts 4",
    "eval rows.csv --input q --expected want --output a b",
    "eval rows.jsonl --input q --expected want --output a b --id id",
    "capture --importer csv --query @tracker.json --capture new",
    "capture --importer jsonl --query path=rows.jsonl body=q created_at=at --capture new",
    "capture --importer parquet --query path=rows.parquet body=q --capture new",
    "capture --importer otlp --query path=spans.json --capture new",
    "capture --since-capture september --capture new",
    "captures",
    "capture-scrub tracker --command 'sed -i s/Customers/People/ {records}'",
    "importer-check csv --query @tracker.json",
    "dataset-from-capture october --dataset-id new --fieldset fields.yaml",
    "dataset-create --dataset-id new --source rows.json --body q",
    "dataset-create --dataset-id new --source texts",
    "dataset-split v2 --test 0.4",
    "dataset-hide v1",
    "dataset-unhide private --reason Cleared",
    "datasets",
    "label-from-capture --dataset-id v1 --map rules.yaml --set new --outcomes tracker --join id=run",
    "label-sheet --dataset-id october --items all --out new.csv",
    "label-import sheet.csv --dataset-id v1 --set new --by maya",
    "label-from-run --run deployed --set new",
    "reference-promote --dataset-id october --labels closed --reason Checked",
    "labels --dataset-id october",
    "run --config deployed --dataset-id v2",
    "arm-from-capture --dataset-id v1 --as new --like deployed",
    "rescore --run deployed --scorer exact",
    "runs",
    "judges faithful",
    "scorecard october --add f1 --margin f1=0.1",
    "inspect --dataset-id october --new-vs v1",
    "inspect --dataset-id october --csv new.csv",
    "catalog-serve --port 0",
    "catalog --out site",
    "mcp",
    "export --out copy",
    "pick --dataset-id october --for v1 --item {item} --note Odd",
    "picks",
    "dataset-extend v2 --dataset-id new --picks",
    "check --suite trajectories --junit new.xml",
    "check --update --suite trajectories --baseline new.json",
    "redteam --agent triage:agent --cases cases --only one",
    "run-promote --run production --reason Cheaper",
    "deploy-sheet --capture october",
    "validate",
    "gate --init --config new.yaml " + shlex.join([SHOP[0], SHOP[-1]]),
    "traces",
    "trace {item}",
    "approvals --grant {approval} --by dana --store desk.db",
    "resolve {lost} --happened --by dana --store desk.db",
    "replay --all",
    "what-if --policy stricter.cedar",
    "policy-suggest --out drafted.cedar",
]
# They name another machine or a program, which a made-up value might reach.
LEFT_ALONE = {"--scheduler", "--live", "--model", "--judge-model", "SERVER"}
SLOW = ("demo", "check")
SCALE = float(os.environ.get("EVH_SWEEP", 1))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "project"
    return make_project(folder), contents(folder)


@pytest.fixture(scope="module", params=LINES, ids=lambda line: "_".join(line.split()[:3]))
def prepared(request, made, tmp_path_factory):
    ids, pristine = made
    line = request.param.format(**ids, records="{records}")
    return Bench(line, pristine, tmp_path_factory.mktemp("bench") / "project")


@pytest.fixture
def bench(prepared):
    prepared.faults.clear()
    prepared.reset()
    return prepared


def sample(bench, cases, count):
    """Some of the cases, each on a fresh project, and every other one with --json."""
    cases, count = list(cases), 1 if bench.words[0] in SLOW else count
    chance = random.Random(f"{os.environ.get('EVH_SWEEP_SEED')} {bench.words[:3]}")
    for number, case in enumerate(chance.sample(cases, min(len(cases), math.ceil(count * SCALE)))):
        bench.reset()
        yield case, ["--json"] * (number % 2 == 0)


def report(bench):
    if bench.faults:
        pytest.fail("\n\n".join(f"FAULT {each}" for each in bench.faults), pytrace=False)


def test_every_command_is_in_the_table():
    assert {line.split()[0] for line in LINES} == {name for group in COMMANDS.values() for name, _, _ in group}


def with_value(words, flag, value):
    if not flag.startswith("--"):
        return [words[0], value, *words[1 if words[1].startswith("--") else 2 :]]
    if flag not in words:
        return [*words, f"{flag}={value}"]
    at = words.index(flag)
    return [*words[:at], f"{flag}={value}", *words[at + 2 :]]


def bad_values(words):
    for argument in application(words[0]).assemble_argument_collection():
        flag, hint = argument.names[0] if argument.names else "*", str(argument.hint)
        if flag != "*" and "bool" not in hint and flag not in LEFT_ALONE:
            positional = argument.index == 0 and words[1:] and not words[1].startswith("--")
            values = bad_input.NUMBERS if "int" in hint or "float" in hint else bad_input.TEXTS
            yield from (("the first word" if positional else flag, value) for value in values)


def test_a_bad_value_of_a_flag_is_used_or_refused(bench):
    for (flag, value), form in sample(bench, bad_values(bench.words), 6):
        case = f"{flag} {value[:40]!r}"
        bench.run(case, with_value(bench.words, flag, value) + form)
        if bench.changed:
            bench.require_whole(case)
    report(bench)


def spoil(bench, ways, stored, count):
    # Arrow opens its files unseen.
    names = bench.reads + [
        name for name in bench.pristine if name.endswith(".parquet") and name in " ".join(bench.words)
    ]
    names = [name for name in names if stored == (name.startswith("data/") and "/configs/" not in name)]
    cases = [(name, *way) for name in names for way in ways(name, bench.pristine[name]).items()]
    for (name, how, make), form in sample(bench, cases, count):
        bench.put(name, make())
        case = f"{name} {how}"
        yield case, name, bench.run(case, bench.words + (["--json"] if stored else form))


@pytest.mark.parametrize("ways", [bad_input.spoilt, bad_input.mistyped])
def test_a_bad_file_is_used_or_refused(bench, ways):
    for case, name, ended in spoil(bench, ways, False, 3):
        if bench.changed and name != "evh.toml":
            bench.require_whole(case)
        # The one is read only for a hint, and the other holds many records, none of which is huge.
        excused = (bench.words[0], name) == ("redteam", "evh-baseline.json") or case == "spans.json huge"
        # A sheet reads a config only to say whether its run is stale, and one that it cannot read has changed.
        excused |= bench.words[0] in ("inspect", "catalog", "export") and name.startswith("data/configs/")
        if not excused and re.search(r"\.(jsonl?|yaml|cedar|toml) (huge|far too deep)|\.csv huge", case):
            refused = ended.code in (1, 2) and Path(name).name in ended.err + ended.out
            bench.require(refused, case, "was not refused by name", ended)
    report(bench)


@pytest.mark.parametrize("ways", [bad_input.spoilt, bad_input.mistyped])
def test_a_damaged_stored_file_changes_no_figure_unnoticed(bench, ways):
    for case, name, ended in spoil(bench, ways, True, 2):
        if ways is bad_input.mistyped and name.endswith(".jsonl"):  # Only validate hashes the data files.
            continue
        # Without its manifest a thing is not there, and nothing lists the files of picks.
        if ended.code == 0 and not case.endswith((".json absent", ".json a folder")) and "data/picks/" not in name:
            same = figures(ended.out) == figures(bench.clean.out)
            bench.require(
                same or re.search("damaged|cannot be read|only an error", ended.out + ended.err),
                case,
                "gave other figures",
                ended,
            )
    report(bench)


def test_a_read_only_folder_can_be_read_and_refuses_a_write(bench):
    subprocess.run(["chmod", "-R", "a-w", bench.root], check=True)
    try:
        ended = bench.run("read-only", [*bench.words, "--json"], obey_permissions)
    finally:
        subprocess.run(["chmod", "-R", "u+w", bench.root], check=True)
    if bench.writes:
        bench.require(ended.code in (2, 3), "read-only", "was not refused", ended)
    else:
        bench.require(figures(ended.out) == figures(bench.clean.out), "read-only", "gave other figures", ended)
    report(bench)


def test_after_a_kill_or_a_full_disk_the_project_is_whole_and_the_command_succeeds(bench):
    words = [*bench.words, "--json"]
    steps = range(len(bench.run("counting steps", words, partial(cut_off, math.inf)).noted))
    kills = {f"killed at step {step}": partial(cut_off, step) for step in steps}
    full = {f"disk full at step {step}": partial(cut_off, step, full_disk=True) for step in steps}
    small = {f"files of {size} bytes": partial(limit_files, size) for size in (0, 100, 1000, 5000, 40_000)}
    for mishaps in (kills, full, small):
        for (case, mishap), _ in sample(bench, mishaps.items(), 1):
            if mishaps is kills:
                first = bench.start(words, mishap)()
                bench.require(first.code == -signal.SIGKILL, case, "was not killed", first)
            else:
                first = bench.run(case, words, mishap)
            bench.require_whole(case)
            again = bench.start(words)()
            bench.judge(f"{case}, then again", words, again)
            # One that was cut off after its commit finds its work done.
            done = first.code != 2 and again.code == 2 and re.search("already|has no write|is granted", again.err)
            bench.require(again.code == bench.clean.code or done, case, "failed the next time", again)
            bench.require(bench.made <= bench.files(), case, f"never made {bench.made - bench.files()}", again)
            bench.require_whole(f"{case}, then again")
    report(bench)


def test_a_second_writer_succeeds_or_is_refused(bench):
    words = [*bench.words, "--json"]
    for _ in sample(bench, range(100), 1):
        both = [wait() for wait in [bench.start(words) for _ in range(2)]]
        for ended in both:
            bench.judge("two at once", words, ended)
        bench.require(bench.clean.code in [each.code for each in both], "two at once", "neither succeeded", both[0])
        bench.require_whole("two at once")
    report(bench)
