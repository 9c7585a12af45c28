"""No part of a withheld text leaves as an answer, a class, a reason or a name, and none can be confirmed."""

import json
import shutil

import pytest

from evh.project import Refused
from evh.testing import say
from evh.views import Selection, Subject, open_sheet
from evh.views.public import WITHHELD, hidden_texts, open_catalog

from support.commands import snapshot, write_jsonl
from support.hidden_project import OPEN, SECRET
from support.pages import Visitor, agent_run, capture, run

LINE = f"{SECRET} says that the refund was denied"


@pytest.fixture
def root(project):
    return project.root


def evaluate(root, name, rows, *flags):
    run(root, "eval", write_jsonl(root / f"{name}.jsonl", rows), "--input", "q", "--output", "a", *flags, code=None)


def hide(root, *bodies):
    evaluate(root, "private", [{"q": body, "a": "x"} for body in bodies])
    run(root, "dataset-hide", "private")


def published(root):
    texts = [reply.text for reply in Visitor(root).crawl(20).values()]
    for command in ("catalog", "export"):
        run(root, command, "--out", out := root.with_name(command))
        texts += [data.decode() for data in snapshot(out).values() if data]
    return "".join(texts)


def both_catalogs(root):
    run(root, "export", "--out", out := root.with_name("export"))
    return [open_catalog(root), open_catalog(out)]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (f"**{LINE}**", ()),
        (f"Answer: {LINE}", ("--extract", "Answer: (.*)")),
        (f"Answer: {SECRET}", ("--extract", "Answer: (.*)")),
        (f"{'Well, ' * 8}{LINE}", ("--scorer", "number")),
    ],
    ids=["answer", "decision", "short decision", "reason"],
)
@pytest.mark.parametrize("column", ["a", "e"])
def test_what_a_scorer_read_from_a_withheld_output_or_label_goes_with_it(root, text, flags, column):
    hide(root, text)
    rows = [{"q": OPEN, "a": "Answer: 1", "e": "1"}, {"q": "Why?", "a": "Answer: 2", "e": "3"} | {column: text}]
    evaluate(root, "open", rows, "--expected", "e", *flags)
    found = published(root)
    assert (SECRET in found, OPEN in found) == (False, True)


def test_runs_still_agree_in_an_export_when_one_of_them_is_withheld(root):
    hide(root, f"Answer: {LINE}")
    rows = [{"q": "Why?", "a": f"Answer: {LINE}", "c": f"Reply: {LINE}"}]
    evaluate(root, "open", rows, "c", "--extract", ": (.*)")
    for catalog in both_catalogs(root):
        assert catalog.sheet(Subject(dataset="open"), Selection())["signals"]["disagree"] == 0


def test_a_withheld_output_keeps_its_place_in_the_confusion_table(root):
    hide(root, LINE)
    rows = [{"q": "q1", "a": f"{LINE}\nAnswer: no", "e": "yes"}, {"q": "q2", "a": "Answer: no", "e": "no"}]
    evaluate(root, "open", rows, "--expected", "e", "--extract", "Answer: (.*)")
    for catalog in both_catalogs(root):
        (figures,) = catalog.sheet(Subject(dataset="open"), Selection())["runs"]
        assert figures["classes"]["confusion"]["yes"]["no"] == 1


def test_classes_are_left_out_when_a_label_is_withheld(root):
    hide(root, "one", "two")
    rows = [{"q": f"q{n}", "a": "one", "e": label} for n, label in enumerate(["one", "two", "three"])]
    evaluate(root, "open", rows, "--expected", "e")
    assert open_sheet("open", project=root).sheet().runs[0].classes
    for catalog in both_catalogs(root):
        sheet = catalog.sheet(Subject(dataset="open"), Selection())
        assert (sheet["runs"][0]["classes"], sheet["runs"][0]["mean"]) == (None, pytest.approx(1 / 3))
        assert "some labels are hidden" in sheet["classes_left_out"]
        assert [row["labels"][0]["accepts"] for row in sheet["rows"]] == [[WITHHELD], [WITHHELD], ["three"]]


def test_a_field_or_a_scorer_is_not_named_after_a_hidden_text(root):
    hide(root, LINE)
    rows = [{"q": OPEN, "a": {LINE: 1, "k": 2}, "e": {LINE: 1, "k": 3}, LINE: "yes"}]
    evaluate(root, "open", rows, "--expected", "e", "--scorer", "fields", "--field", LINE)
    found = published(root)
    assert (SECRET in found, OPEN in found) == (False, True)


def test_a_hidden_image_is_withheld_in_another_providers_format(root):
    data = f"{SECRET}{'A' * 40}"
    hide(root, [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}])
    evaluate(root, "open", [{"q": [{"type": "image", "source": {"type": "base64", "data": data}}], "a": "x"}])
    assert SECRET not in published(root)


@pytest.mark.parametrize("dataset", ["private", "open"])
def test_clustering_confirms_no_guess_at_a_hidden_or_withheld_key(root, dataset):
    for name, flags in (("private", ["--hide-text"]), ("open", [])):
        fields = {"notes": {LINE: 1}, "user": {"id": 1}}
        capture(root, name, [{"id": "1", "body": LINE if flags else "Hello", "fields": fields}])
        run(root, "dataset-from-capture", name, "--dataset-id", name, *flags)
    for catalog in both_catalogs(root):
        replies = set()
        for guess in (f"notes.{LINE}", f"notes.{LINE[:-1]}x"):
            with pytest.raises(Refused) as refusal:
                catalog.sheet(Subject(dataset=dataset, cluster_by=guess), Selection())
            replies.add(str(refusal.value).replace(guess, ""))
        assert len(replies) == 1
        assert catalog.sheet(Subject(dataset="open", cluster_by="user.id"), Selection())["cluster_by"] == "user.id"


def scrubbed(root, *, before):
    """A dataset that was made before or after the scrub of its capture."""
    capture(root, "tickets", [{"id": "1", "body": f"Hi {SECRET}"}, {"id": "2", "body": OPEN}])
    steps = [
        ("dataset-from-capture", "tickets", "--dataset-id", "tickets"),
        ("capture-scrub", "tickets", "--command", f"sed -i s/{SECRET}/gone/ {{records}}"),
    ]
    for words in steps if before else reversed(steps):
        run(root, *words)


@pytest.mark.parametrize("before", [True, False])
def test_a_checkout_without_the_scrubbed_capture_shows_no_old_text(root, before):
    scrubbed(root, before=before)
    shutil.rmtree(root / "data/captures/tickets")
    found = published(root)
    assert (SECRET in found, OPEN in found) == (False, not before)
    assert ("without data/captures/tickets/capture.json" in found) == before
    assert SECRET not in json.dumps(list(map(str, snapshot(root / "data/scrubs").values())))


def test_a_checkout_without_the_scrubbed_capture_of_the_journal_shows_no_old_trace(root):
    agent_run(root, f"{SECRET}-goal", say("Done."))
    run(root, "capture", "--importer", "journal", "--capture", "runs")
    run(root, "capture-scrub", "runs", "--command", f"sed -i s/{SECRET}/gone/ {{records}}")
    shutil.rmtree(root / "data/captures/runs")
    assert SECRET not in published(root)


def test_a_trace_that_read_a_body_is_hidden_once_that_is_scrubbed(root):
    agent_run(root, f"Hi {SECRET}", say(f"Dear {SECRET}"))
    scrubbed(root, before=True)
    assert SECRET not in published(root)


def test_the_net_is_made_again_only_when_hidden_text_changes(root, monkeypatch):
    hide(root, "one")
    evaluate(root, "open", [{"q": LINE, "a": "x"}])
    catalog, made, make = open_catalog(root), [], hidden_texts.Net
    monkeypatch.setattr(hidden_texts, "Net", lambda *texts: made.append(1) or make(*texts))

    def body():
        return catalog.sheet(Subject(dataset="open"), Selection())["rows"][0]["body"]

    assert body() == LINE
    evaluate(root, "other", [{"q": "Hello", "a": "x"}])
    assert (body(), len(made)) == (LINE, 1)
    (configs := root / "data" / "configs").mkdir(exist_ok=True)
    (configs / "says.py").write_text(f"def call(item, params):\n    return {LINE!r}\n")
    (configs / "says.yaml").write_text("{provider: python, adapter: says.py}")
    run(root, "run", "--config", "says", "--dataset-id", "private")
    assert (body(), len(made)) == (WITHHELD, 2)
