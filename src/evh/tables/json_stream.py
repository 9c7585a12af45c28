"""Walking through a JSON document of any size, with only a small part of it in memory."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

import msgspec

from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.project.text import Text
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE
from evh.tables.json_rows import JSON_HINT, decode_leniently, explain_json_error

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_OBJECT_START = re.compile(r'\s*\{\s*"[^"]{0,200}"')
_LONGEST_TOKEN = 16  # An error this near the end of what was read may only mean that more must be read.
_SLOW_BATCH = 256

_skip_value = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_check_value = msgspec.json.Decoder(msgspec.Raw).decode


class JsonStream:
    """A position in a JSON text, which only moves forward.

    At each value, call one of `members`, `elements`, `raw`, `value` and `skip`. `peek` says which kind it is.

    Example:
        stream = JsonStream(Text.of("log.json"))
        for key in stream.members():
            if key == "samples":
                count = sum(map(len, stream.elements()))
            else:
                stream.skip()
    """

    def __init__(self, text: Text, expected: int = 0) -> None:
        self.path = text.path
        self._chunks = text.chunks(expected)
        # Latin-1 keeps each byte as one character, so the standard decoder finds where values end without converting.
        self._buffer = next(self._chunks, b"").removeprefix(BOM_UTF8).decode("latin-1")
        self._at = 0
        self._lines_dropped = 0

    @property
    def line(self) -> int:
        """The number of the line that it has reached."""
        return self._lines_dropped + self._buffer.count("\n", 0, self._at) + 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end of the text."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def members(self) -> Iterator[str]:
        """An object's keys. The caller reads or skips each one's value before it asks for the next."""
        self._take("{")
        more = not self._closes("}")
        while more:
            if self.peek() != '"':
                raise self._invalid("Expecting property name enclosed in double quotes")
            key = self.value()
            self._take(":")
            yield key
            more = self._take(",}") == ","

    def elements(self) -> Iterator[list[Any]]:
        """The JSON texts of an array's elements, as bytes or `msgspec.Raw`, some at a time."""
        self._take("[")
        more = not self._closes("]")
        while more:
            if many := self._many_objects():
                yield many
                continue
            few: list[bytes] = []
            buffer = self._buffer
            while more and len(few) < _SLOW_BATCH and self._buffer is buffer:
                few.append(self.raw())
                more = self._take(",]") == ","
            yield few

    def raw(self) -> bytes:
        """The JSON text of the next value, which may be as large as one record."""
        self.peek()
        while (end := self._value_end()) is None:
            if not self._read_rest_of_value():
                end = self._value_end(at_end=True)
                break
        assert end is not None
        if end - self._at > MAX_RECORD_BYTES:
            raise self.refuse(TOO_LARGE)
        start, self._at = self._at, end
        return self._buffer[start:end].encode("latin-1")

    def value(self) -> Any:
        """The next value, decoded."""
        data = self.raw()
        try:
            return decode_leniently(data)
        except (ValueError, RecursionError) as error:
            raise self.refuse(*explain_json_error(error)) from None

    def skip(self) -> None:
        """Pass over the next value. An array may have any size."""
        if self.peek() != "[":
            self.raw()
            return
        for _ in self.elements():
            pass

    def refuse(self, cause: str, hint: str | None = None) -> Refused:
        """A refusal that names the file and the line that it has reached."""
        return Refused(f"{self.path}, line {self.line}: {cause}.", hint)

    def _many_objects(self) -> list[msgspec.Raw]:
        """The quick way through rows that all start alike: cut before the last such start, and let msgspec split.

        The cut is only a guess. But unless it lies between two elements, what precedes it is not valid JSON.
        """
        start = _OBJECT_START.match(self._buffer, self._at)
        cut = self._buffer.rfind("," + start[0], self._at) if start else -1
        if not 0 < cut - self._at <= MAX_RECORD_BYTES:
            return []
        try:
            rows = _split_array(f"[{self._buffer[self._at : cut]}]".encode("latin-1"))
        except UNDECODABLE:
            return []
        self._at = cut + 1
        return rows

    def _value_end(self, *, at_end: bool = False) -> int | None:
        """Where the next value ends, or None if that may lie beyond what has been read."""
        near_end = len(self._buffer) - _LONGEST_TOKEN
        try:
            _, end = _skip_value(self._buffer, self._at)
        except RecursionError:
            raise self.refuse(TOO_DEEP) from None
        except json.JSONDecodeError as error:
            cut_short = error.pos >= near_end or error.msg.startswith("Unterminated")
            if cut_short and not at_end:
                return None
            self._at = error.pos
            raise self._invalid("the file ends too soon" if cut_short else error.msg.removesuffix(" at")) from None
        return end if at_end or end < near_end else None  # A number may go on.

    def _read_rest_of_value(self) -> bool:
        """Read on while the value is cut short, without building any of it. False if the text had ended."""
        if not self._read_more():
            return False
        while _is_cut_short(self._buffer):
            if len(self._buffer) > MAX_RECORD_BYTES:
                raise self.refuse(TOO_LARGE)
            if not self._read_more():
                break
        return True

    def _read_more(self) -> bool:
        """Drop what was passed, and double the rest, up to the limit of a record. False if the text had ended."""
        left = len(self._buffer) - self._at
        if left > MAX_RECORD_BYTES + _LONGEST_TOKEN:
            raise self.refuse(TOO_LARGE)
        wanted = min(left, MAX_RECORD_BYTES - left)
        pieces = [self._buffer[self._at :]]
        for chunk in self._chunks:
            pieces.append(chunk.decode("latin-1"))
            wanted -= len(chunk)
            if wanted < 0:
                break
        if len(pieces) == 1:
            return False
        self._lines_dropped = self.line - 1
        self._buffer, self._at = "".join(pieces), 0
        return True

    def _closes(self, bracket: str) -> bool:
        closes = self.peek() == bracket
        self._at += closes
        return closes

    def _take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise self._invalid(f"Expecting {' or '.join(map(repr, allowed))}" if found else "the file ends too soon")
        self._at += 1
        return found

    def _invalid(self, detail: str) -> Refused:
        return self.refuse(f"it is not valid JSON ({detail})", JSON_HINT)


def _is_cut_short(text: str) -> bool:
    try:
        _check_value(text.encode("latin-1"))
    except UNDECODABLE as error:
        return "truncated" in str(error)
    return False
