"""What the server, the catalog and an export do, and what they leave alone."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tracemalloc
from urllib.parse import urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evh as library
from evh.cli import main
from evh.views import Selection, Subject
from evh.views.public import open_catalog
from evh.views.public.truncation import truncate
from evh.web.url_state import SheetState, as_pairs, parse_state

from support.commands import snapshot, write_jsonl
from support.pages import Visitor, capture, links, read_csv, row_ids, run, serving


def test_the_server_answers_only_to_its_own_hosts_and_sends_a_strict_policy(triage):
    with serving(triage, "--allow-host", "evals.example") as url, httpx2.Client(trust_env=False) as client:
        assert urlsplit(url).hostname == "127.0.0.1"
        hosts = {"localhost:1": 200, "evals.example": 200, "other.example": 400, "127.0.0.1.example": 400}
        for host, status in hosts.items():
            reply = client.get(url, headers={"Host": host})
            assert (reply.status_code, "alerts" in reply.text) == (status, status == 200)
            assert reply.headers["content-security-policy"].startswith("default-src 'none'; ")
            assert "unsafe" not in reply.headers["content-security-policy"]
        assert client.post(url).status_code == 405


@pytest.mark.parametrize(
    "path",
    ["/evh.toml", "/journal.db", "/data/picks.jsonl", "/%2e%2e/evh.toml", "/base.html", "/capture?name=../picks.jsonl"],
)
def test_nothing_outside_the_views_is_served(triage, path):
    reply = Visitor(triage).get(path)
    assert (reply.status_code in (400, 404), 'role="alert"' in reply.text) == (True, True)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/sheet?dataset=alert", "Did you mean &#39;alerts&#39;"),
        ("/sheet.csv?dataset=alerts&worse=maybe", "worse"),
        ("/sheet.csv?dataset=alerts&sort=nope", "There is no sort key"),
        ("/item?dataset=alerts&id=<b>", "There is no item &#39;&lt;b&gt;&#39;"),
        ("/trace?id=abc", "There is no trace"),
        ("/capture", "name"),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(triage, path, message):
    reply = Visitor(triage).get(path)
    assert (reply.status_code in (400, 404), message in reply.text, str(triage) in reply.text) == (True, True, False)


@pytest.mark.parametrize("path", ["/traces?page=0", "/item?dataset=alerts&id=alert-9001&margin=abc"])
def test_any_page_leaves_out_a_value_that_it_cannot_read_and_says_so(triage, path):
    reply = Visitor(triage).get(path)
    assert (reply.status_code, reply.text.count("Not applied")) == (200, 1)


def test_every_door_works_on_a_read_only_copy_and_changes_nothing(triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    (root / "data/configs/words.py").write_text("FILE = 'file'\n")
    (root / "data/configs/arm.py").write_text("import words\ncall = lambda *_: words.FILE\nsame = str.__eq__\n")
    (root / "data/configs/coded.yaml").write_text("provider: python\nadapter: arm.py\n")
    line = [sys.executable, "-m", "evh"]
    subprocess.run(
        [sys.executable, "-B", *line[1:], "run", "--config", "coded", "--dataset-id", "fresh"], cwd=root, check=True
    )
    for path in (root, *root.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)
    before = snapshot(root), {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}
    replies = Visitor(root).crawl(150)
    assert {reply.status_code for reply in replies.values()} == {200}
    assert {link.partition("?")[0] for link in replies} >= {"capture", "dataset", "sheet", "sheet.csv", "item", "trace"}
    for command in ("catalog", "export"):
        subprocess.run([*line, command, "--out", tmp_path / command], cwd=root, check=True, env={})
    assert (snapshot(root), {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}) == before


def test_an_empty_project_says_what_to_do_next_on_every_page(tmp_path):
    replies = {link: each.text for link, each in Visitor(tmp_path).crawl().items() if "." not in link[1:]}
    assert len(replies) == 6
    assert all('class="empty"' in text and "data-copy" in text for text in replies.values())
    assert not list(tmp_path.iterdir())


def test_an_export_serves_the_same_pages_as_its_project_and_no_link_is_dead(triage, tmp_path):
    run(triage, "export", "--out", tmp_path / "copy")
    run(triage, "catalog", "--out", tmp_path / "ours")
    before = snapshot(tmp_path / "copy")
    run(tmp_path / "copy", "catalog", "--out", tmp_path / "theirs")
    ours, theirs = ({path.name: data for path, data in snapshot(tmp_path / e).items()} for e in ("ours", "theirs"))
    assert ours == theirs
    assert {link for data in ours.values() for link in links(data.decode())} <= ours.keys()
    assert snapshot(tmp_path / "copy") == before


def test_an_export_keeps_plugins_metrics_for_the_whole_dataset(triage, tmp_path, monkeypatch):
    (tmp_path / "shop-1.dist-info").mkdir()
    (tmp_path / "shop-1.dist-info/METADATA").write_text("Name: shop\n")
    (tmp_path / "shop-1.dist-info/entry_points.txt").write_text("[evh.outcome_metrics]\nfiled = shop_pages:Filed\n")
    (tmp_path / "shop_pages.py").write_text(
        "class Filed:\n name, direction = 'filed', 'lower'\n"
        " def measure(self, run): return sum(each.output == 'file' for each in run.results)\n"
    )
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path)
        expected = run(triage, "inspect", "--dataset-id", "fresh")["runs"]
        run(triage, "export", "--out", tmp_path / "copy")
    assert expected[0]["metrics"][0]["value"] > 0
    assert open_catalog(tmp_path / "copy").sheet(Subject(dataset="fresh"), Selection())["runs"] == expected


@pytest.mark.parametrize("command", ["catalog", "export"])
def test_only_what_evh_wrote_in_a_folder_is_replaced(evh, project, command):
    capture(project.root, "one", [{"id": "a", "body": "text"}])
    (project.root / "notes").mkdir()
    (project.root / "notes/mine.txt").write_text("mine")
    before = snapshot(project.root)
    for out, why in (("notes", "not empty"), ("notes/mine.txt", "is a file"), (".", "own files"), ("data/x", "own")):
        assert why in evh(command, "--out", out, code=2).err
    assert "There is no folder" in evh(command, "--out", "out", "--project", "nowhere", code=2).err
    assert snapshot(project.root) == before
    evh(command, "--out", "out")
    (project.root / "out/CNAME").write_text("mine")
    shutil.rmtree(project.data)
    evh(command, "--out", "out")
    assert (project.root / "out/CNAME").read_text() == "mine"
    assert not [path for path, data in snapshot(project.root / "out").items() if data and b'"one"' in data]
    assert not list((project.root / "out").glob("capture-*"))


def test_a_port_that_is_taken_is_refused_by_name(evh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} cannot be used" in evh("catalog-serve", "--port", port, code=2).err
    assert "not the name of a host" in evh("catalog-serve", "--allow-host", "*", code=2).err


def test_a_damaged_run_is_named_and_the_rest_are_shown(triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    (damaged := next(root.glob("data/runs/reworded-*/run.json"))).write_text("{")
    assert f"The run {damaged.parent.name} cannot be read" in Visitor(root).get("/").text
    assert len(row_ids(Visitor(root).get("/sheet", dataset="alerts").text)) == 50


def test_a_journal_that_cannot_be_read_costs_only_the_traces(triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    (root / "journal.db").write_text("not a database")
    visitor = Visitor(root)
    overview = visitor.get("/").text
    assert "The traces cannot be shown" in overview
    assert "<b>0</b> traces" not in overview
    assert len(row_ids(visitor.get("/sheet", dataset="fresh").text)) == 40
    assert "is not an evh journal" in visitor.get("/traces").text


def test_a_long_reason_is_cut_whatever_its_scorer_is_called():
    marks = {"scores": {"decision": {"score": 1, "reason": "long" * 9}}}
    assert truncate(marks, 4) == {"scores": {"decision": {"score": 1, "reason": "long… [cut]"}}}


def test_a_new_scoring_or_reference_shows_without_a_restart(triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    catalog = open_catalog(root)

    def measure():
        sheet = catalog.sheet(Subject(dataset="fresh"), Selection())
        return sheet["scorer"], sheet["labels"]

    assert measure() == ("match", "fresh/outcomes")
    run(root, "rescore", "--run", "production", "--dataset-id", "fresh", "--scorer", "contains")
    assert measure() == ("contains", "fresh/outcomes")
    run(root, "reference-promote", "--dataset-id", "fresh", "--labels", "review", "--reason", "Checked")
    assert measure() == ("contains", "fresh/review")


def test_huge_outputs_are_previews_in_the_grid_and_whole_on_demand(tmp_path):
    huge = "word " * 200_000 + "end"
    rows = [{"id": n, "q": f"question {n}", "a": huge, "b": "short"} for n in range(40)]
    run(
        tmp_path,
        "eval",
        write_jsonl(tmp_path / "rows.jsonl", rows),
        "--id",
        "id",
        "--input",
        "q",
        "--output",
        "a",
        "b",
        "--limit",
        0,
    )
    visitor = Visitor(tmp_path)
    visitor.get("/")
    tracemalloc.start()
    grid = visitor.get("/sheet").text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(row_ids(grid)), len(grid) < 100_000, peak < len(huge) * len(rows) / 2) == (40, True, True)
    assert len(visitor.get("/capture", name=run(tmp_path, "captures")[0]["name"]).text) < 100_000
    assert len(visitor.get("/item", id=3, diff=1).text) < 100_000
    assert huge in visitor.get("/item", id=3, whole=1).text
    assert read_csv(visitor.get("/sheet.csv").content)[3]["a: output"] == huge


def test_gsm8k_shows_the_published_figures(public_data, tmp_path):
    arms = ["175b_finetuning", "6b_finetuning", "6b_verification", "175b_verification"]
    run(
        tmp_path,
        *("eval", public_data / "gsm8k/example_model_solutions.jsonl", "--input", "question"),
        *("--expected", "ground_truth", "--scorer", "number", "--extract", "A: *(.+)"),
        *(f"--output={arm}={arm}.solution" for arm in arms),
    )
    text = Visitor(tmp_path).get("/sheet").text
    assert all(
        each in text
        for each in ("34.7%", "21.7%", "39.0%", "56.3%", "53.6 to 58.9", ">360 better<", ">76 worse<", "0.003")
    )


def test_other_commands_load_none_of_the_servers_libraries_and_the_pages_no_agent(tmp_path):
    script = (
        "import json, sys, evh.cli.pages, evh.views.public as public; public.open_catalog().traces();"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert not {"starlette", "uvicorn", "jinja2", "mcp", "evh.agent"} & {*loaded}


@given(st.lists(st.text(min_size=1)), st.text(min_size=1), st.floats(0, 1), st.integers(1, 99))
def test_a_sheets_state_survives_its_address(where, sort, margin, page):
    state = SheetState(where=tuple(where), sort=sort, margin=margin, page=page)
    assert parse_state(SheetState, as_pairs(state)) == state


def test_the_page_and_the_terminal_make_the_same_remarks(triage, evh):
    page = Visitor(triage).get("/sheet", dataset="alerts").text
    said = re.findall(r"<li>([^<]+)</li>", page.partition('class="remarks"')[2].partition("<details")[0])
    printed = " ".join(evh("inspect", "--dataset-id", "alerts", "--project", triage).out.split())
    assert said
    assert all(remark in printed for remark in said)


def test_a_narrow_row_tells_apart_label_sets_with_one_short_name(triage):
    names = set(re.findall(r'data-name="([^"]*)"', Visitor(triage).get("/sheet", dataset="alerts_v2").text))
    assert {"alerts/outcomes", "fresh/outcomes"} <= names


@pytest.mark.parametrize(
    ("is_terminal", "flags", "opens"), [(True, [], True), (True, ["--no-browser"], False), (False, [], False)]
)
def test_on_a_terminal_the_browser_opens_at_the_newest_runs_sheet(evh, monkeypatch, is_terminal, flags, opens):
    for name in ("newest", "older", "newest"):
        rows = [{"q": "Why?", "a": "So", name: "So"}]
        library.evaluate(rows, input="q", arms={"live": str.upper}, dataset=name, project=".", progress=False)
    opened = []
    monkeypatch.setattr("evh.cli.pages._open_browser", opened.append)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("sys.stdout.isatty", lambda: is_terminal)
    assert main(["catalog-serve", "--port", "0", *flags]) == 0
    assert [url.split("/", 3)[3] for url in opened] == (["sheet?dataset=newest"] if opens else [])


@pytest.mark.parametrize("path", ["/?", "/runs?", "/sheet?dataset=alerts&signal=wrong&", "/sheet.csv?dataset=fresh&"])
def test_parameters_that_other_programs_add_to_a_link_change_nothing(triage, path):
    visitor = Visitor(triage)
    reply = visitor.get(f"{path}utm_source=x&fbclid=1")
    assert (reply.status_code, reply.text) == (200, visitor.get(path).text)
