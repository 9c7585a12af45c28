"""Setting aside the reasoning that a model writes before its answer, in `<think>` tags and the like."""

import re

from evh.project.values import MISSING, parse_json

_NAMES = r"(?:seed:)?think|thinking|thoughts?|reasoning|reflection|scratch_?pad|inner_monologue"
_OPENS = rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|>analysis"
_CLOSES = rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>|<\|channel\|>final<\|message\|>"
_TAG = re.compile(rf"(?=[<\[◁])(?:(?P<opens>{_OPENS})|{_CLOSES})", re.IGNORECASE)
_MAYBE_A_TAG = re.compile(r"<[/|]?[tTrRsSiIbecE]")  # It begins with one plain character, which is sought far faster.
_ANSWER_TOKENS = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE|return|end)\|>")
_TAG_NAME = re.compile(rf"{_NAMES}|channel", re.IGNORECASE)


def without_reasoning(reply: str) -> str:
    """A reply without its reasoning. That is empty if the reply never leaves it, and the same object if it has none."""
    if ("<" in reply and _MAYBE_A_TAG.search(reply)) or "THINK]" in reply or "◁" in reply:
        return split_reasoning(reply)[1]
    return reply


def split_reasoning(reply: str) -> tuple[str, str]:
    """Set apart the reasoning in `<think>` and similar tags.

    Args:
        reply: A model's text. Its opening tag may have been in the prompt, and its closing tag may never have come.

    Returns:
        The reasoning, and the rest of the text.
    """
    tags = list(_TAG.finditer(reply))
    if not tags or parse_json(reply) is not MISSING:  # In JSON, a tag is data.
        return "", reply
    reasoning: list[str] = []
    rest: list[str] = []
    position, opening = 0, None
    for tag in tags:
        if tag["opens"]:
            opening = opening or tag
        elif opening is None:
            reasoning += [*rest, reply[position : tag.start()]]
            rest, position = [], tag.end()
        elif _closes(tag[0], opening[0]):
            rest.append(reply[position : opening.start()])
            reasoning.append(reply[opening.end() : tag.start()])
            position, opening = tag.end(), None
    if opening and _starts_a_line(reply[position : opening.start()]):
        rest.append(reply[position : opening.start()])
        reasoning.append(reply[opening.end() :])
    elif position == 0:  # A sentence that only mentions a tag.
        return "", reply
    else:
        rest.append(reply[position:])
    return "\n".join(reasoning).strip(), _ANSWER_TOKENS.sub("", "\n".join(rest)).strip()


def starts_with_reasoning(reply: str) -> bool:
    """Whether the first thing in a reply is a tag that opens reasoning."""
    tag = _TAG.match(reply.lstrip())
    return bool(tag and tag["opens"])


def mentions_reasoning(pattern: str) -> bool:
    """Whether a user's regular expression looks for a reasoning tag, and so needs the whole reply."""
    return any(_TAG_NAME.search(tag) for tag in re.findall(r"(?<!\?P)(?<!\?)[<\[◁][\\/|\w:]+[>\]▷]", pattern))


def _closes(closing: str, opening: str) -> bool:
    """`</reflection>` inside `<thinking>` does not end the thinking."""
    return not closing.startswith("</") or closing[2:].lower() == opening[1:].lower()


def _starts_a_line(before: str) -> bool:
    return not before.rpartition("\n")[2].strip()
