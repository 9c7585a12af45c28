"""A dataset owner's month, from the command line."""

import os
from pathlib import Path

from support.github_server import GitHubServer

RULES = """\
- when: {outcome.close_comment: {matches: "(?i)fixed"}}
  label: [file, escalate]
- when: {outcome.state_reason: not_planned}
  label: dismiss
- when: {outcome.state: open}
  skip: no verdict yet
"""
TRIAGE = """\
def call(item, params):
    return "dismiss" if "pills" in item.body else "file"

def recorded_output(record):
    return "dismiss" if "bot:dismiss" in record.labels else "file"
"""


def test_a_month_from_closed_issues_to_promoted_references_and_the_next_capture(evh, owner, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_"))]:
        monkeypatch.delenv(name)
    Path("rules.yaml").write_text(RULES)
    candidate = owner.python_arm("candidate", TRIAGE)

    def freeze(capture, dataset):
        evh("dataset-from-capture", capture, "--dataset-id", dataset)
        return evh("label-from-capture", "--dataset-id", dataset, "--map", "rules.yaml", "--set", "closed", "--json")

    with GitHubServer() as github:

        def issue(month, title, author, bot):
            time = f"2026-{month:02}-{len(github.issues) + 1:02}T09:00:00Z"
            return github.add(title, created_at=time, author=author, labels=[f"bot:{bot}"])

        issue(3, "Checkout fails", "web", "file").close(comment="Fixed in 1.2")
        issue(3, "Buy pills", "web", "dismiss").close(reason="not_planned")
        evh("capture", "--importer", "github", *github.query(until="2026-04-01"), "--capture", "march")
        freeze("march", "v1")

        issue(4, "Search is slow", "web", "file").close(comment="fixed by an index")
        issue(4, "Login loops", "web", "dismiss").close(comment="Fixed")
        issue(4, "The app crashes", "mobile", "dismiss").close(comment="FIXED in 2.0")
        issue(4, "Cheap pills", "mobile", "file").close(reason="not_planned")
        issue(4, "Dark mode", "mobile", "file")
        evh("capture", "--since-capture", "march", "--capture", "april")
        counts = freeze("april", "april").json
        assert (counts["matched"], counts["skipped"], counts["unmatched"]) == (4, 1, 0)

        evh("arm-from-capture", "--dataset-id", "april", "--capture", "april", "--as", "bot", "--like", candidate)
        evh("run", "--config", candidate, "--dataset-id", "april")
        both = ("--sheet", "--runs", "bot,candidate")
        assert [run["mean"] for run in owner.sheet("april", *both)["runs"]] == [0.25, 1]
        assert owner.rows("april", *both, "--wrong-against", "closed") == ["4", "5", "6"]
        rows = owner.sheet("april", *both, "--wrong-against", "closed", "--new-vs", "v1")["rows"]
        wrong_and_new = [row["id"] for row in rows if "author" in row["new_fields"]]
        assert wrong_and_new == ["5", "6"]

        evh("pick", "--dataset-id", "april", "--item", *wrong_and_new, "--for", "v1", "--note", "from the app")
        assert "file | escalate (rule, april/closed)" in evh("picks").out
        evh("dataset-extend", "v1", "--dataset-id", "v2", "--picks")
        assert (owner.ids("v2"), owner.waiting()) == (["1", "2", "5", "6"], {})

        promote = ("reference-promote", "--dataset-id", "v2", "--reason", "Closed by the maintainers", "--labels")
        assert "DATASET/SET" in owner.refusal(*promote, "closed")
        assert evh(*promote, "v1/closed,april/closed", "--json").json["labelled"] == 4
        evh("run", "--config", candidate, "--dataset-id", "v2")
        (run,) = owner.sheet("v2")["runs"]
        assert (run["mean"], run["scored"], run["picked"]["right"]) == (1, 2, 2)

        issue(5, "Export hangs", "api", "file")
        assert evh("capture", "--since-capture", "april", "--json").json["kept"] == 1
    evh("validate")
