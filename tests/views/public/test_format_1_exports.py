"""Exports that evh 0.1 wrote of the format 1 fixtures, each beside the means and rows that 0.1 showed of it."""

import json
import tarfile
from pathlib import Path

import pytest

from evh.views import Selection, Subject
from evh.views.public import open_catalog

from support.commands import snapshot

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1-exports"


def unpack(name, folder):
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", ["traces-and-same", "adapter-and-hiding"])
def test_it_shows_the_means_and_rows_that_it_showed_and_every_page_opens(evh, tmp_path, name):
    export = unpack(name, tmp_path / "export")
    before, catalog = snapshot(export), open_catalog(export)
    for dataset, expected in json.loads((FIXTURES / f"{name}.json").read_text()).items():
        sheet = catalog.sheet(Subject(dataset=dataset), Selection())
        assert {run["name"]: run["mean"] for run in sheet["runs"]} == expected["means"]
        assert [[row["id"], row["signals"]] for row in sheet["rows"]] == expected["rows"]
    evh("catalog", "--project", export, "--out", tmp_path / "site")
    assert snapshot(export) == before


def test_a_scorer_that_only_one_run_had_leaves_the_others_unscored(tmp_path):
    catalog = open_catalog(unpack("adapter-and-hiding", tmp_path / "export"))
    sheet = catalog.sheet(Subject(dataset=catalog.listing("datasets")[0]["name"]), Selection())
    means = {run["name"]: run["scores"]["adapter"]["mean"] for run in sheet["runs"]}
    assert means == {"a": None, "b": None, "c": None, "d": 0.375}
