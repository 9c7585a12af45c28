import pytest

from support.browser import DESKTOP, chromium
from support.pages import serving


@pytest.fixture(scope="module")
def browser(program):
    """One for a module: while Playwright runs, its event loop keeps `asyncio.run` from working in this thread."""
    with chromium(program("chromium")) as started:
        yield started


@pytest.fixture
def page(browser):
    """A tab in which any script error, blocked resource or request to another host fails the test."""
    context, faults = browser.new_context(viewport=DESKTOP), []
    tab = context.new_page()
    tab.on("console", lambda message: faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda each: each.url.startswith(("http://127.0.0.1:", "file:")) or faults.append(each.url))
    yield tab
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def url(triage):
    """The address of the `triage` project's pages, served by the real command."""
    with serving(triage) as address:
        yield address
