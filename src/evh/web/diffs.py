"""How one text differs from another: word by word, and character by character in scripts that have no spaces."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import regex

# Matching takes about (tokens x edits) steps, 64 of them at once. This many take a few tenths of a second.
STEPS = 1_000_000_000
BEST_MATCH_STEPS = 50_000_000  # The better of the two methods keeps a bit in memory for each step.
CONTEXT = 100  # characters that stay in view on each side of a change
SHORTEST_FOLD = 120  # characters

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TOKEN = rf"(?V1)\d+(?:[.,]\d+)+|[\w--[{_UNSPACED}]]+|\s+|\X"

Span = tuple[int, int, int, int]  # where a change starts and ends among the old tokens, then among the new


class Piece(NamedTuple):
    """A stretch of text. A `folded` one is the same in both, and far from any change."""

    kind: Literal["same", "folded", "removed", "added"]
    text: str


class Diff(NamedTuple):
    """The pieces less those added are the old text, and less those removed are the new.

    Attributes:
        pieces: In order.
        changes: In how many places the texts differ.
        is_matched: False if they were too long and too unlike, so that all between their shared ends is one change.
    """

    pieces: list[Piece]
    changes: int
    is_matched: bool = True


def diff(old: str, new: str, steps: int = STEPS) -> Diff:
    """Find the changes from one text to another, in at most about so many steps."""
    before, after = _tokenizer().findall(old), _tokenizer().findall(new)
    start = _shared_length(before, after)
    end = _shared_length(before[start:][::-1], after[start:][::-1])
    old_middle, new_middle = before[start : len(before) - end], after[start : len(after) - end]
    matched = _changes(old_middle, new_middle, steps)
    spans = [(0, len(old_middle), 0, len(new_middle))] if matched is None else _joined(matched, old_middle)
    pieces: list[Piece] = []
    done = 0
    for old_start, old_end, new_start, new_end in spans:
        pieces += _unchanged("".join(before[done : start + old_start]), is_first=not pieces, is_last=False)
        pieces.append(Piece("removed", "".join(old_middle[old_start:old_end])))
        pieces.append(Piece("added", "".join(new_middle[new_start:new_end])))
        done = start + old_end
    pieces += _unchanged("".join(before[done:]), is_first=not pieces, is_last=True)
    return Diff([piece for piece in pieces if piece.text], len(spans), is_matched=matched is not None)


@cache
def _tokenizer() -> "regex.Pattern[str]":
    import regex

    return regex.compile(_TOKEN)


def _shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), min(len(one), len(other)))


def _changes(old: Sequence[str], new: Sequence[str], steps: int) -> list[Span] | None:
    """None if finding them would take more steps."""
    from rapidfuzz.distance import Indel, Levenshtein

    numbers: dict[str, int] = {}
    before, after = ([numbers.setdefault(token, len(numbers)) for token in tokens] for tokens in (old, new))
    if len(before) * len(after) <= min(steps, BEST_MATCH_STEPS):
        edits = Indel.opcodes(before, after)
    else:
        most_edits = steps // max(len(before), len(after))
        distance = Levenshtein.distance(before, after, score_cutoff=most_edits)
        if distance > most_edits:
            return None
        edits = Levenshtein.opcodes(before, after, score_hint=distance)
    return [(edit.src_start, edit.src_end, edit.dest_start, edit.dest_end) for edit in edits if edit.tag != "equal"]


def _joined(spans: list[Span], old: Sequence[str]) -> list[Span]:
    """Changes with no more than a space or a character between them read better as one."""
    joined: list[Span] = []
    for span in spans:
        between = "".join(old[joined[-1][1] : span[0]]) if joined else "\n"
        if "\n" not in between and len(between.strip()) <= 1 and len(between) <= 2:
            joined[-1] = (joined[-1][0], span[1], joined[-1][2], span[3])
        else:
            joined.append(span)
    return joined


def _unchanged(text: str, *, is_first: bool, is_last: bool) -> Iterator[Piece]:
    """A long stretch is folded, but for what lies beside a change."""
    first_line = text.find("\n", 0, CONTEXT) + 1  # It says what the text is, as a tool's name does.
    start = first_line if is_first else _break_near(text, CONTEXT)
    end = len(text) if is_last else _break_near(text, len(text) - CONTEXT)
    if end - start < SHORTEST_FOLD:
        yield Piece("same", text)
    else:
        yield from (Piece("same", text[:start]), Piece("folded", text[start:end]), Piece("same", text[end:]))


def _break_near(text: str, place: int) -> int:
    """The start of a line, or else of a word, if there is one close by."""
    place = min(max(place, 0), len(text))
    for separator in ("\n", " "):
        found = text.find(separator, max(place - CONTEXT // 2, 0), place + CONTEXT // 2)
        if found >= 0:
            return found + 1
    return place
