"""Synthetic projects for the pages and MCP, and ways to read all that each door gives."""

import asyncio
import contextlib
import csv
import html
import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode

import httpx2

from evh.agent import Agent, tool
from evh.cli import main
from evh.testing import ScriptedModel, call, say

from support.commands import write_jsonl

ACTIONS = ["escalate", "file", "dismiss"]
SERVICES = ["checkout", "search", "billing", "login"]
ALERTS = {
    "escalate": [
        "Error rate on {s} is {n}% and rising since the last deploy",
        "{s} failed its health check in {n} zones",
    ],
    "file": ["Disk on a {s} worker is {n}% full, growing slowly", "The certificate for {s} expires in {n} days"],
    "dismiss": [
        "Latency on {s} spiked for {n} seconds and recovered",
        "A {s} canary restarted {n} minutes ago, as planned",
    ],
}
POLICY = """
permit(principal, action, resource);
@id("no-paging-for-search") forbid(principal, action == Action::"page", resource) when {context.args.team == "search"};
@id("billing") @ask permit(principal, action == Action::"page", resource) when {context.args.team == "billing"};
"""


@tool(capability="metrics:read", effect="read")
def lookup(service: str) -> str:
    """Read a service's recent figures."""
    return f"{service}: 4 of 5 replicas are healthy."


@tool(capability="pager:write", effect="write")
def page(team: str) -> str:
    """Page a team."""
    return "paged"


def run(root, *words, code=0):
    """Runs a command on a project, and gives its JSON."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        ended = main([*map(str, words), "--project", str(root), "--json"])
    assert code in (None, ended), err.getvalue()
    return json.loads(out.getvalue())


def capture(root, name, records, *query):
    path = write_jsonl(Path(root) / f"{name}.jsonl", records)
    run(
        root,
        "capture",
        "--importer",
        "jsonl",
        "--capture",
        name,
        *(f"--query={each}" for each in (f"path={path}", *query)),
    )


def label(root, dataset, source, name, path="outcome.verdict"):
    (rules := Path(root) / f"{name}.yaml").write_text(f"- label_from: {path}\n")
    run(root, "label-from-capture", "--dataset-id", dataset, "--capture", source, "--map", rules, "--set", name)


def agent_run(root, goal, *script, **options):
    (Path(root) / "evh.toml").write_text('store = "journal.db"\n')
    model = ScriptedModel(script, price_per_token="0.00001")
    agent = Agent("triager", model=model, tools=[lookup, page], policy=POLICY, store=Path(root) / "journal.db")
    with agent.store:
        return agent.run_sync(goal, tenant="acme", **options).trace_id


def alerts(month, count, seed):
    rng = random.Random(seed)
    for number in range(count):
        truth, service = rng.choice(ACTIONS), rng.choice(SERVICES + ["ledger"] * (month > 9))
        answers = {
            arm: truth if rng.random() < skill else rng.choice([each for each in ACTIONS if each != truth])
            for arm, skill in (("production", 0.72), ("new_prompt", 0.86), ("small_model", 0.6), ("reworded", 0.74))
        }
        yield {
            "id": f"alert-{month}{number:03d}",
            "body": rng.choice(ALERTS[truth]).format(s=service, n=rng.randint(2, 95)) + f" (host {seed}-{number})",
            "fields": {"service": service, "severity": rng.randint(1, 4), **answers},
            "created_at": f"2026-{month:02d}-{number % 28 + 1:02d}T08:{number % 60:02d}:00Z",
            "source": f"https://alerts.example/{month}/{number}",
            "outcome": {"verdict": truth, "review": truth if number % 9 else "file"},
        }


def triage_project(root):
    """Two months of alerts, four arms, two label sets, picks, a second version, and agent traces."""
    root.mkdir(exist_ok=True)
    october = list(alerts(10, 40, seed=2))
    for record, team in zip(october, ["checkout", "search", "billing"], strict=False):
        script = [call("lookup", service=team), call("page", team=team), say(f"I looked at {team}, and tried to page.")]
        record["id"] = agent_run(root, record["body"], *script)
    for name, dataset, records in (("september", "alerts", alerts(9, 240, seed=1)), ("october", "fresh", october)):
        capture(root, name, records)
        run(root, "dataset-from-capture", name, "--dataset-id", dataset)
        label(root, dataset, name, "outcomes")
        for arm in ("production", "new_prompt", "small_model", "reworded")[: 4 if dataset == "alerts" else 2]:
            run(root, "arm-from-capture", "--dataset-id", dataset, "--as", arm, "--field", arm)
    label(root, "fresh", "october", "review", "outcome.review")
    run(root, "reference-promote", "--dataset-id", "alerts", "--labels", "outcomes", "--reason", "Closed incidents")
    run(root, "run-promote", "--run", run(root, "runs")[1]["run"], "--reason", "Better on September")
    pick = ("pick", "--dataset-id", "fresh", "--by", "dana", "--item")
    run(root, *pick, "alert-10003", "alert-10004", "--for", "alerts")
    run(root, "dataset-extend", "alerts", "--dataset-id", "alerts_v2", "--picks")
    run(
        root,
        *pick,
        "alert-10005",
        "alert-10006",
        "--for",
        "alerts_v2",
        "--note",
        "A new service",
        "--tag",
        "kind=ledger",
    )
    run(root, *pick, "alert-10009")
    return root


@contextlib.contextmanager
def serving(root, *flags):
    """The real command, on a free port."""
    line = [sys.executable, "-m", "evh", "catalog-serve", "--port", "0", "--project", str(root), *flags]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


class Visitor:
    """Asks the application in this process."""

    def __init__(self, root):
        from evh.web.server import catalog_app

        self.app = catalog_app(project=root)

    def get(self, path, **query):
        async def ask():
            async with httpx2.AsyncClient(
                transport=httpx2.ASGITransport(self.app), base_url="http://localhost"
            ) as client:
                return await client.get(path + (f"?{urlencode(query, doseq=True)}" if query else ""))

        return asyncio.run(ask())

    def crawl(self, most=400):
        """The replies to links from the overview, nearest first."""
        replies, queue = {}, ["./"]
        for link in queue:
            if link not in replies and len(replies) < most:
                replies[link] = self.get("/" + link.removeprefix("./"))
                queue += links(replies[link].text)
        return replies


def links(text):
    found = re.findall(r'(?:href|src)="([^"#]+)[^"]*"', text)
    return [html.unescape(each) for each in found if "://" not in each[:8] and not each.startswith("data:")]


def row_ids(text):
    return [html.unescape(each) for each in re.findall(r'data-row="([^"]*)"', text)]


def read_csv(data):
    usual = csv.field_size_limit(sys.maxsize)
    try:
        return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    finally:
        csv.field_size_limit(usual)


def with_mcp(root, work, *, stdio=False):
    """Runs `work(client)` with the official client."""
    from mcp import Client, StdioServerParameters

    from evh.mcp.server import mcp_server

    async def connect():
        command = StdioServerParameters(command=sys.executable, args=["-m", "evh", "mcp", "--project", str(root)])
        async with Client(command if stdio else mcp_server(project=root)) as client:
            return await work(client)

    return asyncio.run(connect())
