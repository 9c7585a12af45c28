"""What the sheet's page says, and where its links lead."""

import html
import re
import shutil

import pytest

from support.commands import write_jsonl
from support.pages import Visitor, row_ids, run
from support.sheets import FOUR_ARMS, compare_arms, record_scores


@pytest.fixture(scope="module")
def visitor(tmp_path_factory):
    return Visitor(compare_arms(tmp_path_factory.mktemp("four"), FOUR_ARMS, 240))


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


def matched(page):
    return int(re.search(r'role="status">([\d,]+) row', page)[1].replace(",", ""))


def counts(page):
    """Each count that is a link, by its address."""
    found = re.findall(r'<a class="count[^"]*" href="([^"#]+)#rows">([\d,]+)', page)
    return {html.unescape(address): int(number.replace(",", "")) for address, number in found}


def test_every_count_leads_to_as_many_rows(visitor):
    page = visitor.get("/sheet", by="expected", where="severity!=1", signal="wrong", hide="large_model", page=2).text
    links = counts(page)
    for kind in ("worse=1", "better=1", "outcome=scored", "scorer=cost", "answer=", "expected:", "service:billing"):
        assert any(kind in address for address in links), kind
    assert {address: matched(visitor.get(f"/{address}").text) for address in links} == links


def test_counts_leave_out_picked_rows_as_the_figures_do(triage, tmp_path):
    root = shutil.copytree(triage, tmp_path / "project")
    for arm in ("production", "small_model"):
        run(root, "arm-from-capture", "--dataset-id", "alerts_v2", "--as", arm, "--field", arm)
    visitor = Visitor(root)
    links = counts(visitor.get("/sheet", dataset="alerts_v2", labels="alerts/outcomes,fresh/outcomes").text)
    assert [number for address, number in links.items() if "picked=1" in address] == [2, 2]
    assert {address: matched(visitor.get(f"/{address}").text) for address in links} == links


@pytest.mark.parametrize("scorer", ["match", "cost"])
@pytest.mark.parametrize("way", ["worse", "better"])
def test_the_cells_that_are_marked_are_those_that_the_filter_finds(visitor, way, scorer):
    chosen = {"runs": ["production", "small_model" if way == "better" else "large_model"], "scorer": scorer}
    rows = visitor.get("/sheet", **chosen).text.split("<tr data-row=")[1:]
    marked = [html.unescape(row.split('"')[1]) for row in rows if f'aria-label="{way} than the baseline"' in row]
    found = row_ids(visitor.get("/sheet", **chosen, **{way: 1}).text)
    assert marked
    assert marked == [each for each in found if each in row_ids("data-row=".join(["", *rows]))]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("where", "servce:x", "Did you mean 'service'"),
        ("where", "billing", "“Where” takes FIELD:VALUE"),
        ("where", "expectd:x", "Did you mean 'expected'"),
        ("page", "0", "a whole number"),
        ("margin", "abc", "a number, such as"),
        ("better", "maybe", "1 or 0"),
        ("signal", "wrung", "Did you mean 'wrong'"),
        ("signal", "new", "Choose one with “New compared with”"),
        ("sort", "nope", "There is no sort key"),
        ("by", "nope", "'nope'"),
        ("arm", "new_promt", "Did you mean 'new_prompt'"),
        ("scorer", "mach", "Did you mean 'match'"),
        ("outcome", "nope", "'nope'"),
        ("runs", "nope", "'nope'"),
        ("baseline", "nope", "'nope'"),
        ("labels", "nope", "nope"),
        ("cluster_by", "nope", "'nope'"),
        ("margin", "-1", "margin"),
    ],
)
def test_a_bad_choice_is_explained_and_the_others_still_apply(visitor, key, value, message):
    good = [("dataset", "alerts"), ("where", "severity:2"), ("worse", "1")]
    query = "&".join(f"{name}={each}" for name, each in good)
    page = visitor.get(f"/sheet?{query}&{key}={value}").text
    (said,) = re.findall(r"<p><b>Not applied.*?</p>", page)
    assert message in words(said).partition(". ")[2]
    assert row_ids(page) == row_ids(visitor.get(f"/sheet?{query}").text) != []
    assert not any(f"{key}={value}" in address for address in re.findall(r'href="([^"]*)"', page))


def test_failed_and_unscored_counts_lead_to_their_rows(tmp_path):
    rows = [{"q": "a", "gold": "x", "old": "x", "new": ""}, {"q": "b", "gold": "", "old": "x", "new": "x"}]
    flags = ("--input", "q", "--expected", "gold", "--output", "old", "new")
    run(tmp_path, "eval", write_jsonl(tmp_path / "rows.jsonl", rows), *flags)
    visitor = Visitor(tmp_path)
    links = counts(visitor.get("/sheet").text)
    assert {f"sheet?arm=new&outcome={kind}&counted=1" for kind in ("empty", "unscored")} <= links.keys()
    assert {address: matched(visitor.get(f"/{address}").text) for address in links} == links


def test_with_repeats_a_confusion_cell_links_its_rows_and_not_its_tries(tmp_path):
    rows = [
        {"q": f"q{item}", "gold": f"class {item % 14}", "trial": trial, "said": f"class {(item + trial // 2) % 14}"}
        for item in range(28)
        for trial in range(4)
    ]
    flags = ("--input", "q", "--expected", "gold", "--output", "said", "--repeat-by", "trial")
    run(tmp_path, "eval", write_jsonl(tmp_path / "rows.jsonl", rows), *flags)
    visitor = Visitor(tmp_path)
    links = {address: number for address, number in counts(visitor.get("/sheet").text).items() if "truth" in address}
    assert list(links.values()) == [2] * 28
    assert {matched(visitor.get(f"/{address}").text) for address in links} == {2}


def test_a_baseline_alone_reorders_all_the_arms(visitor):
    page = visitor.get("/sheet", baseline="small_model").text
    assert re.findall(r'data-run="(\w+)"', page) == ["small_model", "production", "new_prompt", "large_model"]


def test_hiding_an_arm_changes_no_other_arms_figures(visitor):
    def figures(**query):
        rows = re.findall(r'<tr data-arm="(\w+)">(.*?)</tr>', visitor.get("/sheet", **query).text, re.DOTALL)
        return [(arm, words(row)) for arm, row in rows]

    assert figures(hide="small_model") == [each for each in figures() if each[0] != "small_model"]


def test_ids_are_shown_as_they_were_written(visitor):
    page = visitor.get("/sheet").text
    links = re.findall(r'<a data-open href="([^"]+)"><code>(.*?)</code>', page)[:2]
    assert [shown for _, shown in links] == ["a/b", "café"]
    assert [visitor.get(f"/{html.unescape(address)}").status_code for address, _ in links] == [200, 200]


def test_scores_keep_their_digits(tmp_path):
    page = Visitor(record_scores(tmp_path, {"old": [[0.9996]], "new": [[1234]]})).get("/sheet").text
    assert re.search(r"✗ 0\.9996 .* 1,234", words(page.partition("<tr data-row")[2]))


def test_repeats_say_how_many_tries_were_right(tmp_path):
    page = Visitor(record_scores(tmp_path, {"old": [[1, 1, 1, 0, 0]], "new": [[1] * 5]})).get("/sheet").text
    assert re.search(r"3 of 5 .*5 of 5", words(page.partition("<tr data-row")[2]))


def test_ticked_picks_extend_the_newest_version_of_their_target(tmp_path):
    compare_arms(tmp_path, {"production": (0.8, 1)}, 5)
    run(tmp_path, "pick", "--dataset-id", "alerts", "--item", "a/b", "--for", "alerts")
    run(tmp_path, "dataset-extend", "alerts", "--dataset-id", "alerts_v2", "--picks")
    run(tmp_path, "pick", "--dataset-id", "alerts", "--item", "café", "--for", "alerts")
    offered = re.findall(r'<option value="evh (dataset-extend[^"]*)"', Visitor(tmp_path).get("/datasets").text)
    assert offered[0] == "dataset-extend alerts_v2 --dataset-id alerts_v3"
