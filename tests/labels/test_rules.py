from pathlib import Path

import pytest

from support.owner import record

OUTCOMES = {
    "fixed": {"state": "closed", "comment": "FIXED in 2", "votes": 10, "tags": ["ui", "p1"]},
    "spam": {"state": "Closed", "reason": "not_planned", "votes": "2", "verdict": "no"},
    "open": {"state": "open", "votes": 2.0, "flag": True, "verdict": ["a", "b"]},
    "bare": {},
}


@pytest.fixture
def issues(owner):
    times = {"fixed": "2020-01-01", "spam": "2020-06-01", "open": "2999-01-01"}
    owner.dataset("d", [record(id, outcome=each, at=times.get(id), team=id[0]) for id, each in OUTCOMES.items()])


@pytest.mark.usefixtures("issues")
@pytest.mark.parametrize(
    ("condition", "matched"),
    [
        ("when: {outcome.state: closed}", "fixed spam"),
        ("when: {outcome.state: [open, lost]}", "open"),
        ("when: {outcome.state: closed, team: s}", "spam"),
        ("when: {fields.team: b}", "bare"),
        ("when: {outcome.votes: 2}", "spam open"),
        ("when: {outcome.flag: true}", "open"),
        ("when: {outcome.verdict: no}", "spam"),
        ("when: {outcome.tags: p1}", "fixed"),
        ("when: {outcome.comment: {matches: '(?i)fixed'}}", "fixed"),
        ("when: {body: {matches: 'report s'}}", "spam"),
        ("when: {outcome.reason: {exists: true}}", "spam"),
        ("when: {outcome.state: {exists: false}}", "bare"),
        ("when: {outcome.votes: {min: 3}}", "fixed"),
        ("when: {outcome.votes: {min: 2, max: 2}}", "spam open"),
        ("when: {created_at: {max: 2020-03-01}}", "fixed"),
        ("when: {outcome.state: {unless: closed}}", "open bare"),
        ("when: {outcome.state: closed}, unless: {outcome.reason: not_planned}", "fixed"),
        ("min_age: 14d", "fixed spam"),
    ],
)
def test_a_condition_matches_just_these_records(owner, condition, matched):
    owner.rules("d", f"- {{{condition}, label: no}}")
    assert owner.labels("d", "rules") == {id: ["no"] for id in matched.split()}


@pytest.mark.usefixtures("issues")
def test_the_first_matching_rule_decides_and_the_set_says_how_it_was_made(owner, project):
    rules = "- {when: {outcome.votes: 10}, label: [file, 007]}\n- {when: {team: o}, skip: waits}\n"
    made = owner.rules("d", rules + "- label_from: outcome.verdict").json
    assert owner.labels("d", "rules") == {"fixed": ["file", "007"], "spam": ["no"]}
    assert (made["source"], made["matched"], made["skipped"], made["unmatched"]) == ("rule", 2, 1, 1)
    assert {role: link["name"] for role, link in made["made_from"].items()} == {"capture": "d", "rules": "rules.yaml"}
    assert all(len(link["hash"]) == 64 for link in made["made_from"].values())


@pytest.mark.usefixtures("issues")
@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("label: a", "a list of rules"),
        ("- when: {team: a}", "exactly one of"),
        ("- {wehn: {team: a}, label: a}", "Did you mean 'when'"),
        ("- {when: {outcome.stat: a}, label: a}", "'outcome.state'"),
        ("- {when: {team: {match: a}}, label: a}", "'matches'"),
        ("- {when: {team: {matches: '('}}, label: a}", "rule 1"),
        ("- {when: {outcome.state: {min: 1}}, label: a}", "record 'fixed'"),
        ("- {min_age: soon, label: a}", "not an age"),
        ("- {when: {team: {}}, label: a}", "is empty"),
        ("- {when: {team: []}, label: a}", "is empty"),
        ("- when:\n  team: a\n  label: a", "'team'"),
        ("- label: a\n  label: b", "given twice"),
        ("- label: [a", "not valid YAML"),
    ],
)
def test_a_mistaken_rule_is_refused_by_its_cause(owner, rules, cause):
    Path("r.yaml").write_text(rules)
    assert cause in owner.refusal("label-from-capture", "--map", "r.yaml", "--set", "s")


def test_records_meet_items_by_id_and_changed_bodies_are_counted(owner):
    owner.dataset("d", "abc")
    owner.capture("later", [record(*each, outcome={"v": "x"}) for each in (("z",), ("b", "edited"), ("a",))])
    made = owner.rules("d", "- label_from: outcome.v", "--capture", "later").json
    assert (made["matched"], made["changed"], made["missing"]) == (2, 1, 1)
    assert owner.labels("d", "rules").keys() == {"a", "b"}


def test_outcomes_are_joined_from_the_newest_partner_in_another_capture(owner):
    owner.dataset("d", [record("a", issue="7"), record("b", issue=8.0), record("c", issue=9), record("none")])
    closed = [("new", 7, "2026-02-01", "done"), ("old", 7, "2026-01-01", "spam"), ("other", 8, None, "spam")]
    owner.capture("issues", [record(id, number=n, at=at, outcome={"why": why}) for id, n, at, why in closed])
    made = owner.rules("d", "- label_from: outcome.why", "--outcomes", "issues", "--join", "issue=number").json
    assert owner.labels("d", "rules") == {"a": ["done"], "b": ["spam"]}
    assert made["made_from"]["outcomes"]["name"] == "issues"
    words = ("label-from-capture", "--map", "rules.yaml", "--set", "s", "--outcomes", "issues")
    assert "go together" in owner.refusal(*words)
    assert "'number'" in owner.refusal(*words, "--join", "issue=nmuber")
    assert "Check --join" in owner.refusal(*words, "--join", "issue=id")


def test_a_list_is_not_taken_for_a_regular_expression(owner):
    owner.dataset("d", [record("a", outcome={"said": "spam"})])
    refused = owner.rules("d", "- {when: {outcome.said: {matches: [fixed, resolved]}}, label: x}", code=2)
    assert "one regular expression" in refused.json["error"]


def test_a_date_as_a_limit_includes_its_whole_day(owner):
    times = ["2026-03-01T23:59:59Z", "2026-03-02T00:00:00Z", "2026-03-02T23:59:59Z", "2026-03-03T00:00:00Z"]
    owner.dataset("d", [record(id, at=at) for id, at in zip("abcd", times, strict=True)])
    owner.rules("d", "- {when: {created_at: {min: 2026-03-02, max: 2026-03-02}}, label: x}")
    assert list(owner.labels("d", "rules")) == ["b", "c"]


@pytest.mark.parametrize(
    ("written", "has", "meant"),
    [
        ("outcome.labels", {"labels": ["bug"]}, "labels"),
        ("fields.label", {"labels": ["bug"]}, "labels"),
        ("outcome.source", {"source": "bug"}, "source"),
        ("labels", {"outcome": {"labels": ["bug"]}}, "outcome.labels"),
        ("source", {"outcome": {"source": "bug"}}, "outcome.source"),
        ("state", {"outcome": {"state": "bug"}}, "outcome.state"),
        ("outcome.area", {"fields": {"area": "bug"}}, "area"),
    ],
)
def test_a_path_into_the_wrong_part_of_the_records_is_refused(owner, written, has, meant):
    owner.dataset("d", [record("a") | has])
    assert f"Did you mean {meant!r}?" in owner.rules("d", f"- {{when: {{{written}: bug}}, label: x}}", code=2).err
    assert owner.rules("d", f"- {{when: {{{meant}: bug}}, label: x}}").json["matched"] == 1


def test_it_says_how_many_records_each_rule_decided(evh, owner):
    owner.dataset("d", [record(id, state=state) for id, state in zip("abcd", "ooxy", strict=True)])
    rules = "- {when: {state: o}, skip: open}\n- {when: {state: z}, label: never}\n- {when: {state: x}, label: [p, q]}"
    assert owner.rules("d", rules).json["how"]["decided"] == [2, 0, 1]
    shown = evh("label-from-capture", "--map", "rules.yaml", "--set", "again").out
    assert "rule 1 decided 2 (skip: open)\n  rule 2 decided 0 (label: never)" in shown
