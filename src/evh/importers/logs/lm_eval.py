"""lm-evaluation-harness's samples, as `--log_samples` writes them: a line for each document and filter."""

import os
import re
from contextlib import suppress
from typing import Any

from evh.importers.logs.log import Answer, Log, LoggedItem, is_number
from evh.project.errors import Refused, listed
from evh.project.hashing import hash_value
from evh.project.text import read_text
from evh.project.values import as_key, as_text, lookup, parse_json
from evh.tables import read_rows
from evh.tables.json_rows import decode_leniently
from evh.tables.table import Row

SAMPLE_KEYS = ("doc_id", "doc", "resps", "filtered_resps")  # by which a line of samples is known
_NOT_METRICS = {*SAMPLE_KEYS, "target", "arguments", "filter", "metrics", "doc_hash", "prompt_hash", "target_hash"}
_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<run>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")
_LOG_LIKELIHOOD = "loglikelihood"  # what a line holds under `perplexity`


def read_samples(path: str) -> list[Log]:
    """Read one task's samples. The model's name comes from the results file beside them, or from their folder."""
    folder, name = os.path.split(path)
    named = _FILE_NAME.fullmatch(name)
    task, run = (named["task"], named["run"]) if named else ("", name.partition(".")[0])
    results = _results(os.path.join(folder, f"results_{run}.json")) if named else {}
    own_folder = os.path.basename(os.path.abspath(folder)).replace("__", "/")
    log = Log(path, as_text(results.get("model_name")) or (own_folder if named else run), task, task, run)
    scores: dict[str, dict[str, Row]] = {}
    for line, row in read_rows(path, format="jsonl"):
        if missing := [key for key in SAMPLE_KEYS if key not in row]:
            raise Refused(f"{path}, line {line}: it has no {missing[0]!r}, as lm-evaluation-harness's samples do.")
        id = as_key(row["doc_id"])
        if id not in log.items:
            log.items[id] = _item(id, row)
        by_filter = scores.setdefault(id, {})
        filter_name = as_text(row.get("filter")) or f"filter-{len(by_filter) + 1}"  # Older versions do not name it.
        by_filter[filter_name] = {key: value for key, value in row.items() if key not in _NOT_METRICS}
    directions = lookup(results, f"higher_is_better.{task}")
    _add_scores(log, scores, directions if isinstance(directions, dict) else {})
    return [log]


def _results(path: str) -> dict[str, Any]:
    with suppress(Refused, ValueError):
        results = decode_leniently(read_text(path).encode())
        if isinstance(results, dict):
            return results
    return {}


def _add_scores(log: Log, scores: dict[str, dict[str, Row]], higher_is_better: dict[str, Any]) -> None:
    filters = {name for by_filter in scores.values() for name in by_filter}
    corpus_metrics: dict[str, None] = {}
    lower_is_better: dict[str, None] = {}
    for id, by_filter in scores.items():
        for filter_name, metrics in by_filter.items():
            for metric, value in metrics.items():
                if value is not None and not is_number(value):
                    corpus_metrics[metric] = None
                    continue
                name = _LOG_LIKELIHOOD if metric == "perplexity" else metric
                is_lower = higher_is_better.get(name) is False
                name = f"{name}-{filter_name}" if len(filters) > 1 else name
                log.items[id].answers[0].scores[name] = value
                if is_lower:
                    lower_is_better[name] = None
    log.lower_is_better = list(lower_is_better)
    if corpus_metrics:
        log.notes.append(f"Left out, since they are not one number a sample: {listed(list(corpus_metrics))}.")


def _item(id: str, row: Row) -> LoggedItem:
    """It is known by its document, so that runs with other examples or chat templates pair up."""
    requests = [_values(request) for request in _values(row.get("arguments"))]
    likelihoods = [_likelihood(response) for response in _values(row["filtered_resps"])]
    body = requests[0][0] if requests and requests[0] else row["doc"]
    expected = row.get("target")
    if isinstance(expected, str) and expected.startswith("[") and isinstance(parse_json(expected), list):
        expected = parse_json(expected)
    is_choice = len(requests) == len(likelihoods) > 1 and None not in likelihoods
    if is_choice and all(len(request) == 2 for request in requests):
        # The choices are the continuations, or the contexts where it is those that differ.
        side = 1 if len({as_text(request[1]) for request in requests}) > 1 else 0
        choices = [as_text(request[side]).strip() for request in requests]
        output = choices[max(range(len(choices)), key=lambda at: likelihoods[at] or 0)]
        by_number = {str(number): choice for number, choice in enumerate(choices)}
        expected = by_number.get(as_text(expected), expected) if side else None
    else:
        responses = [_only(response) for response in _values(row["resps"])]
        output = _only(responses)
    fields = row["doc"] if isinstance(row["doc"], dict) else {}
    return LoggedItem(id, hash_value(row["doc"]), body, expected, fields, {0: Answer(output)})


def _values(value: Any) -> list[Any]:
    """Newer versions write a list of arguments as an object, with the keys arg_0, arg_1 and so on."""
    if isinstance(value, dict):
        return [value[key] for key in sorted(value, key=lambda key: (len(key), key))]
    return value if isinstance(value, list) else []


def _only(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _likelihood(response: Any) -> float | None:
    """A choice's response is its log-likelihood and whether it is the greedy one, both perhaps as text."""
    if not isinstance(response, list) or len(response) != 2 or str(response[1]) not in ("True", "False"):
        return None
    try:
        return float(response[0])
    except (TypeError, ValueError):
        return None
