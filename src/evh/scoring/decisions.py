"""What a scorer reads in a reply, without a label. Two replies that read alike are one decision."""

from collections.abc import Callable
from itertools import islice

from evh.messages.reasoning import without_reasoning
from evh.project.embedded_json import find_json
from evh.project.values import MISSING, as_text
from evh.scoring.outputs import NoAnswer, Unscorable
from evh.scoring.spec import ScorerSpec
from evh.scoring.text_scorers import final_texts

TextReader = Callable[[str], str]


def text_reader(spec: ScorerSpec) -> TextReader:
    """Make the function that gives the decision in a text: the part that the scorer names, or else the whole reply.

    A text in which the scorer finds no answer stands for itself.
    """
    read = _reader_of(spec.type)
    skips_reasoning = not spec.sees_reasoning

    def decision(text: str) -> str:
        if skips_reasoning:
            text = without_reasoning(text)
        try:
            return read(text)
        except (NoAnswer, Unscorable):
            return text

    return decision


def _reader_of(kind: str) -> TextReader:
    """The modules of number, choice and math compile large patterns, so they load only when used."""
    if kind in ("match", "cost"):
        return _stated_text
    if kind in ("json", "fields", "schema"):
        return _embedded_json
    if kind == "number":
        from evh.scoring.number_scorer import final_number

        return lambda text: str(final_number(text))
    if kind == "choice":
        from evh.scoring.choice_scorer import chosen_letter

        return chosen_letter
    if kind == "math":
        from evh.scoring.math_scorer import final_formula

        return final_formula
    return str


def _stated_text(text: str) -> str:
    """Of a stated answer the whole line counts, since a shorter reading could make two answers one."""
    if text.lstrip().startswith(("{", "[", "```")):  # JSON, whose keys and values keep their case
        return text
    readings = list(islice(final_texts(text), 2))
    return readings[-1] if readings else text


def _embedded_json(text: str) -> str:
    found = find_json(text)
    return text if found is MISSING else as_text(found)
