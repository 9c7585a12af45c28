"""The MCP tools, through the official client."""

import json

import pytest

from evh.mcp.replies import MOST_BYTES

from support.commands import snapshot, write_jsonl
from support.pages import run, triage_project, with_mcp


@pytest.fixture(scope="module")
def triage(tmp_path_factory):
    return triage_project(tmp_path_factory.mktemp("mcp") / "triage")


async def ask(client, tool, **arguments):
    reply = await client.call_tool(tool, arguments)
    assert not reply.is_error, reply.content[0].text
    assert len(reply.content[0].text.encode()) <= MOST_BYTES
    assert json.loads(reply.content[0].text) == reply.structured_content
    return reply.structured_content


async def every(client, tool, key, **arguments):
    found, offset = [], 0
    while offset is not None:
        reply = await ask(client, tool, offset=offset, **arguments)
        found, offset = found + reply[key], reply["next_offset"]
    return found


@pytest.mark.parametrize("served", ["project", "export"])
def test_the_client_lists_everything_and_pages_through_the_terminals_sheet_over_stdio(triage, tmp_path, served):
    if (root := triage if served == "project" else tmp_path) != triage:
        run(triage, "export", "--out", root)
    flags = ("--dataset-id", "alerts", "--disagree", "--where", "service!=login", "--sort", "-severity")
    terminal, before = run(triage, "inspect", *flags, "--limit", 999), snapshot(root)
    asked = {"dataset": "alerts", "signals": ["disagree"], "where": ["service!=login"], "sort": "-severity"}

    async def work(client):
        for tool in (await client.list_tools()).tools:
            hints = tool.annotations
            assert (hints.read_only_hint, hints.destructive_hint, hints.open_world_hint) == (True, False, False)
            assert tool.input_schema["additionalProperties"] is False
        counts = {"captures": 2, "datasets": 3, "labels": 3, "runs": 6, "picks": 3, "traces": 3}
        for noun, count in counts.items():
            assert len(await every(client, f"list_{noun}", noun.replace("labels", "sets"), limit=2)) == count
        assert (await ask(client, "get_sheet", **asked))["runs"] == terminal["runs"]
        rows = await every(client, "get_sheet", "rows", limit=200, **asked)
        assert [{key: row[key] for key in terminal["rows"][0]} for row in rows] == terminal["rows"]
        assert len(await every(client, "get_capture", "records", name="october")) == 40
        row = (await ask(client, "get_sheet", dataset="fresh"))["rows"][1]
        steps = await every(client, "get_trace", "steps", trace_id=row["trace"], limit=2)
        assert [call["status"] for step in steps for call in step["calls"]] == ["ok", "denied"]
        costs = (await ask(client, "list_traces", status="finished"))["costs"]
        assert costs == run(triage, "traces", "--status", "finished")["costs"]

    with_mcp(root, work, stdio=True)
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("get_sheet", {"dataset": "alerts", "wher": ["service:login"]}, "Did you mean 'where'"),
        ("get_sheet", {"dataset": "alerts", "signals": ["wrung"]}, "wrung"),
        ("get_sheet", {"dataset": "alerts", "limit": 10**6}, "limit"),
        ("get_sheet", {"dataset": "alerts", "where": ["servce:login"]}, "Did you mean 'service'"),
        ("get_item", {"dataset": "alerts"}, "id"),
        ("list_runs", {"dataset": "alert"}, "Did you mean 'alerts'"),
        ("list_picks", {"target": "alert"}, "Did you mean 'alerts'"),
        ("list_traces", {"status": "done"}, "There is no status"),
        ("list_run", {}, "Did you mean 'list_runs'"),
    ],
)
def test_a_misspelt_argument_or_value_is_refused(triage, tool, arguments, message):
    reply = with_mcp(triage, lambda client: client.call_tool(tool, arguments))
    assert (reply.is_error, message in reply.content[0].text) == (True, True)


def test_replies_are_bounded_long_texts_can_be_read_on_and_long_integers_are_text(tmp_path):
    long = "".join(f"{n} " for n in range(40_000))
    rows = [
        {"id": n, "q": long if n == 0 else {"é": ["é"] * 3000}, "a": "é" * 3000, "n": 2**63 + 1} for n in range(200)
    ]
    file = write_jsonl(tmp_path / "rows.jsonl", rows)
    run(tmp_path, "eval", file, "--id", "id", "--input", "q", "--output", "a", "--field", "n", "--limit", 0)

    async def work(client):
        first = await ask(client, "get_sheet", limit=200)
        assert 0 < first["next_offset"] == len(first["rows"]) < 200
        assert first["rows"][0]["fields"] == {"n": str(2**63 + 1)}
        assert first["rows"][0]["body"] == f"{long[:300]}… [cut]"
        assert [row["id"] for row in await every(client, "get_sheet", "rows", limit=200)] == list(map(str, range(200)))
        read, start = "", 0
        while start is not None:
            item = await ask(client, "get_item", id="0", start=start)
            read, start = read + item["body"].removeprefix("…").partition("…")[0], item["next_start"]
        assert read == long

    with_mcp(tmp_path, work)
