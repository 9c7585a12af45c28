"""In random synthetic projects, no byte of any exit holds hidden text, and all other text stays visible.

Every text has a marker of its own. Set EVH_SWEEP=10 for ten times as many projects.
"""

import json
import os
import random
import re
from dataclasses import dataclass, field

import pytest

from evh.datasets import Dataset
from evh.project import Project
from evh.testing import say
from evh.views import Selection, Subject
from evh.views.public import open_catalog

from support.commands import snapshot
from support.pages import Visitor, agent_run, capture, label, run, with_mcp

MARKER = re.compile(r"zq\d+[a-z]", re.IGNORECASE)
ECHO = "import json\n\ndef call(item, params):\n    return json.dumps({'read': item.body})\n"
WHOLE_COPIES = [lambda text: f"{text} ", str.upper, lambda text: json.dumps({"text": text}), lambda text: [{"k": text}]]
QUOTES = [
    lambda text: f"She wrote: {text}. Help!",
    lambda text: text.replace(" ", "\n  "),
    lambda text: {f"{text}?": 1},
]


@dataclass(eq=False)
class Row:
    """A record, with the markers of all that comes from it."""

    record: dict
    capture: str
    markers: set[str]  # those that its record holds
    later: set[str] = field(default_factory=set)  # those of its picks and traces
    quotable: list[str] = field(default_factory=list)
    quotes: "Row | None" = None


class RandomProject:
    """Runs commands, and keeps its own account of what the two rules hide."""

    def __init__(self, root, seed):
        self.root, self.rng, self.count = root, random.Random(seed), 0
        self.rows, self.sources, self.family, self.named, self.scrubbed = [], {}, {}, set(), set()
        self.scrubbed_captures = set()
        (configs := root / "data" / "configs").mkdir(parents=True)
        (configs / "echo.py").write_text(ECHO)
        (configs / "echo.yaml").write_text("{provider: python, adapter: echo.py}")
        self.new_dataset()
        self.new_dataset()
        steps = [self.new_dataset, self.new_version, self.split, self.pick, self.echo, self.trace, self.scrub]
        steps = [*self.rng.choices(steps, k=7), self.new_dataset, self.hide, self.hide, self.unhide]
        for step in self.rng.sample(steps, len(steps)):
            step()
        if not self.named:
            self.hide()
        self.answer_from_another_capture(min(self.named))
        self.copy_hidden_bodies()

    def number(self):
        self.count += 1
        return self.count

    def new_row(self, item_id, name):
        n = self.number()
        line, answer = f"zq{n}b wrote in about the café's bill", f"The answer zq{n}o is long enough to quote"
        turns = [{"role": "user", "content": line}, {"role": "assistant", "content": "Go on."}]
        bodies = [line, f"Hi,\n{line}\nBye", {"q": line}, turns]
        long_body = (self.rng.choice(bodies), [line])
        body, quoted = [(f"zq{n}b", [f"zq{n}b"]), long_body, ({"q": f"zq{n}b"}, []), long_body][n % 4]
        fields, outcome = {"answer": answer, "customer": f"zq{n}f"}, {"verdict": f"zq{n}l"}
        record = {"id": item_id, "body": body, "fields": fields, "outcome": outcome, "created_at": "2026-10-01"}
        row = Row(record, name, {f"zq{n}{kind}" for kind in "bofl"}, quotable=[*quoted, answer])
        if self.rows and self.rng.random() < 0.5:
            row.quotes = self.rng.choice([each for each in self.rows if each.quotable])
            text = self.rng.choice(row.quotes.quotable)
            copy = self.rng.choice(WHOLE_COPIES + QUOTES if len(text) >= 24 else WHOLE_COPIES)(text)
            place, key, kind = self.rng.choice(
                [(fields, "answer", "o"), (outcome, "verdict", "l"), (record, "body", "b")]
            )
            place[key] = [copy, n] if key == "body" else copy
            row.markers.remove(f"zq{n}{kind}")
            row.quotable = [each for each in row.quotable if f"zq{n}{kind}" not in each]
        return row

    def new_dataset(self, parent=None, *flags):
        name = f"d{self.number()}"
        rows = [self.new_row(str(item_id), name) for item_id in self.rng.sample(range(6), 3)]
        capture(self.root, name, [row.record for row in rows])
        self.rows += rows
        if self.rng.random() < 0.1:
            flags = (*flags, "--hide-text")
            self.named.add(name)
        run(self.root, "dataset-from-capture", name, "--dataset-id", name, *flags)
        self.made(name, parent)
        label(self.root, name, name, "outcomes")
        flags = ("--capture", name, "--as", "old", "--field", "answer")
        run(self.root, "arm-from-capture", "--dataset-id", name, *flags, code=None)

    def made(self, name, parent, *givers):
        self.sources[name], self.family[name] = {parent, *givers} - {None}, self.family.get(parent, name)

    def any_dataset(self):
        return self.rng.choice(list(self.sources))

    def items(self, dataset):
        """Each item's id, with the row that it is."""
        items = Project(self.root).load(Dataset, dataset)
        return [(item.id, next(row for row in self.rows if row.record["body"] == item.body)) for item in items]

    def new_version(self):
        parent = self.any_dataset()
        self.new_dataset(parent, "--from", parent, *self.rng.choice([(), ("--add",)]))

    def split(self):
        parent = self.any_dataset()
        run(self.root, "dataset-split", parent, "--test", 0.4, code=None)
        for name in set(Project(self.root).names(Dataset)) - set(self.sources):
            self.made(name, parent)

    def pick(self):
        giver, parent, name = self.any_dataset(), self.any_dataset(), f"d{self.number()}"
        item_id, row = self.rng.choice(self.items(giver))
        row.later.add(note := f"zq{self.number()}n")
        run(self.root, "pick", "--dataset-id", giver, "--item", item_id, "--note", note, "--for", parent, code=None)
        run(self.root, "dataset-extend", parent, "--dataset-id", name, "--picks", code=None)
        if Project(self.root).has(Dataset, name):
            self.made(name, parent, *Project(self.root).load(Dataset, name).sources)

    def echo(self):
        run(self.root, "run", "--config", "echo", "--dataset-id", self.any_dataset())

    def trace(self):
        row = self.rng.choice(self.rows)
        row.later.add(answer := f"zq{self.number()}t")
        body = row.record["body"]
        agent_run(self.root, body if isinstance(body, str) else json.dumps(body), say(answer))

    def scrub(self):
        row = self.rng.choice(self.rows)
        is_copied = any(other.quotes is row for other in self.rows)
        marker = self.rng.choice(sorted(row.markers))
        if not (is_copied and marker.endswith("l")):
            run(self.root, "capture-scrub", row.capture, "--command", f"sed -i s/{marker}/gone/ {{records}}")
            self.scrubbed.add(marker)
            self.scrubbed_captures.add(row.capture)

    def answer_from_another_capture(self, dataset):
        """Only the run's link ties these records to their rows."""
        records = []
        for item_id, row in self.items(dataset):
            row.later.add(answer := f"zq{self.number()}a")
            records.append({"id": item_id, "body": "An answer", "fields": {"answer": answer}})
        capture(self.root, "answers", records)
        flags = ("--capture", "answers", "--as", "late", "--field", "answer")
        run(self.root, "arm-from-capture", "--dataset-id", dataset, *flags)

    def copy_hidden_bodies(self):
        """Nothing links these records to a hidden row, so only the net can withhold their fields."""
        hidden = self.hidden_rows()
        bodies = [row.record["body"] for row in self.rows if row in hidden]
        records = [{"id": f"c{n}", "body": "A copy", "fields": {"copy": body}} for n, body in enumerate(bodies)]
        capture(self.root, "copies", records)

    def hide(self):
        self.named.add(name := self.any_dataset())
        run(self.root, "dataset-hide", name)

    def unhide(self):
        if self.named:
            self.named.remove(name := self.rng.choice(sorted(self.named)))
            run(self.root, "dataset-unhide", name, "--reason", "Cleared")

    def hidden_datasets(self):
        hidden = set(self.named)
        for name, sources in self.sources.items():
            if sources & hidden:
                hidden.add(name)
        return hidden

    def hidden_rows(self):
        items = {name: self.items(name) for name in self.sources}
        own = set()
        for name in self.hidden_datasets():
            inherited = [row for source in self.sources[name] for _, row in items[source] if name not in self.named]
            own |= {(self.family[name], item_id) for item_id, row in items[name] if row not in inherited}
        return {row for name in items for item_id, row in items[name] if (self.family[name], item_id) in own}

    def hidden_flags(self):
        """For each dataset that is not hidden whole, whether each of its rows is, less those of scrubbed captures."""
        hidden = self.hidden_rows()
        for name in self.sources.keys() - self.hidden_datasets():
            rows = enumerate(row for _, row in self.items(name))
            yield name, {at: row in hidden for at, row in rows if row.capture not in self.scrubbed_captures}

    def expected(self):
        """The markers that no exit may hold, and those that each must."""
        hidden = self.hidden_rows()
        forbidden = self.scrubbed.union(*(row.markers | row.later for row in hidden))
        # A hidden or scrubbed copy of an open text makes that text hidden text too.
        copied = {row.quotes for row in self.rows if row in hidden or row.markers & self.scrubbed}
        required = set().union(*(row.markers for row in self.rows if row not in hidden | copied))
        return forbidden, required - self.scrubbed


def live_pages(root):
    visitor, catalog = Visitor(root), open_catalog(root)
    replies = [*visitor.crawl(25).values(), visitor.get("/traces", search="zq")]
    replies += [visitor.get("/capture", name=each["name"]) for each in catalog.listing("captures")]
    replies += [visitor.get("/trace", id=each["trace_id"]) for each in catalog.traces()["traces"]]
    for dataset in (each["name"] for each in catalog.listing("datasets")):
        replies.append(visitor.get("/sheet.csv", dataset=dataset))
        replies += [visitor.get("/sheet", dataset=dataset, by=by) for by in ("answer", "expected")]
        replies += [visitor.get("/sheet", dataset=dataset, **each) for each in ({"search": "zq"}, {"worse": 1})]
        replies += [visitor.get("/item", dataset=dataset, id=f"row/{n}", diff=1, sort="id") for n in (1, 2)]
    return "".join(reply.text for reply in replies)


def mcp_replies(root):
    catalog = open_catalog(root)
    asked = [("get_capture", {"name": each["name"]}) for each in catalog.listing("captures")]
    asked += [("get_trace", {"trace_id": each["trace_id"]}) for each in catalog.traces()["traces"]]
    for dataset in ({"dataset": each["name"]} for each in catalog.listing("datasets")):
        asked += [("get_sheet", dataset | {"by": "expected"}), ("get_sheet", dataset | {"search": "zq"})]
        asked += [("get_item", dataset | {"id": f"row/{n}"}) for n in (1, 2, 3)]

    async def ask(client):
        listings = [(each.name, {}) for each in (await client.list_tools()).tools if each.name.startswith("list_")]
        return [(await client.call_tool(*each)).model_dump_json() for each in (*listings, *asked)]

    return "".join(with_mcp(root, ask))


def found_by_search(root, markers):
    """Those that a search of any sheet, or of the traces, would confirm."""
    catalog, found = open_catalog(root), set()
    with catalog.reading():
        subjects = [Subject(dataset=each["name"]) for each in catalog.listing("datasets")]
        for marker in markers:
            rows = (catalog.sheet(subject, Selection(search=marker, limit=0))["matched"] for subject in subjects)
            if catalog.traces(search=marker)["total"] or any(rows):
                found.add(marker)
    return found


def written(root, command):
    run(root, command, "--out", out := root.with_name(command))
    return "".join(f"{path} {data.decode(errors='replace')}" for path, data in snapshot(out).items() if data)


@pytest.mark.parametrize("seed", range(round(3 * float(os.environ.get("EVH_SWEEP", 1)))))
def test_every_exit_holds_all_open_text_and_no_hidden_text(tmp_path, seed):
    root = tmp_path / "project"
    project = RandomProject(root, seed)
    forbidden, required = project.expected()
    assert forbidden
    for dataset, flags in project.hidden_flags():
        rows = open_catalog(root).sheet(Subject(dataset=dataset), Selection(limit=100))["rows"]
        assert {at: rows[at]["hidden"] for at in flags} == flags
    exits = {
        "pages": live_pages(root),
        "MCP": mcp_replies(root),
        "catalog": written(root, "catalog"),
        "export": written(root, "export"),
    }
    for name, text in exits.items():
        found = {marker.lower() for marker in MARKER.findall(text)}
        for marker in found & forbidden:
            at = text.lower().index(marker)
            pytest.fail(f"{marker} is in the {name}: {text[max(at - 300, 0) : at + 100]}")
        assert not required - found, f"left out of the {name}"
        assert "could not be read" not in text
    for served in (root, root.with_name("export")):
        assert not found_by_search(served, forbidden)
    assert found_by_search(root.with_name("export"), required) == found_by_search(root, required)
