"""The documents in an OTLP/JSON file: one, an array of them, or one a line."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BytesIO

import msgspec

from evh.importers.otlp.wire import Export
from evh.project.errors import Refused
from evh.project.files import UNDECODABLE
from evh.project.progress import progress
from evh.project.text import Text
from evh.project.values import MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE

MOST_UNPACKED_BYTES = 2 * MAX_RECORD_BYTES  # of a gzip file that is one document
_HINT = "It must be OTLP/JSON, as a collector's file exporter writes with format: json and no compression."
_decoder: msgspec.json.Decoder[Export | list[Export]] = msgspec.json.Decoder(Export | list[Export], strict=False)


def read_exports(path: str) -> Iterator[tuple[str, Export | None]]:
    """Each document with its place. None stands for a last line that a collector was still writing."""
    for place, found in _documents(Text.of(path)):
        for export in found if isinstance(found, list) else [found]:
            if export and not export.is_otlp():
                raise Refused(f"{place}: it has no resourceSpans or batches, nor Jaeger's data.", _HINT)
            yield place, export


def _documents(text: Text) -> Iterator[tuple[str, Export | list[Export] | None]]:
    in_lines = False
    for number, line in enumerate(_lines(text), 1):
        if not line or line.isspace():
            continue
        place = f"{text.path}, line {number}"
        try:
            found = _decoder.decode(line)
        except UNDECODABLE as error:
            if not in_lines:
                for document in _whole(text):
                    yield text.path, document
                return
            if len(line) > MAX_RECORD_BYTES:
                raise Refused(f"{place}: {TOO_LARGE}.", "Have the collector send smaller batches.") from None
            if line.endswith(b"\n") or isinstance(error, msgspec.ValidationError | RecursionError):
                raise _refusal(place, error) from None
            found = None
        in_lines = True
        yield place, found


def _lines(text: Text) -> Iterator[bytes]:
    with progress(f"Reading {text.path}", text.size, "bytes") as task:
        for block in text.blocks():
            yield from BytesIO(block.removeprefix(BOM_UTF8))
            task.done += len(block)


def _whole(text: Text) -> list[Export | list[Export]]:
    data = bytearray()  # It grows in place, where joining the blocks would hold them twice.
    for block in text.blocks():
        data += block if data else block.removeprefix(BOM_UTF8)
        if len(data) > max(MOST_UNPACKED_BYTES, text.stored_size) and text.size is None:
            limit = f"the limit of {MOST_UNPACKED_BYTES >> 20} MB a document"
            raise Refused(f"{text.path} unpacks to more than {limit}.", "Unpack it first: it is then read whole.")
    try:
        return _decoder.decode_lines(data)
    except UNDECODABLE as error:
        _, has_offset, offset = str(error).rpartition("(byte ")
        if not has_offset:
            raise _refusal(text.path, error) from None
        line = data.count(b"\n", 0, int(offset.removesuffix(")"))) + 1
        raise _refusal(f"{text.path}, line {line}", error) from None


def _refusal(place: str, error: Exception) -> Refused:
    return Refused(f"{place}: {TOO_DEEP if isinstance(error, RecursionError) else error}.", _HINT)
