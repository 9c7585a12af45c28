"""The second rule: a text is withheld if it equals a hidden body, or contains a hidden text or a long line of one."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from evh.project.values import as_text, parse_json, parts
from evh.views.public.text_search import SHORTEST, TextSearch, normalized

WITHHELD = "[withheld: holds hidden text]"

_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"')
_CONTAINERS = (dict, list, tuple)


class Net:
    """Takes hidden text out of JSON values of any shape."""

    def __init__(self, bodies: Iterable[list[Any]], others: Iterable[list[Any]] = (), *, by_line: bool = True) -> None:
        """From batches of the hidden bodies, and of other hidden values. Without `by_line`, only whole texts count."""
        self._short: set[bytes] = set()
        self._structured: set[int] = set()  # their hashes
        batches = chain(map(self._remembered, bodies), others)
        self._search = TextSearch(long_texts(batch, by_line=by_line) for batch in batches)

    def filtered(self, values: list[Any], replacement: Any) -> list[Any]:
        """The values with each withheld part replaced, or the very same list if there is none."""
        texts = set(texts_in(values, keys=True))
        withheld = {*self._search.holders(texts), *self._bodies_among(texts)}
        bodies = self._structured_bodies(values)
        return [replaced(each, withheld, bodies, replacement) for each in values] if withheld or bodies else values

    def _remembered(self, bodies: list[Any]) -> list[Any]:
        """Keep what is needed to know a body that the search would miss, or would find only in part."""
        self._structured.update(_hashes([body for body in bodies if type(body) in _CONTAINERS and body]))
        texts = [body if type(body) is str else as_text(body) for body in bodies if type(body) not in _CONTAINERS]
        short = [text for text in texts if len(text) < 2 * SHORTEST or not _is_long(text[: 2 * SHORTEST])]
        self._short.update(filter(None, normalized(short)))
        return bodies

    def _bodies_among(self, texts: set[str]) -> Iterator[str]:
        """A body also counts between quotation marks, as in JSON or in a scorer's reason."""
        if self._short:
            quoted = ((text, part) for text in texts for part in _quoted(text))
            pairs = [*zip(texts, texts, strict=True), *quoted]
            for (text, _), part in zip(pairs, normalized([part for _, part in pairs]), strict=True):
                if part in self._short:
                    yield text
        if self._structured:
            yield from (text for text in texts if self._structured_bodies([_json_in(text)]))

    def _structured_bodies(self, values: list[Any]) -> set[int]:
        """The objects and lists within these that equal a hidden body, each by its `id`."""
        if not self._structured:
            return set()
        found = [part for value in values for part in parts(value) if type(part) in _CONTAINERS]
        return {id(part) for part, digest in zip(found, _hashes(found), strict=True) if digest in self._structured}


def replaced(value: Any, texts: set[str], containers: set[int], replacement: Any) -> Any:
    """A copy of a value, with `replacement` for these texts and containers. Keys that go are numbered apart."""
    if type(value) is str:
        return replacement if value in texts else value
    if id(value) in containers:
        return replacement
    if type(value) is dict:
        keys = (f"{WITHHELD} {number}" if key in texts else key for number, key in enumerate(value, 1))
        members = (replaced(each, texts, containers, replacement) for each in value.values())
        return dict(zip(keys, members, strict=True))
    return [replaced(each, texts, containers, replacement) for each in value] if type(value) in _CONTAINERS else value


def texts_in(values: list[Any], *, keys: bool = False) -> list[str]:
    """Every text within these values, at any depth."""
    texts: list[str] = []
    while values:
        texts += [each for each in values if type(each) is str]
        containers = [each for each in values if type(each) in _CONTAINERS]
        values = list(chain.from_iterable(each.values() if type(each) is dict else each for each in containers))
        if keys:
            values += chain.from_iterable(each for each in containers if type(each) is dict)
    return texts


def long_texts(values: list[Any], *, by_line: bool) -> list[str]:
    """What to search for to find these values' texts, also those of the JSON that a text holds.

    Whatever contains a text contains its lines, so `by_line` gives a text itself only if it has no long line.
    """
    texts = [text for text in set(texts_in(values)) if len(text) >= SHORTEST]
    # An image is the same without the start of its data: URL, and other providers' formats hold it so.
    texts += [text.partition(";base64,")[2] for text in texts if text.startswith("data:")]
    if inner := [_json_in(text) for text in texts if text.startswith(("{", "["))]:
        texts += long_texts(inner, by_line=False)
    joined = "".join(texts)
    if not by_line or ("\n" not in joined and "\r" not in joined):
        return texts
    found: list[str] = []
    for text in texts:
        lines = text.splitlines()
        found += lines if len(lines) == 1 else [line for line in lines if _is_long(line)] or [text]
    return found


def _quoted(text: str) -> set[str]:
    """What stands between two quotation marks, and may be a short body."""
    found = [*text.split('"')[1:-1], *text.split("'")[1:-1], *(_JSON_STRING.findall(text) if '\\"' in text else ())]
    return {part for part in found if len(part) < 12 * SHORTEST}  # An escape is up to twelve characters.


def _is_long(line: str) -> bool:
    return len(" ".join(line.split())) >= SHORTEST


def _json_in(text: str) -> Any:
    return parse_json(text) if text.lstrip().startswith(("{", "[", "```")) else None


def _hashes(containers: list[Any]) -> Iterator[int]:
    return map(hash, normalized(list(map(as_text, containers))))
