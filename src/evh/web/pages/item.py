"""The page of one item: its input and labels, each try of each run, and the way to its neighbours on the sheet."""

from functools import cache
from typing import Any, NamedTuple

from evh.messages import unwrap_json
from evh.views.public import WITHHELD, Catalog, Json
from evh.views.public.truncation import truncate
from evh.web.diffs import STEPS, Diff, diff
from evh.web.formatting import whole
from evh.web.pages.page import LONGEST_TEXT, ROWS, Helpers, Page
from evh.web.turns import Block, ShownTurn, comparable_text, shown_turns
from evh.web.url_state import SheetState

# Until the whole is asked for:
MOST_TRIES = 50  # of one run
LONGEST_VALUE = 200_000  # characters in all the turns of one input or output
LARGEST_IMAGE = 8_000_000  # characters of base64
LONGEST_DIFF = 30_000  # characters
MOST_FOLDED = 20_000  # characters of a diff that can be unfolded


class ItemState(SheetState, frozen=True, kw_only=True):
    """One item of a sheet. The sheet's filters and order say which items are its neighbours."""

    id: str
    diff: str | None = None  # `label` shows each output's changes from the label, and any other word from the baseline
    raw: bool = False  # values as they were recorded, and not as turns
    whole: bool = False


class Original(NamedTuple):
    """What the outputs are compared with."""

    name: str
    value: Any
    text: str
    attempt: Json | None = None


def item(catalog: Catalog, state: ItemState) -> Json:
    """One row of the sheet in full."""
    row = catalog.item(state.subject(), state.id)
    place = catalog.place(state.subject(), state.selection(ROWS), state.id)
    layout = _Layout(state)
    originals = {} if row["hidden"] else _originals(row)
    compared_with = state.diff and ("label" if state.diff == "label" else "baseline")
    original = originals.get(compared_with or "baseline")
    cells = [cell for cell in row["cells"] if cell["run"] not in state.hide]
    tries = sum(len(cell["attempts"]) for cell in cells)
    return {
        "row": layout.short({key: value for key, value in row.items() if key not in ("body", "labels", "cells")}),
        "place": place,
        "input": layout.turns(row["body"]),
        "labels": [layout.label(label) for label in row["labels"]],
        "cells": [layout.cell(cell, original, STEPS // max(tries, 1)) for cell in cells],
        "baseline": row["cells"][0]["run"] if len(row["cells"]) > 1 else None,
        "faults": catalog.listing("faults"),
        "originals": {key: each.name for key, each in originals.items()},
        "compared_with": compared_with if original else None,
        "original": original and original.name,
        "is_cut": layout.is_cut,
        "has_structure": layout.has_structure,
    }


def _originals(row: Json) -> dict[str, Original]:
    """The baseline's first try, if there is another output, and the first label."""
    found = {}
    cells = row["cells"]
    if cells and cells[0]["attempts"] and sum(len(cell["attempts"]) for cell in cells) > 1:
        first = cells[0]["attempts"][0]
        name = cells[0]["run"] + (", try 1" if len(cells[0]["attempts"]) > 1 else "")
        if (text := _comparable(first["output"], first["tool_calls"])) is not None:
            found["baseline"] = Original(name, first["output"], text, first)
    accepted = next((label["accepts"] for label in row["labels"] if label["accepts"]), None)
    if cells and accepted and (text := _comparable(accepted[0], None)) is not None:
        found["label"] = Original("the label", accepted[0], text)
    return found


def _comparable(output: Any, calls: Any) -> str | None:
    """None if there is nothing to compare. Two texts that are withheld look alike, and need not be."""
    if (output is None and not calls) or WITHHELD in whole([output, calls]):
        return None
    return comparable_text(output, calls or ())


class _Layout:
    """Lays out the values of one page, and notes whether any was cut, or differs from how it was recorded."""

    def __init__(self, state: ItemState) -> None:
        self._state = state
        self.is_cut = self.has_structure = False

    def short(self, value: Any) -> Any:
        short = value if self._state.whole else truncate(value, LONGEST_TEXT)
        self.is_cut |= short is not value
        return short

    def label(self, label: Json) -> Json:
        accepts = label["accepts"] or []
        decisions = [each for each in label["decisions"] or [] if each not in accepts and each is not None]
        return label | {"accepts": [self.turns(each, is_output=True) for each in accepts], "decisions": decisions}

    def cell(self, cell: Json, original: Original | None, steps: int) -> Json:
        attempts = cell["attempts"] if self._state.whole else cell["attempts"][:MOST_TRIES]
        self.is_cut |= len(attempts) < len(cell["attempts"])
        return cell | {"attempts": [self._attempt(each, original, steps) for each in attempts]}

    def turns(self, value: Any, calls: Any = None, *, is_output: bool = False) -> list[ShownTurn]:
        self.has_structure |= bool(calls) or isinstance(unwrap_json(value), dict | list)
        if self._state.raw:
            blocks = [
                Block("data", whole(value)),
                *([Block("data", whole(calls), "tool calls")] if calls else []),
            ]
            turns = [ShownTurn(blocks=blocks)]
        else:
            turns = shown_turns(value, _listed(calls), is_output=is_output)
        return turns if self._state.whole else self._shortened(turns)

    def _attempt(self, attempt: Json, original: Original | None, steps: int) -> Json:
        output, calls = attempt["output"], attempt["tool_calls"]
        shown: Json = attempt | self.short({key: attempt[key] for key in ("scores", "error", "decision")})
        shown["turns"] = self.turns(output, calls, is_output=True)
        shown["reasoning"] = self.short(attempt.get("reasoning"))
        shown["history"] = attempt["history"] and self.turns(attempt["history"])
        shown["context"] = attempt["context"] and self.turns(attempt["context"])
        text = _comparable(output, calls) if original and attempt is not original.attempt else None
        if original and text is not None:
            shown |= self._comparison(original, output, text, steps)
            shown["is_data"] = any(block.kind in ("data", "call") for turn in shown["turns"] for block in turn.blocks)
        return shown

    def _comparison(self, original: Original, output: Any, text: str, steps: int) -> Json:
        is_rewritten = text == original.text and _are_unlike_json(original.value, output)
        if text == original.text and not is_rewritten:
            return {"likeness": "same" if output == original.value else "same answer"}
        old, new = (original.value, output) if is_rewritten else (original.text, text)
        find_diff = cache(lambda: self._shortened_diff(diff(old, new, steps)))  # Most pages never show it.
        if self._state.diff:
            find_diff()  # The page must know by its top whether anything is cut.
        return {"find_diff": find_diff, "is_rewritten": is_rewritten}

    def _shortened(self, turns: list[ShownTurn]) -> list[ShownTurn]:
        """The last turns keep their text, as they are what an output answers."""
        room = LONGEST_VALUE
        for number in reversed(range(len(turns))):
            if room < 0:
                self.is_cut = True
                return turns[number + 1 :]
            turns[number].blocks = list(map(self._shortened_block, turns[number].blocks))
            room -= sum(len(block.text) for block in turns[number].blocks if block.kind != "image")
        return turns

    def _shortened_block(self, block: Block) -> Block:
        if block.kind != "image":
            return block._replace(text=self.short(block.text))
        if len(block.text) <= LARGEST_IMAGE:
            return block
        self.is_cut = True
        return Block("named", f"{len(block.text) * 3 / 4e6:.0f} MB", "image, too large to draw")

    def _shortened_diff(self, found: Diff) -> Json:
        """Each piece is its kind, its text and its whole length. A fold that there is no room for has no text."""
        pieces, room, room_in_folds = [], LONGEST_DIFF, MOST_FOLDED
        for kind, text in found.pieces:
            if self._state.whole:
                shown = text
            elif kind == "folded":
                shown = text if len(text) <= room_in_folds else ""
                room_in_folds -= len(shown)
            else:
                shown = truncate(text, LONGEST_DIFF // 3)
                room -= len(shown)
            pieces.append((kind, shown, len(text)))
            if room < 0:
                break
        is_whole = len(pieces) == len(found.pieces)
        is_cut = not is_whole or any(len(shown) != length for _, shown, length in pieces)
        self.is_cut |= is_cut and bool(self._state.diff)
        return found._asdict() | {"pieces": pieces, "is_whole": is_whole}


def _listed(calls: Any) -> list[Any]:
    """Calls that are withheld whole are a text."""
    return calls if isinstance(calls, list) else [calls] if calls else []


def _are_unlike_json(one: Any, other: Any) -> bool:
    """Whether two texts of JSON differ as texts, which they may in order, spacing or digits."""
    if not (isinstance(one, str) and isinstance(other, str)) or one == other:
        return False
    return all(comparable_text(text).startswith(("{", "[")) for text in (one, other))


def is_withheld(value: Any) -> bool:
    """Whether a text stands in for one that holds hidden text."""
    return bool(value == WITHHELD)


PAGES = {"item": Page(ItemState, "datasets", item)}
HELPERS: Helpers = (is_withheld, shown_turns)
