import csv
import gzip
import json
import re
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evh.importers import Sample

from support.commands import write_jsonl
from support.langfuse_server import BASIC, PUBLIC_KEY, SECRET_KEY, START, LangfuseServer, at, raw
from support.loopback import LoopbackService, Reply

LANGFUSE = ("--importer", "langfuse")
FORMATS = ["jsonl", "jsonl.gz", "json", "csv", "csv.gz", "parquet"]
ROUTES = ["v2", "old", "old replies", *FORMATS]


@pytest.fixture
def langfuse(monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", PUBLIC_KEY)
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET_KEY)
    with LangfuseServer() as server:
        yield server


@pytest.fixture
def traces(capture, langfuse, tmp_path):
    """Captures what the server holds, through one of its APIs or as an export in some format."""

    def run(route="v2", *words, **query):
        langfuse.old = route == "old"
        if route == "old replies":
            query["path"] = write_jsonl(tmp_path / "traces.jsonl", langfuse.old_traces())
        elif route in FORMATS:
            query["path"] = blob_export(tmp_path / route, langfuse, route)
        return capture(*LANGFUSE, *langfuse.query(**query), *words)

    return run


def exported(row):
    """A row as Langfuse's blob exports write it."""
    row = {re.sub("[A-Z]", lambda found: f"_{found[0].lower()}", key): value for key, value in row.items()}
    times = ("start_time", "end_time", "timestamp", "created_at", "updated_at")
    row |= {key: row[key].replace("T", " ").replace("Z", "000") for key in times if row.get(key)}
    if "start_time" not in row:
        return {"string_value": None} | row
    row |= {key: raw(row.get(key)) or "" for key in ("input", "output", "parent_observation_id", "session_id")}
    unset = {"usage_details": {}, "cost_details": {}, "total_cost": 0.0, "tags": [], "trace_name": ""}
    return unset | {"provided_model_name": row.pop("model", "")} | row


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not rows:
        return path.write_bytes(b"")
    if path.suffix == ".parquet":
        kinds = {"usage_details": pa.map_(pa.string(), pa.int64()), "cost_details": pa.map_(pa.string(), pa.float64())}
        return pq.write_table(
            pa.table({key: pa.array([row[key] for row in rows], kinds.get(key)) for key in rows[0]}), path
        )
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        if ".csv" in path.suffixes:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            return writer.writerows({key: raw(value) for key, value in row.items()} for row in rows)
        return file.write(
            "".join(json.dumps(row) + "\n" for row in rows) if ".jsonl" in path.suffixes else json.dumps(rows)
        )


def blob_export(folder, server, suffix):
    """Two runs, which both hold the row at the edge between them."""
    observations, half = list(map(exported, server.observations)), len(server.observations) // 2
    tables = {
        f"observations_v2/1.{suffix}": observations[: half + 1],
        f"observations_v2/2.{suffix}": observations[half:],
        f"scores/1.{suffix}": [],
        f"scores/2.{suffix}": list(map(exported, server.old_scores())),
    }
    for name, rows in tables.items():
        write_table(folder / "p1" / name, rows)
    write_table(folder / "p1/manifests/2.jsonl", [{"files": [{"key": f"exports/p1/{name}"} for name in tables]}])
    (folder / "p1/DEPRECATION_NOTICE.txt").write_text("Not a table.")
    return folder


@pytest.mark.parametrize("route", ROUTES)
def test_every_api_and_export_gives_the_same_record(langfuse, traces, route):
    langfuse.page_size = 2
    langfuse.add_trace("t1", input={"question": "Where is 007?", "order": 2**70}, output="1.10", tags=["web", "eu"])
    langfuse.score("t1", "helpful", True, 86400 * 40, source="ANNOTATION", comment="Right")
    langfuse.score("t1", "tone", "calm", 5)
    langfuse.score("t1", "grounded", 0.5, 6, observation="chat")
    assert traces(route, until=at(10)).only == {
        "id": "t1",
        "body": {"question": "Where is 007?", "order": 2**70},
        "fields": {
            "output": "1.10",
            "model": "small-1",
            "input_tokens": 100,
            "output_tokens": 20,
            "tool_calls": [{"name": "find_order", "arguments": {"order": "007"}}],
            "session_id": "session-t1",
            "cost": 0.002,
            "latency": 4,
            "name": "support",
            "environment": "default",
        },
        "created_at": "2026-03-01T00:00:00Z",
        "source": f"{langfuse.url}/project/p1/traces/t1",
        "labels": ["eu", "web"],
        "outcome": {
            "helpful": True,
            "tone": "calm",
            "grounded": 0.5,
            "scores": [
                {"name": "tone", "value": "calm", "created_at": "2026-03-01T00:00:05Z", "source": "API"},
                {
                    "name": "grounded",
                    "value": 0.5,
                    "created_at": "2026-03-01T00:00:06Z",
                    "source": "API",
                    "span": "chat",
                },
                {
                    "name": "helpful",
                    "value": True,
                    "created_at": "2026-04-10T00:00:00Z",
                    "source": "ANNOTATION",
                    "comment": "Right",
                },
            ],
        },
    }


@pytest.mark.parametrize("route", ["v2", "old", "old replies", "csv", "parquet"])
class TestEveryRoute:
    def test_a_trace_belongs_whole_to_the_window_that_it_began_in(self, langfuse, traces, route):
        for name, start in [("before", 9), ("at-since", 10), ("across-until", 19), ("at-until", 20)]:
            langfuse.add_trace(name, start)
        made = traces(route, since=at(10), until=at(20))
        assert (made.ids, made.manifest["read"]) == (["at-since", "across-until"], 2)
        assert all(record["fields"]["tool_calls"] for record in made.records)

    def test_name_environment_and_tags_choose_traces(self, langfuse, traces, route):
        langfuse.add_trace("a", 0, traceName="billing", tags=["web"])
        langfuse.add_trace("b", 9, environment="staging", tags=["web", "eu"])
        langfuse.add_trace("c", 19, environment="production")
        assert traces(route, name="billing").ids == ["a"]
        assert traces(route, environment="staging,production").ids == ["b", "c"]
        assert traces(route, tags="eu,web").ids == ["b"]

    def test_the_sample_is_the_captures_own_rule_and_read_counts_every_trace(self, langfuse, traces, route):
        names = [f"trace/{number}" if route != "old" else f"t{number}" for number in range(30)]
        for start, name in enumerate(names):
            langfuse.add_trace(name, start)
        made = traces(route, "--sample-rate", 0.3)
        assert made.ids == [id for name in names if Sample(0.3).keeps(id := name.replace("/", "%2F"))]
        assert made.manifest["read"] == 30

    def test_a_trace_without_input_is_counted_and_an_unknown_cost_is_absent(self, langfuse, traces, route):
        langfuse.observe("empty", "root")
        langfuse.observe("free", "root", 1, type="GENERATION", input="Hi", usageDetails={"input": 3}, totalCost=0.0)
        made = traces(route)
        assert made.manifest["counts"] == {"without_content": 1}
        assert made.only["fields"] == {"input_tokens": 3, "latency": 1, "name": "root", "environment": "default"}

    def test_the_latest_score_of_a_name_is_the_outcome(self, langfuse, traces, route):
        langfuse.add_trace("t1")
        for value, time, observation in [("bad", 1, None), ("good", 2, None), ("of a step", 3, "chat")]:
            langfuse.score("t1", "verdict", value, time, observation)
        assert traces(route).only["outcome"]["verdict"] == "good"


@pytest.mark.parametrize(("route", "api"), [("v2", "v2/observations"), ("old", "traces")])
def test_it_records_its_api_and_makes_no_request_for_each_trace(langfuse, traces, route, api):
    for number in range(120):
        langfuse.add_trace(f"t{number}", number * 10)
        langfuse.score(f"t{number}", "number", number)
    made = traces(route)
    assert [record["outcome"]["number"] for record in made.records] == list(range(120))
    assert made.manifest["details"]["api"] == api
    assert len(langfuse.requests) <= 9


def test_content_is_fetched_only_for_the_sample(langfuse, traces):
    for number in range(20):
        langfuse.add_trace(f"t{number}", number * 10)
    made = traces("v2", "--sample-rate", 0.2)
    (full,) = [request for request in langfuse.requests if "io" in request.get("fields").split(",")]
    assert json.loads(full.get("filter"))[0]["value"] == made.ids


def test_an_empty_page_that_has_a_cursor_is_not_the_end(langfuse, traces):
    langfuse.add_trace("t1")
    langfuse.add_trace("t2", 10)
    langfuse.score("t2", "good", True)
    whole = traces()
    langfuse.page_size, langfuse.empty_pages = 1, True
    assert traces().records == whole.records
    assert whole.ids == ["t1", "t2"]


def test_a_row_sent_twice_counts_once_and_its_newer_copy_wins(langfuse, traces):
    langfuse.add_trace("t1", output="New", updatedAt=at(99))
    langfuse.add_trace("t1", output="Old")
    fields = traces().only["fields"]
    assert (fields["output"], fields["input_tokens"], len(fields["tool_calls"])) == ("New", 100, 1)


def test_traces_with_no_root_or_several_are_read(langfuse, traces):
    langfuse.observe("none", "a", 0, parent="lost", input="Only child", output="Fine")
    langfuse.observe("two", "a", 5, parent="remote", isRootObservation=True, input="First", output="Draft")
    langfuse.observe("two", "b", 7, input="Second", output="Final")
    assert [(each["body"], each["fields"]["output"]) for each in traces().records] == [
        ("Only child", "Fine"),
        ("First", "Final"),
    ]


def test_pages_shrink_until_the_response_fits_and_nothing_is_cut(langfuse, traces):
    langfuse.max_bytes = 2_500_000
    for number in range(3):
        langfuse.add_trace(f"t{number}", number * 10, input="x" * 2_000_000)
    assert [len(record["body"]) for record in traces().records] == [2_000_000] * 3


def test_a_row_too_large_for_any_page_is_refused(langfuse, refusal):
    langfuse.max_bytes = 5000
    langfuse.add_trace("t1", input="x" * 5000)
    assert "Response too large" in refusal(*LANGFUSE, *langfuse.query())


@pytest.mark.parametrize("route", ["v2", "old"])
def test_rate_limits_outages_and_dropped_connections_are_waited_out(langfuse, traces, waits, route):
    langfuse.add_trace("t1")
    clean = traces(route)
    langfuse.faults += [Reply({}, 429, {"Retry-After": "42"}), None, Reply({}, 503), Reply(sent=0), Reply({}, sent=0.5)]
    assert traces(route).records == clean.records
    assert waits == [42, 0.5, 1, 2]


@pytest.mark.parametrize("status", [401, 410, 500])
def test_only_a_404_leads_to_the_old_api(langfuse, refusal, status):
    langfuse.faults += [Reply({"message": "No"}, status)] * 20
    assert str(status) in refusal(*LANGFUSE, *langfuse.query())
    assert langfuse.asked("v2/observations") == langfuse.requests


def test_without_until_the_traces_still_arriving_are_left_for_the_next_capture(langfuse, traces):
    langfuse.add_trace("settled")
    langfuse.add_trace("fresh", (datetime.now(UTC) - START).total_seconds() - 60)
    made = traces()
    assert made.ids == ["settled"]
    assert "last 10 minutes" in made.err
    assert traces(until="9999-12-31").ids == ["settled", "fresh"]


def test_keys_come_from_the_environment_and_reach_no_message_file_or_other_origin(
    langfuse, traces, refusal, project, monkeypatch
):
    with LoopbackService() as other:
        langfuse.faults += [Reply({"message": f"{SECRET_KEY} {BASIC}"}, 401), Reply({}, 307, {"Location": other.url})]
        other.faults.append(Reply({"message": "Who are you?"}, 401))
        seen = refusal(*LANGFUSE, *langfuse.query()) + refusal(*LANGFUSE, *langfuse.query())
    assert "LANGFUSE_SECRET_KEY" in seen
    assert "keys are not passed on" in seen
    langfuse.add_trace("t1")
    seen += traces().err + str(other.requests) + "".join(each.read_text() for each in project.data.rglob("*.json*"))
    assert not any(secret in seen for secret in (SECRET_KEY, PUBLIC_KEY, BASIC))
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    assert "not in the environment" in refusal(*LANGFUSE, *langfuse.query())


@pytest.mark.parametrize("name", ["LANGFUSE_BASE_URL", "LANGFUSE_HOST"])
def test_the_address_may_come_from_the_environment(langfuse, capture, monkeypatch, name):
    monkeypatch.setenv("LANGFUSE_HOST", f"{langfuse.url}/superseded")
    monkeypatch.setenv(name, f"{langfuse.url}/")
    langfuse.add_trace("t1")
    assert capture(*LANGFUSE).ids == ["t1"]


def test_an_exports_manifests_say_which_files_are_finished(langfuse, capture, refusal, tmp_path):
    langfuse.add_trace("t1")
    folder = blob_export(tmp_path / "export", langfuse, "jsonl")
    (folder / "p1/observations_v2/3.jsonl").write_text('{"id": "half of a ro')
    made = capture(*LANGFUSE, "--query", "path=export")
    assert made.ids == ["t1"]
    assert "3.jsonl" in made.err
    (folder / "p1/observations_v2/2.jsonl").unlink()
    assert "2.jsonl" in refusal(*LANGFUSE, "--query", "path=export")


def test_an_old_export_joins_its_traces_observations_and_scores(langfuse, capture, tmp_path):
    langfuse.add_trace("t1", input="The root's input")
    langfuse.score("t1", "good", False)
    trace = {
        "id": "t1",
        "timestamp": at(0),
        "name": "old",
        "input": "The trace's input",
        "output": "{}",
        "sessionId": "s",
    }
    write_table(tmp_path / "export/traces/1.csv", [exported(trace)])
    write_table(tmp_path / "export/observations/1.csv", list(map(exported, langfuse.observations)))
    write_table(tmp_path / "export/scores/1.csv", list(map(exported, langfuse.old_scores())))
    record = capture(*LANGFUSE, "--query", "path=export", "name=old").only
    assert (record["body"], record["fields"]["cost"], record["outcome"]["good"]) == ("The trace's input", 0.002, False)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"start_time": "soon"}, "line 2: 'soon' is not a time"),
        ({"start_time": None}, "line 2: it has no start_time"),
        ({"trace_id": ""}, "line 2: it has no trace_id"),
        ({"total_cost": "a lot"}, "line 2: total_cost cannot be read"),
    ],
)
def test_a_bad_row_of_an_export_is_refused_with_its_line(refusal, project, change, said):
    row = {"id": "a", "trace_id": "t", "start_time": "2026-03-01 00:00:00"}
    write_jsonl("rows.jsonl", [row, row | change])
    assert said in refusal(*LANGFUSE, "--query", "path=rows.jsonl")


def test_a_table_that_is_not_langfuses_is_refused_with_its_columns(refusal, project):
    write_jsonl("rows.jsonl", [{"question": "Hi?", "answer": "Hello."}])
    assert "question, answer" in refusal(*LANGFUSE, "--query", "path=rows.jsonl")


@pytest.mark.parametrize("old", [False, True])
def test_it_passes_importer_check(langfuse, evh, old):
    langfuse.old = old
    for number in range(6):
        langfuse.add_trace(f"t{number}", number)
    assert evh("importer-check", "langfuse", *langfuse.query(), "--json").json["passed"]


def test_the_public_traces_give_their_figures_as_a_file_and_from_an_old_server(
    public_data, capture, traces, langfuse, evh
):
    path = public_data / "langfuse/langfuse-traces.jsonl"
    made = capture(*LANGFUSE, "--query", f"path={path}")
    actions = Counter(record["fields"]["output"]["action"] for record in made.records)
    assert actions == {"refund": 6, "escalate": 3, "replacement": 1}
    assert round(sum(record["fields"]["cost"] for record in made.records), 6) == 0.013687
    assert not any("customer_reply" in json.dumps(record["body"]) for record in made.records)
    assert evh("importer-check", "langfuse", "--query", f"path={path}", "--json").json["passed"]
    replies = [json.loads(line) for line in path.open()]
    langfuse.old_traces = lambda: sorted(replies, key=lambda trace: trace["timestamp"])
    langfuse.observations = [row for trace in replies for row in trace["observations"]]
    assert traces("old", until="2027-01-01").records == made.records


@pytest.mark.parametrize("route", ["v2", "old"])
def test_an_agent_that_logs_its_history_as_input_does_not_leak_its_answer(public_data, traces, langfuse, route):
    replies = map(json.loads, (public_data / "langfuse/langfuse-traces.jsonl").open())
    langfuse.observations = [row | {"projectId": "p1"} for trace in replies for row in trace["observations"]]
    records = traces(route, until="2027-01-01").records
    assert [[turn["role"] for turn in record["body"]] for record in records] == [["system", "user"]] * 10
    assert (records[0]["fields"]["output"]["action"], records[0]["fields"]["input_tokens"]) == ("refund", 4359)
