"""Reading a judge's verdict out of its reply.

A verdict counts only after the prompt's marker, which the judged text cannot hold. So nothing here may turn other
text into the marker: no escapes are decoded for it, and no look-alike letters folded.
"""

import re
from collections.abc import Iterable

from evh.messages.reasoning import starts_with_reasoning, without_reasoning
from evh.project.embedded_json import find_json
from evh.project.values import as_text

_DECORATION = r"""[\s*_`"'“”‘’\[(<{#>|✅❌✓✔✗✘\ufe0f]"""
_CLOSING = r"""[ \t*_`"'“”‘’\])>}|✅❌✓✔✗✘\ufe0f]"""
_SEPARATOR = re.compile(
    r"""[ \t*_`"'\]]*(?:(?P<firm>[:：=>|]|\r?\n)|[-–—→]+>?|(?:is|to|of)\b(?:[ ](?:now|therefore|a(?=[ ]\w)))?:?)""",
    re.IGNORECASE,
)
# What may stand before the marker: the start of a line, sentence or JSON member, or a word that makes it the judge's.
_LEAD = re.compile(
    r"""(?:^|[\n.!?。:;,{<|(—–]|\d\)|\b(?:my|our|final|overall|revised|corrected|updated|the|so|thus|therefore|hence))
        [ \t*_`"'\[#>+•✅❌-]*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_AFTER_A_CHOICE = rf"{_CLOSING}*(?:\Z|\r?\n|</|[.,;:!。](?!\d)|[ ]?[(—–]|[ ]-+[ ]|[ ](?:because|since|as)\b)"


def read_verdict(reply: str, marker: str, choices: Iterable[str]) -> str | None:
    """The last verdict that a reply gives outside its reasoning. There is no default.

    Args:
        reply: What the judge wrote: text in any ordinary formatting, or JSON.
        marker: The word that introduces a verdict, in any case.
        choices: The verdicts that it may give.

    Returns:
        One of the choices, or None if the last verdict is none of them, or there is no verdict.
    """
    by_length = sorted(choices, key=len, reverse=True)  # "pass with notes" before "pass"
    text = without_reasoning(reply)
    mentions = list(re.finditer(rf"(?<![A-Za-z\d]){re.escape(marker)}(?![A-Za-z\d]|-\w)", text, re.I | re.ASCII))
    if not mentions:
        # After a closing tag alone, the rest could be a quotation from the judged text.
        is_all_the_judges = text is reply or starts_with_reasoning(reply)
        return _bare_choice(text, by_length) if is_all_the_judges else None
    if text.lstrip().startswith(("{", "```")) and text.rstrip().endswith(("}", "```")):
        members = find_json(text)
        for mention in mentions if isinstance(members, dict) else ():
            if mention[0] in members:
                return _opening_choice(as_text(members[mention[0]]), by_length)
    for mention in reversed(mentions):
        separator = _SEPARATOR.match(text, mention.end())
        if separator is None or not _LEAD.search(text, max(0, mention.start() - 40), mention.start()):
            continue
        choice = _opening_choice(text[separator.end() : separator.end() + 1000], by_length)
        if choice or separator["firm"]:  # A draft must not stand in for a final verdict that cannot be read.
            return choice
    return None


def _bare_choice(text: str, choices: list[str]) -> str | None:
    for choice in choices:
        if re.fullmatch(rf"{_DECORATION}*{re.escape(choice.strip())}{_CLOSING}*\.?{_CLOSING}*", text.strip(), re.I):
            return choice
    return None


def _opening_choice(text: str, choices: list[str]) -> str | None:
    """The choice that a text opens with, unless the text goes on to qualify it or to name another."""
    any_choice = "|".join(re.escape(choice.strip()) for choice in choices)
    for choice in choices:
        inflected = "(?:ed|es|s)?" if choice.casefold() in ("pass", "fail") else ""
        written = rf"{_DECORATION}*(?:answer )?{re.escape(choice.strip())}{inflected}(?: is better)?"
        another = rf"{_CLOSING}*,(?: or)? {_DECORATION}*(?:{any_choice}){_CLOSING}*(?:[.,\r\n]|\Z)"
        if re.match(rf"{written}(?!{another}){_AFTER_A_CHOICE}", text, re.IGNORECASE):
            return choice
    return None
