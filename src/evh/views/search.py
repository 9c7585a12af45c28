"""Finding the rows whose input, outputs or labels hold some words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count, islice, repeat
from operator import contains
from typing import Any

import msgspec

from evh.datasets.dataset import Body
from evh.labels import LabelSet, align_labels
from evh.project import Refused
from evh.project.values import as_text
from evh.views.columns import Column
from evh.views.item_values import Visible
from evh.views.run_table import RunTable

MOST_WORDS = 20
MOST_KEPT = 100_000_000  # characters; past that, each search reads the files again
ROWS_AT_ONCE = 500
BETWEEN_TEXTS = "\0"  # so that no phrase is found across two

_WORD_OR_PHRASE = re.compile(r'"([^"]+)"(?!\S)|(\S+)')
_JSON_ESCAPE = re.compile(r'\\(["\\nrt])')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


class _Said(msgspec.Struct, gc=False):
    """What is searched of a line of a run's outputs."""

    output: Any = None
    tool_calls: Any = None
    history: Any = None
    error: Any = None


class Search:
    """Searches one table of runs, and keeps its texts for the next search if they are small enough."""

    def __init__(self, run_table: RunTable, visible: Visible) -> None:
        self._run_table, self._visible = run_table, visible
        self._kept: list[list[str]] | None = None

    def matching(self, query: str) -> list[int]:
        """The positions of the rows that hold every word, in any case. Words in double quotes must stand together."""
        words = {phrase or word for phrase, word in _WORD_OR_PHRASE.findall(_folded(query.replace(BETWEEN_TEXTS, " ")))}
        if len(words) > MOST_WORDS:
            raise Refused(f"A search takes at most {MOST_WORDS} words.", "Put a longer phrase in double quotes.")
        found: list[int] = []
        start = 0
        for texts in self._kept or self._read():
            places: Iterable[int] = range(len(texts))
            for word in words:
                places = list(compress(places, map(contains, map(texts.__getitem__, places), repeat(word))))
            found += [start + place for place in places]
            start += len(texts)
        return found

    def _read(self) -> Iterator[list[str]]:
        """Each row's texts as one, some rows at a time."""
        run_table = self._run_table
        columns = [self._inputs(), *map(self._outputs, run_table.columns), *map(self._labels, run_table.sets)]
        rows = map(_folded, map(BETWEEN_TEXTS.join, zip(*columns, strict=True)))
        kept, size = [], 0
        while texts := list(islice(rows, ROWS_AT_ONCE)):
            size += sum(map(len, texts))
            kept.append(texts)
            if size > MOST_KEPT:
                kept.clear()
            yield texts
        self._kept = kept or None

    def _inputs(self) -> Iterator[str]:
        return chain.from_iterable(self._input_batches())

    def _input_batches(self) -> Iterator[list[str]]:
        start = 0
        for batch in self._run_table.dataset.batches("bodies", Body):
            yield _texts(self._visible([line.body for line in batch], range(start, start + len(batch))))
            start += len(batch)

    def _outputs(self, column: Column) -> Iterator[str]:
        """For each item, all its tries."""
        by_line = chain.from_iterable(self._output_batches(column))
        return by_line if column.index.one_each else self._joined_by_item(column, by_line)

    def _output_batches(self, column: Column) -> Iterator[list[str]]:
        start = 0
        for batch in column.run.batches("outputs", _Said):
            said = [_all_said(each) if each.tool_calls or each.error or each.history else each.output for each in batch]
            yield _texts(self._visible(said, column.index.positions[start : start + len(batch)]))
            start += len(batch)

    def _joined_by_item(self, column: Column, by_line: Iterator[str]) -> Iterator[str]:
        tries = [0] * self._run_table.dataset.items
        for position in column.index.positions:
            tries[position] += 1
        return (BETWEEN_TEXTS.join(islice(by_line, number)) for number in tries)

    def _labels(self, label_set: LabelSet) -> Iterator[str]:
        labels = self._visible(align_labels(label_set, self._run_table.dataset), label_sets=[label_set])
        firsts = _texts([accepts[0] if accepts else None for accepts in labels])
        for position, accepts in zip(count(), labels):
            if accepts and len(accepts) > 1:
                firsts[position] = BETWEEN_TEXTS.join(_texts(accepts))
        return iter(firsts)


def _all_said(line: _Said) -> list[Any]:
    return [part for part in (line.output, line.tool_calls, line.history, line.error) if part is not None]


def _texts(values: Sequence[Any]) -> list[str]:
    return [value if type(value) is str else _json_as_read(value) for value in values]


def _json_as_read(value: Any) -> str:
    """Its JSON, with quotes and line breaks as a reader sees them."""
    return _JSON_ESCAPE.sub(_unescaped, as_text(value, sort_keys=False))


def _unescaped(escape: re.Match[str]) -> str:
    return _ESCAPED.get(escape[1], escape[1])


def _folded(text: str) -> str:
    """The same whatever the case, the width of the letters or the way that an accent is stored."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()
