"""The pages in real Chromium, served by the real command."""

import functools
import os
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from support.browser import check_page, follow, ids, page_faults
from support.pages import capture, label, read_csv, run, serving

AWKWARD = ["-5", "--drop", "a b", "it's", "$(touch owned)", "x:y", "~root", "a,b=c", "007", "très/注文", "<b>"]
ATTACK = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    return Path(download.value.path()).read_bytes()


def walk_to_the_sheet(page):
    follow(page, "Captures")
    follow(page, "september")
    expect(page.locator("main")).to_contain_text("240 records kept of 240 read")
    page.get_by_role("link", name="alerts", exact=True).click()
    expect(page.locator(".facts")).to_contain_text("capture september")
    follow(page, "Open the sheet")
    expect(page.locator("[data-run=new_prompt]")).to_contain_text("▲ better")
    expect(page.locator("tr[data-row]").first).to_contain_text("(host 1-0) escalate ✓ escalate", use_inner_text=True)


def test_filters_and_sorts_give_the_terminals_rows_and_outlast_a_reload(page, url, triage, tmp_path):
    page.goto(url)
    walk_to_the_sheet(page)
    follow(page, "only where they disagree")
    page.keyboard.press("/")
    page.keyboard.press("Tab")
    page.keyboard.type("service!=login")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    with page.expect_navigation():
        page.locator("select[name=sort]").select_option("small_model")
    assert page.url == f"{url}sheet?dataset=alerts&signal=disagree&where=service%21%3Dlogin&sort=small_model"
    flags = ("--dataset-id", "alerts", "--disagree", "--where", "service!=login", "--sort", "small_model")
    terminal = run(triage, "inspect", *flags, "--limit", 100, "--csv", tmp_path / "terminal.csv")
    page.reload()
    assert ids(page) == [row["id"] for row in terminal["rows"][:50]]
    for each in terminal["runs"][1:]:
        figures = page.locator(f"[data-run={each['name']}]")
        for text in (f"{each['mean']:.1%}", f"{each['worse']} worse {each['better']} better", each["verdict"]):
            expect(figures).to_contain_text(text)
    page.get_by_role("link", name="Next").scroll_into_view_if_needed()
    with page.expect_navigation():
        page.keyboard.press("n")
    assert 0 <= page.locator(".toolbar").bounding_box()["y"] < 50
    assert ids(page) == [row["id"] for row in terminal["rows"][50:]]
    assert downloaded(page) == (tmp_path / "terminal.csv").read_bytes()


def test_the_baseline_runs_and_margin_can_be_chosen(page, url):
    page.goto(f"{url}sheet?dataset=alerts")
    page.get_by_text("Compare…").click()
    page.get_by_role("checkbox", name="new_prompt").uncheck()
    page.locator("[name=baseline]").select_option("reworded")
    page.locator("[name=margin]").fill("0.1")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("[data-run] th")).to_contain_text(["reworded", "production", "small_model"])
    expect(page.locator("[data-run=production]")).to_contain_text("= no worse")


def test_the_plot_puts_each_interval_on_its_side_of_zero(page, url):
    page.goto(f"{url}sheet?dataset=alerts")

    def sides(arm):
        zero, span = (page.locator(f"[data-run={arm}] .{part}").bounding_box() for part in ("zero", "range"))
        return span["x"] > zero["x"], span["x"] + span["width"] > zero["x"]

    assert list(map(sides, ["new_prompt", "small_model", "reworded"])) == [(True, True), (False, False), (False, True)]


def test_the_keyboard_leads_from_a_row_to_its_diff_and_its_trace(page, url):
    page.goto(f"{url}sheet?dataset=fresh")
    for key in "jjjjkx":
        page.keyboard.press(key)
    expect(page.locator("[data-command=pick]")).to_contain_text(f"--item {ids(page)[2]}")
    page.keyboard.press("Enter")
    follow(page, "Changes from production")
    expect(page.locator("del")).to_have_count(1)
    expect(page.locator("ins")).to_have_count(1)
    follow(page, "Open the trace")
    expect(page.locator(".steps h2")).to_contain_text(["Goal", "Step 1", "Step 2"])
    expect(page.locator(".command")).to_contain_text("evh approvals --grant")


@pytest.fixture
def awkward(tmp_path):
    records = [
        {"id": each, "body": f"{ATTACK} {n}", "fields": {ATTACK: ATTACK, "said": "=1+1", "big": 2**63 + 1}}
        | {"source": "javascript:document.title=1", "labels": [ATTACK], "outcome": {"verdict": ATTACK}}
        for n, each in enumerate([*AWKWARD, *(f"plain{n}" for n in range(50))])
    ]
    for name, held in (("old", records[-5:]), ("new", records)):
        capture(tmp_path, name, held)
        run(tmp_path, "dataset-from-capture", name, "--dataset-id", name)
    label(tmp_path, "new", "new", "outcomes")
    run(tmp_path, "arm-from-capture", "--dataset-id", "new", "--as", "said", "--field", "said")
    return tmp_path


def test_the_commands_for_ticked_rows_run_in_a_shell_with_awkward_ids(page, awkward):
    def paste(name):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        line = page.locator(f"[data-command={name}]").text_content()
        subprocess.run(["bash", "-c", line], cwd=awkward, env=os.environ | {"PATH": path}, check=True)

    with serving(awkward) as address:
        page.goto(f"{address}sheet?dataset=new")
        for box in page.locator("[data-words]").all()[: len(AWKWARD)]:
            box.check()
        page.locator("[data-choice]").select_option(label="old")
        follow(page, "Next")
        page.locator("[data-words]").first.check()
        wanted = [*AWKWARD, ids(page)[0]]
        paste("pick")
        paste("label")
        follow(page, "Datasets")
        page.locator("[data-all]").check()
        page.locator("[data-words]").last.uncheck()
        paste("extend")
    written = read_csv((awkward / "new-labels.csv").read_bytes())
    assert [row["input"] for row in written] == [f"{ATTACK} {n}" for n in (*range(len(AWKWARD)), 50)]
    rows = run(awkward, "inspect", "--dataset-id", "old_v2")["rows"]
    assert [unquote(row["id"]) for row in rows if row["picked"]] == AWKWARD
    assert [each["id"] for each in run(awkward, "picks")[0]["picks"]] == wanted[-1:]
    assert not (awkward / "owned").exists()


def test_markup_links_formulas_and_long_integers_in_records_stay_text(page, awkward):
    run(awkward, "pick", "--dataset-id", "new", "--item", "<b>", "--note", ATTACK, "--by", ATTACK)
    with serving(awkward) as address:
        for path in (
            "capture?name=new",
            "datasets",
            "dataset?name=new",
            "item?id=<b>&dataset=new",
            "sheet?dataset=new",
        ):
            page.goto(address + path)
            assert ATTACK in page.locator("main").text_content()
            assert page.locator("main :is(img, script, [href^=javascript])").count() == 0
            assert (str(2**63 + 1) in page.content()) == path.startswith(("capture", "item"))
        assert read_csv(downloaded(page))[0]["said: output"] == "'=1+1"


@pytest.fixture(scope="module")
def site(triage, tmp_path_factory):
    out = tmp_path_factory.mktemp("www") / "team" / "evals"
    run(triage, "catalog", "--out", out)
    return out


@pytest.fixture
def sub_path(site):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=site.parent.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/team/evals/"
        server.shutdown()


@pytest.mark.parametrize("place", ["file", "sub-path"])
def test_the_catalog_works_without_evh(page, site, sub_path, triage, place):
    page.goto((site / "index.html").as_uri() if place == "file" else sub_path)
    walk_to_the_sheet(page)
    expect(page.locator(".top")).to_have_css("display", "flex")
    follow(page, "only where they disagree")
    wanted = run(triage, "inspect", "--dataset-id", "alerts", "--disagree", "--limit", 50)["rows"]
    assert ids(page) == [row["id"] for row in wanted]
    page.locator("[data-words]").first.check()
    expect(page.locator("[data-command=pick]")).to_have_text(f"evh pick --dataset-id alerts --item {wanted[0]['id']}")
    follow(page, wanted[0]["id"])
    expect(page.locator("main")).to_contain_text(wanted[0]["body"])


@pytest.mark.parametrize("path", ["captures", "capture?name=october", "datasets", "dataset?name=alerts_v2", "labels"])
def test_a_listing_is_accessible_and_fits_a_phone(page, url, path):
    check_page(page, url + path)


def test_the_check_finds_faint_text_and_a_page_that_is_too_wide(page, url):
    page.goto(f"{url}labels")
    page.locator("h1").evaluate("title => Object.assign(title.style, {color: '#222', width: '600px'})")
    dark, phone = page_faults(page)
    assert dark.startswith("dark, 1300 wide: color-contrast")
    assert phone == "light, 375 wide: the page scrolls sideways"


def test_a_run_that_finishes_appears_without_a_restart(page, triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    with serving(root) as address:
        page.goto(f"{address}sheet?dataset=fresh")
        run(root, "arm-from-capture", "--dataset-id", "fresh", "--as", "late", "--field", "small_model")
        page.reload()
        expect(page.locator("[data-run] th")).to_contain_text(["production", "new_prompt", "late"])
