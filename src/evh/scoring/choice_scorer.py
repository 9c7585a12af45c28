"""The scorer `choice`: the letter, A to J, that a reply picks in a multiple-choice question."""

import re
from typing import Any
from unicodedata import normalize

from evh.project.values import as_text, example
from evh.scoring.built_in_interface import Mark, Measure, mark_for
from evh.scoring.final_answer import stated_answers, without_emphasis, without_latex_text
from evh.scoring.outputs import NoAnswer, Unscorable
from evh.scoring.spec import ScorerSpec

_NOUN = r"(?i:option|choice|letter|alternative|选项)"
_FOLLOWS_A_LETTER = r"(?:is|because|since|as|and|or|seems|fits|but)\b"
_NO_WORD_NEXT = r"(?![A-Za-z\d]|['’.-][A-Za-z]|[+#])"
_LETTER = rf"""(?<![A-Za-z\d'’.°])(?:
      [(\[][A-Ja-j][)\]]
    | {_NOUN}[ :]*[(\["']?[A-J]{_NO_WORD_NEXT}[)\]"']?
    | {_NOUN}[ :]*[b-h]{_NO_WORD_NEXT}
    | ['"][A-J]['"]
    | [A-Ja-j](?:\)|(?=[.:"']*[ \t\r]*(?:\n|\Z)|[.:][ ]))
    | [B-HJ]{_NO_WORD_NEXT}
    | [AI]{_NO_WORD_NEXT}(?![ ](?!{_FOLLOWS_A_LETTER})[A-Za-z\d])  # not the words "A" and "I"
)"""
# "E. coli" has the form of "B. mitochondria", so only knowing the name tells them apart.
_SPECIES = re.compile(
    r"""\b(?: A\.[ ](?:aegypti|afarensis|baumannii|flavus|fumigatus|gambiae|niger|thaliana|tumefaciens)
            | B\.[ ](?:abortus|anthracis|burgdorferi|cereus|fragilis|henselae|pertussis|subtilis|thuringiensis)
            | C\.[ ](?:albicans|auris|botulinum|diff|difficile|diphtheriae|elegans|jejuni|neoformans|parvum
                      |perfringens|pneumoniae|tetani|trachomatis)
            | D\.[ ](?:discoideum|melanogaster|radiodurans|rerio)
            | E\.[ ](?:[Cc]oli|cloacae|faecalis|faecium|granulosus|histolytica|vermicularis)
            | F\.[ ](?:hepatica|tularensis)
            | G\.[ ](?:lamblia|vaginalis)
            | H\.[ ](?:capsulatum|ducreyi|erectus|habilis|influenzae|neanderthalensis|[Pp]ylori|sapiens)
          )\b""",
    re.VERBOSE,
)
# After a bare letter, what may make it part of a name: "B. F. Skinner", "B cells", "C major".
_REST_OF_A_NAME = re.compile(
    rf"""\.[ ][A-Z]\.[ ]?[A-Z]
       | [ ](?!{_FOLLOWS_A_LETTER}
              | (?:which|that|this|the|not|only|here|then|too|though|however|based|given|due|according|instead|if|so
                  |for|in|on|by|to|of|at|with|from|over|rather|would|was|has|should|must)\b)[a-z]""",
    re.VERBOSE,
)
_ANY_LETTER = re.compile(_LETTER, re.VERBOSE)
_OPENING = re.compile(rf"""(?:[\s"'$>#-]|\[(?="))*?(?:the[ ])?(?P<letter>{_LETTER})""", re.VERBOSE)
_CLOSING = re.compile(r"(?:\(([A-J])\)|\b(?:is|ist|es|est|[Oo]ption|[Cc]hoice):? ([A-J]))[.!]?$")
_DOUBT = re.compile(r"\b(?:not|never|wrong|incorrect|false|or|and|except|neither)\b|n['’]t\b", re.IGNORECASE)
_SET_APART = re.compile(r"""["'$\]]*(?:[.:,;。]|[ \t\r]*(?:\n|\Z)|[ ][-–—(]|[ ](?:because|since)\b)""")
_ANOTHER = re.compile(rf"(?:[ ]?[,/&、][ ]?|,?[ ](?:and|or)[ ])(?P<letter>{_LETTER})(?![ ](?:is|are)\b)", re.VERBOSE)
_PICKED = re.compile(
    rf"""(?<!not[ ])(?<!n't[ ])
         (?i:\b(?:choose|chose|pick|select|go[ ]with|going[ ]with|say|it[ ]is|it['’]s|must[ ]be)|选择?
            | \b(?:correct|right|best|final|my)[ ](?:option|choice|one|letter)(?:[ ]is)?
            | \b(?:so|therefore|thus|hence),?
         ):?[ ]?(?P<letter>{_LETTER})(?![ ](?:is|are|would|can|does)\b)
       | (?P<subject>{_LETTER})[ ]is[ ](?:the[ ])?(?:correct|right|best|answer)\b""",
    re.VERBOSE,
)


def choice_measure(_spec: ScorerSpec) -> Measure:
    """Compare the letter that an answer picks with those that its label accepts."""
    return _measure


def _measure(answer: Any, accepts: list[Any]) -> Mark:
    letters = [letter for letter in map(_label_letter, accepts) if letter]
    if not letters:
        raise Unscorable(f"the label {example(accepts[0])} is not one letter from A to J")
    given = chosen_letter(as_text(answer))
    return mark_for(given in letters, given, answer)


def chosen_letter(reply: str) -> str:
    """The letter that a reply states as its answer, picks in so many words, or opens or closes with.

    Raises:
        NoAnswer: If it names no letter, or gives several as its answer.
        Unscorable: If it names letters and picks none in a way that evh knows.
    """
    if len(reply) == 1 and reply in "ABCDEFGHIJ":
        return reply
    for statement in stated_answers(reply):
        if opening := _OPENING.match(_plain(statement.text)):
            return _single(opening)
        if letter := _closing_letter(_plain(statement.text)):
            return letter
    text = _plain(reply).strip()
    if picks := list(_PICKED.finditer(text)):
        return _single(picks[-1])
    lines = text.splitlines() or [""]
    openings = [_option_line(line) for line in lines]
    if openings[-1] and openings[-1].end() >= len(lines[-1].rstrip(" .")):  # a letter alone on the last line
        return _single(openings[-1])
    listed = {_single(opening) for opening in openings if opening}
    if len(listed) == 1 and (openings[0] or openings[-1]):
        return listed.pop()
    if letter := _closing_letter(lines[-1]):
        return letter
    if _ANY_LETTER.search(text) or _SPECIES.search(reply):
        raise _unclear(reply)
    raise NoAnswer("no letter from A to J")


def _label_letter(label: Any) -> str | None:
    text = as_text(label)
    if len(text) == 1 and text in "ABCDEFGHIJ":
        return text
    statements = stated_answers(text)
    opening = _option_line(_plain(statements[0].text if statements else text))
    return _letter_in(opening["letter"]) if opening and not _ANOTHER.match(opening.string, opening.end()) else None


def _plain(text: str) -> str:
    text = without_latex_text(without_emphasis(normalize("NFKC", text))).replace("\\(", "").replace("\\)", "")
    return _SPECIES.sub("species", text) if ". " in text else text


def _option_line(line: str) -> re.Match[str] | None:
    """A line such as `B`, `(b) Paris` or `B. Paris`, and not a sentence about B."""
    opening = _OPENING.match(line)
    if opening is None or re.match(r" (?:is|are|would|can|does)\b", line[opening.end() :]):
        return None
    is_bracketed = opening["letter"].endswith((")", "]", "'", '"'))
    if is_bracketed or _SET_APART.match(line, opening.end()) or _ANOTHER.match(line, opening.end()):
        return opening
    return None


def _closing_letter(line: str) -> str | None:
    """As in "It is Paris (C)." or "The right statement is C.", if that sentence has no other letter and no doubt."""
    sentence = line.rpartition(". ")[2]
    closing = _CLOSING.search(sentence)
    if closing is None or _DOUBT.search(sentence) or len(_ANY_LETTER.findall(sentence)) > 1:
        return None
    return closing[1] or closing[2]


def _single(found: re.Match[str]) -> str:
    letter = _letter_in(found["letter"] or found["subject"])
    other = _ANOTHER.match(found.string, found.end())
    if other and _letter_in(other["letter"]) != letter:
        raise NoAnswer("more than one letter")
    if found["letter"] == letter and _REST_OF_A_NAME.match(found.string, found.end()):
        raise _unclear(found.string[found.start() :])
    return letter


def _unclear(text: str) -> Unscorable:
    return Unscorable(f"it is not clear which letter {example(text)} picks")


def _letter_in(written: str) -> str:
    return written.rstrip(")]\"'")[-1].upper()
