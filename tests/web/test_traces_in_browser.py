"""The traces' pages in Chromium."""

import pytest
from playwright.sync_api import expect

from support.browser import check_page, follow, ids
from support.pages import serving
from support.traced_project import make_traced_project


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("traced")
    made = make_traced_project(root)
    with serving(root) as address:
        yield address, made


def test_a_denied_call_is_listed_two_clicks_from_the_overview_with_its_rule_and_origin(page, served):
    address, made = served
    page.goto(address)
    follow(page, "All traces")
    follow(page, "Denied")
    assert ids(page) == [made["session"], made["denied"]]
    expect(page.locator("tr[data-row]").last).to_contain_text("refund denied: refund-cap")
    check_page(page)
    follow(page, made["denied"][:12])
    call = page.locator(".call.denied")
    expect(call).to_contain_text("Denied, by the rule refund-cap")
    expect(call).to_contain_text('came from the "body" field in the result of inbox, read at step 1')
    expect(page.locator(".figures").first).to_contain_text("$")
    check_page(page)
    follow(page, "refund-cap")
    assert ids(page) == [made["shadow"], made["denied"]]


def test_filters_combine_and_a_bad_one_gets_a_message_beside_them(page, served):
    address, made = served
    page.goto(f"{address}traces?verdict=asked")
    page.get_by_label("Search").fill("OLDEST")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert ids(page) == [made["expired"]]
    page.get_by_label("Since").fill("last week")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'last week' is not a time")
    expect(page.get_by_label("Search")).to_have_value("OLDEST")
    follow(page, "Clear the filters")
    with page.expect_navigation():
        page.get_by_label("Tenant").select_option("globex")
    assert ids(page) == [made["allowed"]]


@pytest.mark.parametrize("kind", ["granted", "killed", "caller"])
def test_a_trace_is_accessible_in_light_in_dark_and_on_a_phone(page, served, kind):
    address, made = served
    check_page(page, f"{address}trace?id={made[kind]}")
