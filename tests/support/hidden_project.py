"""A synthetic project with a marker in every kind of text that must stay hidden."""

import json

from evh.agent import Document
from evh.project.hashing import hash_value
from evh.testing import call, say

from support.commands import write_jsonl
from support.model_servers import ModelServer
from support.pages import agent_run, capture, label, run
from support.runs import judge, verdict

SECRET, OPEN = "zqsecret", "zqopen"
FIELDSET = "tier: [gold, basic]\noutcome.state: [closed, open]\n"
ADAPTER = """
import helper

def call(item, params):
    if item.id == "s3":
        raise ValueError(f"cannot read {item.body}")
    return helper.answer(item.body)

def score(output, label, item):
    return ord(output[-1]) % 2, f"{item.body} should be {label}"

def same(a, b):  # zqsecret-code
    return a[-1] == b[-1]
"""


def record(mark, number, **changes):
    return {
        "id": f"{mark[2]}{number}",
        "body": f"{mark}-body of the report numbered {number}",
        "fields": {
            "customer": f"{mark}-customer{number % 2}",
            "nested": {f"{mark}-key": f"{mark}-value"},
            "tier": ["gold", "basic"][number % 2],
            "size": number,
            "answer": f"{mark}-class{number % 3}",
            "other": f"{mark}-class{number % 2}",
        },
        "created_at": f"2026-03-{number + 1:02d}T00:00:00Z",
        "source": f"https://{mark}-link.example/{number}",
        "labels": [f"{mark}-tag"],
        "outcome": {"verdict": f"{mark}-class{number % 2}", "second": f"{mark}-class0", "state": "closed"},
    } | changes


def secret_hashes():
    return [hash_value(record(SECRET, number)["body"]) for number in range(8)]


def secret_project(root):
    """`private` is hidden last of all. `mixed` is open, and holds two of its items. `public` holds none."""
    (configs := root / "data" / "configs").mkdir(parents=True)
    (root / "fields.yaml").write_text(FIELDSET)
    secrets, opens = [record(SECRET, n) for n in range(8)], [record(OPEN, n) for n in range(8)]
    secrets[5]["id"], secrets[6]["id"] = hash_value(secrets[5]["body"])[:20], f"{SECRET}-id%20in%20words"
    secrets[7]["id"] = _traces(root, secrets, opens)
    for name, records in (("private", secrets), ("mixed", opens[:4] + secrets[4:6]), ("public", opens)):
        capture(root, name, records)
        fieldset = ("--fieldset", root / "fields.yaml")
        tags = ("--tag", f"about={SECRET if name == 'private' else OPEN}-dataset-tag")
        run(
            root,
            "dataset-from-capture",
            name,
            "--dataset-id",
            name,
            f"--where=customer!={SECRET}-where",
            *fieldset,
            *tags,
        )
        label(root, name, name, "outcomes")
        for arm in ("answer", "other"):
            run(root, "arm-from-capture", "--dataset-id", name, "--as", arm, "--field", arm, "--scorer", "match")
    label(root, "private", "private", "second", "outcome.second")
    capture(root, "edited", [secrets[0] | {"body": f"{SECRET}-edited"}, opens[0]])
    (path := root / f"{SECRET}-path.jsonl").write_text(json.dumps(secrets[1]) + "\n")
    run(root, "capture", "--importer", "jsonl", "--capture", "again", "--query", f"path={path}")
    _arms(root, configs)
    _versions(root)
    run(root, "dataset-hide", "private")
    return root


def _traces(root, secrets, opens):
    made = [call("lookup", service=f"{SECRET}-argument"), call(f"{SECRET}-tool"), say(f"{SECRET}-answer")]
    agent_run(root, secrets[0]["body"], *made, conversation="chat", user=f"{SECRET}-user")
    agent_run(root, "And then?", *made, say(f"{SECRET}-recalled"), conversation="chat")
    agent_run(root, f"Triage this: {secrets[1]['body']}. Be brief.", *made)
    agent_run(root, "Read it.", say("Done."), documents=[Document(secrets[2]["body"])])
    opens[0]["id"] = agent_run(root, opens[0]["body"], call("lookup", service=f"{OPEN}-argument"), say("Done."))
    return agent_run(root, f"{SECRET}-goal", *made)


def _model(seen):
    is_judging = len(seen.body["messages"]) > 1
    return f"{SECRET}-judge\n{verdict(seen, 'pass')}" if is_judging else f"{SECRET}-person"


def _arms(root, configs):
    (configs / "adapter.py").write_text(ADAPTER)
    (configs / "helper.py").write_text("def answer(body):\n    return f'I read {body}'\n")
    costs = {f"{SECRET}-class{n}": {f"{SECRET}-class{m}": abs(n - m) * 2 for m in range(3)} for n in range(3)}
    with ModelServer(_model) as server:
        arms = {
            "coded": {"provider": "python", "adapter": "adapter.py", "params": {"hint": f"{SECRET}-param"}},
            "judged": server.config()
            | {
                "prompt": f"{SECRET}-prompt {{{{ input }}}}",
                "scorers": [judge(server, rubric=f"{SECRET}-rubric", reference=True)],
            },
            "costed": {"provider": "recorded", "capture": "private", "field": "answer"}
            | {"scorers": [{"costs": costs, "extract": f"({SECRET}-class.)"}, {"name": "output", "type": "f1"}]},
        }
        for name, config in arms.items():
            (configs / f"{name}.yaml").write_text(json.dumps(config))
            run(root, "run", "--config", name, "--dataset-id", "private", "--labels", "outcomes", code=None)
    run(root, "run", "--config", "coded", "--dataset-id", "mixed", "--labels", "outcomes", "--repeat", 2)
    (root / "people.csv").write_text(f"id,label\ns0,{SECRET}-person\ns1,{SECRET}-person\n")
    run(
        root,
        "label-import",
        root / "people.csv",
        "--dataset-id",
        "private",
        "--set",
        "people",
        "--by",
        "dana",
        "--judge",
        "fair",
    )
    run(root, "run-promote", "--run", "costed", "--reason", f"{SECRET}-promotion")
    run(root, "reference-promote", "--dataset-id", "private", "--labels", "outcomes", "--reason", f"{SECRET}-reason")


def _versions(root):
    pick = ("pick", "--dataset-id", "private", "--note", f"{SECRET}-note", "--tag", f"{SECRET}-k={SECRET}-v", "--item")
    run(root, *pick, "s1", "--for", "public")
    run(root, "dataset-extend", "public", "--dataset-id", "public_v2", "--picks")
    run(root, *pick, "s2", secret_hashes()[5][:20], "--for", "public")
    run(root, "pick", "--dataset-id", "public", "--item", "o1", "--note", f"{OPEN}-note")
    run(root, "dataset-split", "private", "--test", 0.5, "--by", "time")
    capture(root, "later", [record(SECRET, 20), record(SECRET, 21)])
    run(root, "dataset-from-capture", "later", "--dataset-id", "private_v2", "--from", "private")
    # A set of the hidden version labels items that are open elsewhere.
    sheet = root / "review.csv"
    sheet.write_text(f"id,label\no2,{SECRET}-review\n")
    run(root, "label-import", sheet, "--dataset-id", "public_v2", "--set", "review", "--by", "dana")
    # With no id of their own, these get ids made from their bodies.
    rows = write_jsonl(root / "short.jsonl", [{"q": f"{SECRET}-{n}", "a": 987650 + n, "e": 987651} for n in range(3)])
    run(root, "eval", rows, "--input", "q", "--output", "a", "--expected", "e", "--field", "a")
    run(root, "dataset-hide", "short")
