from pathlib import Path

from support.commands import write_jsonl
from support.model_servers import ModelServer, calls
from support.owner import read_csv
from support.runs import config


def test_the_calls_are_the_decision_and_are_shown(evh):
    def row(id, tool):
        reply = {"role": "assistant", "content": "One moment.", "tool_calls": [{"name": tool, "arguments": {}}]}
        return {"id": id, "m": [{"role": "user", "content": id}, reply], "g": ["search"]}

    write_jsonl("m.jsonl", [row("same", "search"), row("other", "delete")])
    evh("eval", "m.jsonl", "--id", "id", "--messages", "m", "--expected", "g", "--scorer", "tool_calls")
    with ModelServer(calls("search", {})) as server:
        config("model", server.config())
        evh("run", "--config", "model")
    assert [each["id"] for each in evh("inspect", "--disagree", "--json").json["rows"]] == ["other"]
    assert '{"name":"delete","arguments":{}}' in evh("inspect", "--item", "other").out
    evh("inspect", "--disagree", "--csv", "s.csv")
    (written,) = read_csv("s.csv")
    assert ["delete" in value for name, value in written.items() if name.endswith(": tool calls")] == [True]
    evh("export", "--out", "copy")
    evh("catalog", "--project", "copy", "--out", "site")
    assert [": tool calls" in each.read_text() for each in Path("site").rglob("*.csv")] == [True]
