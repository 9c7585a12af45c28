"""The quick search for hidden texts finds what a plain one does, and what is remembered of a run keeps up."""

import json
import random
import re

import pytest

from evh.agent import Agent, approve
from evh.project.hashing import hash_value
from evh.project.values import MISSING, parse_json, parts
from evh.testing import ScriptedModel, call, say
from evh.views.public import hidden_text_search, open_catalog
from evh.views.public.hidden_text_search import HiddenTextSearch
from evh.views.public.traces import PublicTraces
from evh.views.public.what_is_hidden import MaskedProject

from support.hidden_project import SECRET, record
from support.pages import agent_run, capture, page, run

ESCAPES = ["\\u00e9", "\\u0020", "\\u005c", "\\ud83d", "\\ude00", "\\n"]
PIECES = [*'abnrtAB\\\\ \n\t\x1c\x85\xa0\u2003ßİﬁ語😀é"', "ss", *ESCAPES]


def bare(text):
    unescaped = re.sub(r"(?:\\u[0-9a-fA-F]{4})+", lambda found: json.loads(f'"{found[0]}"'), text)
    return re.sub(r"\\+[nrt]?|\s+", "", unescaped).casefold()


def plainly_found(hidden, texts):
    long = [bare(each) for each in map(str.strip, hidden) if len(each) >= 24 and len(bare(each)) >= 12]
    return any(each in bare(text) for each in long for text in texts)


@pytest.mark.parametrize("at_once", [1, 7, hidden_text_search.AT_ONCE])
def test_it_finds_what_a_plain_search_finds(monkeypatch, at_once):
    monkeypatch.setattr(hidden_text_search, "AT_ONCE", at_once)
    rng, verdicts = random.Random(at_once), []

    def words(most):
        return "".join(rng.choices(PIECES[: rng.choice([2, 14, None])], k=rng.randrange(most)))

    for _ in range(150):
        opening = words(20)
        hidden = [opening * rng.randrange(2) + words(45) for _ in range(rng.randrange(1, 5))]
        index = HiddenTextSearch(hidden)
        for _ in range(8):
            quoted = rng.choice([str, str.upper, json.dumps, lambda each: each[1:]])(rng.choice(hidden))
            text = rng.choice(["", words(30)]) + quoted + rng.choice(["", words(30)])
            cut = rng.choice([0, rng.randrange(len(text) + 1)])
            verdicts.append(index.found_in(texts := [text[:cut], text[cut:]]))
            assert verdicts[-1] == plainly_found(hidden, texts), (hidden, texts)
            assert index.has(quoted) == (bare(quoted) in {bare(each.strip()) for each in hidden} - {""})
    assert 200 < sum(verdicts) < 1000


def plainly_met(bodies, goal, rest):
    hidden = [each for each in parts(bodies) if isinstance(each, str)]
    values = [each for each in parts([goal, rest]) if each and isinstance(each, str | dict | list)]
    texts = {each.strip() for each in values if isinstance(each, str)}
    parsed = [each for each in map(parse_json, texts) if each is not MISSING and each not in ({}, [])]
    wholes = [*values, *texts, *parsed, *(text for text in parts(parsed) if isinstance(text, str))]
    is_goal = isinstance(goal, str) and bare(goal) in {*map(bare, hidden)} - {""}
    return is_goal or bool({*map(hash_value, wholes)} & {*map(hash_value, bodies)}) or plainly_found(hidden, texts)


def test_a_run_meets_a_hidden_body_wherever_a_plain_search_says_so(tmp_path):
    bodies = ["pin 1", " pin 2", 42, {"q": "a", "n": 1}, ["b", "c"], '{"k":1}', "a text that is long enough to quote"]
    capture(tmp_path, "private", [{"id": f"i{n}", "body": body} for n, body in enumerate(bodies)])
    run(tmp_path, "dataset-from-capture", "private", "--dataset-id", "private", "--hide-text")
    project, rng, verdicts = MaskedProject(tmp_path), random.Random(1), []
    forms = [lambda e: [e], lambda e: {"k": e}, json.dumps, " {} ".format, "so: {}".format, lambda e: str(e).upper()]

    def value():
        made = rng.choice([*bodies, "b", "c", 1, "", None, [], *"vwxyz"])
        for form in rng.choices(forms, k=rng.randrange(4)):
            made = form(made)
        return made

    for _ in range(2000):
        goal, rest = value(), value()
        verdicts.append(project.is_met_in(goal, rest))
        assert verdicts[-1] == plainly_met(bodies, goal, rest), (goal, rest)
    assert 400 < sum(verdicts) < 1600


def test_a_listed_run_is_read_once_and_is_hidden_when_it_goes_on_to_meet_hidden_text(tmp_path, monkeypatch):
    capture(tmp_path, "private", [secret := record(SECRET, 0)])
    run(tmp_path, "dataset-from-capture", "private", "--dataset-id", "private", "--hide-text")
    agent_run(tmp_path, "An open goal", say("Done."))
    model = ScriptedModel([call("page", team="search"), say(f"It said: {secret['body']}")])
    policy = '@id("all") @ask permit(principal, action, resource);'
    agent = Agent("pager", model=model, tools=[page], policy=policy, store=tmp_path / "journal.db")
    catalog = open_catalog(tmp_path)

    def goals():
        return [each["goal"] for each in catalog.traces()["traces"]]

    with agent.store:
        waiting = agent.run_sync("Page the search team", tenant="acme")
        assert goals() == ["Page the search team", "An open goal"]
        with monkeypatch.context() as patch:
            patch.delattr(PublicTraces, "read")
            assert goals() == ["Page the search team", "An open goal"]
        approve(waiting.approval, by="dana", tenant="acme", store=agent.store)
        agent.resume_sync(waiting.trace_id, tenant="acme")
    assert goals() == [None, "An open goal"]
    assert catalog.trace(waiting.trace_id)["hidden"]
