"""`evh eval` with models, prompts and ready judges, and no config."""

from pathlib import Path

import pytest
import yaml

import evh as library
from evh.scoring import parse_scorers
from evh.scoring.ready_judges import READY_JUDGES

from support import model_servers as faults
from support.commands import write_jsonl
from support.model_servers import ModelServer
from support.runs import answering, config, footers, pieces, squeezed, verdict

ROWS = [
    {"q": f"Where is shop {n}?", "a": f"Town {n}", "docs": [f"Shop {n} is in Town {n}."], "answer": f"Town {n - n % 2}"}
    for n in range(4)
]
RAG = ("eval", "rag.jsonl", "--input", "q")


def grounded(seen):
    """A judge that passes an answer which is in the context, and any that it is shown with none."""
    shown = pieces(seen)
    claim = shown.get("ANSWER") or shown["ACCEPTED ANSWER 1"]
    if claim in shown.get("CONTEXT", claim):
        return verdict(seen, "pass")
    return f"Unsupported: {claim}\n{verdict(seen, 'fail')}"


def judged(evh, server, *words, code=0):
    return evh(*words, "--judge-model", server.flag, "--json", code=code).json


def means(sheet, name):
    return [run["scores"][name]["mean"] for run in sheet["runs"]]


def test_ready_judges_need_no_config_and_faithful_names_the_unsupported_claim(evh):
    write_jsonl("rag.jsonl", ROWS)
    words = (*RAG, "--output", "answer", "--context", "docs", "--judge", "faithful", "relevant")
    with ModelServer(grounded) as server:
        sheet = judged(evh, server, *words)
        judged(evh, server, *words)
    assert (sheet["scorer"], means(sheet, "faithful"), means(sheet, "relevant")) == ("faithful", [0.5], [1])
    assert "Unsupported: Town 0" in sheet["rows"][1]["cells"][0]["attempts"][0]["scores"]["faithful"]["reason"]
    assert [sorted(pieces(seen)) for seen in server.requests[::4]] == [
        ["ANSWER", "CONTEXT", "INPUT"],
        ["ANSWER", "INPUT"],
    ]


@pytest.mark.parametrize("layout", ["columns", "files", "long", "parts"])
def test_each_arm_is_judged_by_the_context_that_it_retrieved(evh, layout):
    old = [{"q": row["q"], "arm": "old", "answer": row["a"], "docs": ["Closed."]} for row in ROWS]
    new = [{"q": row["q"], "arm": "new", "answer": row["a"], "docs": row["docs"]} for row in ROWS]
    write_jsonl("old.jsonl", old)
    write_jsonl("new.jsonl", new)
    write_jsonl("long.jsonl", old + new)
    write_jsonl("wide.jsonl", [{"q": a["q"], "old": a, "new": b} for a, b in zip(old, new, strict=True)])
    words = {
        "columns": "wide.jsonl --output old=old.answer new=new.answer --context old.docs new.docs",
        "files": "old.jsonl new.jsonl --output answer --context docs",
        "long": "long.jsonl --arm-by arm --output answer --context docs",
        "parts": "wide.jsonl --output old new --decision answer --context output.docs",
    }[layout].split()
    with ModelServer(grounded) as server:
        sheet = judged(evh, server, "eval", *words, "--input", "q", "--judge", "relevant", "faithful")
    assert means(sheet, "faithful") == [0, 1]
    assert "Closed." in evh("inspect", "--item", sheet["rows"][0]["id"]).out


def test_retrieving_nothing_is_judged_and_an_output_with_no_context_is_unscored(project):
    arms = {"empty": lambda q: {"answer": "Town", "docs": []}, "none": lambda q: {"answer": "Town"}}
    with ModelServer(grounded) as server:
        given = {"judge": "faithful", "judge_model": server.flag, "context": "output.docs", "decision": "answer"}
        empty, none = library.evaluate(ROWS, input="q", arms=arms, **given).runs
    assert (empty.mean, none.mean, none.unscored) == (0, None, {"unreadable": 4})


def test_context_recall_sees_the_accepted_answer_and_never_the_arms(evh):
    write_jsonl("rag.jsonl", [row | {"answer": ""} for row in ROWS[:3]] + [ROWS[3] | {"docs": ["Closed."]}])
    words = (*RAG, "--expected", "a", "--output", "answer", "--context", "docs", "--judge", "context_recall")
    with ModelServer(grounded) as server:
        assert means(judged(evh, server, *words), "context_recall") == [0.75]
    assert {name for seen in server.requests for name in pieces(seen)} == {"INPUT", "ACCEPTED ANSWER 1", "CONTEXT"}


def test_fewer_refusals_are_better_and_one_that_the_api_marks_needs_no_judge(project):
    rows = [{"q": f"Question {n}"} for n in range(12)]
    with ModelServer(faults.refusal()) as shy, ModelServer(lambda seen: verdict(seen, "answered")) as judge:
        arms = {"shy": shy.flag, "keen": lambda q: "Yes"}
        old, new = library.evaluate(rows, input="q", arms=arms, judge="refused", judge_model=judge.flag).runs
    assert (old.mean, new.mean, new.verdict, len(judge.requests)) == (1, 0, "better", 12)


def test_a_scorer_that_only_shares_a_ready_judges_name_stays_as_it_was():
    own, plain = parse_scorers({"faithful": {"model": "openai:m", "rubric": "Mine"}, "correct": {"path": "a"}}, "test")
    assert (own.rubric, own.context, plain.type) == ("Mine", None, "match")


def test_a_file_is_a_rubric(evh):
    write_jsonl("rag.jsonl", ROWS)
    Path("tone.md").write_text("Is it polite?")
    with ModelServer(grounded) as server:
        assert means(judged(evh, server, *RAG, "--output", "answer", "--judge", "tone.md"), "tone") == [1]
    assert "Is it polite?" in server.requests[0].body["messages"][0]["content"]


def test_a_dry_run_counts_a_judge_that_reads_parts_of_answers_yet_to_come(evh):
    write_jsonl("rag.jsonl", ROWS)
    evh(*RAG, "--output", "answer")
    scorers = {"faithful": {"model": "openai:m", "path": "answer", "context": "output.docs"}}
    config("rag", adapter=answering("{}"), scorers=scorers)
    assert evh("run", "--config", "rag", "--dry-run", "--json").json["judge_calls"] == 4


def knows_when_told(seen):
    is_told = seen.body["model"] == "large" and seen.prompt.startswith("Think.")
    return f"Town {seen.prompt[-2]}" if is_told else "Town 0"


def test_models_by_prompts_need_no_config_and_an_edit_is_compared_with_the_run_before(evh):
    write_jsonl("rag.jsonl", ROWS)
    Path("old.md").write_text("Be brief.")
    Path("new.md").write_text("Think. {{ input }}")
    with ModelServer(knows_when_told) as server:
        models = [f"openai:{name}@{server.config()['base_url']}" for name in ("small", "large")]
        words = (*RAG, "--expected", "a", "--model", *models, "--prompt", "old.md", "new.md")
        assert evh(*words, "--dry-run", "--json").json["total"]["calls"] == 16
        assert (server.requests, Path("data").exists()) == ([], False)
        evh(*words)
        found = {name: run["mean"] for name, run in footers(evh).items()}
        assert found == {"small-old": 0.25, "small-new": 0.25, "large-old": 0.25, "large-new": 1}
        assert server.requests[0].body["messages"][0] == {"role": "system", "content": "Be brief."}
        Path("new.md").write_text("Hurry. {{ input }}")
        assert "Against large-new~1, its previous run: match: -75.0 points" in squeezed(evh(*words).out)
        assert len(server.requests) == 16 + 8


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("--output answer --judge faithful --judge-model MODEL", "needs the context"),
        ("--output answer --judge relevant", "--judge-model"),
        ("--output answer --judge relevent --judge-model MODEL", "relevant"),
        ("--output answer --judge correct --judge-model MODEL", "--expected"),
        ("--output answer --judge faithful --context doc --judge-model MODEL", "docs"),
        ("--output answer --context docs", "--judge"),
        ("--output answer --scorer relevant", "--judge relevant"),
        ("--output answer --dry-run", "nothing here is called"),
        ("--output answer --prompt old.md", "--model"),
        ("--model MODEL --prompt absent.md", "absent.md"),
        ("--model small", "PROVIDER:MODEL"),
    ],
)
def test_flags_that_cannot_work_are_refused_and_nothing_is_asked_or_written(evh, words, problem):
    write_jsonl("rag.jsonl", ROWS)
    with ModelServer("ok") as server:
        given = [server.flag if word == "MODEL" else word for word in words.split()]
        assert problem in squeezed(evh(*RAG, *given, code=2).err)
    assert (server.requests, Path("data").exists()) == ([], False)


def test_functions_that_return_an_answer_and_its_context_are_judged(project):
    def ungrounded(question):
        return {"answer": "No", "docs": []}

    with ModelServer(grounded) as server:
        judging = {"judge": "faithful", "judge_model": server.flag, "context": "output.docs"}
        sheet = library.evaluate(ROWS, input="q", arms=[ungrounded], decision="answer", **judging)
    assert sheet.runs[0].scores["faithful"].mean == 0


@pytest.mark.parametrize("name", READY_JUDGES)
def test_a_printed_judge_can_be_copied_and_is_the_same_judge(evh, name):
    assert name in evh("judges").out
    printed = yaml.safe_load(evh("judges", name).out.replace("PROVIDER:MODEL", "openai:m"))["scorers"]
    ready = {name: {"model": "openai:m", "context": printed[name].get("context")}}
    assert parse_scorers(printed, "test") == parse_scorers(ready, "test")
