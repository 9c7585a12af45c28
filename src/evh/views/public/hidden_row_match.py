"""Knowing a hidden row again when it was read with more columns, or with fewer."""

from collections.abc import Iterable
from typing import Any

from evh.project.values import parts
from evh.views.public.hidden_text_search import QUOTE

COMMON = 20  # A text in more bodies than this, such as a system prompt, marks out none of them.


class HiddenRowMatch:
    """Holds the hashes of each hidden body's texts. A few short texts may be anyone's, so there the id must agree."""

    def __init__(self, bodies: Iterable[tuple[str, Any]]) -> None:
        self._holders: dict[int, tuple[tuple[str, bool, tuple[int, ...]], ...]] = {}  # Tuples are small.
        for item_id, body in bodies:
            texts = _texts(body)
            hidden = (item_id, _is_long(texts), tuple({*map(hash, texts)}))
            for digest in hidden[2]:
                if len(holders := self._holders.get(digest, ())) <= COMMON:
                    self._holders[digest] = (*holders, hidden)

    def found(self, item_id: str, body: Any, fields: dict[str, Any]) -> bool:
        """Whether a hidden body's texts are all in this row, or those of this body all in a hidden one."""
        texts = _texts(body)
        row = [hash(each) for each in (*texts, *fields.values()) if type(each) is str]
        for holders in filter(None, map(self._holders.get, row)):
            for hidden_id, is_long, hidden in holders if len(holders) <= COMMON else ():
                if (is_long or hidden_id == item_id) and set(row).issuperset(hidden):
                    return True
                if texts and (hidden_id == item_id or _is_long(texts)) and set(hidden).issuperset(map(hash, texts)):
                    return True
        return False


def _texts(body: Any) -> list[str]:
    return [body] if type(body) is str else [each for each in parts(body) if type(each) is str and each]


def _is_long(texts: list[str]) -> bool:
    return sum(map(len, texts)) >= QUOTE
