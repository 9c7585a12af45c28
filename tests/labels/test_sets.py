import json
from pathlib import Path

import msgspec
import pytest
from sklearn.metrics import cohen_kappa_score

from evh.labels import LabelSet

from support.model_servers import ModelServer, cut_off
from support.owner import record


def truths(**labels):
    return [record(id, outcome={"truth": label}) for id, label in labels.items()]


def test_a_set_is_never_replaced(owner):
    owner.dataset("d", truths(a="x"))
    owner.label("d")
    assert "already exists" in owner.refusal("label-from-capture", "--map", "rules.yaml", "--set", "truth")


def test_labels_follow_the_hash_and_among_equal_bodies_the_id_decides(owner):
    labels = {"a": ("one", "x"), "t1": ("twin", "x"), "t2": ("twin", "y"), "u1": ("pair", "x"), "u2": ("pair", None)}
    owner.dataset("d", [record(id, body, outcome={"truth": label}) for id, (body, label) in labels.items()])
    owner.label("d")
    bodies = {"renamed": "one", "a": "edited", "t2": "twin", "t3": "twin", "u2": "pair", "u3": "pair"}
    owner.dataset("other", [record(*each) for each in bodies.items()])
    assert owner.labels("other", "truth") == {"renamed": ["x"], "t2": ["y"], "u3": ["x"]}


def test_a_name_is_the_datasets_own_set_else_the_only_one_that_labels_its_items(evh, owner):
    for name, records in (("one", truths(a="1")), ("far", truths(z="9")), ("two", truths(a="2", b="2"))):
        owner.dataset(name, records)
    owner.dataset("d", "ab")
    owner.label("one")
    owner.label("far")
    assert owner.labels("d", "truth") == {"a": ["1"]}
    owner.label("two")
    assert "DATASET/SET" in owner.refusal("inspect", "--dataset-id", "d", "--labels", "truth")
    assert "labels no item" in owner.refusal("inspect", "--dataset-id", "d", "--labels", "far/truth")
    assert owner.labels("d", "one/truth,two/truth") == {"a": ["1"], "b": ["2"]}
    assert owner.labels("one", "truth") == {"a": ["1"]}


def test_agreement_is_cohens_kappa_on_the_items_that_both_label(evh, owner, project):
    first, second = ["abc"[n % 3] for n in range(40)], ["ABC"[n % 3 if n % 4 else 0] for n in range(40)]
    outcomes = [*({"p": p, "q": q} for p, q in zip(first, second, strict=True)), {"p": "a"}]
    for name in ("d", "e"):
        owner.dataset(name, [record(f"r{n}", outcome=each) for n, each in enumerate(outcomes)])
    owner.dataset("far", truths(z="a"))
    owner.label("far")
    owner.label("d", "outcome.p", "p")
    owner.label("e", "outcome.q", "q")
    (pair,) = evh("labels", "--json").json["agreement"]
    assert (pair["first"], pair["second"], pair["items"]) == ("d/p", "e/q", 40)
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(first, [each.lower() for each in second]))
    assert pair["confusion"]["b"] == {"a": 3, "b": 10}
    assert "3 × 'b' in the first, 'a' in the second" in evh("labels").out
    assert "first \\ second" in evh("labels", "--confusion").out

    with project.draft(LabelSet, "e/q", replace=True) as draft:  # As if the two were made on different branches.
        draft.commit(msgspec.structs.replace(project.load(LabelSet, "e/q"), agreement={}))
    assert evh("labels", "--json").json["agreement"] == [pair]
    evh("validate")


def test_labels_that_share_an_answer_agree_and_free_text_has_no_table(evh, owner):
    owner.dataset("d", [record(f"r{n}", outcome={"p": [f"x{n}", f"y{n}"], "q": f"y{n}"}) for n in range(40)])
    owner.label("d", "outcome.p", "p")
    owner.label("d", "outcome.q", "q")
    (pair,) = evh("labels", "--json").json["agreement"]
    assert (pair["agreed"], pair["confusion"]) == (1, {})


def test_a_datasets_listing_has_the_sets_of_the_datasets_that_its_items_came_from(evh, owner):
    for name in ("v1", "month", "far"):
        owner.dataset(name, truths(**{name: "x"}))
        owner.label(name)
    evh("pick", "--dataset-id", "month", "--item", "month", "--for", "v1")
    evh("dataset-extend", "v1", "--dataset-id", "v2", "--picks")
    evh("reference-promote", "--dataset-id", "v2", "--labels", "v1/truth", "--reason", "r", "--tier", "silver")
    listed = {
        each["name"]: each["reference_for"] for each in evh("labels", "--dataset-id", "v2", "--json").json["sets"]
    }
    assert listed == {"v1/truth": {"v2": "silver"}, "month/truth": {}}


def test_a_promotion_needs_a_reason_and_gold_outranks_a_later_silver(evh, owner):
    owner.dataset("d", truths(a="x"))
    owner.label("d")
    owner.label("d", "id", "other")
    assert "needs a reason" in owner.refusal("reference-promote", "--labels", "truth", "--reason", " ")
    for name, tier, in_force in (
        ("other", "silver", "other"),
        ("truth", "gold", "truth"),
        ("other", "silver", "truth"),
    ):
        evh("reference-promote", "--labels", name, "--reason", "checked", "--tier", tier)
        assert owner.sheet("d")["labels"] == f"d/{in_force}"


def test_a_run_labels_with_its_decisions_but_not_where_it_failed(evh, owner):
    owner.dataset("d", ["good", "crash", "empty", "unclear"])
    source = """def call(item, params):
    return {"good": {"decision": "file", "why": "w"}, "empty": "", "unclear": {"why": "w"}}[item.id]"""
    evh("run", "--config", owner.python_arm("big", source, "scorers: [{type: match, path: decision}]"), code=None)
    made = evh("label-from-run", "--run", "big", "--set", "model", "--json").json
    assert owner.labels("d", "model") == {"good": ["file"]}
    assert (made["source"], made["by"], made["unanswered"]) == ("model", "big", 3)


def test_an_answer_that_was_cut_off_labels_nothing(evh, owner):
    owner.dataset("d", ["whole", "long"])
    with ModelServer(lambda seen: cut_off("file") if "long" in seen.prompt else "file") as server:
        Path("big.yaml").write_text(json.dumps(server.config()))
        evh("run", "--config", "big.yaml")
    evh("label-from-run", "--run", "big", "--set", "model")
    assert owner.labels("d", "model") == {"whole": ["file"]}


def test_of_repeated_tries_the_commonest_labels_and_a_tie_does_not(evh, owner):
    owner.dataset("d", ["abbb", "abab"])
    source = "tries = {}\ndef call(item, params):\n    return next(tries.setdefault(item.id, iter(item.id)))"
    evh("run", "--config", owner.python_arm("arm", source), "--repeat", 4)
    evh("label-from-run", "--run", "arm", "--set", "model")
    assert owner.labels("d", "model") == {"abbb": ["b"]}


def test_a_few_labels_of_its_own_do_not_stand_for_a_version_that_another_set_labels(evh, owner):
    owner.dataset("v1", truths(a="x", b="x"))
    owner.label("v1")
    owner.dataset("v2", ["a", "b", *truths(c="y")], "--from", "v1")
    owner.label("v2", name="extra")
    done = evh("run", "--config", owner.python_arm("arm", "def call(item, params): return 'y'"), "--dataset-id", "v2")
    assert "match: 33.3%" in done.out
    assert evh("inspect", "--json").json["labels"] == "v2/extra,v1/truth"


def test_neither_a_models_set_nor_an_empty_one_unseats_the_only_other(evh, owner):
    owner.dataset("d", truths(a="x", b="y"))
    owner.label("d")
    run = ("run", "--config", owner.python_arm("arm", "def call(item, params): return 'y'"), "--json")
    evh(*run)
    evh("label-from-run", "--run", "arm", "--set", "model")
    owner.label("d", "outcome.nothing", "empty")
    assert evh(*run).json["mean"] == 0.5
