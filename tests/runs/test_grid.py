"""Several arms in one command."""

from math import prod
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.project import Project
from evh.runs import Run, run_arms
from evh.runs.variants import variants

from support.model_servers import ModelServer, says
from support.runs import PRICED, answering, config, footers, judge, knows, prefers_good, squeezed, tickets

A_CENT = says("bug", usage=(10, 100))


def careful_and_large(seen):
    is_right = seen.body["model"] == "large" and seen.body["messages"][0]["content"] == "Be right."
    return knows(seen) if is_right else "bug"


def models_by_prompts(server):
    config("try", server.config(**PRICED), vary={"model": ["small", "large"], "system": ["old.md", "new.md"]})
    Path("data/configs/old.md").write_text("Be brief.")
    Path("data/configs/new.md").write_text("Be right.")


def arms_run():
    return [run.arm for run in Project.find().load_all(Run)]


def test_vary_makes_an_arm_of_each_combination_and_ends_with_their_sheet(evh):
    tickets(evh, 4)
    with ModelServer(careful_and_large) as server:
        models_by_prompts(server)
        sheet = evh("run", "--config", "try", "--json").json["sheet"]
        assert {run["name"]: run["mean"] for run in sheet["runs"]} == {
            "production": 0.5,
            "try-small-old": 0.5,
            "try-small-new": 0.5,
            "try-large-old": 0.5,
            "try-large-new": 1,
        }
        again = evh("run", "--config", "try")
        assert len(server.requests) == 16
    assert "E try-large-new ★ 100.0%" in squeezed(again.out)
    assert "--runs production,try-small-old," in again.err


def test_an_edited_prompt_makes_only_its_own_arms_stale_and_only_those_are_asked_again(evh):
    tickets(evh, 2)
    with ModelServer(knows) as server:
        models_by_prompts(server)
        evh("run", "--config", "try")
        Path("data/configs/new.md").write_text("Be kind.")
        assert [name for name, run in footers(evh).items() if run["stale"]] == ["try-small-new", "try-large-new"]
        evh("run", "--config", "try")
        assert len(server.requests) == 8 + 4
    assert evh("rescore", "--run", "try-large-old", "--config", "try", "--json").json["arm"] == "try-large-old"
    assert "makes 4 arms" in evh("arm-from-capture", "--as", "x", "--like", "try", code=2).err


def test_one_dry_run_adds_up_every_arm_and_calls_nothing(evh):
    tickets(evh, 5)
    with ModelServer(knows) as server:
        models_by_prompts(server)
        total = evh("run", "--config", "try", "--dry-run", "--json").json["total"]
        assert (total["calls"], total["cost_at_most"]) == (20, pytest.approx(0.2))
        assert "4 arms on tickets: 20 calls for 5 items" in evh("run", "--config", "try", "--dry-run").out
        assert not server.requests
    assert arms_run() == ["production"]


def test_one_cap_holds_over_all_the_arms_across_restarts_in_any_order(evh):
    tickets(evh, 4)
    with ModelServer(A_CENT) as server:
        for name in "abc":
            config(name, server.config(**PRICED), model=name)
        for order in ("abc", "abc", "cba", "cab"):
            evh("run", "--config", *order, "--max-cost", 0.06, code=3)
            assert len(server.requests) == 6
        evh("run", "--config", *"cba", "--max-cost", 0.12)
        assert len(server.requests) == 12
    assert not list(Path("data/runs").glob("*/ledger"))


def test_an_arm_that_an_earlier_command_finished_does_not_count_against_the_cap(evh):
    tickets(evh, 4)
    with ModelServer(A_CENT) as server:
        for name in "ab":
            config(name, server.config(**PRICED), model=name)
        evh("run", "--config", "a")
        assert [result.calls for result in run_arms(["a", "b"], max_cost=0.04)] == [0, 4]


def test_a_python_arm_may_stand_beside_models_under_a_cap(evh):
    tickets(evh, 2)
    config("rules", adapter=answering("'bug'"))
    with ModelServer(A_CENT) as server:
        config("model", server.config(**PRICED))
        assert "does not cover rules" in evh("run", "--config", "rules", "model", "--max-cost", 1).err


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"price": None}, "price"),
        ({"prompt": "{{ fields.absent }}"}, "absent"),
        ({"prompt": "{{ input.absent }}"}, "nothing for the prompt's slot"),
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY"),
        ({"scorers": [{"name": "right", "type": "exact"}]}, "different scorers called 'right'"),
        ({"vary": {"model": "large"}}, "needs a list"),
        ({"vary": {"model": ["a", "a"]}}, "same value twice"),
        ({"vary": {"modle": ["a", "b"]}}, "modle"),
        ({"vary": {"seed": list(range(20)), "max_tokens": list(range(1, 21))}}, "400 arms"),
    ],
)
def test_a_fault_in_the_last_arm_is_refused_before_the_first_is_paid_for(evh, keys, problem):
    tickets(evh, 2)
    with ModelServer(knows) as server:
        config("good", server.config(**PRICED), scorers=[{"name": "right", "type": "match"}])
        config("bad", server.config(**PRICED) | keys)
        assert problem in squeezed(evh("run", "--config", "good", "bad", "--max-cost", 1, code=2).err)
        assert not server.requests
    assert arms_run() == ["production"]


def test_arms_with_the_same_answers_pay_once(evh):
    tickets(evh, 3)
    with ModelServer(knows) as server:
        config("a", server.config(**PRICED))
        config("b", server.config(**PRICED), scorers=["exact"])
        assert [result.calls for result in run_arms(["a", "b"], max_cost=1)] == [3, 0]


def test_a_judge_may_compare_with_a_later_arm_of_the_same_command(evh):
    tickets(evh, 2)
    with ModelServer(prefers_good) as server:
        config("new", adapter=answering("'good'"), scorers=[judge(server, against="old")])
        config("old", adapter=answering("'bad'"))
        assert evh("run", "--config", "new", "old", "--dry-run", "--json").json["total"]["judge_calls"] == 4
        new, old = run_arms(["new", "old"])
    assert (new.scoring.means["fair"].mean, old.run.arm) == (1, "old")


def test_an_arm_whose_calls_fail_does_not_hide_the_others(evh):
    tickets(evh, 2)
    config("broken", adapter=answering("1 / 0"))
    config("sound", adapter=answering("'bug'"))
    done = evh("run", "--config", "broken", "sound", code=3)
    assert "ZeroDivisionError" in done.out
    assert "2 of 2 calls of broken failed" in done.err
    assert footers(evh)["sound"]["mean"] == 0.5


def test_values_name_their_arms_and_reach_nested_keys():
    written = {
        "provider": "openai",
        "base_url": "http://127.0.0.1:9/v1",
        "api_key_env": "OURS",
        "params": {"kept": 1},
        "vary": {"model": ["org/small", "anthropic:large"], "params.top_k": [3], "system": {"terse": "Be brief."}},
    }
    found = dict(variants(written, "try.yaml"))
    assert list(found) == ["small-top_k=3-terse", "large-top_k=3-terse"]
    assert found["large-top_k=3-terse"] == {
        "provider": "anthropic",
        "model": "large",
        "params": {"kept": 1, "top_k": 3},
        "system": "Be brief.",
    }


VALUES = st.lists(st.text(max_size=8) | st.integers() | st.none(), min_size=1, max_size=3, unique=True)


@given(st.dictionaries(st.sampled_from(["system", "prompt", "seed"]), VALUES, min_size=1))
def test_every_combination_comes_once(vary):
    made = [tuple(keys[key] for key in vary) for _, keys in variants({"vary": vary}, "try.yaml")]
    assert len(made) == len(set(made)) == prod(map(len, vary.values()))
