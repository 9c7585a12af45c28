import base64
import html
import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest

from evh.web.turns import shown_turns

from support.commands import write_jsonl
from support.conversations import conversation, png
from support.pages import Visitor, row_ids, run
from support.runs import answering, config, tickets


def evaluated(root, rows):
    flags = ("--id", "id", "--input", "q", "--expected", "e", "--output", "old", "new", "--dataset-id", "d")
    run(root, "eval", write_jsonl(root / "rows.jsonl", rows), *flags)
    return Visitor(root)


def link(text, rel):
    found = re.search(rf'rel="{rel}" href="([^"]*)"', text)
    return found and "/" + html.unescape(found[1])


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"worse": 1, "sort": "-id"},
        {"search": "ticket 1", "sort": "size"},
        {"where": "size:2..4", "signal": "disagree", "sort": "new"},
    ],
)
def test_next_and_previous_walk_the_sheets_rows_in_its_order(evh, project, query):
    tickets(evh, 16, "--field", "size", size=lambda n: n * 7 % 5)
    config("new", adapter=answering('"bug" if n % 4 == 2 else "noise"'))
    evh("run", "--config", "new")
    visitor = Visitor(project.root)
    rows = row_ids(visitor.get("/sheet", **query).text)
    assert len(rows) > 2
    assert (len(rows) < 16) == bool(query)
    walked, address, text = [rows[0]], None, visitor.get("/item", id=rows[0], **query).text
    assert link(text, "prev") is None
    while address := link(text, "next"):
        walked.append(dict(parse_qsl(urlsplit(address).query))["id"])
        text = visitor.get(address).text
        assert f"{len(walked)} of {len(rows)}" in text
        assert dict(parse_qsl(urlsplit(link(text, "prev")).query))["id"] == walked[-2]
    assert walked == rows


def test_an_item_outside_the_filter_says_so_and_the_way_back_is_to_the_items_own_page_of_rows(evh, project):
    tickets(evh, 60)
    visitor = Visitor(project.root)
    assert "Not among the sheet's 30 rows" in visitor.get("/item", id="t0", signal="wrong").text
    assert 'href="sheet?page=2"' in visitor.get("/item", id="t55").text


@pytest.mark.parametrize("as_stored", [list, json.dumps])
def test_a_conversation_shows_as_turns_and_only_an_embedded_raster_image_is_drawn(tmp_path, as_stored):
    drawing = "data:image/svg+xml;base64," + base64.b64encode(b"<svg/>").decode()
    body = as_stored(conversation(png(300, 300), "https://images.example/cat.png", drawing))
    visitor = evaluated(tmp_path, [{"id": "a/b", "q": body, "e": "x", "old": "<think>Hmm.</think>x", "new": "y"}])
    text = visitor.get("/item", id="a/b").text
    assert re.findall(r'data-role="(\w+)"', text) == ["user", "assistant", "tool", "user"]
    assert re.findall(r'<img src="([^"]*)"', text) == [png(300, 300)]
    assert "image, not loaded</span> <code>https://images.example/cat.png" in text
    assert "image, not drawn</span> <code>image/svg+xml" in text
    assert "calls <b>look_up</b>" in text
    assert "result <b>look_up</b>" in text
    assert re.findall(r'<details class="reasoning">.*?<pre>(.*?)</pre>', text) == ["I should look.", "Hmm."]
    assert "What is &lt;b&gt;this" in text
    assert "<h1><code>a/b</code>" in text
    assert "tool_call_id" not in text
    assert "tool_call_id" in visitor.get("/item", id="a/b", raw=1).text


def test_arms_that_the_sheet_hides_are_left_out_and_a_captures_records_show_as_turns_too(tmp_path):
    visitor = evaluated(tmp_path, [{"id": "a", "q": conversation(), "e": "x", "old": "zqold", "new": "zqnew"}])
    text = visitor.get("/item", id="a", hide="new").text
    assert ("zqold" in text, "zqnew" in text) == (True, False)
    assert "calls <b>look_up</b>" in visitor.get("/capture", name=run(tmp_path, "captures")[0]["name"]).text


def test_a_hidden_items_turns_images_and_changes_never_leave(tmp_path):
    visitor = evaluated(tmp_path, [{"id": "a", "q": conversation(png()), "e": "zqa", "old": "zqa", "new": "zqb"}])
    run(tmp_path, "dataset-hide", "d")
    for query in ({}, {"diff": "baseline"}, {"diff": "label"}, {"raw": 1, "whole": 1}):
        text = visitor.get("/item", id="a", **query).text
        assert "text is hidden" in text
        assert not re.search("zq|base64|look_up|same as", text)


def test_outputs_that_are_withheld_are_neither_compared_nor_called_the_same(tmp_path):
    secrets = [f"The patient in room {n} was given the wrong dose on Tuesday night by the duty nurse." for n in "12"]
    private = write_jsonl(tmp_path / "private.jsonl", [{"q": secret, "a": "x"} for secret in secrets])
    run(tmp_path, "eval", private, "--input", "q", "--output", "a", "--dataset-id", "private")
    run(tmp_path, "dataset-hide", "private")
    visitor = evaluated(tmp_path, [{"id": "a", "q": "Any news?", "e": "no", "old": secrets[0], "new": secrets[1]}])
    text = visitor.get("/item", dataset="d", id="a", diff="baseline").text
    assert "withheld: holds hidden text" in text
    assert not re.search("patient|same as|<del", text)


def test_changes_are_shown_from_the_baseline_or_from_the_label(tmp_path):
    rows = [
        {"id": "a", "q": "a", "e": '{"n":1,"k":"x"}', "old": '{"k":"x","n":2}', "new": '{"k":"x","n":3}'},
        {"id": "b", "q": "b", "e": "1", "old": '{"p":1.10}', "new": '{"p":1.1}'},
        {"id": "c", "q": "c", "e": "1", "old": "2", "new": "2"},
    ]
    visitor = evaluated(tmp_path, rows)

    def changes(item, original):
        return re.findall("<del>(.*?)</del><ins>(.*?)</ins>", visitor.get("/item", id=item, diff=original).text)

    assert changes("a", "baseline") == [("2", "3")]
    assert changes("a", "label") == [("1", "2"), ("1", "3")]
    assert changes("b", "baseline") == [("1.10", "1.1")]
    assert "same as old" in visitor.get("/item", id="c").text


def test_each_try_is_shown_with_the_answer_that_was_read_and_the_scorers_reason(evh, project):
    tickets(evh, 2)
    adapter = "import itertools\ntries = itertools.cycle(['bug', 'noise'])\n" + answering("'Class: ' + next(tries)")
    adapter += "def score(output, label, item):\n    return 0.9996, 'long enough'\n"
    config("new", adapter=adapter, scorers=[{"name": "class", "type": "match", "extract": "Class: (.*)"}, "adapter"])
    evh("run", "--config", "new", "--repeat", 3, "--concurrency", 1)
    text = Visitor(project.root).get("/item", id="t0", runs="new").text
    assert re.findall(r"<summary>Try (\d)", text) == ["1", "2", "3"]
    assert re.findall(r"<i>read</i> (\w+)", text) == ["bug", "noise", "bug"]
    assert text.count("long enough") == 3
    assert "0.9996" in text


def test_every_turn_call_and_result_of_real_conversations_is_laid_out(public_data):
    for line in (public_data / "tau-bench/airline-even.jsonl").read_text().splitlines():
        recorded = json.loads(line)["traj"]
        turns = shown_turns(recorded)
        assert [turn.role for turn in turns] == [message["role"] for message in recorded]
        called = [call["function"]["name"] for message in recorded for call in message.get("tool_calls") or []]
        assert [block.title for turn in turns for block in turn.blocks if block.kind == "call"] == called
        assert all(turn.name in called for turn in turns if turn.role == "tool")


@pytest.mark.parametrize("vendor", ["anthropic-thinking", "bedrock-thinking", "deepseek-thinking"])
def test_a_vendors_real_reply_shows_its_reasoning_apart_from_its_call(public_data, vendor):
    exchanges = json.loads((public_data / f"vendors/{vendor}-tools.json").read_text())["exchanges"]
    (turn,) = shown_turns(exchanges[0]["response"], is_output=True)
    assert (turn.blocks[0].kind, turn.blocks[-1].kind) == ("reasoning", "call")
    assert "tool" in [turn.role for turn in shown_turns(exchanges[1]["request"])]


@pytest.mark.parametrize("flags", [("--input", "q", "--output", "reply"), ("--messages", "chat")])
def test_recorded_reasoning_is_folded_on_the_page_and_is_neither_scored_nor_shown_once_hidden(evh, project, flags):
    thought = {"type": "thinking", "thinking": "It might be Lyon.", "signature": "x"}
    reply = {"role": "assistant", "content": [thought, {"type": "text", "text": "Paris"}]}
    chat = [{"role": "user", "content": "The capital?"}, reply]
    rows = [{"id": city, "q": "The capital?", "reply": reply, "chat": chat, "e": city} for city in ("Paris", "Lyon")]
    file = write_jsonl(project.root / "cities.jsonl", rows)
    sheet = evh("eval", file, "--id", "id", *flags, "--expected", "e", "--scorer", "contains", "--json").json
    assert sheet["runs"][0]["mean"] == 0.5
    address = "/item?dataset=cities&id=Lyon"
    assert "<summary>Reasoning</summary><pre>It might be Lyon." in Visitor(project.root).get(address).text
    assert "It might be Lyon." in evh("inspect", "--item", "Lyon").out
    evh("dataset-hide", "cities")
    assert "might be" not in Visitor(project.root).get(address).text
    evh("export", "--out", "copy")
    assert not [path for path in project.root.glob("copy/**/*.json*") if b"might be" in path.read_bytes()]
