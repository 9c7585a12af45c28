"""Runs the examples in the manual and checks the output that it shows. support/examples.py has the conventions.

`EVH_UPDATE_DOCS=1 pytest tests/test_manual.py` rewrites the shown outputs from real runs.
"""

import os
import re
import subprocess
import sys

import pytest

from support.examples import BLOCK, ROOT, Output, has_examples, run_examples, unchecked_blocks, with_renewed_outputs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page.read_text())], ids=lambda page: page.name)
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path):
    text = page.read_text()
    stale = [output for output in run_examples(text, tmp_path) if not output.is_current()]
    if stale and os.environ.get("EVH_UPDATE_DOCS"):
        page.write_text(with_renewed_outputs(text, stale))
    elif stale:
        report = "".join(f"--- shown\n{output.shown}--- printed\n{output.printed}" for output in stale)
        pytest.fail(f"{page.name} is stale: run this test with EVH_UPDATE_DOCS=1\n{report}", pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_no_output_that_is_not_checked(page):
    assert unchecked_blocks(page.read_text()) == []


@pytest.mark.parametrize(
    ("shown", "is_current"),
    [
        ("a 1\nb 2\nc 3\n", True),
        ("...\nb ...\n...\n", True),
        ("a 1\nb 2\n", False),
        ("a 1\nc 3\n", False),
        ("a ...\nc 3\n", False),
        ("...\nb 9\n...\n", False),
    ],
)
def test_shown_output_may_differ_from_the_real_one_only_at_its_gaps(shown, is_current):
    assert Output(0, shown, "a 1\nb 2\nc 3\n").is_current() == is_current


def test_renewed_output_keeps_its_gaps():
    output = Output(0, "took ... s\nmean 0.5\n...\nbetter by 1\n", "took 3 s\nmean 0.7\nx\ny\nbetter by 2\n")
    assert output.renewed() == "took ... s\nmean 0.7\n...\nbetter by 2\n"


@pytest.mark.parametrize("block", ["```text\nok\n```", "```\nok\n```", "<!-- not run -->\n```console\n$ a\nok\n```"])
def test_output_that_no_run_prints_is_found(block):
    assert len(unchecked_blocks(block)) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", BLOCK.sub("", page.read_text())):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_command_reference_is_current():
    generated = subprocess.run([sys.executable, ROOT / "docs" / "reference.py"], capture_output=True, check=True)
    assert generated.stdout.decode() == (ROOT / "docs" / "reference.md").read_text(), "Run: make reference"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_stays_short():
    pages = [page for page in PAGES if page.name != "reference.md"]
    assert sum(len(page.read_text().split()) for page in pages) <= 22_000
