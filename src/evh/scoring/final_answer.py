r"""Where a reply states its answer: in `\boxed{}`, in `<answer>` tags, after `####` or after "the answer is"."""

import re
from collections.abc import Iterator

import msgspec

from evh.project.values import as_text, parse_json

_LONGEST = 2000  # characters in a stated answer
_MOST_STATEMENTS = (
    16  # of each kind are looked at, from the end; a model that runs on may repeat one thousands of times
)
_MOST_UNIT_WORDS = 2  # as in "18 square feet"; a number with more is in a sentence

_EMPHASIS = re.compile(r"([*_`])(?<![A-Za-z\d*_\\)}].)(\1{0,2})(?=[^\s*_])(.{1,500}?)(?<=\S)\1\2(?![A-Za-z\d])")
_STRAY_BOLD = re.compile(r"(?<=\S)\*\*(?![\w({-])")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:\{|(?P<bare>[^\s$]+))")
_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm|it)|mbox)\s*\{([^{}]*)\}")
_BRACE = re.compile(r"\\.|[{}]")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,]|\\[()]|and|or)*")
_ANSWER_TAG = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.IGNORECASE | re.DOTALL)
_HASHES = re.compile(r"(?<!#)####[ \t]*(?:(?P<last_line>[^#\s].*)\s*\Z|(?P<number>\W?\d[\d,.]*)(?<!\.)[ \t\r]*$)", re.M)
_AFTER_THE_WORD = re.compile(
    r"""[*_]*[ ]?[:：=][*_]*(?=\s)
      | [*_]*[ ]?[:：=]
      | (?P<verb>(?:[ ]to[ ](?:the|this|your)[ ]\w+)?[*_]*[ ](?:is|would[ ]be|should[ ]be|must[ ]be)\b)
        (?:,?[ ](?:therefore|thus|clearly|simply|indeed|actually|(?:most[ ])?likely|probably),?)?
        (?:[*_]*[ ]?[:：])?(?:[*_]+(?=\s))?
      | (?P<heading>[*_]*[ \t\r]*\n)""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_THE_ANSWER = re.compile(
    r"\b(?:(?:if|whether|suppose|assume|that if) (?:the|my|our)|this|that|your|their|his|her|an|no|wrong|incorrect"
    r"|previous|earlier|to (?:find|get|reach|check|verify|work out|calculate|determine) the(?: final)?)[ *_]+$",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\b(?:if|otherwise|had|were|unless|without)\b[^.!?\n]*$", re.IGNORECASE)
_OPENS_A_HEADING = re.compile(r"(?:^|\n)[#*_ ]*(?:final )?$", re.IGNORECASE)
_FIRST_STEP = re.compile(r"(?:Step )?1[.):] +\w+ \w")
_NEXT_SENTENCE = re.compile(r"\n|[.!?] [A-Z]")
_LETTERED = re.compile(r"\(?[A-Ja-j]\)|[A-J] ?[-:–]")
_A_REMARK = re.compile(r"(?:based|because|derived|supported|verified|confirmed|consistent|reasonable)\b", re.IGNORECASE)
_CHINESE_PHRASE = re.compile(r"(?:答案|答え)[*_]*(?:[是为為は][:：]?|[:：])(?:[*_]+(?=\s))?")
_FIRST_LINE = re.compile(r"\s*(?:(?:\$\$|\\\[|```\w*)\s*\n\s*)?(.*)")
_END_OF_CLAUSE = re.compile(r"[.!?](?:\s|$)|[。！]|,? (?:because|since)\b|, (?:as|which)\b")


class Statement(msgspec.Struct, gc=False):
    """One place where a reply says what its answer is."""

    position: int
    text: str
    enclosed: bool  # All of the text is the answer, as in a box. After a phrase, the rest of the line may go on.
    is_supposed: bool = False  # as in "If x were odd, the answer would be C"

    @property
    def clause(self) -> str:
        """The answer without the full stop, reasons or further sentences that follow it."""
        return self.text if self.enclosed else _END_OF_CLAUSE.split(self.text, maxsplit=1)[0].strip()


def stated_answers(reply: str) -> list[Statement]:
    """Each statement of the answer, the latest first, as it corrects the earlier. Supposed ones come last."""
    found: list[Statement] = []
    if "\\" in reply:
        found += _last_box(reply)
    if "#" in reply:
        found += _after_hashes(reply)
    if "nswer" in reply or ("W" in reply and "NSWER" in reply):  # One character is sought far faster.
        found += _in_json(reply) or _after_phrases(reply)
        if "</" in reply:
            found += [Statement(tag.start(), _tidy(tag[1]), False) for tag in _ANSWER_TAG.finditer(reply)]
    if "答" in reply:
        phrases = list(_CHINESE_PHRASE.finditer(reply))[-_MOST_STATEMENTS:]
        found += [_rest_of_line(reply, phrase.end()) for phrase in phrases]
    if not found:
        return found
    if len(found) > 1:
        found.sort(key=lambda each: (not each.is_supposed, each.position, each.enclosed), reverse=True)
    return [statement for statement in found if statement.text]


def without_emphasis(text: str) -> str:
    """A text without Markdown's bold, italics and code marks. The signs in `2*3*4` and `snake_case` stay."""
    if "*" in text or "_" in text or "`" in text:
        return _EMPHASIS.sub(lambda marked: without_emphasis(marked[3]), text)
    return text


def without_latex_text(text: str) -> str:
    r"""`\text{Paris}` as `Paris`."""
    return _LATEX_TEXT.sub(r"\1", text) if "\\" in text else text


def _last_box(reply: str) -> Iterator[Statement]:
    """Boxes that stand side by side are one answer with several parts."""
    contents: list[str] = []
    position = end = -1
    for box in list(_BOX.finditer(reply))[-_MOST_STATEMENTS:]:
        closing = box.end() if box["bare"] else _closing_brace(reply, box.end())
        if closing is None:
            continue
        content = (box["bare"] or "").rstrip(".") or reply[box.end() : closing - 1].strip()
        if not content:  # as in an echo of the instruction to use one
            continue
        if end < 0 or not _BETWEEN_BOXES.fullmatch(reply, min(end, box.start()), box.start()):
            contents = []
        contents.append(content)
        position, end = box.start(), closing
    if contents:
        yield Statement(position, ", ".join(dict.fromkeys(contents)), True)


def _closing_brace(reply: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(reply, start, start + _LONGEST):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end()
    return None


def _after_hashes(reply: str) -> Iterator[Statement]:
    """`####` also opens a Markdown heading, so it counts only on the last line or before a bare number."""
    start = reply.find("####")
    for found in _HASHES.finditer(reply, start) if start >= 0 else ():
        yield Statement(found.start(), _tidy(found["last_line"] or found["number"]), False)


def _in_json(reply: str) -> list[Statement]:
    """As in {"answer": 7, "confidence": 0.9}."""
    members = parse_json(reply) if 'answer"' in reply else None
    if not isinstance(members, dict):
        return []
    return [Statement(0, as_text(members[key]), False) for key in ("final_answer", "answer") if key in members]


def _after_phrases(reply: str) -> Iterator[Statement]:
    searched = reply.replace("NSWER", "nswer")
    end = len(reply)
    for _ in range(_MOST_STATEMENTS):
        end = searched.rfind("nswer", 1, end)
        if end < 0:
            return
        phrase = _AFTER_THE_WORD.match(reply, end + len("nswer"))
        if phrase is None:
            continue
        before = reply[max(0, end - 21) : end - 1]
        if _NOT_THE_ANSWER.search(before) or (phrase["heading"] and not _OPENS_A_HEADING.search(before)):
            continue
        statement = _rest_of_line(reply, phrase.end())
        if phrase["verb"]:
            if "would" in phrase["verb"]:
                statement.is_supposed = bool(_SUPPOSES.search(reply[max(0, end - 200) : end]))
            if not _A_REMARK.match(statement.text):
                yield statement
        elif not _heads_the_working(statement, reply, is_first_word=not before.strip("#*_ \n")):
            yield statement


def _heads_the_working(statement: Statement, reply: str, *, is_first_word: bool) -> bool:
    """As in "Answer: She sells 9 eggs a day. So she makes $18.", where the answer is not what follows the word."""
    if _FIRST_STEP.match(statement.text):
        return True
    clause = statement.clause
    if not is_first_word or _LETTERED.match(clause) or not any(map(str.isdigit, clause)):
        return False
    words = sum(word.isalpha() and len(word) > 1 for word in clause.split())
    is_a_step = words > (0 if "=" in clause else _MOST_UNIT_WORDS)
    return is_a_step and bool(_NEXT_SENTENCE.search(reply[statement.position :].strip()))


def _rest_of_line(reply: str, start: int) -> Statement:
    line = _FIRST_LINE.match(reply, start, start + _LONGEST)
    assert line is not None
    return Statement(start, _tidy(line[1]), False)


def _tidy(text: str) -> str:
    """Bold that opened before the phrase leaves its closing mark behind."""
    plain = without_emphasis(text)
    return (_STRAY_BOLD.sub("", plain) if "**" in plain else plain).strip()
