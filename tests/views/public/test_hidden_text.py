"""Hidden text leaves by none of the four doors. Routes and tools are found from the servers themselves."""

import itertools
import json
import re
import shutil

import msgspec
import pytest

from evh.datasets import Dataset
from evh.project import Project, Refused
from evh.views import Selection, Subject, open_sheet
from evh.views.public import open_catalog
from evh.views.public.allowlist import plain
from evh.views.sheet_data import SIGNALS, RunFigures
from evh.web.pages import PAGES

from support.commands import snapshot
from support.hidden_project import OPEN, SECRET, record, secret_hashes, secret_project
from support.pages import Visitor, capture, label, read_csv, row_ids, run, with_mcp

DATASETS = ["private", "mixed", "public", "public_v2", "private_test", "private_v2", "short"]
FIELDS = ["customer", "fields.customer", "nested", "tier", "size", "answer", "a", "id"]
COMPARED = [
    {},
    {"runs": ["coded", "answer"]},
    {"runs": ["costed", "other"], "labels": "second"},
    {"runs": ["judged", "answer"], "wrong_against": "second"},
    {"runs": ["answer", "other"], "labels": "public_v2/review"},
    {"new_vs": "private", "margin": 0.1, "cluster_by": "tier"},
]

NUMBERS = r"98765(?<![0-9a-f.-]98765)"  # not by chance within a hash or a time


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return secret_project(tmp_path_factory.mktemp("hidden") / "project")


@pytest.fixture(scope="module")
def exported(original):
    run(original, "export", "--out", out := original.with_name("export"))
    return out


@pytest.fixture(params=["original", "exported"])
def served(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def own_copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "project")


@pytest.fixture(scope="module")
def forbidden(original):
    """The marker, answers that are numbers, and whatever would confirm a guess at a body."""
    short = Project(original).load(Dataset, "short").keys
    return [SECRET, NUMBERS, *(each[:8] for each in (*secret_hashes(), *short.ids, *short.hashes))]


def assert_clean(forbidden, texts):
    assert texts
    for where, text in texts.items():
        for word in forbidden:
            found = re.search(word if word == NUMBERS else re.escape(word), text.lower())
            assert not found, f"{word} in {where}: {text[max(found.start() - 200, 0) :][:400]}"


def files_of(folder):
    return {path: f"{path.name} {data.decode()}" for path, data in snapshot(folder).items() if data}


def requests_for(root, parameters):
    """Requests that give every parameter its values. One that this does not know fails the test."""
    catalog = open_catalog(root)
    traces = [each["trace_id"] for each in catalog.traces()["traces"]]
    values = {
        "name": [*DATASETS, *(each["name"] for each in catalog.listing("captures")), "nope"],
        "id": ["s0", "s3", "s4", "o2", "row/1", "row/6", "row/7", "nope"] if "dataset" in parameters else traces,
        "trace_id": traces,
        "target": ["public"],
        **dict.fromkeys(["sort", "by", "cluster_by"], FIELDS),
        "where": [[f"{name}!=x"] for name in FIELDS],
        **{key: [[name] for name in SIGNALS] for key in ("signal", "signals")},
        "diff": ["label"],
        "raw": [1],
        "whole": (),
        **dict.fromkeys(["page", "offset", "limit", "start"], (1,)),
        "tenant": ["acme", "nope"],
        "agent": ["triager"],
        "status": ["finished", "nope"],
        **dict.fromkeys(["baseline", "arm"], ("other",)),
        "hide": [["other"]],
        **dict.fromkeys(["worse", "better", "counted", "picked"], (1,)),
        **dict.fromkeys(["truth", "answer"], (f"{OPEN}-class",)),
        "scorer": ["cost"],
        "search": [OPEN],
        "verdict": ["denied", "nope"],
        "rule": ["billing"],
        "tool": ["page"],
        **dict.fromkeys(["since", "until"], ("1h", "nope")),
        "outcome": ["unscored"],
    }
    comparing = {"dataset", "runs", "labels", "wrong_against", "new_vs", "margin"}
    assert set(parameters) <= values.keys() | comparing
    bases = [{"dataset": name} for name in DATASETS] if "dataset" in parameters else [{}]
    flags = {name: 1 for name in ("diff", "whole") if name in parameters}
    required = [name for name in ("name", "id", "trace_id") if name in parameters]
    for base, chosen in itertools.product(bases, itertools.product(*(values[name] for name in required))):
        asked = base | flags | dict(zip(required, chosen, strict=True))
        yield asked
        if base.get("dataset", "private") in ("private", "mixed", "public") and asked.get("id", "s4") in ("s4", "o2"):
            yield from (asked | each for each in COMPARED if each and "runs" in parameters)
            for name in sorted((values.keys() & parameters) - {*required}):
                yield from (asked | {name: value} for value in values[name])


def test_no_route_gives_hidden_text(served, forbidden):
    visitor, replies = Visitor(served), {}
    for route in visitor.app.routes:
        name = route.path[1:].removesuffix(".csv") or "index"
        assert name in PAGES or name.endswith((".css", ".js", ".svg")), f"Say which parameters {route.path} takes."
        for asked in requests_for(served, PAGES[name].state.__struct_fields__ if name in PAGES else ()):
            replies[route.path, str(asked)] = visitor.get(route.path, **asked)
        assert any(reply.status_code == 200 for (path, _), reply in replies.items() if path == route.path)
    assert_clean(forbidden, {where: reply.text + str(reply.headers) for where, reply in replies.items()})
    everything = "".join(reply.text for reply in replies.values())
    assert "could not be read" not in everything
    assert all(f"{OPEN}-{kind}" in everything for kind in ("body", "class", "customer", "link", "note", "argument"))


def test_no_tool_gives_hidden_text(served, forbidden):
    async def ask_everything(client):
        return {
            (tool.name, str(asked)): await client.call_tool(tool.name, asked)
            for tool in (await client.list_tools()).tools
            for asked in requests_for(served, tool.input_schema["properties"].keys())
        }

    replies = with_mcp(served, ask_everything)
    assert {name for name, _ in replies} == {name for (name, _), each in replies.items() if not each.is_error}
    texts = {where: each.model_dump_json() for where, each in replies.items()}
    assert_clean(forbidden, texts)
    assert all(f"{OPEN}-{kind}" in "".join(texts.values()) for kind in ("body", "class", "note", "argument"))


@pytest.mark.parametrize("command", ["catalog", "export"])
def test_no_written_file_holds_hidden_text(original, forbidden, tmp_path, command):
    run(original, command, "--out", tmp_path / "out")
    assert_clean(forbidden, written := files_of(tmp_path / "out"))
    assert f"{OPEN}-body" in "".join(written.values())
    assert 'role="alert"' not in "".join(written.values())


def test_the_owners_terminal_shows_everything(original):
    assert f"{SECRET}-body" in json.dumps(run(original, "inspect", "--dataset-id", "private"))


@pytest.mark.parametrize("dataset", ["private", "mixed", "public_v2"])
@pytest.mark.parametrize("path", ["/sheet", "/sheet.csv", "/item"])
def test_a_right_guess_gets_the_same_reply_as_a_wrong_one(served, dataset, path):
    visitor = Visitor(served)
    hashed, customer = secret_hashes()[5], (f"{SECRET}-customer1", f"{SECRET}-customer7")
    guesses = [
        ("where", "customer:{}", customer),
        ("where", "fields.customer!={}", customer),
        ("where", "nested.{}!=x", (f"{SECRET}-key", f"{SECRET}-kez")),
        ("by", "nested.{}", (f"{SECRET}-key", f"{SECRET}-kez")),
        ("sort", "fields.nested.{}", (f"{SECRET}-key", f"{SECRET}-kez")),
    ]
    if path == "/item":
        guesses = [("id", "{}", (hashed[:size], f"abcdef12{'0' * 12}"[:size])) for size in (8, 20)]
    for name, form, words in guesses:
        right, wrong = (visitor.get(path, dataset=dataset, **{name: form.format(e)}).text.replace(e, "") for e in words)
        assert right == wrong


def test_sorts_groups_clusters_and_new_do_not_see_hidden_values(served):
    catalog = open_catalog(served)

    def sheet(dataset, selection=Selection(), **subject):  # noqa: B008
        return catalog.sheet(Subject(dataset=dataset, **subject), selection)

    for sort in ("customer", "-customer"):
        assert [row["id"] for row in sheet("mixed", Selection(sort=sort))["rows"]][-2:] == ["s4", "row/6"]
    for sort in ("id", "-id"):
        assert [row["id"] for row in sheet("short", Selection(sort=sort))["rows"]] == ["row/1", "row/2", "row/3"]
    groups = {each["value"]: each["items"] for each in sheet("mixed", Selection(by="customer"))["groups"]}
    assert groups == {f"{OPEN}-customer0": 2, f"{OPEN}-customer1": 2, "": 2}
    for dataset in ("private", "mixed"):
        with pytest.raises(Refused, match="customer"):
            sheet(dataset, cluster_by="customer")
    assert {name for row in sheet("public", new_vs="private")["rows"] for name in row["new_fields"]} == set()
    assert [row["new_fields"] for row in sheet("mixed", new_vs="public")["rows"]][-2:] == [[], []]


def test_counts_scores_choices_and_numbers_stay(served):
    catalog = open_catalog(served)
    sheet = catalog.sheet(Subject(dataset="private", runs=("answer", "other")), Selection(where=("tier:gold",)))
    assert [(row["id"], row["fields"]) for row in sheet["rows"][:2]] == [
        ("s0", {"tier": "gold", "size": 0}),
        ("s2", {"tier": "gold", "size": 2}),
    ]
    assert [(run["mean"], run["scored"]) for run in sheet["runs"]] == [(0.5, 4), (1, 4)]
    assert catalog.capture("private")["records"][0]["outcome"] == {"state": "closed"}
    rows = read_csv(Visitor(served).get("/sheet.csv", dataset="private", runs=["answer", "other"]).content)
    assert [rows[2][key] for key in ("id", "input", "field: tier", "answer: match", "winners")] == [
        "s2", "", "gold", "0", "other",
    ]  # fmt: skip


def figures(sheet):
    for each in (*sheet["runs"], *(each for group in sheet["groups"] for each in group["runs"])):
        each["scores"] = {name: score | {"unscored_example": None} for name, score in each["scores"].items()}
    groups = [
        [each | {"classes": None, "confusion_rows": None, "judges": None} for each in group["runs"]]
        for group in sheet["groups"]
    ]
    rows = [(row["signals"], row["winners"], [cell["score"] for cell in row["cells"]]) for row in sheet["rows"]]
    return (
        [each | {"classes": None, "confusion_rows": None} for each in sheet["runs"]],
        groups,
        rows,
        sheet["matched"],
        sheet["is_share"],
    )


@pytest.mark.parametrize("dataset", ["private", "mixed", "public"])
def test_the_figures_are_the_terminals_for_every_order_of_runs_and_every_label_set(served, original, dataset):
    catalog, owners = open_catalog(served), open_sheet(dataset, project=original).sheet()
    arms = [each.name for each in owners.runs]
    for runs, labels in itertools.product(itertools.permutations(arms, 2), [None, *(e.name for e in owners.sets)]):
        selection = Selection(by="tier")
        expected = open_sheet(dataset, runs, labels=labels, project=original).sheet(selection)
        found = catalog.sheet(Subject(dataset=dataset, runs=runs, labels=labels), selection)
        assert figures(found) == figures(msgspec.to_builtins(expected)), (runs, labels)


def test_a_judges_calibration_stays(served):
    (judged,) = open_catalog(served).sheet(Subject(dataset="private", runs=("judged",)), Selection())["runs"]
    assert (judged["judges"][0]["calibration"]["items"], judged["judges"][0]["calibration"]["agreed"]) == (2, 1)
    assert "agrees with people on 100.0% of 2" in Visitor(served).get("/sheet", dataset="private", runs="judged").text


def test_an_heir_is_hidden_whole_and_does_not_reach_back(served):
    catalog = open_catalog(served)
    assert {each["name"]: (each["text"], each["hidden_items"]) for each in catalog.listing("datasets")} == {
        "public": ("open", 0),
        "mixed": ("open", 2),
        "private": ("hidden", 8),
        "public_v2": ("hidden", 9),
        "private_validation": ("hidden", 4),
        "private_test": ("hidden", 4),
        "private_v2": ("hidden", 2),
        "short": ("hidden", 3),
    }
    assert OPEN not in json.dumps(catalog.sheet(Subject(dataset="public_v2"), Selection()))


def test_a_version_hidden_by_name_hides_its_items_everywhere(own_copy):
    run(own_copy, "dataset-hide", "public_v2")
    assert f"{OPEN}-body" not in Visitor(own_copy).get("/sheet", dataset="public").text


def test_hiding_takes_effect_in_a_running_server_and_a_rewritten_folder(own_copy, tmp_path):
    visitor = Visitor(own_copy)
    for hidden in (False, True):
        for command in ("catalog", "export"):
            run(own_copy, command, "--out", tmp_path / command)
            assert (f"{OPEN}-body" in "".join(files_of(tmp_path / command).values())) != hidden
        assert (f"{OPEN}-body" in "".join(reply.text for reply in visitor.crawl(60).values())) != hidden
        run(own_copy, "dataset-hide", "public")


@pytest.mark.parametrize("damage", ["garbled", "unflagged", "removed", "items"])
def test_all_text_is_withheld_while_a_hidden_dataset_cannot_be_read(own_copy, forbidden, tmp_path, damage):
    manifest = own_copy / "data/datasets/private/dataset.json"
    if damage == "items":
        next(manifest.parent.glob("items-*")).write_text(f"{SECRET}\n")
    elif damage == "removed":
        manifest.unlink()
    else:
        manifest.write_text(f'{{"{SECRET}' if damage == "garbled" else manifest.read_text().replace("hidden", "open"))
    for command in ("catalog", "export"):
        run(own_copy, command, "--out", tmp_path / command)
        assert_clean(forbidden, written := files_of(tmp_path / command))
        everything, file = "".join(written.values()), "items-" if damage == "items" else "dataset.json"
        assert re.search(f"All text is withheld.* data/datasets/private/{file}", everything)
        assert f"{OPEN}-body" not in everything


def test_an_error_from_an_adapter_or_a_parser_is_not_passed_on(own_copy, tmp_path):
    for path in own_copy.glob("data/runs/coded-*/**/adapter-*"):
        path.write_text(f"raise ValueError('{SECRET}')")
    for path in own_copy.glob("data/runs/answer-*/outputs-*"):
        path.write_text(f'{{"id": "s0", "status": "{SECRET}"}}\n')
    for runs in (["coded", "other"], ["answer"]):
        reply = Visitor(own_copy).get("/sheet", dataset="private", runs=runs)
        assert (SECRET in reply.text, "could not be read" in reply.text) == (False, True)
    run(own_copy, "catalog", "--out", tmp_path / "out")
    assert_clean([SECRET], files_of(tmp_path / "out"))


def test_a_capture_whose_outcomes_were_joined_to_hidden_items_is_hidden(own_copy):
    capture(own_copy, "tickets", [record(SECRET, 0, id="t0", body=f"{SECRET}-ticket", source=None)])
    (rules := own_copy / "joined.yaml").write_text("- label_from: outcome.verdict\n")
    flags = ("--capture", "private", "--outcomes", "tickets", "--join", "size=size", "--map", rules)
    run(own_copy, "label-from-capture", "--dataset-id", "private", "--set", "joined", *flags)
    assert SECRET not in Visitor(own_copy).get("/capture", name="tickets").text


def test_the_captured_run_of_an_agent_that_quoted_a_hidden_item_is_hidden(own_copy):
    run(own_copy, "capture", "--importer", "journal", "--capture", "runs", "--query", "agent=triager")
    text = Visitor(own_copy).get("/capture", name="runs").text
    assert (SECRET in text, f"{OPEN}-body" in text) == (False, True)


def test_a_number_is_hidden_once_a_label_is_made_of_it(own_copy):
    visitor = Visitor(own_copy)
    assert row_ids(visitor.get("/sheet", dataset="private", where="size:2").text) == ["s2"]
    label(own_copy, "private", "private", "sizes", "fields.size")
    assert visitor.get("/sheet.csv", dataset="private", where="size:2").status_code == 404


def test_a_field_or_shape_that_nobody_listed_is_withheld():
    class Novel(msgspec.Struct):
        mean: str

    later = msgspec.defstruct(RunFigures.__name__, ["name", "quote", "picked"])
    assert plain(later("arm", SECRET, Novel(SECRET)), hidden=True) == {
        "name": "arm",
        "quote": None,
        "picked": {"mean": None},
    }
