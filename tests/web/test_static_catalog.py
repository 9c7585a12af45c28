"""Every link of the static catalog leads to the page that it names, or says that it needs the live pages."""

import html
import re
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from evh.web.pages import PAGES
from evh.web.site import NEEDS_SERVER
from evh.web.url_state import parse_state

from support.browser import check_page, follow, ids
from support.commands import write_jsonl
from support.pages import links, row_ids, run


@pytest.fixture(scope="module")
def site(triage, tmp_path_factory):
    run(triage, "catalog", "--out", out := tmp_path_factory.mktemp("site"))
    return out


@pytest.fixture(scope="module")
def texts(site):
    return {path.name: path.read_text() for path in site.glob("*.html")}


def rel(text, direction):
    """Where a page's previous or next leads, if it has one."""
    tag = re.search(rf'<a [^>]*rel="{direction}"[^>]*>', text)
    return tag and html.unescape(re.search(r'href="([^"]*)"', tag[0])[1])


def test_no_link_is_dead_no_page_is_out_of_reach_and_none_has_a_form(site, texts):
    reached = {link for text in texts.values() for link in links(text)}
    assert reached <= {path.name for path in site.iterdir()}
    assert texts.keys() <= reached
    assert not [name for name, text in texts.items() if "<form" in text or 'role="alert"' in text]


def test_a_link_without_a_file_names_an_address_that_the_live_pages_take(texts):
    meant = {each for text in texts.values() for each in re.findall(rf'href="{NEEDS_SERVER}#([^"]*)"', text)}
    assert any("sort=" in each for each in meant)
    for address in meant:
        page, _, query = html.unescape(address).partition("#")[0].partition("?")
        state = parse_state(PAGES[page.removesuffix(".csv")].state, pairs := parse_qsl(query))
        assert all(getattr(state, key) for key, _ in pairs), address


def test_on_every_list_next_leads_to_the_item_of_the_next_row(texts):
    first_pages = [text for name, text in texts.items() if name.startswith("sheet") and not rel(text, "prev")]
    assert len(first_pages) > 10
    for text in first_pages:
        items = []
        while text:
            items += dict.fromkeys(link for link in links(text) if link.startswith("item-"))
            following = rel(text, "next")
            text = texts.get(following)
        assert [rel(texts[name], "next") for name in items[:-1]] == items[1:]
        assert [rel(texts[name], "prev") for name in items[1:]] == items[:-1]


def test_a_long_list_ends_in_a_link_to_the_live_pages(evh, project, tmp_path, monkeypatch):
    monkeypatch.setattr("evh.web.static_pages.SHEET_PAGES", 1)
    rows = "".join(f"t{number},q{number},a,a\n" for number in range(51))
    (project.root / "d.csv").write_text(f"id,input,expected,output\n{rows}")
    evh("eval", "d.csv", "--id", "id", "--input", "input", "--expected", "expected", "--output", "output")
    evh("catalog", "--out", site := project.root / "site")
    (sheet,) = (path.read_text() for path in site.glob("sheet-d-*.html") if len(row_ids(path.read_text())) == 50)
    (last,) = (path.read_text() for path in site.glob("item-d-t49-*.html"))
    assert rel(sheet, "next") == f"{NEEDS_SERVER}#sheet?dataset=d&page=2"
    assert rel(last, "next") == f"{NEEDS_SERVER}#item?dataset=d&id=t50"
    assert not list(site.glob("item-d-t50-*"))


def test_with_many_arms_the_catalog_has_no_list_for_each_of_them(evh, project):
    arms = [f"arm{number}" for number in range(9)]
    write_jsonl("d.jsonl", [{"q": arm, "a": "x"} | dict.fromkeys(arms, "x") | {arm: "y"} for arm in arms])
    evh("eval", "d.jsonl", "--input", "q", "--expected", "a", "--output", *arms)
    evh("catalog", "--out", site := project.root / "site")
    assert not list(site.glob("sheet-d-arm*"))
    assert any(
        re.search(rf"{NEEDS_SERVER}#sheet[^\"]*arm=arm1", path.read_text()) for path in site.glob("sheet-d*.html")
    )


def open_sheet(page, site):
    page.goto((site / "datasets.html").as_uri())
    page.get_by_role("link", name="alerts", exact=True).first.click()
    follow(page, "Open the sheet")


@pytest.mark.parametrize("way", ["worse", "better"])
def test_a_count_of_the_scorecard_opens_its_rows_and_the_keys_walk_them(page, site, triage, way):
    open_sheet(page, site)
    page.locator('[data-run="new_prompt"]').get_by_role("link", name=re.compile(rf"\d+ {way}")).first.click()
    asked = ("--dataset-id", "alerts", "--runs", "production", "new_prompt", f"--{way}", "--limit", 50)
    wanted = run(triage, "inspect", *asked)["rows"]
    assert ids(page) == [row["id"] for row in wanted]
    follow(page, wanted[0]["id"])
    page.keyboard.press("n")
    expect(page.locator("main")).to_contain_text(wanted[1]["body"])


def test_the_denied_calls_are_two_clicks_from_the_overview(page, site):
    page.goto((site / "index.html").as_uri())
    follow(page, "Traces")
    follow(page, re.compile("^Denied"))
    expect(page.locator("[data-row]")).to_have_count(1)
    page.locator("[data-open]").click()
    expect(page.locator("main")).to_contain_text("no-paging-for-search")


def test_a_sort_is_marked_and_says_what_to_run_and_which_address_to_open(page, site):
    open_sheet(page, site)
    check_page(page)
    link = page.locator(f'a[href^="{NEEDS_SERVER}"][href*="sort=id"]')
    expect(link).to_have_css("text-decoration-style", "dotted")
    link.click()
    expect(page.locator("main")).to_contain_text("evh catalog-serve")
    expect(page.locator("[data-wanted] code")).to_have_text("sheet?dataset=alerts&sort=id")
    check_page(page)
