"""A check as JUnit XML and as Markdown. Names and messages come from users' files, and stay text in both."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from evh.project import Refused
from evh.project.files import make_folder, mark_changed, writing_to
from evh.project.ids import written_id
from evh.project.score_text import score_text
from evh.suites.ci.check import Check
from evh.suites.ci.compare import Line

COLUMNS = ("passed", "failed", "improved", "new", "noted")
MOST_LISTED = 50

_OWN_START = re.compile(rb'## evh check\n|<\?xml [^>]*>\n<testsuites [^>]*name="evh check"')


def check_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but an earlier report."""
    if path.is_file() and not _is_ci_summary(path):
        with writing_to(path), path.open("rb") as file:
            if (start := file.read(500)) and not _OWN_START.match(start):
                raise Refused(f"{path} exists, and is not a report of evh check.", "Choose another, or remove it.")


def write_report(path: Path, data: bytes) -> None:
    """In place, as a CI's file may be a mount or a pipe."""
    make_folder(path.parent)
    with writing_to(path), path.open("ab" if _is_ci_summary(path) else "wb") as file:
        mark_changed(path)
        file.write(data)


def _is_ci_summary(path: Path) -> bool:
    """GitHub's summary is shared by all the commands of a step."""
    return str(path) == os.environ.get("GITHUB_STEP_SUMMARY")


def by_suite(check: Check) -> dict[str, list[Line]]:
    """The lines, by their suite."""
    suites = defaultdict(list)
    for line in check.results:
        suites[line.suite].append(line)
    return suites


def tally(check: Check) -> list[list[object]]:
    """For each suite, its name and then a count for each of `COLUMNS`."""
    counts = {suite: Counter[str](each.status for each in lines) for suite, lines in by_suite(check).items()}
    return [[suite, *(found[status] for status in COLUMNS)] for suite, found in counts.items()]


def notable(check: Check) -> list[Line]:
    """The failures, then the other lines that have news. A trajectory that was always misjudged has none."""
    lines = [each for each in check.results if each.message or each.status == "improved"]
    news = [each for each in lines if (each.suite, each.status) != ("trajectories", "noted")]
    return sorted(news, key=lambda each: each.status != "failed")


def headline(check: Check) -> str:
    """The result in one sentence."""
    failed = sum(each.status == "failed" for each in check.results)
    if failed:
        return f"Failed: {failed:,} of {len(check.results):,} checks."
    if not check.calls and any(line.id == "reused" for line in check.results):
        return f"Passed on reused answers, with no call made: {len(check.results):,} checks."
    return f"Passed: {len(check.results):,} checks."


def broken_items(line: Line, most: int) -> list[str]:
    """The items that broke, a line each, and how many more there are."""
    shown = []
    for item in line.items[:most]:
        now = "unscored" if item.new is None else score_text(item.new)
        shown.append(f"{written_id(item.id)}: from {score_text(item.old)} to {now}")
    if len(line.items) > most:
        shown.append(f"and {len(line.items) - most:,} more, which --json lists")
    return shown


def junit(check: Check) -> bytes:
    """A test case for each line. GitLab shows a failure's text and not its message, so the text has it all."""
    root = ElementTree.Element("testsuites", _counts(check.results), name="evh check")
    for suite, lines in by_suite(check).items():
        parent = ElementTree.SubElement(root, "testsuite", _counts(lines), name=_visible(suite))
        for line in lines:
            case = ElementTree.SubElement(parent, "testcase", classname=_visible(suite), name=_visible(line.id))
            text = "\n".join(map(_visible, [line.message, *broken_items(line, MOST_LISTED)]))
            if tag := {"failed": "failure", "noted": "skipped"}.get(line.status):
                ElementTree.SubElement(case, tag, message=_visible(line.message)).text = text
            elif line.message:
                ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def markdown(check: Check) -> str:
    """A summary for a CI's page."""
    parts = [f"## evh check\n\n{headline(check)}"]
    parts.append(_table(["Suite", *map(str.title, COLUMNS)], [[_code(name), *rest] for name, *rest in tally(check)]))
    if lines := notable(check):
        rows = [[each.status, _code(each.suite), _code(each.id), _code(each.message)] for each in lines[:MOST_LISTED]]
        parts.append(_table(["Result", "Suite", "Check", "Detail"], rows))
    if len(lines) > MOST_LISTED:
        parts.append(f"And {len(lines) - MOST_LISTED:,} more.")
    for line in lines[:MOST_LISTED]:
        if items := broken_items(line, MOST_LISTED):
            parts.append(f"### What broke in {_code(line.suite)}, {_code(line.id)}")
            parts.append("\n".join(f"- {_code(item)}" for item in items))
    return "\n\n".join(parts) + "\n"


def _counts(lines: list[Line]) -> dict[str, str]:
    found = Counter(each.status for each in lines)
    return {"tests": str(len(lines)), "failures": str(found["failed"]), "errors": "0", "skipped": str(found["noted"])}


def _visible(text: str) -> str:
    """XML cannot hold control characters at all, and in Markdown a line break would end the row."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _code(value: object) -> str:
    """A code span, in which no link, mention or tag takes effect. A bar is spelt out, as it would end the cell."""
    text = _visible(str(value)).replace("|", r"\x7c")
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if text else ""


def _table(columns: list[str], rows: Sequence[Sequence[object]]) -> str:
    lines: list[Sequence[object]] = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
