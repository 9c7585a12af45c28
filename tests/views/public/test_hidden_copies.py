"""Hidden text that turns up in another form, or by another way, is hidden there too."""

import contextlib
import io
import json

import pytest

from evh.agent import Agent, Gateway, tool
from evh.cli import main
from evh.testing import ScriptedModel, call, say
from evh.views import Selection, Subject
from evh.views.public import open_catalog

from support.commands import snapshot, write_jsonl
from support.hidden_project import OPEN, SECRET, record
from support.model_servers import ModelServer
from support.pages import Visitor, agent_run, capture, label, run, with_mcp
from support.runs import PRICED, judge, verdict

NUMBER = 987650


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "project").mkdir()
    return root


def published(root):
    """All that the pages link to, the catalog, the export, and what MCP lists."""
    texts = [reply.text for reply in Visitor(root).crawl(40).values()]
    for command in ("catalog", "export"):
        run(root, command, "--out", out := root.with_name(command))
        texts += [data.decode() for data in snapshot(out).values() if data]

    async def ask(client):
        names = [each.name for each in (await client.list_tools()).tools if each.name.startswith("list_")]
        return [(await client.call_tool(name, {})).model_dump_json() for name in names]

    return "\n".join([*texts, *with_mcp(root, ask)])


def assert_hides(root, dataset, secret=SECRET, *, still=None):
    assert secret in published(root)
    run(root, "dataset-hide", dataset)
    text = published(root)
    at = text.find(secret)
    assert at < 0, text[max(at - 200, 0) :][:400]
    assert still is None or still in text


def dataset(root, name, records, *flags):
    capture(root, name, records)
    run(root, "dataset-from-capture", name, "--dataset-id", name, *flags)


def test_a_long_file_is_hidden_with_all_its_trials(root):
    rows = [
        {"id": n, "q": f"{SECRET} {n}", "model": arm, "try": t, "a": f"{SECRET}-{arm}", "e": f"{SECRET}-old"}
        for n in range(2)
        for arm in ("old", "new")
        for t in (1, 2)
    ]
    columns = ("--id", "id", "--input", "q", "--output", "a", "--expected", "e")
    run(root, "eval", write_jsonl(root / "long.jsonl", rows), *columns, "--arm-by", "model", "--repeat-by", "try")
    assert_hides(root, "long")


@pytest.mark.parametrize("column", ["q", "e"])
def test_a_number_that_repeats_the_body_or_the_label_is_hidden(root, column):
    rows = [{"id": n, "q": n, "e": n, "a": "no", "size": 424242 + n} | {column: NUMBER + n} for n in range(3)]
    columns = ("--id", "id", "--input", "q", "--output", "a", "--expected", "e", "--field", column, "size")
    run(root, "eval", write_jsonl(root / "sums.jsonl", rows), *columns)
    assert_hides(root, "sums", str(NUMBER), still="424242")


def test_an_id_is_withheld_when_the_body_is_the_same_number(root):
    dataset(root, "sums", [{"id": str(NUMBER), "body": NUMBER}])
    assert_hides(root, "sums", str(NUMBER))


def test_a_number_that_an_adapter_reads_as_the_answer_is_hidden(root):
    dataset(root, "sums", [record(OPEN, n, fields={"total": NUMBER + n}) for n in range(3)])
    (configs := root / "data" / "configs").mkdir(exist_ok=True)
    (configs / "adapter.py").write_text("def recorded_output(record):\n    return {'sum': record.fields['total']}\n")
    (configs / "old.yaml").write_text("{provider: recorded, capture: sums, adapter: adapter.py}")
    run(root, "run", "--config", "old", "--dataset-id", "sums")
    assert_hides(root, "sums", str(NUMBER))


@tool(capability="bank:write", effect="write")
def refund(account: int, born: str) -> int:
    """Pay money back."""
    return account + 1


def test_an_agents_arguments_results_and_answers_are_hidden_when_they_are_numbers_or_dates(root):
    (root / "evh.toml").write_text('store = "journal.db"\n')
    model = ScriptedModel([call("refund", account=NUMBER, born=f"1970-01-01T00:00:00.{NUMBER}Z"), say(str(NUMBER + 2))])
    policy = "permit(principal, action, resource);"
    agent = Agent("teller", model=model, tools=[refund], policy=policy, store=root / "journal.db")
    with agent.store:
        agent.run_sync("Refund me.", tenant="acme")
    run(root, "capture", "--importer", "journal", "--capture", "runs")
    run(root, "dataset-from-capture", "runs", "--dataset-id", "runs")
    assert_hides(root, "runs", str(NUMBER)[:-1])
    assert "steps" in open_catalog(root).dataset("runs")["fields"]


def test_a_run_whose_trace_is_hidden_is_hidden_in_a_dataset_too(root):
    dataset(root, "private", [secret := record(SECRET, 0)])
    agent_run(root, f"Triage this: {secret['body']}", say("Done."), conversation="chat")
    agent_run(root, "And then?", say("Done."), say(f"{SECRET}-recalled"), conversation="chat")
    agent_run(root, f"{OPEN}-goal", say("Done."))
    run(root, "capture", "--importer", "journal", "--capture", "runs")
    run(root, "dataset-from-capture", "runs", "--dataset-id", "runs")
    run(root, "arm-from-capture", "--dataset-id", "runs", "--as", "production", "--field", "output")
    assert_hides(root, "private", still=f"{OPEN}-goal")
    assert open_catalog(root).dataset("runs")["hidden_items"] == 2


@pytest.mark.parametrize("callers_store", ["journal.db", "another.db"])
def test_a_sub_agents_run_is_hidden_with_its_callers(root, callers_store):
    dataset(root, "private", [secret := record(SECRET, 0)])
    callers = [(callers_store, secret["body"], f"{SECRET}-reworded"), ("journal.db", "Other work.", f"{OPEN}-goal")]
    for store, goal, task in callers:
        gateway = Gateway("caller", tools=[], store=root / store)
        with gateway.store, gateway.open(goal, tenant="acme") as session:
            agent_run(root, task, say("Done."), parent=session)
    assert_hides(root, "private", still=f"{OPEN}-goal")


def test_a_trace_is_hidden_if_its_goal_is_a_short_turn_of_a_hidden_conversation(root):
    turns = [{"role": "user", "content": f"pin {SECRET}"}, {"role": "assistant", "content": f"{SECRET}-answer"}]
    run(root, "eval", write_jsonl(root / "chats.jsonl", [{"turns": turns}]), "--messages", "turns")
    agent_run(root, f"pin {SECRET}", say("Done."))
    agent_run(root, f"{OPEN}-goal", say("Done."))
    assert_hides(root, "chats", still=f"{OPEN}-goal")


@pytest.mark.parametrize(
    "quoted",
    [json.dumps, lambda body: json.dumps(body, ensure_ascii=False), repr, lambda body: " ".join(body.split())],
    ids=["json", "unicode json", "repr", "one line"],
)
def test_a_trace_is_hidden_however_its_quote_is_escaped(root, quoted):
    body = f'Dear café,\n  my "{SECRET}" has not arrived.'
    dataset(root, "private", [record(SECRET, 0, body=body)])
    agent_run(root, f"Triage this: {quoted(body)}", say("Done."))
    assert_hides(root, "private")


@pytest.mark.parametrize("use", ["arm", "damaged arm", "labels"])
def test_records_that_gave_hidden_items_their_answers_or_labels_are_hidden(root, use):
    dataset(root, "private", [record(SECRET, 0)])
    capture(root, "answers", [record(SECRET, 0, body="An answer", source=None), record(OPEN, 0)])
    if use != "labels":
        flags = ("--capture", "answers", "--as", "old", "--field", "answer")
        run(root, "arm-from-capture", "--dataset-id", "private", *flags)
    else:
        label(root, "private", "answers", "outcomes")
    if use == "damaged arm":
        next(root.glob("data/runs/*/run.json")).write_text("{")
    assert_hides(root, "private", still="run.json" if use == "damaged arm" else f"{OPEN}-body")


@pytest.mark.parametrize("damaged", [False, True])
def test_outcomes_are_hidden_when_they_were_joined_through_an_open_dataset(root, damaged):
    dataset(root, "all", [record(OPEN, 0), record(SECRET, 1)])
    capture(root, "tickets", [record(SECRET, 1, id="t1", body=f"{SECRET}-ticket", source=None)])
    (rules := root / "joined.yaml").write_text("- label_from: outcome.verdict\n")
    flags = ("--capture", "all", "--outcomes", "tickets", "--join", "size=size", "--map", rules)
    run(root, "label-from-capture", "--dataset-id", "all", "--set", "joined", *flags)
    run(root, "dataset-split", "all", "--test", 0.5, "--by", "time")
    if damaged:
        (root / "data/labels/all/joined/labels.json").write_text("{")
    assert_hides(root, "all_test", still="joined/labels.json" if damaged else f"{OPEN}-body")


def test_an_item_is_hidden_as_it_was_in_an_earlier_version(root):
    for rows in ({1: f"{SECRET} with a tpyo", 2: f"{OPEN}-dropped"}, {1: f"{SECRET} with no typo"}):
        file = write_jsonl(root / "rows.jsonl", [{"id": n, "q": q, "a": q.upper()} for n, q in rows.items()])
        run(root, "eval", file, "--id", "id", "--input", "q", "--output", "a")
    assert_hides(root, "rows_v2", still=f"{OPEN}-dropped")


@pytest.mark.parametrize(("before", "after"), [("q", "q topic"), ("q topic", "q"), ("topic", "q")])
def test_a_row_is_hidden_in_an_earlier_version_that_took_other_columns(root, before, after):
    file = write_jsonl(root / "rows.jsonl", [{"q": f"{SECRET} {n}", "topic": f"t{n}", "a": SECRET} for n in range(2)])
    for columns in (before, after):
        run(root, "eval", file, "--input", *columns.split(), "--output", "a")
    assert_hides(root, "rows_v2")


def test_an_item_is_hidden_in_a_dataset_that_has_its_record_unscrubbed(root):
    dataset(root, "raw", [record(SECRET, 0), record(OPEN, 0)])
    dataset(root, "scrubbed", [record(SECRET, 0, body="[name] wrote in")])
    assert_hides(root, "scrubbed", still=f"{OPEN}-body")


def test_a_record_that_was_dropped_as_a_hidden_items_duplicate_is_hidden(root):
    twin = record(SECRET, 1, body=record(SECRET, 0)["body"].upper())
    dataset(root, "all", [record(OPEN, 0), record(SECRET, 3, body=record(SECRET, 0)["body"]), twin], "--dedup", "text")
    run(root, "dataset-split", "all", "--test", 0.5, "--by", "time")
    assert_hides(root, "all_test", still=f"{OPEN}-body")


def test_pairwise_judges_verdicts_notes_stopped_runs_and_deps_are_hidden(root):
    dataset(root, "private", [record(SECRET, n) for n in range(4)])
    run(root, "arm-from-capture", "--dataset-id", "private", "--as", "old", "--field", "answer")
    (configs := root / "data" / "configs").mkdir(exist_ok=True)
    (notes := root / f"{SECRET}-notes.txt").write_text(f"{SECRET}-read")
    (configs / "reader.py").write_text(f"def call(item, params):\n    return open({str(notes)!r}).read()\n")

    def reply(seen):
        return f"{SECRET}-judge\n{verdict(seen, 'pass')}" if len(seen.body["messages"]) > 1 else f"{SECRET}-said"

    with ModelServer(reply) as server:
        reader = {"provider": "python", "adapter": "reader.py", "deps": [str(notes)]}
        arms = {
            "judged": (reader | {"scorers": [judge(server)]}, (), 0),
            "paired": (reader | {"scorers": [judge(server, name="wins", against="old")]}, (), None),
            "stopped": (server.config(**PRICED) | {"prompt": "{{ input }}"}, ("--max-cost", 0.0102), 3),
        }
        for name, (config, flags, code) in arms.items():
            (configs / f"{name}.yaml").write_text(json.dumps(config))
            with contextlib.redirect_stdout(io.StringIO()):
                ended = main(["run", "--config", name, "--project", str(root), *map(str, flags)])
            assert code in (None, ended)
    (root / "people.csv").write_text(f"id,label,note\ns0,pass,{SECRET}-note\ns1,fail,{SECRET}-note\n")
    run(root, "label-import", root / "people.csv", "--set", "verdicts", "--by", "dana", "--run", "judged")
    assert [each["finished"] for each in run(root, "runs")] == [True, True, True, False]
    assert SECRET in next(root.glob("data/runs/judged-*/run.json")).read_text()
    assert_hides(root, "private", still="agrees with people on 50.0% of 2")


AGENT = """
from evh.agent import Agent
from evh.cli import main
from evh.testing import ScriptedModel, call, say
from support.model_servers import ModelServer
from support.pages import lookup

script = [call("lookup", service="{secret}"), say("Done.")]
agent = Agent("triager", model=ScriptedModel(script), tools=[lookup], policy={policy!r}, store=":memory:")
"""


def test_agent_arms_keep_their_calls_hidden_and_still_disagree_in_an_export(root):
    agent_run(root, "Look.", call("lookup", service=SECRET), say("Done."))
    run(root, "capture", "--importer", "journal", "--capture", "runs")
    run(root, "dataset-from-capture", "runs", "--dataset-id", "runs")
    (configs := root / "data" / "configs").mkdir(exist_ok=True)
    for effect in ("permit", "forbid"):
        policy = f"{effect}(principal, action, resource);"
        (root / f"{effect}.py").write_text(AGENT.format(secret=SECRET, policy=policy))
        (configs / f"{effect}.yaml").write_text(f"{{provider: agent, agent: '{effect}:agent'}}")
        run(root, "run", "--config", effect, "--dataset-id", "runs")
    assert_hides(root, "runs")
    for served in (root, root.with_name("export")):
        assert open_catalog(served).sheet(Subject(), Selection())["signals"]["disagree"] == 1


def test_the_keys_of_hidden_labels_are_not_shown_as_scorers_names(root):
    truth = {"zqpatient": "flu", "age": 5}
    rows = [{"q": f"Case {n}", "truth": truth, "a": truth | {"age": n}} for n in range(3)]
    columns = ("--input", "q", "--expected", "truth", "--output", "a")
    run(root, "eval", write_jsonl(root / "cases.jsonl", rows), *columns, "--scorer", "fields")
    assert_hides(root, "cases", "zqpatient", still="fields")
