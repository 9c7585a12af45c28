"""A small synthetic project for tests of runs, and judges to run in it."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from evh.datasets import find_dataset
from evh.labels import LabelSet
from evh.labels.sets import write_labels
from evh.project import Project
from evh.runs import Run, Scoring
from evh.runs.scorecard import update_scorecard
from evh.runs.stored_scores import StoredScores
from evh.scoring import Output

from support.commands import write_jsonl

PRICED = {"max_tokens": 100, "price": {"input": 0, "output": 100}}  # A call holds $0.01; two tokens cost $0.0002.


def tickets(evh, count=10, *words, **columns):
    """The dataset `tickets`, labelled bug and noise in turn, and the arm `production`, which always says bug."""
    rows = [
        {"id": f"t{n}", "text": f"ticket {n}", "truth": truth(n), "production": "bug"}
        | {name: value(n) for name, value in columns.items()}
        for n in range(count)
    ]
    write_jsonl("tickets.jsonl", rows)
    flags = ("--id", "id", "--input", "text", "--expected", "truth", "--output", "production")
    return evh("eval", "tickets.jsonl", *flags, *words, "--json").json


def tickets_to_judge(evh, count=10, *words, **columns):
    """The same with no scorer named, so that the first that a config names becomes the primary one."""
    sheet, project = tickets(evh, count, *words, **columns), Project.find()

    def without_match(scorecard):
        return replace(scorecard, named_scorers=[spec for spec in scorecard.named_scorers if spec.model])

    update_scorecard(project, find_dataset(project, sheet["dataset"]), without_match, "test")
    return sheet


def truth(number):
    return "noise" if number % 2 else "bug"


def number_in(text):
    return int(re.search(r"ticket (\d+)", text)[1])


def knows(seen):
    """A model that is always right."""
    return truth(number_in(seen.prompt))


def config(name, keys=None, adapter=None, **more):
    """Writes data/configs/NAME.yaml, and beside it the adapter whose source is given."""
    folder, keys = Path("data/configs"), {"provider": "python", **(keys or {}), **more}
    folder.mkdir(parents=True, exist_ok=True)
    if adapter is not None:
        (folder / f"{name}_adapter.py").write_text(adapter)
        keys["adapter"] = f"{name}_adapter.py"
    (folder / f"{name}.yaml").write_text(json.dumps(keys))


def answering(expression):
    """An adapter that answers with an expression of `n`, the ticket's number."""
    return f"def call(item, params):\n    n = int(item.id[1:])\n    return {expression}\n"


def judge(server, settings=None, **options):
    return {"name": "fair", "model": server.config(**(settings or {})), "rubric": "Is it helpful?", **options}


def pieces(seen):
    """The fenced texts in a request to a judge, by name."""
    return {
        name: text for name, _, text in re.findall(r"<<<([^\n]+) (\w{16})>>>\n(.*?)\n<<<END \2>>>", seen.prompt, re.S)
    }


def verdict(seen, choice):
    """A reply in the form that the request asks for."""
    marker = seen.body["messages"][0]["content"].rpartition("\n")[2].partition(":")[0]
    return f"Because.\n{marker}: {choice}"


def likes_good(seen):
    return verdict(seen, "pass" if "good" in pieces(seen)["ANSWER"] else "fail")


def prefers_good(seen):
    a, b = ("good" in pieces(seen)[f"ANSWER {side}"] for side in "AB")
    return verdict(seen, "tie" if a == b else "A" if a else "B")


def outputs(result):
    return list(Project.find().load(Run, result["run"]).lines("outputs", Output))


def scores(result, name=None):
    scoring = Project.find().load(Scoring, result["scoring"]["name"])
    return list(StoredScores(scoring, name or scoring.scorers[0].name))


def footers(evh, *words):
    return {run["name"]: run for run in evh("inspect", *words, "--json").json["runs"]}


def label(name, labels, *, run=None, source="person", random_sample=False, dataset="tickets", judge=None):
    """A set of {ticket's number: label}: verdicts on `run`, or accepted answers."""
    project = Project.find()
    items = find_dataset(project, dataset)
    made = LabelSet(name=f"{dataset}/{name}", dataset=items.link(), source=source, random_sample=random_sample)
    made.judge = judge
    made.made_from = {"run": project.load(Run, run).link()} if run else {}
    if run and {each.lower() for each in labels.values()} <= {"pass", "fail"}:
        made.verdicts_on = run
    write_labels(project, made, items, [[labels[n]] if n in labels else None for n in range(items.items)])


def start(*words):
    line = [sys.executable, "-m", "evh", *map(str, words)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def squeezed(text):
    return " ".join(text.split())
