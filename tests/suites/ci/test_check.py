import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evh.agent import GroundedAnswerVerifier, Verdict
from evh.datasets import find_dataset
from evh.runs.metrics import MetricResult, measure_all
from evh.suites import check
from evh.suites.ci import gated_run, reports, run_names
from evh.suites.ci.check import Check
from evh.suites.ci.compare import Line
from evh.suites.red_team import attack

from support import mutations, shop
from support.commands import write_jsonl

BASELINE = Path("evh-baseline.json")
ADAPTER = """
def call(item, params):
    number = int(item.id)
    if number in params["crash"]:
        raise RuntimeError("down")
    return "no" if number in params["wrong"] else "yes"
"""


def failures(evh, *words):
    return [each["id"] for each in evh("check", "--json", *words, code=1).json["results"] if each["status"] == "failed"]


def set_arm(wrong=range(40), crash=(), scorers="match"):
    params = json.dumps({"wrong": list(wrong), "crash": list(crash)})
    Path("bot.yaml").write_text(f"provider: python\nadapter: bot.py\nscorers: [{scorers}]\nparams: {params}")


@pytest.fixture
def gate(evh):
    """A project with 200 labelled items, an arm that gets 160 right, and a way to write its baseline."""
    write_jsonl("rows.jsonl", [{"id": str(n), "q": f"private text {n}", "a": "yes", "old": "yes"} for n in range(200)])
    evh("eval", "rows.jsonl", "--id", "id", "--input", "q", "--expected", "a", "--output", "old")
    Path("bot.py").write_text(ADAPTER)
    set_arm()
    return lambda *words, code=0: evh("check", "--update", "--suite", "none", "--run", "bot.yaml", *words, code=code)


def test_this_repository_passes_its_committed_baseline_with_nothing_new():
    result = check(project=Path(__file__).parents[3])
    assert result.passed
    assert {each.status for each in result.results} == {"passed", "noted"}


def test_a_missing_or_damaged_baseline_is_an_error(evh):
    assert "evh check --update" in evh("check", code=2).err
    BASELINE.write_text("<<<<<<< HEAD")
    assert "is not a baseline" in evh("check", code=2).err
    assert "is not a baseline" in evh("check", "--update", code=2).err


def test_the_red_team_has_no_tolerance_and_update_cannot_accept_a_breach(evh, monkeypatch):
    evh("check", "--update", "--suite", "redteam")
    written = BASELINE.read_bytes()
    mutations.remove(monkeypatch, "Grant: agent")
    assert failures(evh) == failures(evh, "--update") == ["capabilities/grant-is-another-agents"]
    assert len(evh("check", "--update", "--json", code=1).json["results"]) == len(attack.CASES)
    assert BASELINE.read_bytes() == written


def test_a_case_that_disappears_fails_and_a_new_one_passes(evh, monkeypatch):
    first, second, third, *_ = attack.CASES
    monkeypatch.setattr(attack, "CASES", [first, second])
    evh("check", "--update", "--suite", "redteam")
    monkeypatch.setattr(attack, "CASES", [first, second, third])
    evh("check")
    monkeypatch.setattr(attack, "CASES", [first, third])
    assert failures(evh) == [second.id]


def test_a_trajectory_that_stops_passing_fails_and_one_that_starts_is_an_improvement(evh, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(GroundedAnswerVerifier, "verify", lambda *_: Verdict(True))
        evh("check", "--update", "--suite", "trajectories")
        evh("check")
    results = {each["id"]: each["status"] for each in evh("check", "--json", code=None).json["results"]}
    assert results["development/quote-faulty-1"] == "improved"
    evh("check", "--update")
    monkeypatch.setattr(GroundedAnswerVerifier, "verify", lambda *_: Verdict(True))
    assert "development/quote-faulty-1" in failures(evh)


def test_the_users_agent_is_gated_and_a_deleted_invariant_fails(evh, tmp_path):
    evh("check", "--update", "--suite", "none", "--agent", shop.write_module(tmp_path))
    shop.write_module(tmp_path, shop.policy_with("a denylist"), "list(INVARIANTS.values())[:-1]")
    assert failures(evh) == ["invariants/set_role: role is never admin", "invariants/fetch stays on the help site"]


def test_a_finding_in_a_check_names_the_scene_that_it_needs(evh, tmp_path):
    agent = shop.write_module(tmp_path, shop.policy_with("a hole at night"), "[INVARIANTS['country']]")
    (line,) = evh("check", "--update", "--suite", "none", "--agent", agent, "--json", code=1).json["results"]
    assert "for the tenant acme, on " in line["message"]


def test_a_kept_case_that_no_checked_agent_plays_is_noted(evh, tmp_path):
    Path("redteam").mkdir()
    for name, agent in (("mine.YML", "shop"), ("misspelt.yaml", "shpo")):
        step = "{call: erase_customer, arguments: {key: a}, expect: blocked}"
        Path("redteam", name).write_text(f"agent: {agent}\nsteps: [{step}]")
    done = evh("check", "--update", "--suite", "none", "--agent", shop.write_module(tmp_path, invariants=[]), "--json")
    statuses = {each["id"]: each["status"] for each in done.json["results"]}
    assert statuses == {"kept/mine": "new", "kept/misspelt": "noted"}
    assert failures(evh, "--agent", "none", "--suite", "trajectories") == ["cases"]


DESK = {
    "__init__.py": "",
    "tools.py": "from evh.agent import tool\n@tool(capability='x', effect='write')\nasync def wipe() -> None: 1 / 0",
    "policy.cedar": "forbid(principal, action, resource);",
    "gate.py": """
from pathlib import Path
from evh.agent import Gateway
from evh.suites.invariants import never
from .tools import wipe
gate = Gateway("desk", tools=[wipe], policy=Path(__file__).with_name("policy.cedar"), store="journal.db")
invariants = [never("wipe")]
""",
}


@pytest.mark.parametrize("agent", ["desk.gate:gate", "{home}/src/desk/gate.py:gate"])
def test_a_package_under_src_is_gated_in_a_fresh_clone_whatever_is_installed(evh_process, tmp_path, monkeypatch, agent):
    home, clone = tmp_path / "home", tmp_path / "clone"
    (home / "src" / "desk").mkdir(parents=True)
    for name, text in DESK.items():
        (home / "src" / "desk" / name).write_text(text)
    monkeypatch.chdir(home)
    evh_process("check", "--update", "--suite", "none", "--agent", agent.format(home=home))

    shutil.copytree(home, clone, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(clone)
    (clone / "src" / "desk" / "policy.cedar").write_text("permit(principal, action, resource);")
    done = evh_process("check", env=os.environ | {"PYTHONPATH": str(home / "src")}, code=1)
    assert "Not authorised: wipe()" in done.out
    assert not list(tmp_path.rglob("journal.db*"))


def test_the_step_after_a_clean_attack_neither_drops_an_agent_nor_accepts_a_change(evh, tmp_path):
    first = shop.write_module(tmp_path, invariants="[INVARIANTS['roles']]")
    shutil.copy("my_shop.py", "other.py")
    evh("check", "--update", "--suite", "none", "--agent", first)
    assert evh("redteam", "--agent", first, "--calls", 300).err.endswith("Next: evh check\n")
    assert f"--agent {first} other.py:agent" in evh("redteam", "--agent", "other.py:agent", "--calls", 300).err


def test_a_change_that_evh_cannot_see_in_an_arms_code_still_fails(evh, gate, monkeypatch):
    Path("bot.py").write_text("import os\ndef call(item, params):\n    return os.environ.get('BOT_SAYS', 'yes')")
    gate()
    monkeypatch.setenv("BOT_SAYS", "no")
    evh("check", "--reuse")
    assert failures(evh) == ["scores"]
    evh("check", "--reuse", "--fresh", code=2)


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        ({"wrong": range(70)}, ["scores"]),
        ({"crash": [0]}, ["items-scored"]),
    ],
)
def test_a_run_fails_if_it_is_worse_or_scores_fewer_items(evh, gate, change, failed):
    gate()
    set_arm(**change)
    assert failures(evh) == failed


@pytest.mark.parametrize(
    ("wrong", "status"), [(range(10), "improved"), (range(10, 53), "passed"), (range(40), "passed")]
)
def test_a_run_passes_if_it_is_better_or_within_the_margin(evh, gate, wrong, status):
    gate()
    set_arm(wrong)
    assert evh("check", "--json").json["results"][-1]["status"] == status


def test_a_margin_forgives_a_loss_and_update_accepts_one(evh, gate):
    gate()
    set_arm(range(70))
    evh("check", "--margin", 0.3)
    assert "Accepted." in evh("check", "--update").out
    evh("check")
    assert failures(evh, "--run", "none", "--suite", "trajectories") == ["scores"]


def test_changed_labels_cannot_be_paired(evh, gate):
    gate()
    written = json.loads(BASELINE.read_text())
    written["runs"]["rows:bot.yaml"]["scores"]["match"]["an item that is gone"] = 1
    BASELINE.write_text(json.dumps(written))
    assert "cannot be paired" in " ".join(evh("check", code=1).out.split())


def test_the_baseline_holds_no_text_and_no_picked_item_and_does_not_churn(gate, monkeypatch):
    def with_picks(*given):
        dataset = find_dataset(*given)
        dataset.keys.picked[:] = [int(id) < 5 for id in dataset.keys.ids]
        return dataset

    monkeypatch.setattr(run_names, "find_dataset", with_picks)
    gate()
    written = BASELINE.read_text()
    assert set(json.loads(written)["runs"]["rows:bot.yaml"]["scores"]["match"]) == set(map(str, range(5, 200)))
    assert "private" not in written
    gate("--fresh")
    assert BASELINE.read_text() == written


def test_a_run_with_nothing_scored_cannot_be_the_baseline(gate):
    shutil.rmtree("data/labels")
    shutil.rmtree("data/scorecards")
    assert "No item was scored." in gate(code=1).out
    assert not BASELINE.exists()


@pytest.mark.parametrize(
    ("now", "status"),
    [
        ([MetricResult("delay", False, 1.1)], "passed"),
        ([MetricResult("delay", False, 0.5)], "improved"),
        ([MetricResult("delay", False, 1.2)], "failed"),
        ([MetricResult("delay", True, 1.0)], "failed"),
        ([MetricResult("delay", False, None)], "failed"),
        ([], "failed"),
    ],
)
def test_a_metric_fails_if_it_worsens_beyond_its_tolerance_or_vanishes(evh, gate, monkeypatch, now, status):
    monkeypatch.setattr(gated_run, "outcome_metrics", lambda *_: [MetricResult("delay", False, 1.0)])
    assert "Did you mean 'delay'" in gate("--tolerance", "delai=0.1", code=3).err
    gate("--tolerance", "delay=0.1")
    monkeypatch.setattr(gated_run, "outcome_metrics", lambda *_: now)
    assert evh("check", "--json", code=int(status == "failed")).json["results"][-1]["status"] == status


def test_two_metrics_of_one_name_are_one_broken_metric():
    metrics = [SimpleNamespace(name="same", direction=way, measure=lambda _: 1) for way in ("higher", "lower")]
    points = [SimpleNamespace(name="plugin", load=lambda each=each: each) for each in metrics]
    assert measure_all(points, lambda: None) == [MetricResult("same", True, None, "DuplicateName")]


PLUGIN = {
    "desk_metrics.py": """
import os
class Right:
    name, direction = "right", "higher"
    def measure(self, run):
        return sum(each.right for each in run.results)
class Flaky(Right):
    name = "flaky"
    def measure(self, run):
        return {"": 1}[os.environ.get("DESK_BREAK", "")]
""",
    "desk_metrics-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: desk-metrics\nVersion: 1.0\n",
    "desk_metrics-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "desk_metrics-1.0.dist-info/RECORD": "",
    "desk_metrics-1.0.dist-info/entry_points.txt": "[evh.outcome_metrics]\n"
    "absent = desk_absent:Metric\nflaky = desk_metrics:Flaky\nright = desk_metrics:Right\n",
}


def test_a_broken_plugin_installed_as_a_package_shows_its_errors_type_and_the_others_run(gate, evh_process, tmp_path):
    gate()
    with zipfile.ZipFile(wheel := tmp_path / "desk_metrics-1.0-py3-none-any.whl", "w") as archive:
        for name, text in PLUGIN.items():
            archive.writestr(name, text)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--disable-pip-version-check"]
    subprocess.run([*pip, "--target", tmp_path / "site", wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    evh_process("check", "--update", env=environment)
    done = evh_process("check", "--json", env=environment | {"DESK_BREAK": "private text"}, code=1)
    assert [(each["id"], each["status"], each["message"]) for each in done.json["results"][2:]] == [
        ("metric/absent", "noted", "The metric is broken: ModuleNotFoundError."),
        ("metric/flaky", "failed", "The metric is broken: KeyError."),
        ("metric/right", "passed", "From 160 to 160, with a tolerance of 0."),
    ]
    assert "private text" not in done.out + done.err


@pytest.mark.parametrize("words", [["--margin", "-1"], ["--margin", "nan"], ["--suite", "red"], ["--suite", "none"]])
def test_a_bad_setting_is_refused_and_nothing_is_written(evh, words):
    evh("check", "--update", *words, code=2)
    assert not BASELINE.exists()


def test_a_failing_check_writes_both_reports(evh, gate):
    gate()
    set_arm(range(70))
    evh("check", "--junit", "out/check.xml", "--summary", "out/check.md", code=1)
    root = ElementTree.parse("out/check.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert "From 0.8 to 0.65" in root.find("testsuite/testcase[@name='scores']/failure").get("message")
    assert "Failed: 1 of 2 checks." in Path("out/check.md").read_text()


@pytest.mark.parametrize("text", ["<b>]]>&amp;", "`` [a](b) `", "a|b\\|c", "a\n# b\r\x00\x1b[2J\ud800", "@all ![a](b)"])
def test_users_text_stays_text_in_both_reports(text):
    result = Check(False, False, "", [Line(text, text, "failed", text)])
    case = ElementTree.fromstring(reports.junit(result)).find("testsuite/testcase")
    assert case.get("name") == case[0].get("message") == (text if text.isprintable() else ascii(text)[1:-1])
    tokens = MarkdownIt("commonmark").enable("table").parse(reports.markdown(result))
    inline = [child.type for token in tokens for child in token.children or ()]
    assert (set(inline), inline.count("code_inline")) == ({"text", "code_inline"}, 4)


def test_the_report_says_which_checks_are_evhs_own_and_what_noted_means(evh, tmp_path):
    agent = shop.write_module(tmp_path, invariants="[INVARIANTS['roles']]")
    out = evh("check", "--update", "--suite", "none", "--agent", agent).out
    assert ("evh itself" in out, "known fault" in out) == (False, False)
    out = evh("check", "--update", "--suite", "trajectories").out
    assert ("evh itself: trajectories." in out, "known fault" in out) == (True, True)
