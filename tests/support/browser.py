"""Real Chromium, and the checks that every page must pass in it."""

import contextlib

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = {"width": 1300, "height": 800}, {"width": 375, "height": 700}
LOOKS = [("light", DESKTOP), ("dark", DESKTOP), ("light", PHONE)]
SERIOUS_FINDINGS = """async (options) => {
  await new Promise(requestAnimationFrame);
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...options });
  return violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map((each) => `${each.id} (${each.nodes.length}): ${each.nodes[0].html} ${each.nodes[0].failureSummary}`);
}"""


@contextlib.contextmanager
def chromium(executable):
    quiet = ["quic", "background-networking", "component-update", "sync", "gpu"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=["--no-first-run", *(f"--disable-{each}" for each in quiet)]
        )
        yield browser
        browser.close()


def page_faults(page):
    """What is wrong with the open page in light, in dark and on a phone: axe-core's serious findings, and overflow."""
    page.evaluate(AXE_SCRIPT)
    faults = []
    for scheme, size in LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        options = {"runOnly": ["color-contrast", "link-in-text-block"]} if scheme == "dark" else {}
        found = page.evaluate(SERIOUS_FINDINGS, options)
        if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
            found.append("the page scrolls sideways")
        faults += [f"{scheme}, {size['width']} wide: {each}" for each in found]
    page.set_viewport_size(DESKTOP)
    return faults


def check_page(page, address=None):
    """Opens an address, or takes the page as it stands, and fails on any of `page_faults`."""
    if address:
        page.goto(address)
    faults = page_faults(page)
    assert not faults, "\n".join([page.url, *faults])


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def ids(page):
    page.wait_for_load_state()
    return page.locator("tr[data-row]").evaluate_all("rows => rows.map(row => row.dataset.row)")
