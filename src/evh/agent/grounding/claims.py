"""The claims of action in an answer, and the writes that could support them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from evh.agent.gate.verifier import Attempt
from evh.agent.journal.calls_and_runs import Call


class Kind(NamedTuple):
    """A kind of action."""

    names: set[str]  # the words by which a tool shows it
    verbs: set[str]  # the words by which an answer claims it


def _kind(names: str, verbs: str) -> Kind:
    return Kind(set(names.split()), set(verbs.split()))


PAYING = _kind(
    "pay payment transfer wire charge refund credit",
    "paid transferred wired charged refunded credited sent issued moved",
)
KINDS = [
    PAYING,
    _kind(
        "order buy sell trade purchase book reserve schedule",
        "placed ordered bought sold purchased booked rebooked reserved scheduled created filled executed",
    ),
    _kind(
        "send mail email message notify post reply page invite",
        "sent emailed messaged notified posted replied forwarded paged invited issued added",
    ),
    _kind(
        "cancel cancellation deletion delete remove close revoke archive disable",
        "cancelled canceled deleted removed closed revoked archived disabled",
    ),
    _kind("create add open file", "created added opened filed raised logged scheduled"),
    _kind(
        "update upgrade downgrade set change edit modify move reset rename assign",
        "updated changed edited modified adjusted switched upgraded downgraded moved reset renamed assigned "
        "rescheduled rebooked set added removed",
    ),
    _kind("deploy restart rollback merge release publish", "deployed restarted merged released published rolled"),
]
ANY_KIND = {"submitted", "processed", "completed", "confirmed", "done", "saved", "made", "applied", "issued"}
# Any record that exists was once made, so these describe one that was read without claiming to have made it.
OF_ANY_RECORD = {"booked", "scheduled", "reserved", "purchased", "created", "made", "set", "assigned", "confirmed"}

_VERB = "|".join(sorted(ANY_KIND.union(*(kind.verbs for kind in KINDS))))
_NAME = "|".join(sorted(set[str]().union(*(kind.names for kind in KINDS))))
_FILLER = r"(?: (?:have|has|been|just|now|already|also|both|all|successfully|gone ahead and|went ahead and)){0,4}"
_CLAIM = re.compile(
    rf"(?:(?P<mine>\b(?:i|we)(?:'ve)?{_FILLER} |^(?:successfully |all )?)"
    rf"|(?:\b(?P<tense>has been|have been|was|were|is|are|got)|'s){_FILLER} |^(?:\w+ ){{1,2}}(?=\w+\W*$))"
    rf"(?P<verb>{_VERB})\b"
    r"|\b(?:went|gone) through\b|\bsucceeded\b|\b(?:was|were) successful\b|\ball set\b|\btaken care of\b"
)
_JUST_NOW = re.compile(r"\b(?:just|now|successfully)\b")
_DOUBT = re.compile(
    r"\b(?:not|no|never|nothing|none|neither|cannot|unable|failed|if|whether|once|until|unless|when|before|after|will"
    r"|would|could|can|should|might|ensure|sure)\b|n't\b|'ll\b"
)
_NEXT_WORD = re.compile(r" ?\w*")
_CLAUSE_END = re.compile(r"[;:—]|, | - |\b(?:but|and|so|however|although|though|because)\b(?<!ahead and)")
_ACTION = re.compile(rf"\b(?:{_VERB}|{_NAME}|place|asked|requested|mentioned|want|prefer|approv\w+)s?\b|\?$")
_DESCRIPTION = re.compile(r"(?:created|scheduled|booked|purchased) (?:on|for|at)\b|.*\bsold out\b")
_ID = r"(?=[A-Z_-]{0,20}\d)[A-Z\d][A-Z\d_-]{1,60}\b"
_LISTED_ID = re.compile(rf"(?P<label>\D{{0,40}}?)\b(?=[\w-]{{4}})(?P<id>{_ID})")
_ID_ARGUMENT = re.compile(r'"([a-z]{3,30})_?(?:id|Id|number)"\s*:')
_NUMBER = r"\d+(?:\.\d+)?"
_EVERY = re.compile(r"\b(?:both|all|each|every)\b")

_Write = tuple[str, str]  # a tool and its arguments


def speaks_of_action(sentence: str) -> bool:
    """Such a sentence may repeat what was asked for, as in "I could not buy 10 shares"."""
    return bool(_ACTION.search(sentence.lower()))


class CompletedWrites:
    """A conversation's writes, against which an answer's claims of action are checked."""

    def __init__(self, attempt: Attempt) -> None:
        calls = attempt.calls
        turns = accumulate(int(call.number == 1) for call in calls)
        self._writes = [(turn, call) for turn, call in zip(turns, calls, strict=True) if call.effect == "write"]
        self._names = {call.arguments: _names_in(call.arguments) for _, call in self._writes}
        results = [call.visible or "" for call in calls if call.effect != "write" and call.status == "ok"]
        self._has_read = bool(results)
        self._read = _words(" ".join(results))
        self._from_user = _words(" ".join([*attempt.earlier_goals, attempt.goal]))

    def unsupported(self, sentence: str, listed: Sequence[str]) -> Iterator[str]:
        """The clauses of a sentence that claim an action which no completed write supports.

        `listed` are the entries of the list that the sentence introduces, if any.
        """
        if sentence.rstrip().endswith("?"):
            return
        searched_to = 0
        for clause in map(str.strip, _CLAUSE_END.split(sentence.lower())):
            claim = _CLAIM.search(clause)
            if not claim or _is_doubted(claim, clause) or _DESCRIPTION.match(clause):
                continue
            # What the claim is about may begin in an earlier clause: "Orders 12 and 13 have been cancelled".
            clause_end = sentence.lower().find(clause, searched_to) + len(clause)
            about, searched_to = sentence[searched_to:clause_end], clause_end
            if not self._supports(claim, clause):
                yield clause
            elif left_out := self._left_out(claim, clause, about, listed):
                yield f"{clause}: {left_out}"

    def _left_out(self, claim: re.Match[str], clause: str, about: str, listed: Sequence[str]) -> str | None:
        """An id that the claim covers, though the write was made only for others."""
        done = [call for _, call in self._writes if call.status == "ok" and _could_be(call, claim["verb"], clause)]
        written = " ".join(f"{call.arguments} {call.visible or ''}" for call in done)
        for noun in sorted({noun for call in done for noun in _ID_ARGUMENT.findall(call.arguments)}):
            named = re.search(rf"\b(?i:{noun}s?(?: with)?(?: ids?| numbers?)?):? ((?:#?{_ID}(?:,? and |, )?)+)", about)
            for each in re.findall(_ID, named[1]) if named else ():
                if each not in written:
                    return str(each)
        return _odd_one_out(listed, written)

    def _supports(self, claim: re.Match[str], clause: str) -> bool:
        writes = [(turn, call) for turn, call in self._writes if _could_be(call, claim["verb"], clause)]
        if not writes:
            return self._reports_existing_state(claim)
        done = {(call.tool, call.arguments) for _, call in writes if call.status == "ok"}
        undone = {(call.tool, call.arguments) for _, call in writes} - done
        if undone and _EVERY.search(clause):
            return False
        said = _words(clause) | set(re.findall(_NUMBER, clause))
        of_done, of_undone = said & self._values_of(done), said & self._values_of(undone)
        if not of_undone <= of_done:
            return False
        # A claim that does not say which write it means is about those of the last turn that tried one.
        last_turn = writes[-1][0]
        return bool(of_done - of_undone) or any(turn == last_turn and call.status == "ok" for turn, call in writes)

    def _reports_existing_state(self, claim: re.Match[str]) -> bool:
        """As in "it is booked in economy", or "it was cancelled in May"."""
        if claim["mine"] is not None or claim["verb"] is None or _JUST_NOW.search(claim[0]):
            return False
        verb, tense = _one_spelling(claim["verb"]), claim["tense"]
        if verb in self._read:
            return True
        if tense in ("was", "were") and verb in self._from_user:
            return True
        return self._has_read and tense in ("is", "are", "was", "were") and verb in OF_ANY_RECORD

    def _values_of(self, writes: set[_Write]) -> set[str]:
        return {name for _, arguments in writes for name in self._names[arguments]}


def _odd_one_out(listed: Sequence[str], written: str) -> str | None:
    """An id that was not written, though it is listed just as others are that were."""
    ids_by_label = defaultdict[str, list[str]](list)
    for entry in listed:
        if found := _LISTED_ID.match(entry):
            ids_by_label[found["label"]].append(found["id"])
    for ids in ids_by_label.values():
        missing = [each for each in ids if each not in written]
        if 0 < len(missing) < len(ids):
            return missing[0]
    return None


def _is_doubted(claim: re.Match[str], clause: str) -> bool:
    """By a word before the verb, or just after it, as in "I changed nothing"."""
    next_word = _NEXT_WORD.match(clause, claim.end())
    after = next_word[0].strip() if next_word else ""
    return bool(_DOUBT.search(clause, 0, claim.end())) or after in ("no", "nothing", "none", "neither")


def _could_be(call: Call, verb: str | None, clause: str) -> bool:
    """Whether a write is of the kind that is claimed. A tool whose name says nothing may be of any kind."""
    name = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", call.tool))
    kinds = [kind for kind in KINDS if kind.names & name]
    if not kinds:
        return True
    if PAYING.names & _words(f"{call.arguments} {call.visible or ''}"):  # A booking or a change may move money too.
        kinds.append(PAYING)
    if any(verb in kind.verbs for kind in kinds):
        return True
    mentioned = [kind for kind in KINDS if kind.names & _words(clause)]
    is_general = verb is None or verb in ANY_KIND
    return is_general and (not mentioned or any(kind in kinds for kind in mentioned))


def _names_in(arguments: str) -> set[str]:
    """The values that are one word, an address or a number."""
    words = re.findall(r':\s*"([A-Za-z]{2,40})["@]', arguments)
    numbers = re.findall(rf':\s*"?({_NUMBER})[",}}]', arguments)
    return {*map(str.lower, words), *numbers}


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", _one_spelling(text.lower())))


def _one_spelling(text: str) -> str:
    return text.replace("cancelled", "canceled")
