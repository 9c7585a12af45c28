"""The scorers that `evaluate` is given: names, specs and functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple, TypeAlias

import msgspec

from evh.datasets import Item
from evh.project import Refused
from evh.project.hashing import hash_value
from evh.project.manifests import name_from
from evh.scoring import ScorerSpec, parse_scorers
from evh.workflows.evaluate.live_code import LiveCode, function_name

ScorerLike: TypeAlias = str | Mapping[str, Any] | ScorerSpec | Callable[..., Any]
Scorers: TypeAlias = Mapping[str, ScorerLike] | Sequence[ScorerLike] | str | ScorerSpec | Callable[..., Any]

ARGUMENTS = ("output", "expected", "input", "fields")


class ScorerFunction:
    """A user's function, which is called with those of `ARGUMENTS` that it takes.

    Attributes:
        takes: Those arguments.
        expected: Each item's right answer as the data had it, by id. A label would have a list split into its members.
        first_error: The first exception that the function raised.
    """

    def __init__(self, name: str, function: Callable[..., Any], code: LiveCode) -> None:
        self.name, self.function, self._code = name, function, code
        self.takes = _arguments_of(name, function)
        self.expected: Mapping[str, Any] = {}
        self.first_error: BaseException | None = None

    def __call__(self, answer: Any, _: Any, item: Item) -> Any:
        known = {"output": answer, "expected": self.expected.get(item.id), "input": item.body, "fields": item.fields}
        arguments = {name: known[name] for name in self.takes}
        if type(arguments.get("expected")) in (list, dict):  # The next arm is scored against it too.
            arguments["expected"] = deepcopy(arguments["expected"])
        try:
            returned = self.function(**arguments)
            if inspect.iscoroutine(returned):
                from asyncio import run_coroutine_threadsafe

                returned = run_coroutine_threadsafe(returned, self._code.loop()).result()
        except BaseException as error:
            self.first_error = self.first_error or error
            raise
        return returned


class GivenScorers(NamedTuple):
    """Scorers as a scorecard holds them, the primary first, and the functions behind them by their `code`."""

    specs: list[ScorerSpec]
    functions: dict[str, ScorerFunction]

    def take(self, argument: str) -> list[str]:
        """The names of the functions that take an argument."""
        return [function.name for function in self.functions.values() if argument in function.takes]


def read_scorers(given: Scorers | None, code: LiveCode) -> GivenScorers:
    """Check what the user gave, and describe each function by its hash."""
    if given is None:
        return GivenScorers([], {})
    if isinstance(given, Mapping):
        entries = [{**_entry(scorer), "name": name} for name, scorer in given.items()]
    else:
        entries = list(map(_entry, given if isinstance(given, list | tuple) else [given]))
    functions = {}
    for entry in entries:
        if "function" not in entry:
            continue
        function = entry.pop("function")
        name = entry.setdefault("name", name_from(function_name(function)))
        scorer = ScorerFunction(name, function, code)
        digest = hash_value([name, code.hash(function)])[:16]
        entry.update(type="function", code=digest, reference="expected" in scorer.takes or None)
        functions[digest] = scorer
    return GivenScorers(parse_scorers(entries, "`scorers`"), functions)


def _entry(scorer: Any) -> dict[str, Any]:
    if isinstance(scorer, ScorerSpec):
        return dict(msgspec.to_builtins(scorer))
    if isinstance(scorer, Mapping):
        return dict(scorer)
    return {"function": scorer} if callable(scorer) else {"type": scorer}


def _arguments_of(name: str, function: Callable[..., Any]) -> list[str]:
    hint = f"A scorer takes any of {', '.join(ARGUMENTS)}, by name, as in: lambda output: len(output) < 80"
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise Refused(f"The scorer {name!r} is not a function whose parameters can be seen.", hint) from None
    takes = []
    for parameter in parameters:
        if parameter.name in ARGUMENTS and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            takes.append(parameter.name)
        elif parameter.kind is parameter.VAR_KEYWORD:
            return list(ARGUMENTS)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise Refused(f"The scorer {name!r} has the parameter {parameter.name!r}, which evh cannot fill.", hint)
    return takes
