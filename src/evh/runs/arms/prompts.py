"""Prompt templates. They are filled in one pass, so template syntax in a record stays text."""

import re

from evh.datasets import Item
from evh.project import Refused
from evh.project.ids import written_id
from evh.project.values import MISSING, as_text, lookup

_SLOT = re.compile(r"\{\{\s*([^\W\d][^{}]*?)\s*\}\}")


class Template:
    """Text with the slots {{ input }}, {{ input.PATH }} and {{ fields.NAME }}."""

    def __init__(self, text: str) -> None:
        self._pieces = _SLOT.split(text)
        slots = self._pieces[1::2]
        for slot in slots:
            if slot != "input" and not slot.startswith(("input.", "fields.")):
                raise Refused(
                    f"The prompt has the slot {{{{ {slot} }}}}, which stands for nothing.",
                    "Use {{ input }}, {{ input.PATH }} or {{ fields.NAME }}.",
                )
        self.has_slots = bool(slots)
        self.takes_input = any(slot.partition(".")[0] == "input" for slot in slots)
        self.keys = {slot.split(".")[1] for slot in slots if slot.startswith("input.")}
        self.fields = [slot.removeprefix("fields.") for slot in slots if slot.startswith("fields.")]

    def fill(self, item: Item, body: object) -> str:
        """`body` stands for {{ input }}: of a conversation, it is one turn. A path starts from the whole."""
        pieces = self._pieces.copy()
        for at in range(1, len(pieces), 2):
            value = _value_of(pieces[at], item, body)
            if value is MISSING:
                raise Refused(f"Item {written_id(item.id)!r} has nothing for the prompt's slot {{{{ {pieces[at]} }}}}.")
            pieces[at] = as_text(value, sort_keys=False)
        return "".join(pieces)


def _value_of(slot: str, item: Item, body: object) -> object:
    root, _, path = slot.partition(".")
    if root == "fields":
        return item.fields.get(path)
    return lookup(item.body, path) if path else body
