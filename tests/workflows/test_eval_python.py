"""`evh.evaluate` with rows in memory, and with functions, models and agents as arms."""

import asyncio
import functools
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evh import Refused, Stopped, evaluate, evaluate_async, open_sheet
from evh.agent import Agent, tool
from evh.testing import ScriptedModel, call, say

from support.model_servers import ModelServer

pytestmark = pytest.mark.usefixtures("project")

ROWS = [{"q": f"word {n}", "a": f"WORD {n}", "n": n} for n in range(40)]
COLUMNS = {"input": "q", "expected": "a"}


def right(text):
    return text.upper()


def half_right(text):
    return text.upper() if int(text.split()[1]) % 2 else "no idea"


def short(output):
    return len(output) < 7, f"{len(output)} letters"


def means(sheet, scorer=None):
    return {run.name: run.scores[scorer or sheet.scorer].mean for run in sheet.runs}


class TestData:
    def test_rows_in_memory_leave_no_files_and_still_give_a_frame(self, tmp_path, monkeypatch):
        (tmp_path / "temporary").mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
        sheet = evaluate(ROWS, **COLUMNS, arms={"old": half_right, "new": right}, repeat=2)
        frame = sheet.to_pandas()
        assert [path.name for path in tmp_path.rglob("*")] == ["temporary"]
        assert (means(sheet), sheet.runs[1].verdict) == ({"old": 0.5, "new": 1}, "better")
        assert len(frame) == 40 * 2 * 2
        assert frame.loc[:3, ["arm", "repeat", "input", "expected", "output", "match", "n"]].values.tolist() == [
            ["old", 0, "word 0", "WORD 0", "no idea", 0, 0],
            ["old", 1, "word 0", "WORD 0", "no idea", 0, 0],
            ["new", 0, "word 0", "WORD 0", "WORD 0", 1, 0],
            ["new", 1, "word 0", "WORD 0", "WORD 0", 1, 0],
        ]

    @pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "columns", "generator", "dataclasses"])
    def test_every_kind_of_table_gives_the_same_items(self, kind):
        @dataclass
        class Row:
            q: str
            a: str
            n: int

        make = {
            "pandas": lambda: pd.DataFrame(ROWS).set_index("q"),
            "polars": lambda: pl.DataFrame(ROWS),
            "arrow": lambda: pa.Table.from_pylist(ROWS),
            "columns": lambda: {key: [row[key] for row in ROWS] for key in ROWS[0]},
            "generator": lambda: iter(ROWS),
            "dataclasses": lambda: [Row(**row) for row in ROWS],
        }
        frames = [evaluate(data, **COLUMNS, arms=half_right).to_pandas() for data in (make[kind](), ROWS)]
        pd.testing.assert_frame_equal(*(frame.drop(columns="latency") for frame in frames))

    def test_a_frames_gaps_times_and_arrays_are_read_as_json(self):
        frame = pd.DataFrame(
            {
                "q": ["a", "b", "c"],
                "a": [1, None, 3],
                "at": pd.to_datetime(["2026-01-02", None, "2026-01-03"]),
                "vector": [np.array([1, 2]), np.array([3]), np.array([])],
            }
        )
        sheet = evaluate(frame, **COLUMNS, arms=lambda text: "1", scorers="exact")
        assert (sheet.runs[0].mean, sheet.runs[0].unscored) == (0.5, {"unlabelled": 1})
        assert sheet.rows[0].fields == {"at": "2026-01-02T00:00:00", "vector": [1, 2]}

    def test_a_class_number_stands_for_its_name_in_labels_and_answers_alike(self):
        described = '{"info": {"features": {"a": {"_type": "ClassLabel", "names": ["bad", "good"]}}}}'
        table = pa.table({"q": ["x", "y"], "a": [0, 1]}, metadata={"huggingface": described})
        sheet = evaluate(table, **COLUMNS, arms={"number": lambda text: 1, "name": lambda text: "good"})
        assert means(sheet) == {"number": 0.5, "name": 0.5}

    @given(st.lists(st.tuples(*[st.sampled_from(["yes", "No", "3", ""])] * 3), min_size=1, max_size=12))
    @settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    def test_functions_get_the_figures_that_their_answers_get_from_a_file(self, evh, tmp_path, answers):
        rows = [{"q": f"q{n}", "a": a or "yes", "old": old, "new": new} for n, (a, old, new) in enumerate(answers)]
        arms = {arm: {row["q"]: row[arm] for row in rows}.get for arm in ("old", "new")}
        pd.DataFrame(rows).to_json("rows.jsonl", orient="records", lines=True)
        flags = ("--input", "q", "--expected", "a", "--output", "old", "new", "--json")
        printed = evh("eval", "rows.jsonl", *flags, "--project", tempfile.mkdtemp(dir=tmp_path)).json
        for called, recorded in zip(evaluate(rows, **COLUMNS, arms=arms).runs, printed["runs"], strict=True):
            for key in ("mean", "low", "high", "verdict", "difference_low", "p", "bad_answers"):
                assert getattr(called, key) == recorded[key]

    @pytest.mark.parametrize(
        ("data", "options", "message"),
        [
            ([], {}, "The data has no rows"),
            ([{"q": "x", "a": "y"}, 7], {}, "Row 2 of the data is a int"),
            ([{"q": "x", "a": "y"}, {"a": "y"}], {}, "The data, row 2: it has nothing in 'q'"),
            ([{"q": object(), "a": "y"}], {}, "cannot be stored as JSON"),
            (ROWS, {"input": "question"}, "no column 'question' in the data"),
            (ROWS, {"arms": {"x": 3}}, "The arm 'x' is a int"),
            (ROWS, {"arms": {"x": lambda text, more: text}}, "must take one argument"),
            (ROWS, {"arms": [lambda text: 1, lambda text: 2]}, "the same name"),
            (ROWS, {"arms": {"ok": right, "x": {"provider": "openai", "modle": "m"}}}, "no key 'modle'"),
            (ROWS, {"scorers": {"x": lambda answer: 1}}, "has the parameter 'answer'"),
            (ROWS, {"scorers": {"x": lambda expected: 1}, "expected": None}, "takes `expected`"),
            (ROWS, {"arms": "my-model"}, "PROVIDER:MODEL"),
            (ROWS, {"arms": None}, "nothing to evaluate"),
            (ROWS, {"output": "n", "arms": {"n": right}}, "names both"),
        ],
    )
    def test_a_refusal_calls_nothing_and_writes_nothing(self, data, options, message):
        asked = []
        with pytest.raises(Refused, match=message):
            evaluate(data, **{**COLUMNS, "arms": asked.append, **options}, project="kept")
        assert (asked, os.listdir()) == ([], [])


class TestArms:
    def test_models_configs_functions_and_recorded_answers_share_one_sheet(self):
        with ModelServer(lambda seen: seen.prompt.removeprefix("Shout: ").upper()) as server:
            arms = {
                "flag": server.flag,
                "dict": {"model": server.flag, "prompt": "Shout: {{ input }}"},
                "f": half_right,
            }
            sheet = evaluate(ROWS[:4], **COLUMNS, output={"logged": "n"}, arms=arms, baseline="f")
        assert list(means(sheet).items()) == [("f", 0.5), ("logged", 0), ("flag", 1), ("dict", 1)]
        assert sum(seen.prompt.startswith("Shout") for seen in server.requests) == 4

    def test_a_judge_is_asked_about_called_and_recorded_arms(self):
        with ModelServer(lambda seen: f"VERDICT: {'pass' if 'WORD' in seen.prompt else 'fail'}") as server:
            judge = {"model": server.flag, "rubric": "Is it loud?"}
            sheet = evaluate(ROWS[:4], input="q", output="a", arms=[half_right], scorers={"loud": judge})
        assert means(sheet) == {"a": 1, "half_right": 0.5}

    def test_an_agents_reads_are_real_and_its_writes_are_not(self, capsys):
        done = []

        @tool(effect="read", capability="words:read")
        def look(word: str) -> str:
            """Look a word up."""
            done.append("look")
            return word.upper()

        @tool(effect="write", capability="texts:send")
        def send(text: str) -> str:
            """Send a text."""
            done.append("send")
            return "sent"

        model = ScriptedModel([call("look", word="word 0"), call("send", text="hello"), say("WORD 0")])
        agent = Agent("desk", model=model, tools=[look, send], store=":memory:")
        sheet = evaluate(ROWS[:1], **COLUMNS, arms=[agent], project="kept")
        assert (means(sheet), done) == ({"desk": 1}, ["look"])
        assert "Its writes (send) never run" in capsys.readouterr().err
        assert [each["name"] for each in sheet.rows[0].cells[0].attempts[0].tool_calls] == ["look", "send"]

    def test_async_arms_share_one_loop_from_call_to_call_even_inside_another(self):
        loops = set()

        async def ask(text, suffix=""):
            loops.add(asyncio.get_running_loop())
            return text.upper() + suffix

        async def notebook():
            arms = {"plain": ask, "partial": functools.partial(ask, suffix="x"), "wrapped": lambda text: ask(text)}
            return [evaluate(ROWS[:3], **COLUMNS, arms=arms) for _ in range(2)]

        assert means(asyncio.run(notebook())[1]) == {"plain": 1, "partial": 0, "wrapped": 1}
        assert len(loops) == 1

    def test_evaluate_async_runs_arms_and_scorers_together_on_the_callers_loop(self):
        async def main():
            loop, all_four = asyncio.get_running_loop(), asyncio.Barrier(4)

            async def ask(text):
                await all_four.wait()
                return text.upper()

            async def same_loop(output):
                return asyncio.get_running_loop() is loop

            return await evaluate_async(ROWS[:4], **COLUMNS, arms=ask, scorers=["match", same_loop])

        sheet = asyncio.run(main())
        assert means(sheet) == means(sheet, "same_loop") == {"ask": 1}

    def test_cancelling_evaluate_async_begins_no_further_call(self):
        asked = []

        async def main():
            async def ask(text):
                asked.append(text)
                task.cancel()
                await asyncio.sleep(0.01)

            task = asyncio.create_task(evaluate_async(ROWS, **COLUMNS, arms=ask, concurrency=2))
            await asyncio.wait([task])
            return task.cancelled()

        assert asyncio.run(main())
        assert len(asked) == 2


class TestScorers:
    def test_the_decision_is_what_every_scorer_reads_unless_it_names_another_part(self):
        scorers = {
            "match": "match",
            "exact": "exact",
            "text": lambda output: isinstance(output, str),
            "source": {"function": lambda output: output == "book", "path": "source"},
        }
        arms = {"bot": lambda text: {"word": text.upper(), "source": "book"}}
        sheet = evaluate(ROWS[:5], **COLUMNS, arms=arms, scorers=scorers, decision="word")
        assert [sheet.runs[0].scores[name].mean for name in scorers] == [1, 1, 1, 1]

    def test_a_blank_answer_does_not_beat_real_ones_on_a_scale_below_zero(self):
        arms = {"always": lambda _: "four", "seldom": lambda text: "four" if text.endswith("0") else None}
        sheet = evaluate(ROWS, input="q", arms=arms, scorers={"brief": lambda output: -len(output)})
        assert means(sheet) == {"always": -4, "seldom": -4}

    def test_an_arm_that_is_always_blank_has_no_score_on_a_scale_that_no_one_gave(self):
        arms = {"always": lambda _: "four", "never": lambda _: ""}
        sheet = evaluate(ROWS, input="q", arms=arms, scorers={"brief": lambda output: -len(output)})
        assert sheet.runs[1].scores["brief"].mean is None
        with pytest.raises(AssertionError):
            sheet.assert_no_worse()

    def test_no_command_is_suggested_for_a_functions_range(self, evh):
        evaluate(ROWS, input="q", arms=[right, half_right], scorers={"size": lambda output: len(output)}, project=".")
        shown = " ".join(evh("inspect").out.split())
        assert 'To declare one: scorers={"size"' in shown
        with pytest.raises(Refused, match=r'further apart: scorers=\{"short"'):
            evaluate(ROWS, input="q", arms=[right], scorers=[short], margin=2)

    def test_a_function_gets_what_it_names_and_may_give_a_reason(self):
        rows = [{"q": "x", "a": ["one"], "topic": "t"}, {"q": "y", "a": ["one", "two"], "topic": "u"}]
        seen = []

        def spy(fields, input, expected, output):
            seen.append((output, expected, input, fields))
            return np.float32(0.25)

        sheet = evaluate(rows, **COLUMNS, arms=lambda text: "one", scorers=["match", spy, short])
        assert seen == [("one", ["one"], "x", {"topic": "t"}), ("one", ["one", "two"], "y", {"topic": "u"})]
        assert [sheet.runs[0].scores[name].mean for name in ("match", "spy", "short")] == [1, 0.25, 1]
        assert list(sheet.to_pandas()["short_reason"]) == ["3 letters"] * 2

    def test_a_function_may_have_a_range_and_a_direction(self):
        length = {"function": lambda output: len(output), "range": (0, 20), "lower_is_better": True}
        arms = {"long": lambda text: text * 2, "brief": right}
        assert evaluate(ROWS, input="q", arms=arms, scorers={"length": length}).runs[1].verdict == "better"


class TestErrors:
    @pytest.mark.parametrize(
        ("keywords", "message"),
        [
            ({"input": None}, "with input="),
            ({"max_cost": -1}, "^max_cost= is in US dollars"),
            ({"judge": "relevant"}, "Add judge_model="),
            ({"input": "--fresh"}, "no column '--fresh'"),
        ],
    )
    def test_a_refusal_names_keywords_and_not_flags(self, keywords, message):
        with pytest.raises(Refused, match=message):
            evaluate(ROWS, **COLUMNS | keywords, arms=[right])

    def test_what_raises_is_unscored_and_its_first_traceback_is_shown_once(self, capsys):
        def arm(text):
            return {"word 1": "WORD 1", "word 2": "WORD 2"}[text]

        def scorer(output):
            return 1 / (output == "WORD 1")

        sheet = evaluate(ROWS[:4], **COLUMNS, arms=[arm], scorers=["match", scorer], concurrency=1)
        assert (sheet.runs[0].mean, sheet.runs[0].unscored) == (1, {"failed": 2})
        assert sheet.runs[0].scores["scorer"].unscored == {"failed": 2, "scorer_failed": 1}
        assert sheet.to_pandas()["error"][0] == "KeyError: 'word 0'"
        assert [type(error) for error in sheet.errors.values()] == [KeyError, ZeroDivisionError]
        printed = capsys.readouterr().err
        assert printed.count("Traceback") == 2
        assert 'return 1 / (output == "WORD 1")' in printed

    @pytest.mark.parametrize("items", [3, 80])
    @pytest.mark.parametrize("broken", ["arms", "scorers"])
    def test_failing_on_every_item_raises_from_the_first_error(self, broken, items):
        rows = [{"q": f"q{n}", "a": "x"} for n in range(items)]
        with pytest.raises(Stopped, match="ZeroDivisionError") as raised:
            evaluate(rows, **{**COLUMNS, "arms": right, broken: {"broken": lambda output: 1 / 0}})
        assert isinstance(raised.value.__cause__, ZeroDivisionError)


class TestProject:
    def test_the_same_rows_make_the_same_dataset_anywhere(self):
        first, second = (evaluate(ROWS, **COLUMNS, arms=right, project=folder) for folder in "ab")
        assert first.dataset_hash == second.dataset_hash

    def test_one_cap_holds_for_all_the_models_and_only_a_project_promises_to_carry_on(self):
        with ModelServer(["WORD 0"]) as server:
            priced = server.config(price={"input": 0, "output": 1000}, max_tokens=2)  # $0.002 a call
            arms = {"a": priced, "b": priced | {"temperature": 1}, "f": right}
            with pytest.raises(Stopped, match="project=FOLDER"):
                evaluate(ROWS[:3], **COLUMNS, arms=arms, max_cost=0.009)
            assert len(server.requests) == 4
            with pytest.raises(Stopped, match="saved"):
                evaluate(ROWS[:3], **COLUMNS, arms=arms, max_cost=0.009, project=".")
            evaluate(ROWS[:3], **COLUMNS, arms=arms, project=".")
            assert len(server.requests) == 4 + 6

    def test_another_process_shows_the_stored_scores_and_keeps_them_through_a_rescore(self, evh, evh_process):
        arms = {"old": half_right, "new": right}
        sheet = evaluate(ROWS, **COLUMNS, arms=arms, scorers=[short, "match"], project=".")
        evh("rescore", "new")
        assert "evh.evaluate" in evh("scorecard", "--edit", "short", "--range", 0, 5, code=2).err
        evh("validate")
        shown = evh_process("inspect", "--json").json
        assert {run["name"]: run["scores"]["short"]["mean"] for run in shown["runs"]} == means(sheet, "short")
        assert shown["rows"][0]["cells"][1]["attempts"][0]["scores"]["short"]["reason"] == "6 letters"
        assert len(open_sheet().sheet().to_pandas()) == 80

    def test_an_arm_that_is_run_without_the_function_is_unscored_until_it_is_back(self, evh):
        evaluate(ROWS, **COLUMNS, arms=[right], scorers=["match", short], project=".")
        Path("arm.py").write_text("def call(item, params):\n    return 'no'\n")
        Path("later.yaml").write_text("provider: python\nadapter: arm.py\n")
        evh("run", "--config", "later.yaml")
        assert means(open_sheet().sheet(), "short") == {"right": 0.25, "later": None}
        evaluate(ROWS, **COLUMNS, arms=[right], scorers=["match", short], project=".")
        assert means(open_sheet().sheet(), "short") == {"right": 0.25, "later": 1}

    def test_a_changed_scorer_scores_every_arm_again(self):
        for limit, arm in ((3, half_right), (99, right)):
            brief = {"brief": lambda output, limit=limit: len(output) < limit}
            evaluate(ROWS, input="q", arms=[arm], scorers=brief, project=".")
        assert means(open_sheet().sheet()) == {"half_right": 1, "right": 1}

    @pytest.mark.parametrize(("suffix", "calls"), [("", 30), ("!", 40)])
    def test_a_stopped_run_carries_on_unless_a_variable_that_the_function_reads_changed(self, suffix, calls):
        notebook = {"SUFFIX": "", "STOP": [KeyboardInterrupt], "asked": []}
        source = """def arm(text):
            if text == "word 10" and STOP:
                raise STOP.pop()
            asked.append(text)
            return text.upper() + SUFFIX"""
        exec(source, notebook)
        with pytest.raises(KeyboardInterrupt):
            evaluate(ROWS, **COLUMNS, arms=notebook["arm"], concurrency=1, project="kept")
        notebook["SUFFIX"] = suffix
        sheet = evaluate(ROWS, **COLUMNS, arms=notebook["arm"], scorers="exact", project="kept")
        assert (len(notebook["asked"]) - 10, sheet.runs[0].mean) == (calls, 0 if suffix else 1)

    def test_a_finished_function_is_asked_afresh_and_a_finished_model_is_not(self):
        with ModelServer(["WORD 0"]) as server:
            for answer in ("no", "WORD 0"):
                Path("answer").write_text(answer)
                arms = {"file": lambda text: Path("answer").read_text(), "model": server.flag}
                sheet = evaluate(ROWS[:1], **COLUMNS, arms=arms, project="kept")
        assert (means(sheet), len(server.requests)) == ({"file": 1, "model": 1}, 1)


def test_evaluating_functions_in_memory_imports_no_heavy_library():
    script = (
        "import sys, evh; evh.evaluate([{'q': 'a'}], input='q', arms=[str.upper], scorers=lambda output: True);"
        "print({'numpy', 'pandas', 'pydantic', 'yaml', 'evh.agent'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
