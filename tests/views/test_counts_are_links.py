"""Every count on the sheet equals the number of rows that its selection matches."""

import json
import random
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from evh.views import Selection, open_sheet

from support.commands import write_jsonl
from support.owner import fill_in

ITEMS = 36
CLASSES = ("bug", "Noise", "a:b")
ARM = """
def call(item, params):
    said = params["answers"][int(item.body.split()[0][1:])]
    call.tries = getattr(call, "tries", 0) + 1
    answer = said[call.tries % len(said)]
    if answer == "raise":
        raise RuntimeError("down")
    return answer
"""
SCORERS = {"length": {"type": "adapter", "adapter": "length.py", "lower_is_better": True}}
VALUES = ("eu", "EU ", "us", "", None, 3, 3.0, True, [], ["eu", "us", "Eu"], {"k": 1}, "x!=y")
ANSWERS = (*CLASSES, *CLASSES, "other", "", "raise")
LABELS = (*CLASSES, *CLASSES, None, ["bug", "Noise"])
RUN_FLAGS = {
    ("repeats", 0): ["--repeat", 2],
    ("repeats", 1): ["--repeat", 3],
    ("partial", 1): ["--limit", 25],
    ("may stop early", 1): ["--until-decided", "--baseline", "arm0"],
}


def make_dataset(evh, rng, kind):
    """The name of a labelled dataset, unless its labels are still to be drawn."""
    records = [
        {
            "id": f"r/{n}",
            "body": f"q{n} " + "x" * rng.randrange(30),
            "fields": {"re:gion": rng.choice(VALUES), "size": rng.randrange(30) / 4, "tier": "ab"[n % 6 > 0]},
            "outcome": {"truth": rng.choice(LABELS) if n > 5 else "bug"},
        }
        for n in range(ITEMS)
    ]
    Path("rules.yaml").write_text("- label_from: outcome.truth")

    def dataset(name, some, *words):
        evh("capture", "--query", f"path={write_jsonl(f'{name}.jsonl', some)}", "--capture", name, *words)
        evh("dataset-from-capture", name, "--dataset-id", name)
        if kind != "drawn labels":
            evh("label-from-capture", "--dataset-id", name, "--map", "rules.yaml", "--set", "truth")

    if kind != "picked":
        dataset("d", records, *(["--stratify", "tier", "--per", 20] if kind == "weighted" else []))
        return "d"
    dataset("d", records[5:])
    dataset("later", records[:5])
    evh("pick", "--dataset-id", "later", "--item", *(each["id"] for each in records[:5]), "--for", "d")
    evh("dataset-extend", "d", "--dataset-id", "d2", "--picks")
    return "d2"


def make_sheet(evh, rng, kind):
    """The sheet of three arms that are often wrong, empty or down."""
    name = make_dataset(evh, rng, kind)
    Path("arm.py").write_text(ARM)
    Path("length.py").write_text("def score(output, label, item): return len(output) * 0.1")
    runs = []
    for number in range(3):
        answers = [rng.choices(ANSWERS, k=2) for _ in range(ITEMS)]
        config = {"provider": "python", "adapter": "arm.py", "params": {"answers": answers}}
        Path(f"arm{number}.yaml").write_text(json.dumps(config))
        flags = ["--dataset-id", name, "--concurrency", 1, *RUN_FLAGS.get((kind, number), [])]
        runs.append(evh("run", "--config", f"arm{number}.yaml", *flags, "--json", code=None).json["run"])
    if kind == "drawn labels":
        evh("label-sheet", "--runs", "arm0,arm1", "--budget", 20, "--out", "sheet.csv")
        evh("label-import", fill_in("sheet.csv", lambda row: rng.choice(CLASSES)), "--set", "drawn", "--by", "model")
    Path("scorecard.yaml").write_text(json.dumps({"scorers": {"match": {"type": "match"}, **SCORERS}}))
    evh("scorecard", "--dataset-id", name, "--file", "scorecard.yaml")
    return open_sheet(name, runs)


def counts_of_runs(sheet, runs, within):
    counted = replace(within, counted=True)
    for run in runs:
        for measure in sheet.measures:
            figures, own = run.scores[measure.name], replace(counted, arm=run.name, scorer=measure.name)
            yield figures.total, replace(own, outcome="all")
            yield figures.scored, replace(own, outcome="scored")
            yield figures.total - figures.scored, replace(own, outcome="unscored")
            assert figures.fault_rows.keys() == {*figures.unscored, *figures.bad_answers}
            for kind, rows in figures.fault_rows.items():
                yield rows, replace(own, outcome=kind)
            if figures.pairs:
                yield figures.better, replace(own, better=True)
                yield figures.worse, replace(own, worse=True)
        yield run.picked.total, replace(within, picked=True, arm=run.name, outcome="all")
        yield run.picked.scored, replace(within, picked=True, arm=run.name, outcome="scored")
        for truth, cells in run.classes.confusion.items() if run.classes else ():
            for answer in cells:
                yield run.confusion_rows[truth][answer], replace(counted, arm=run.name, truth=truth, answer=answer)


def counts(sheet, within):
    """Each count of a sheet, with the selection that a page links it to."""
    yield sheet.in_subset, within
    yield sheet.picked, replace(within, picked=True)
    for signal in sheet.signals.keys() - {"new"}:
        yield sheet.signals[signal], replace(within, signals=(signal,))
    yield from counts_of_runs(sheet, sheet.runs, within)
    for group in sheet.groups:
        in_group = replace(within, where=(*within.where, group.where))
        yield group.items, in_group
        yield from counts_of_runs(sheet, group.runs, in_group)
    for changed in sheet.slices.slices if sheet.slices else ():
        in_slice = replace(within, where=(*within.where, changed.where), counted=True)
        yield changed.items, in_slice
        own = replace(in_slice, arm=changed.arm, scorer=sheet.slices.scorer)
        yield changed.better, replace(own, better=True)
        yield changed.worse, replace(own, worse=True)


@pytest.mark.parametrize("kind", ["repeats", "partial", "picked", "weighted", "drawn labels", "may stop early"])
@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers())
def test_each_count_is_the_number_of_rows_that_its_selection_matches(evh, tmp_path_factory, kind, seed):
    with chdir(tmp_path_factory.mktemp("counts")):
        inspector = make_sheet(evh, random.Random(seed), kind)
        assert all(run.better or run.worse for run in inspector.sheet().runs[1:])
        looks = [("re:gion", (), None), ("expected", ("size:..6",), "length"), ("input_length", ("tier!=a",), None)]
        for by, where, scorer in looks:
            sheet = inspector.sheet(Selection(by=by, where=where, scorer=scorer, limit=0))
            for count, selection in counts(sheet, Selection(where=where)):
                assert len(inspector.matching(selection)) == count, selection
            for changed in sheet.slices.slices if sheet.slices else ():
                alone = inspector.sheet(Selection(where=(*where, changed.where), slices=False, limit=0))
                (figures,) = (run.scores[sheet.slices.scorer] for run in alone.runs if run.name == changed.arm)
                assert figures.difference == changed.difference
                assert figures.verdict == changed.verdict or not changed.marked
