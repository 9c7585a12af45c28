import contextlib
import json

import pytest

from evh.project import Stopped
from evh.runs import run_arm

from support.browser import check_page
from support.commands import write_jsonl
from support.conversations import conversation, png
from support.model_servers import ModelServer
from support.pages import run, serving
from support.runs import PRICED

LONG = " ".join(f"Sentence {n} says little." for n in range(200))


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """A project with conversations, repeats, a promotion, and a run in each state but running."""
    root = tmp_path_factory.mktemp("item")
    body = [{"role": "system", "content": LONG}, *conversation(png(40, 30), "https://images.example/a.png") * 3]
    rows = [
        {"id": f"i{n}", "q": [*body, {"role": "user", "content": str(n)}], "e": LONG, "old": LONG, "model": "m1"}
        | {"new": LONG.replace("100 says little", "100 says 很多") if n % 2 else LONG}
        for n in range(6)
    ]
    flags = ("--id", "id", "--input", "q", "--expected", "e", "--output", "old", "new", "--field", "model")
    run(root, "eval", write_jsonl(root / "rows.jsonl", rows), *flags)
    (root / "arm.py").write_text("def call(item, params):\n    return '<think>Hmm.</think>No.'\n")
    (root / "coded.yaml").write_text("provider: python\nadapter: arm.py\nparams: {model: m2, heat: 0.2}\n")
    run(root, "run", "--config", root / "coded.yaml", "--repeat", 2, "--limit", 5)
    run(root, "run-promote", "--run", run(root, "runs")[-1]["run"], "--reason", "It is shorter.")
    with ModelServer() as server, contextlib.suppress(Stopped):
        (root / "capped.yaml").write_text(json.dumps(server.config(**PRICED, play_turns=False)))
        run_arm(root / "capped.yaml", max_cost=0.0105, concurrency=1, project=root)
    (root / "data/runs/lost-0123abcd").mkdir()
    (root / "data/runs/lost-0123abcd/run.json").write_text("{")
    with serving(root) as served:
        yield served


@pytest.mark.parametrize("path", ["", "runs", "item?id=i1", "item?id=i1&diff=baseline"])
def test_each_page_is_accessible_in_light_in_dark_and_on_a_phone(page, address, path):
    page.goto(address + path)
    check_page(page)
    if path.startswith("item"):
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        check_page(page)


def test_the_keys_walk_the_filtered_rows_toggle_the_changes_and_lead_back_to_the_sheet(page, address):
    def press(key):
        with page.expect_navigation():
            page.keyboard.press(key)
        return page.locator("h1 code").all_inner_texts()

    page.goto(f"{address}item?id=i5&signal=disagree&runs=old&runs=new&sort=-id")
    assert [press(key) for key in ("ArrowRight", "d", "n", "ArrowLeft")] == [["i3"], ["i3"], ["i1"], ["i3"]]
    assert page.locator(".diff ins").first.inner_text() == "很多"
    assert "Sentence 50 says" not in page.locator(".diff").inner_text()
    press("u")
    assert page.locator("tr[data-row]").count() == 3


def test_an_embedded_image_is_drawn(page, address):
    page.goto(f"{address}item?id=i0")
    assert page.locator("img").evaluate_all("images => images.map((image) => image.naturalWidth)") == [40] * 3


def test_the_overview_has_the_promoted_run_its_deploy_sheet_and_the_runs_that_need_attention(page, address):
    page.goto(address)
    text = " ".join(page.locator("main").inner_text().split())
    for said in (
        "Promoted: coded",
        "It was limited to 5 items.",
        "0 ran it, 6 ran something else",
        "6 with model m1",
        "evh deploy-sheet --capture",
        "capped ■ stopped",
        "data/runs/lost-0123abcd/run.json is damaged",
    ):
        assert said in text
