"""The steps that a dataset's owner takes, on synthetic records."""

import csv
from pathlib import Path

from evh.datasets import Dataset
from evh.labels import find_labels

from support.commands import snapshot, write_jsonl


def record(id, body=None, *, at=None, outcome=None, **fields):
    return {"id": id, "body": body or f"report {id}", "fields": fields, "created_at": at, "outcome": outcome or {}}


class Owner:
    def __init__(self, evh, project):
        self.evh, self.project = evh, project

    def capture(self, name, records):
        self.evh("capture", "--query", f"path={write_jsonl(f'{name}.jsonl', records)}", "--capture", name)

    def dataset(self, name, records, *words):
        """A capture and a dataset, both of this name. A text stands for a record with that id."""
        self.capture(name, [record(each) if isinstance(each, str) else each for each in records])
        return self.evh("dataset-from-capture", name, "--dataset-id", name, *words, "--json").json

    def rules(self, dataset, rules, *words, name="rules", code=0):
        Path("rules.yaml").write_text(rules)
        flags = ("--dataset-id", dataset, "--map", "rules.yaml", "--set", name)
        return self.evh("label-from-capture", *flags, *words, "--json", code=code)

    def label(self, dataset, path="outcome.truth", name="truth"):
        self.rules(dataset, f"- label_from: {path}", name=name)

    def arms(self, dataset, *fields, words=()):
        for field in fields:
            self.evh("arm-from-capture", "--dataset-id", dataset, "--as", field, "--field", field, *words)

    def python_arm(self, name, source, config=""):
        Path(f"{name}.py").write_text(source)
        Path(f"{name}.yaml").write_text(f"provider: python\nadapter: {name}.py\n{config}")
        return f"{name}.yaml"

    def load(self, dataset):
        return self.project.load(Dataset, dataset)

    def items(self, dataset):
        return {item.id: item for item in self.load(dataset)}

    def ids(self, dataset):
        return self.load(dataset).keys.ids

    def labels(self, dataset, name):
        """What a set accepts, for each item that it labels."""
        found = self.load(dataset)
        column = find_labels(self.project, found, name).column
        return {id: accepts for id, accepts in zip(found.keys.ids, column, strict=True) if accepts}

    def sheet(self, dataset, *words):
        return self.evh("inspect", "--dataset-id", dataset, *words, "--json").json

    def rows(self, dataset, *words):
        return [row["id"] for row in self.sheet(dataset, "--limit", 1000, *words)["rows"]]

    def waiting(self, *words):
        groups = self.evh("picks", *words, "--json").json
        return {group["target"]: [f"{each['dataset']}:{each['id']}" for each in group["picks"]] for group in groups}

    def refusal(self, *words):
        """The message, on one line, of a command that must be refused and change nothing."""
        before = snapshot(self.project.root)
        message = self.evh(*words, code=2).err
        assert snapshot(self.project.root) == before
        return " ".join(message.split())


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def fill_in(path, label):
    """Give each row of a label sheet the label that a function of the row says."""
    return write_csv(path, [row | {"label": label(row)} for row in read_csv(path)])
