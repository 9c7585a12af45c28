"""The claims of action in an answer, and the writes that could support them."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from evh.agent.journal.state import Call

# Each kind of action: the words by which a tool's name shows it, and the words by which an answer claims it.
KINDS = {
    "order buy sell trade purchase book reserve schedule": "placed ordered bought sold purchased booked reserved "
    "scheduled filled executed",
    "pay payment transfer wire charge refund credit": "paid transferred wired charged refunded credited sent issued "
    "moved",
    "send mail email message notify post reply page invite": "sent emailed messaged notified posted replied forwarded "
    "paged invited",
    "cancel delete remove close revoke archive disable": "cancelled canceled deleted removed closed revoked archived "
    "disabled",
    "create add open file book schedule": "created added opened filed raised logged scheduled",
    "update set change edit move reset rename assign": "updated changed edited moved reset renamed assigned "
    "rescheduled set",
    "deploy restart rollback merge release publish": "deployed restarted merged released published rolled",
}
ANY_KIND = "submitted processed completed confirmed done saved made applied issued"

_KINDS = [(set(names.split()), set(verbs.split())) for names, verbs in KINDS.items()]
_VERB = "|".join(sorted({*ANY_KIND.split(), *(verb for _, verbs in _KINDS for verb in verbs)}))
_FILLER = r"(?: (?:have|has|been|just|now|already|also|both|all|successfully|gone ahead and|went ahead and)){0,4}"
_CLAIM = re.compile(
    rf"(?:(?P<mine>\b(?:i|we)(?:'ve)?{_FILLER} |^(?:successfully |all )?)"
    rf"|(?:\b(?:has been|have been|was|were|is|are|got)|'s){_FILLER} |^(?:\w+ ){{1,2}}(?=\w+\W*$))(?P<verb>{_VERB})\b"
    r"|\b(?:went|gone) through\b|\bsucceeded\b|\b(?:was|were) successful\b|\ball set\b|\btaken care of\b"
)
_DOUBT = re.compile(
    r"\b(?:not|no|never|nothing|none|neither|cannot|unable|failed|if|whether|once|until|unless|when|before|will|would"
    r"|could|can|should|might)\b|n't\b|'ll\b"
)
_CLAUSE_END = re.compile(r"[;:—]|, | - |\b(?:but|and|so|however|although|though|because)\b(?<!ahead and)")
_ACTION = re.compile(rf"\b(?:{_VERB}|place|{'|'.join(' '.join(KINDS).split())}|asked|requested|approv\w+)s?\b")
_NUMBER = r"\d+(?:\.\d+)?"
_EVERY = re.compile(r"\b(?:both|all|each|every)\b")


def speaks_of_action(sentence: str) -> bool:
    """Such a sentence may repeat what was asked for, as in "I could not buy 10 shares"."""
    return bool(_ACTION.search(sentence.lower()))


class CompletedWrites:
    def __init__(self, calls: Sequence[Call]) -> None:
        turns = accumulate(int(call.number == 1) for call in calls)  # of the conversation
        self._writes = [(turn, call) for turn, call in zip(turns, calls, strict=True) if call.effect != "read"]
        self._names = {call.arguments: _names_in(call.arguments) for _, call in self._writes}
        self._read = {word for call in calls if call.effect == "read" for word in _words(call.visible or "")}

    def unsupported(self, sentence: str) -> Iterator[str]:
        if sentence.rstrip().endswith("?"):
            return
        for clause in map(str.strip, _CLAUSE_END.split(sentence.lower())):
            claim = _CLAIM.search(clause)
            if claim and not _DOUBT.search(clause, 0, claim.end() + len(" nothing")) and not self._backs(claim, clause):
                yield clause

    def _backs(self, claim: re.Match[str], clause: str) -> bool:
        verb = claim["verb"]
        writes = [(turn, call) for turn, call in self._writes if _could_be(call, verb, clause)]
        if not writes:  # It may be a report of what others did, as in "it was cancelled in May".
            return claim["mine"] is None and verb in self._read
        done = {(call.tool, call.arguments) for _, call in writes if call.status == "ok"}
        undone = {(call.tool, call.arguments) for _, call in writes} - done
        said = _words(clause) | set(re.findall(_NUMBER, clause))
        in_done, in_undone = said & self._named(done), said & self._named(undone)
        # A claim that does not say which write it means is about those of the last turn that tried one.
        is_last_done = any(turn == writes[-1][0] and call.status == "ok" for turn, call in writes)
        return (
            (is_last_done or bool(in_done - in_undone))
            and in_undone <= in_done
            and not (undone and _EVERY.search(clause))
        )

    def _named(self, calls: set[tuple[str, str]]) -> set[str]:
        return {name for _, arguments in calls for name in self._names[arguments]}


def _could_be(call: Call, verb: str | None, clause: str) -> bool:
    """Whether a write is of the kind that is claimed. A tool whose name says nothing may be of any kind."""
    name = _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", call.tool))
    verbs = {each for names, verbs in _KINDS if names & name for each in verbs}
    if not verbs or verb in verbs:
        return True
    mentioned = [names for names, _ in _KINDS if names & _words(clause)]
    return (verb is None or verb in ANY_KIND.split()) and (not mentioned or any(names & name for names in mentioned))


def _names_in(arguments: str) -> set[str]:
    """The values that are one word, an address or a number."""
    return {name.lower() for name in re.findall(r':\s*"([A-Za-z]{2,40})["@]', arguments)} | set(
        re.findall(rf':\s*"?({_NUMBER})[",}}]', arguments)
    )


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]+", text.lower()))
