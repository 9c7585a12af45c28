"""The quick search for hidden texts finds what a plain one does, and what is remembered of a run keeps up."""

import json
import random
import unicodedata

import pytest

from evh.agent import Agent, approve
from evh.project.values import example
from evh.testing import ScriptedModel, call, say
from evh.views.public import WITHHELD, open_catalog, text_search
from evh.views.public.net import Net
from evh.views.public.text_search import TextSearch, normalized
from evh.views.public.traces import PublicTraces

from support.hidden_project import SECRET, record
from support.pages import agent_run, capture, page, run

ESCAPES = ["\\u00e9", "\\u0020", "\\u005c", "\\ud83d\\ude00", "\\n"]
PIECES = [*'abnrtAB\\\\ \n\t\x00\x1c\x85\xa0\u2003ßİﬁ語😀é"', "ss", *ESCAPES]
SENTENCE = 'Dear café, my "parcel" from İzmir has not come 😀'


def plainly_found(hidden, text):
    long = [normalized([each])[0] for each in hidden if len(each.strip()) >= 24]
    return any(each in normalized([text])[0] for each in long if len(each) >= 12)


def withheld(bodies, value):
    return Net([bodies]).filtered([value], WITHHELD)[0]


@pytest.mark.parametrize("at_once", [1, 7, text_search.AT_ONCE])
def test_it_finds_what_a_plain_search_finds(monkeypatch, at_once):
    monkeypatch.setattr(text_search, "AT_ONCE", at_once)
    rng, found = random.Random(at_once), 0

    def words(most):
        return "".join(rng.choices(PIECES[: rng.choice([2, 14, None])], k=rng.randrange(most)))

    for _ in range(100):
        opening = words(rng.choice([20, 20, 600]))
        hidden = [opening * rng.randrange(2) + words(45) for _ in range(rng.randrange(1, 5))]
        forms = rng.choices([str, str.upper, json.dumps, lambda each: each[1:], lambda each: each[:-1]], k=8)
        texts = {words(30) + form(rng.choice(hidden)) + words(30) for form in forms}
        expected = {text for text in texts if plainly_found(hidden, text)}
        assert set(TextSearch([hidden]).holders(texts)) == expected, (hidden, texts)
        found += len(expected)
    assert 150 < found < 700


@pytest.mark.parametrize(
    "form",
    [
        str.upper,
        json.dumps,
        repr,
        lambda text: json.dumps(json.dumps({"q": text})),
        lambda text: text.replace(" ", "\n\t "),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: f"expected {example('The customer wrote this: ' + text)}",
    ],
    ids=["capitals", "json", "repr", "json twice", "spacing", "decomposed", "cut short in a reason"],
)
def test_a_long_text_or_a_line_of_one_is_withheld_in_any_form(form):
    for body in (SENTENCE, f"Hello,\n{SENTENCE}\nThanks", {"turns": [SENTENCE]}, json.dumps({"q": SENTENCE})):
        assert withheld([body], {"a": [f"So: {form(SENTENCE)}", "Hello,"]}) == {"a": [WITHHELD, "Hello,"]}


def test_a_short_body_is_withheld_only_where_it_stands_alone_or_in_quotes():
    same = ["pin 1", " PIN  1\n", '{"a": "Pin 1"}', "got 'pin 1'", "42", {"n": 1, "q": "A"}, '{"q": "a", "n": 1}']
    others = ["my pin 1 is", "pin 12", 42, "a", {"q": "a"}, "", None]
    bodies = ["pin 1", 42, {"q": "a", "n": 1}, ""]
    assert withheld(bodies, [*same, *others]) == [WITHHELD] * len(same) + others


def test_keys_are_withheld_too_and_stay_apart():
    shown = withheld([SENTENCE], {SENTENCE: 1, SENTENCE.upper(): 2, "other": 3})
    assert shown == {f"{WITHHELD} 1": 1, f"{WITHHELD} 2": 2, "other": 3}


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
