"""Input that is small on disk and ruinous once it is read, and the mistakes of a programmer."""

import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from evh.project import Refused
from evh.project.values import MISSING, parse_json
from evh.project.yaml_files import read_yaml

from support.agents import DONE, Desk, buy, codes

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LAUGHS, "64 MB"),
        (LAUGHS.replace("[x, x]", "{x: y}").replace(" [*", " {<<: [*").replace("]\n", "]}\n"), "64 MB"),
        (LADDER, "200 levels"),
        ("[" * 201 + "]" * 201, "200 levels"),
        ("- " * 100_000, "200 levels"),
        ("a: &a [*a]", "its own anchor"),
        ("a: &a {b: *a}", "its own anchor"),
        ("a: !!bool maybe", "needs quotes"),
        ("a: !!timestamp soon", "needs quotes"),
    ],
    ids=lambda text: text[:14],
)
def test_yaml_that_unfolds_without_bound_or_into_other_types_is_refused(tmp_path, text, cause):
    (path := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(Refused, match=rf"a\.yaml, line \d+ .*{cause}"):
        read_yaml(path)


def test_yaml_within_the_limits_keeps_its_aliases_and_depth(tmp_path):
    (path := tmp_path / "a.yaml").write_text("a: &a {x: !!str 1}\nb: {<<: *a, y: 2}\nc: " + "[" * 199 + "]" * 199)
    assert read_yaml(path)["b"] == {"x": "1", "y": 2}


def rule(condition):
    return f'permit(principal, action == Action::"order", resource) when {{ {condition} }};'


@pytest.mark.parametrize(
    "condition",
    ["(" * 5000 + "true" + ")" * 5000, "if true then true else " * 20_000 + "true", "true || " * 1500 + "true"],
    ids=["brackets", "ifs", "ors"],
)
def test_a_rule_that_would_overflow_the_parser_is_refused(condition):
    with pytest.raises(Refused, match="nested too deeply"):
        Desk().agent(policy=rule(condition))


def test_long_rules_and_brackets_in_strings_and_comments_are_allowed():
    choices = " || ".join(f"context.args.cents == {n}" for n in range(50))
    policy = f"// {'(' * 300}\n" + rule(f'context.args.symbol != "\\"{"[" * 300}" && ({choices})') * 30
    assert codes(Desk().agent(buy(49), buy(50), DONE, policy=policy).run_sync("Go.", tenant="a")) == ["ok", "policy"]


@pytest.mark.parametrize("clock", [5, None, datetime.now, time.time_ns, lambda: float("nan")])
def test_a_clock_must_give_unix_seconds(clock):
    with pytest.raises(Refused, match="`clock` must be"):
        Desk().agent(clock=clock)


def test_a_mistyped_option_of_a_run_is_refused_with_the_near_one():
    with pytest.raises(Refused, match="Did you mean 'read_only'"):
        Desk().run(buy(), readonly=True)


@pytest.mark.parametrize("as_of", ["9999-12-31T23:00:00-05:00", "0001-01-01T00:00:00+05:00", "10000-01-01"])
def test_an_as_of_outside_the_calendar_is_refused(as_of):
    with pytest.raises(Refused, match=as_of[:10]):
        Desk().run(as_of=as_of)


def test_an_edited_manifest_is_refused_and_gives_no_figure(evh):
    Path("rows.csv").write_text("q\none\ntwo\n")
    evh("capture", "--query", "path=rows.csv", "body=q", "--importer", "csv", "--capture", "c")
    path = Path("data/captures/c/capture.json")
    path.write_text(path.read_text().replace('"kept": 2', '"kept": 3'))
    assert "capture.json is damaged" in evh("captures", code=2).err


@pytest.mark.parametrize("words", [["--help"], ["captures"], ["captures", "--json"]])
def test_output_to_a_full_disk_is_an_error_and_no_traceback(project, words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "evh", *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode in (2, 3), "No space left" in done.stderr, "Traceback" in done.stderr) == (
        True,
        True,
        False,
    )


@pytest.fixture
def scored(evh):
    Path("rows.csv").write_text("q,want,a\none,1,1\ntwo,2," + "[" * 900 + "]" * 900)
    evh("eval", "rows.csv", "--input", "q", "--expected", "want", "--output", "a", "--scorer", "json")


@pytest.mark.usefixtures("scored")
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --config a --repeat 99999999999", "at most 10,000"),
        ("capture --importer csv --query path=rows.csv body=q --workers 99999", "at most 512"),
        ("capture --importer csv --query @~nobody-here/q.json", "no file"),
        ("capture --importer ~nobody-here/mine.py", "mine.py"),
        ("capture --importer csv --query path=" + "[" * 5000, "No file"),
        ('capture --importer csv --query {"a":' + "[" * 250 + "]" * 250 + "}", "200 levels"),
        ("traces --store ~nobody-here/j.db", "no journal"),
        ("eval rows.csv --input q --output a --encoding undefined", "no encoding"),
        ("rescore --run a --extract a{99999999999999}", "not a regular expression"),
        ("rescore --run a --extract " + "(" * 900 + ")" * 900, "not a regular expression"),
        ("inspect --runs ,", "blank"),
    ],
    ids=lambda text: text[:30],
)
def test_a_value_out_of_all_reason_is_refused(evh, line, cause):
    assert cause in evh(*line.split(), code=2).err


@pytest.mark.usefixtures("scored")
@pytest.mark.parametrize("command", ["catalog", "export"])
def test_a_copy_says_that_it_left_out_damaged_scores(evh, command):
    next(Path("data/runs").glob("*/*/scores.json")).write_text("{")
    assert " cannot be read" in evh(command, "--out", "copy").err


def test_json_in_a_text_counts_as_json_only_within_the_nesting_limit():
    assert [parse_json("[" * levels + "]" * levels) is MISSING for levels in (200, 201, 900)] == [False, True, True]
