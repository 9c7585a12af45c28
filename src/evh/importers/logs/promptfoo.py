"""promptfoo's results, as `promptfoo eval -o results.json` or `-o results.jsonl` writes them.

The shapes follow its published types `OutputFile` and `EvaluateResult`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import msgspec

from evh.importers.logs.log import Answer, Log, LoggedItem, decode
from evh.project.errors import Refused
from evh.project.hashing import hash_value
from evh.tables import open_table
from evh.tables.json_rows import JsonBatch

RESULT_KEYS = ("promptIdx", "testIdx", "success")  # by which a line of results is known
_ERROR = 2  # the `failureReason` of a result that was never graded
_ID_DIGITS = 12
_PROMPT_FILE = re.compile(r"(?:\S*/)?([\w.-]+?)\.\w+(?::|$)")
_SHORT_LABEL = re.compile(r"[\w .-]{1,40}")


class _Assertion(msgspec.Struct):
    type: str = ""
    value: Any = None


class _Test(msgspec.Struct):
    vars: dict[str, Any] | None = None
    assertions: list[_Assertion] | None = msgspec.field(default=None, name="assert")
    description: str | None = None
    metadata: dict[str, Any] | None = None


class _Named(msgspec.Struct):
    id: str | None = None
    label: str | None = None


class _Usage(msgspec.Struct):
    prompt: int | None = None
    completion: int | None = None


class _Response(msgspec.Struct, rename="camel"):
    output: Any = None
    error: str | None = None
    cached: bool = False
    latency_ms: float | None = None
    token_usage: _Usage | None = None


class _Grading(msgspec.Struct, rename="camel"):
    reason: str | None = None
    metadata: dict[str, Any] | None = None
    component_results: "list[_Grading | None] | None" = None

    def grader_error(self) -> str | None:
        """Why a grader gave no verdict, which promptfoo counts as a failed test."""
        if (self.metadata or {}).get("graderError"):
            return self.reason or "A grader failed."
        errors = (part.grader_error() for part in self.component_results or () if part)
        return next(filter(None, errors), None)


class _Result(msgspec.Struct, rename="camel"):
    prompt_idx: int
    test_idx: int
    success: bool
    provider: _Named
    prompt: _Named
    test_case: _Test = msgspec.field(default_factory=_Test)
    vars: dict[str, Any] | None = None
    response: _Response | None = None
    error: str | None = None
    failure_reason: int = 0
    score: float | None = None
    named_scores: dict[str, Any] | None = None
    grading_result: _Grading | None = None
    latency_ms: float | None = None
    cost: float | None = None


def read_json(path: str) -> list[Log]:
    """Read a results file that is one document."""
    return _logs(path, _results(path, "results.results"))


def read_lines(path: str) -> list[Log]:
    """Read a results file with a result on each line."""
    return _logs(path, _results(path, None))


def _results(path: str, rows: str | None) -> Iterator[_Result]:
    table = open_table(path, format="jsonl", rows=rows)
    for batch in table.batches():
        assert isinstance(batch, JsonBatch)
        for number, text in zip(batch.numbers(), batch.lines, strict=True):
            yield decode(text, _Result, f"{path}, {table.unit} {number}")


def _logs(path: str, results: Iterator[_Result]) -> list[Log]:
    """A log for each column of promptfoo's table: one provider with one prompt."""
    logs: dict[tuple[int, str], Log] = {}
    prompts: dict[str | None, int] = {}
    tests_by_vars: dict[str, dict[str, int]] = defaultdict(dict)
    for result in sorted(results, key=lambda result: (result.test_idx, result.prompt_idx)):
        provider = result.provider.label or result.provider.id or "provider"
        column = (result.prompt_idx, provider)
        if column not in logs:
            number = prompts.setdefault(result.prompt.label, len(prompts) + 1)
            prompt = _prompt_name(result.prompt.label or "") or f"prompt-{number}"
            logs[column] = Log(path, provider, "", prompt, PurePosixPath(path).stem)
        item = _item(result, tests_by_vars)
        answers = logs[column].items.setdefault(item.id, item).answers
        answers[len(answers)] = _answer(result)  # Under --repeat, a test comes again under a new index.
    if not logs:
        raise Refused(f"The promptfoo file {path} has no results.")
    return [logs[column] for column in sorted(logs)]


def _prompt_name(label: str) -> str | None:
    """A label is a name that the user gave, or a file's path and its text, or the whole template."""
    if file := _PROMPT_FILE.match(label):
        return file[1]
    return label if _SHORT_LABEL.fullmatch(label) else None


def _item(result: _Result, tests_by_vars: dict[str, dict[str, int]]) -> LoggedItem:
    """A test has no id, and its index changes with the config, so it is known by its variables."""
    test = result.test_case
    variables = test.vars or result.vars or {}
    id = hash_value(variables)[:_ID_DIGITS]
    alike = tests_by_vars[id]
    number = alike.setdefault(hash_value([test.assertions, test.description]), len(alike) + 1)
    id = id if number == 1 else f"{id}-{number}"
    fields = (test.metadata or {}) | ({"description": test.description} if test.description else {})
    return LoggedItem(id, id, variables or test.description or id, _expected(test), fields)


def _expected(test: _Test) -> Any:
    """The value of a test's one `equals`, unless that is a template or a file."""
    values = [each.value for each in test.assertions or () if each.type == "equals"]
    if len(values) != 1 or (isinstance(values[0], str) and re.search(r"\{\{|^file://", values[0])):
        return None
    return values[0]


def _answer(result: _Result) -> Answer:
    response = result.response or _Response()
    answer = Answer(response.output, model=result.provider.id)
    milliseconds = response.latency_ms if response.cached else result.latency_ms
    answer.latency = None if milliseconds is None else milliseconds / 1000
    if not response.cached:  # A reply from promptfoo's cache says nothing of what the model costs.
        usage = response.token_usage or _Usage()
        answer.input_tokens, answer.output_tokens = usage.prompt, usage.completion
        answer.cost = result.cost or None  # It writes 0 for a model whose price it does not know.
    grading = result.grading_result or _Grading()
    if result.failure_reason == _ERROR or response.error:
        answer.status, answer.error = "failed", result.error or response.error
    elif error := grading.grader_error():
        answer.error = error
    elif grading.reason == "No assertions":
        answer.error = "The test has no assertions."
    else:
        answer.scores = {"pass": result.success, "score": result.score}
        for name, value in (result.named_scores or {}).items():
            answer.scores[f"metric-{name}" if name in answer.scores else name] = value
    return answer
