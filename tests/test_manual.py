"""Runs the examples in the manual, each page in an empty folder of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- ([^\n]*?) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """(directive, language, text) for each block that is written, is run, or shows what the last one printed."""
    blocks = BLOCK.findall(page.read_text())
    return [
        b
        for b in blocks
        if b[0].startswith(("file: ", "output")) or (b[1] in ("console", "python") and b[0] != "not run")
    ]


def commands(block):
    return re.findall(r"^\$ ((?:.*\\\n)*.*)", block, re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "capture_output": True, "text": True}
    printed = None
    for directive, language, text in examples(page):
        if directive == "output":
            assert printed == text
            continue
        if directive.startswith("file: "):
            file = tmp_path / directive.removeprefix("file: ")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            continue
        expected = int(directive.removeprefix("exit: ")) if directive.startswith("exit: ") else 0
        lines = [["bash", "-c", each] for each in commands(text)] if language == "console" else []
        if language == "python":
            (tmp_path / "example.py").write_text(text)
            lines = [[sys.executable, "example.py"]]
        for line in lines:
            done = subprocess.run(line, stdin=subprocess.DEVNULL, timeout=300, **options)
            assert done.returncode == expected, (
                f"{text if language == 'python' else line[-1]}\n{done.stdout}{done.stderr}"
            )
            assert "Traceback" not in done.stderr
            printed = done.stdout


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
