"""Figures and remarks that a first reader could take for something that they are not."""

import pytest

from evh.views.formatting import Numbers

from support.owner import record


def printed(evh, *words):
    return " ".join(evh(*words).out.split())


@pytest.mark.parametrize("is_share", [True, False])
@pytest.mark.parametrize("low", [-0.0, -0.0001])
def test_a_figure_that_rounds_to_zero_has_no_minus(is_share, low):
    numbers = Numbers(is_share)
    assert numbers.span(low, 0.5, "+") == ("0.0 to +50.0" if is_share else "0.000 to +0.500")
    assert numbers.plain(-0.001).startswith("-0.")


def labelled(owner, items, **sets):
    """Each set labels so many of the first items."""
    records = []
    for n in range(items):
        answer = "ab"[n % 2]
        records.append(record(f"i{n}", said=answer, outcome={name: answer for name, most in sets.items() if n < most}))
    owner.dataset("d", records)
    for name in sets:
        owner.label("d", f"outcome.{name}", name)
    owner.arms("d", "said")


def test_two_counts_of_missing_labels_say_which_is_which(evh, owner):
    labelled(owner, 20, few=13, more=17)
    sheet = printed(evh, "inspect", "--labels", "few")
    assert "7 with no label to score against" in sheet
    assert "unlabelled in every set 3" in sheet


def test_kappa_comes_with_its_scale(evh, owner):
    labelled(owner, 20, few=13, more=17)
    assert "kappa 1.00 (0 is chance, 1 is perfect)" in printed(evh, "labels")


@pytest.mark.parametrize(("labels", "remark"), [(193, "and leave out the other 7."), (150, "say nothing of the rest.")])
def test_a_few_missing_labels_are_counted_and_many_are_warned_of(evh, owner, labels, remark):
    labelled(owner, 200, truth=labels)
    assert remark in printed(evh, "inspect", "--labels", "truth")


def test_texts_that_differ_by_a_word_are_not_suggested_as_unlike(evh, owner):
    things = ("invoice", "password", "export")
    owner.dataset("d", [record(each, f"please help me with the {each} on my main account") for each in things])
    first, *others = evh("pick", "--dataset-id", "d", "--suggest", 3, "--json").json["suggestions"]
    assert "%" not in " ".join(first["reasons"])
    assert [each["novelty"] for each in others] == [0.1, 0.1]
    assert [each["reasons"] for each in others] == [["it has no label"]] * 2
