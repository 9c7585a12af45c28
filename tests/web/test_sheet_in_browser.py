"""The sheet in real Chromium: finding what a change broke, going back, and keeping one's place in a wide grid."""

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, check_page, follow, ids
from support.pages import run, serving
from support.sheets import FOUR_ARMS, TWELVE_ARMS, compare_arms, record_scores


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return compare_arms(tmp_path_factory.mktemp("four"), FOUR_ARMS, 400)


@pytest.fixture(scope="module")
def four(root):
    with serving(root) as address:
        yield f"{address}sheet?dataset=alerts"


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    preamble = "Let me think about this alert step by step. " * 30 + "x" * 200 + " "
    with serving(compare_arms(tmp_path_factory.mktemp("twelve"), TWELVE_ARMS, 16, preamble=preamble)) as address:
        yield f"{address}sheet?dataset=alerts"


def submit(page, box, text):
    page.locator(f"input[name={box}]:visible").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def select(page, box, value):
    with page.expect_navigation():
        page.locator(f"select[name={box}]").select_option(value)


def test_one_click_on_the_scorecard_shows_the_items_that_an_arm_broke(page, four, root):
    page.goto(four)
    page.locator("[data-run=large_model] .pills .worse").click()
    broken = run(root, "inspect", "--runs", "production", "large_model", "--worse", "--limit", 50)["rows"]
    assert ids(page) == [row["id"] for row in broken]
    beside_the_baseline = page.locator("[data-row] td:nth-child(4).worse[data-name=large_model]")
    expect(beside_the_baseline).to_have_count(len(broken))
    expect(beside_the_baseline.first).to_be_in_viewport()


def test_a_click_on_an_answer_opens_its_item(page, four):
    page.goto(four)
    page.locator("[data-row='a/b'] [data-name=new_prompt]").click()
    expect(page.locator("h1")).to_contain_text("a/b")


def test_the_slice_that_lost_is_marked_and_leads_to_its_rows(page, four):
    page.goto(four)
    marked = page.locator("[data-slice='service:billing']", has_text="new_prompt")
    expect(marked.locator(".badge")).to_have_text("▼ worse")
    marked.locator(".count.worse").click()
    expect(page.locator("h1")).to_contain_text("where service:billing")
    expect(page.locator("[data-row]", has_text="billing")).to_have_count(len(ids(page)))


def test_a_confusion_cell_leads_to_the_rows_that_were_confused(page, four):
    page.goto(four)
    page.get_by_text("Confusion table").click()
    cell = page.locator("[data-classes=small_model] tbody tr").first.locator(".worse a").first
    number = int(cell.text_content())
    cell.click()
    expect(page.locator("[data-row] [data-name=expected]")).to_have_text(["dismiss"] * number)
    expect(page.locator("[data-row] [data-name=small_model]")).to_contain_text(["✗ escalate"] * number)


def test_going_back_shows_the_controls_and_ticks_of_those_rows(page, four):
    page.goto(four)
    first = ids(page)
    page.locator("[data-words]").nth(2).check()
    select(page, "sort", "small_model")
    submit(page, "search", "billing")
    page.locator("[data-words]:not(:checked)").first.check()
    page.go_back()
    expect(page.locator("[name=search]")).to_have_value("")
    expect(page.locator("[name=sort]")).to_have_value("small_model")
    page.go_back()
    expect(page.locator("[name=sort]")).to_have_value("")
    assert ids(page) == first
    expect(page.locator("[data-words]").nth(2)).to_be_checked()
    expect(page.locator("[data-count]")).to_have_text("2")


def test_a_mistyped_filter_stays_in_its_box_beside_the_message(page, four):
    page.goto(f"{four}&worse=1&arm=large_model")
    before = ids(page)
    submit(page, "where", "servce:billing")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.locator("[aria-invalid]")).to_have_value("servce:billing")
    assert ids(page) == before
    submit(page, "where", "service:billing")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert set() < set(ids(page)) < set(before)


def test_with_twelve_arms_the_headings_and_the_item_stay_in_view(page, twelve):
    page.goto(f"{twelve}#rows")
    page.locator(".rows").evaluate("box => box.scrollTo(1e5, 1e5)")
    last_row = page.locator("[data-row]").last
    for part in (page.locator(".grid th").last, last_row.locator("[data-open]"), last_row.locator("td").last):
        expect(part).to_be_in_viewport(ratio=0.95)


def test_a_grid_that_fits_scrolls_with_the_page_under_its_headings(page, four):
    page.goto(four)
    page.locator("[data-row]").last.scroll_into_view_if_needed()
    assert page.locator(".rows").evaluate("box => box.scrollTop") == 0
    expect(page.locator(".grid th").last).to_be_in_viewport(ratio=0.95)


def test_hidden_arms_are_in_the_address_and_outlast_a_filter(page, twelve):
    page.goto(twelve)
    follow(page, "Hide medium-v1")
    page.get_by_text("Hide arms…").click()
    page.locator("[name=hide][value=medium-v2]").check()
    page.get_by_role("button", name="Hide", exact=True).click()
    submit(page, "search", "think")
    assert page.url == f"{twelve}&search=think&hide=medium-v1&hide=medium-v2"
    expect(page.locator("[data-row]").first.locator(".answer")).to_have_count(1 + 10)
    follow(page, "Show all arms")
    expect(page.locator("[data-run]")).to_have_count(12)


def test_a_phone_says_that_lower_is_better(page, tmp_path):
    record_scores(tmp_path, {"old": [[900], [1234]], "new": [[400], [700]]}, "--lower-is-better")
    page.set_viewport_size(PHONE)
    with serving(tmp_path) as address:
        for path in ("", "runs", "sheet"):
            page.goto(address + path)
            expect(page.get_by_text("lower is better").locator("visible=true").first).to_be_in_viewport()


def test_the_sheet_is_accessible_with_everything_open(page, four):
    page.goto(f"{four}&by=expected&worse=1&arm=large_model&where=severity:1&where=oops:1&hide=small_model")
    page.locator("[data-words]").first.check()
    page.locator(".more").evaluate_all("folds => folds.forEach(fold => fold.open = true)")
    check_page(page)


def test_a_wide_sheet_and_its_menu_are_accessible(page, twelve):
    page.goto(f"{twelve}&search=billing")
    page.get_by_text("Compare…").click()
    check_page(page)
