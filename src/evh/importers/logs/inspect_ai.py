"""Inspect AI's logs: one JSON document, or a `.eval` archive with a document for each sample."""

import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

import msgspec

from evh.importers.logs.log import Answer, Log, LoggedItem, decode
from evh.messages import read_conversation, read_reply
from evh.project.errors import Refused
from evh.project.hashing import hash_value
from evh.project.text import Text, open_file
from evh.project.values import MAX_RECORD_BYTES, TOO_LARGE
from evh.tables.json_stream import JsonStream

# Correct, partial, incorrect and no answer, as Inspect's own metrics count them.
_SCORE_WORDS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_ATTACHMENT = "attachment://"


class _Config(msgspec.Struct):
    epochs_reducer: list[str] | None = None


class _Spec(msgspec.Struct):
    task: str
    model: str
    config: _Config = msgspec.field(default_factory=_Config)


class _Header(msgspec.Struct):
    eval: _Spec
    status: str = "started"


class _Usage(msgspec.Struct):
    input_tokens: int = 0  # without those that were cached
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None
    output_tokens: int = 0
    total_cost: float | None = None


class _ModelCall(msgspec.Struct):
    usage: _Usage | None = None
    time: float | None = None


class _Event(msgspec.Struct):
    event: str = ""
    type: Any = None
    output: Any = None


class _Score(msgspec.Struct):
    value: Any = None


class _Error(msgspec.Struct):
    message: str


class _Sample(msgspec.Struct):
    id: int | str
    input: str | list[Any]
    epoch: int = 1
    choices: list[str] | None = None
    target: str | list[str] = ""
    messages: list[Any] = []
    output: dict[str, Any] = {}
    scores: dict[str, _Score] | None = None
    metadata: dict[str, Any] | None = None
    events: list[_Event] = []
    attachments: dict[str, str] = {}
    error: _Error | None = None
    invalidation: Any = None


def read_archive(path: str) -> list[Log]:
    """Read a `.eval` log."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:  # Inspect packs its logs with Zstandard.
        from backports.zstd import ZstdError, zipfile
    from zlib import error as DeflateError

    def read(name: str, shape: Any) -> Any:
        if archive.getinfo(name).file_size > MAX_RECORD_BYTES:
            raise Refused(f"{path}, {name}: {TOO_LARGE}.")
        with archive.open(name) as member:
            return decode(member.read(MAX_RECORD_BYTES), shape, f"{path}, {name}")

    try:
        with open_file(path, MAX_RECORD_BYTES) as file, zipfile.ZipFile(file) as archive:
            names = dict.fromkeys(archive.namelist())  # A sample that was written again counts once.
            header = read("header.json" if "header.json" in names else "_journal/start.json", _Header)
            samples = (read(name, _Sample) for name in names if name.startswith("samples/") and name.endswith(".json"))
            return [_log(path, header, _items(samples))]
    except (zipfile.BadZipFile, ZstdError, DeflateError, KeyError, EOFError, NotImplementedError) as error:
        raise Refused(f"{path} cannot be read as an Inspect AI log: {error}.") from None


def read_json(path: str) -> list[Log]:
    """Read a `.json` log."""
    stream = JsonStream(Text.of(path))
    header: dict[str, Any] = {}
    items: dict[str, LoggedItem] = {}
    for key in stream.members():
        if key == "samples" and stream.peek() == "[":
            texts = enumerate((text for some in stream.elements() for text in some), 1)
            items = _items(decode(text, _Sample, f"{path}, sample {number}") for number, text in texts)
        elif key in _Header.__struct_fields__:
            header[key] = msgspec.Raw(stream.raw())
        else:
            stream.skip()
    return [_log(path, decode(msgspec.json.encode(header), _Header, path), items)]


def _log(path: str, header: _Header, items: dict[str, LoggedItem]) -> Log:
    if not items:
        raise Refused(f"The Inspect AI log {path} has no samples.", "Run the task without --no-log-samples.")
    task = header.eval.task.rpartition("/")[2]
    log = Log(path, header.eval.model, task, task, PurePosixPath(path).stem, items, _SCORE_WORDS)
    if header.status != "success":
        log.notes.append(f"{path} has the status {header.status!r}, so it may lack samples.")
    reducers = header.eval.config.epochs_reducer or ["mean"]
    if reducers[0] != "mean":
        log.notes.append(f"{path} reduces its epochs by {reducers[0]}. evh shows their mean, and pass^k.")
    return log


def _items(samples: Iterator[_Sample]) -> dict[str, LoggedItem]:
    """In the order of their ids, since an archive has them in the order in which they finished."""
    items: dict[int | str, LoggedItem] = {}
    for sample in samples:
        if sample.id not in items:
            body = _body(sample)
            content = hash_value([body, sample.target])
            items[sample.id] = LoggedItem(str(sample.id), content, body, sample.target or None, sample.metadata or {})
        items[sample.id].answers[sample.epoch - 1] = _answer(sample)
    return {str(id): items[id] for id in sorted(items, key=lambda id: (isinstance(id, str), id))}


def _body(sample: _Sample) -> Any:
    """The input, without the ids that Inspect gives its messages afresh in each run."""
    body = _with_attachments(sample.input, sample.attachments)
    conversation = read_conversation(body) if isinstance(body, list) else None
    if conversation:
        body = [msgspec.structs.replace(turn, details=None).as_json() for turn in conversation.turns]
        if len(body) == 1 and isinstance(body[0]["content"], str):
            body = body[0]["content"]
    return {"question": body, "choices": sample.choices} if sample.choices else body


def _answer(sample: _Sample) -> Answer:
    answer = Answer(model=sample.output.get("model") or None)
    reply = read_reply(_with_attachments(sample.output, sample.attachments))
    completion = _with_attachments(sample.output.get("completion"), sample.attachments)
    answer.output = completion or (reply.text if reply else "")  # A solver may have rewritten the completion.
    if reply and reply.status in ("cut_off", "refused"):
        answer.status = reply.status
    conversation = read_conversation(_with_attachments(sample.messages, sample.attachments))
    turns = conversation.turns[len(sample.input) if isinstance(sample.input, list) else 0 :] if conversation else []
    answer.tool_calls = [call.as_json() for turn in turns for call in turn.calls] or None
    _add_usage(answer, sample)
    if sample.invalidation:
        answer.status, answer.error = "failed", "The sample was invalidated."
        return answer
    for name, score in (sample.scores or {}).items():
        parts = score.value if isinstance(score.value, dict) else {name: score.value}
        for part, value in parts.items():
            answer.scores[f"{name}-{part}" if part in answer.scores else part] = value
    if sample.error and not answer.scores:
        answer.status, answer.error = "failed", sample.error.message
    return answer


def _add_usage(answer: Answer, sample: _Sample) -> None:
    """A sample's own totals include its graders, so this adds up the calls that came before the scoring."""
    solving = takewhile(lambda event: event.type not in ("scorers", "scorer"), sample.events)
    outputs = [event.output for event in solving if event.event == "model"] if sample.events else [sample.output]
    try:
        calls = msgspec.convert(outputs, list[_ModelCall])
    except msgspec.ValidationError:
        return
    times = [call.time for call in calls if call.time is not None]
    answer.latency = sum(times) if times else None
    usages = [call.usage for call in calls if call.usage]
    if not usages:
        return
    cached = sum((each.input_tokens_cache_read or 0) + (each.input_tokens_cache_write or 0) for each in usages)
    answer.input_tokens = sum(each.input_tokens for each in usages) + cached
    answer.output_tokens = sum(each.output_tokens for each in usages)
    costs = [each.total_cost for each in usages if each.total_cost is not None]
    answer.cost = sum(costs) if len(costs) == len(usages) else None


def _with_attachments(value: Any, attachments: dict[str, str]) -> Any:
    """Inspect keeps long texts and images once, and refers to them by their hashes."""
    if not attachments:
        return value
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, list):
        return [_with_attachments(each, attachments) for each in value]
    if isinstance(value, dict):
        return {key: _with_attachments(each, attachments) for key, each in value.items()}
    return value
