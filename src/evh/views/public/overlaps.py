"""Knowing a hidden row again when it was read with more columns, or with fewer."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from evh.project.values import parts
from evh.views.public.quotes import QUOTE

COMMON = 20  # A text in more bodies than this, such as a system prompt, marks out none of them.


class Overlaps:
    """Holds the hashes of each hidden body's texts. A few short texts may be anyone's, so there the id must agree."""

    def __init__(self, bodies: Iterable[tuple[str, Any]]) -> None:
        self._holders = defaultdict[int, list[tuple[str, bool, frozenset[int]]]](list)
        for item_id, body in bodies:
            texts = _texts(body)
            hidden = (item_id, _is_long(texts), frozenset(map(hash, texts)))
            for digest in hidden[2]:
                if len(holders := self._holders[digest]) <= COMMON:
                    holders.append(hidden)

    def found(self, item_id: str, body: Any, fields: dict[str, Any]) -> bool:
        """Whether a hidden body's texts are all in this row, or those of this body all in a hidden one."""
        texts = _texts(body)
        own = set(map(hash, texts))
        row = own.union([hash(each) for each in fields.values() if type(each) is str])
        for digest in row & self._holders.keys():
            for hidden_id, is_long, hidden in holders if len(holders := self._holders[digest]) <= COMMON else ():
                same_id = hidden_id == item_id
                if (hidden <= row and (is_long or same_id)) or (own and own <= hidden and (same_id or _is_long(texts))):
                    return True
        return False


def _texts(body: Any) -> list[str]:
    return [body] if type(body) is str else [each for each in parts(body) if type(each) is str and each]


def _is_long(texts: list[str]) -> bool:
    return sum(map(len, texts)) >= QUOTE
