"""What a release stored must open, whole, in every later one. The fixtures are synthetic, and never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True, params=["format-1", "format-2"])
def stored(project, monkeypatch, request):
    shutil.copytree(FIXTURES / request.param, project.root, dirs_exist_ok=True)
    Path("journal.sqlite").rename("journal.db")
    monkeypatch.setenv("EVH_SECRET", "the secret of this fixture, which guards nothing")


def test_the_project_validates_with_all_that_it_held(evh):
    assert evh("validate", "--json").json["checked"] == json.loads(Path("expected.json").read_text())["checked"]


def test_its_sheet_has_the_same_means_and_rows(evh):
    expected = json.loads(Path("expected.json").read_text())
    sheet = evh("inspect", "--dataset-id", "october", "--json").json
    assert {run["name"]: run["mean"] for run in sheet["runs"]} == expected["means"]
    assert [[row["id"], row["body"], row["signals"]] for row in sheet["rows"]] == expected["rows"]


def test_its_listings_pages_and_promotion_open(evh):
    for listing in ("captures", "datasets", "labels", "runs", "picks"):
        assert evh(listing, "--json").json
    assert evh("deploy-sheet", "--capture", "october", "--json").json["passed"]
    evh("catalog", "--out", "site")


def test_its_journal_passes_its_chain_and_replays(evh):
    replays = evh("replay", "--all", "--json").json
    assert (replays["identical"], replays["different"]) == (8, 0)


def test_it_can_be_carried_on(evh):
    assert evh("capture", "--since-capture", "october", "--json").json["kept"] == 0
    assert evh("rescore", "candidate", "--dataset-id", "october", "--scorer", "match", "--json").json["scored"]
    evh("validate")
