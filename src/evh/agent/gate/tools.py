"""A tool: the user's function, what it may do, and the check of its arguments."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_type_hints

import msgspec
from pydantic import Field
from pydantic_core import to_json

from evh.agent.gate import declarations, schemas
from evh.agent.gate.schema_arguments import SchemaArguments
from evh.agent.gate.setting_checks import require, require_seconds
from evh.agent.gate.type_hints import KEY_PARAMETER, HintedArguments
from evh.agent.journal.events import Document, Effect, ToolInfo
from evh.models.interface import ToolSpec
from evh.project.errors import Refused

P = ParamSpec("P")
R = TypeVar("R")
Amount = str | int | Callable[[dict[str, Any]], int | Decimal]

FreeText = Annotated[str, Field(json_schema_extra={"x-free-text": True})]
"""Prose, such as a message's body. A policy may search it, and it is not held to ASCII as an identifier is."""

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FOREIGN_TOOL_NAME = re.compile(r"[A-Za-z0-9_./-]{1,128}")  # as MCP allows


class ToolError(Exception):
    """Raise this from a tool to say that nothing happened. The model is shown the message, and may try again."""


class ReportedFailure(Exception):
    """Someone else's tool says that it failed, but not that it did nothing. So its amounts stay in the totals."""


class Paused(Exception):
    """Someone else's tool has paused its framework's run, and will be run again when that resumes."""


class Tool(Generic[P, R]):
    """A function with what it may do, as `@tool` makes it. Calling it calls the bare function, with no gateway.

    It takes the function and the arguments of `tool`, and these two for a tool that was written elsewhere.

    Args:
        schema: A JSON Schema of the arguments, in place of the function's hints. The function gets them by name, as
            JSON values, with the schema's defaults filled in.
        description: In place of the function's docstring.
    """

    def __init__(
        self,
        function: Callable[P, R],
        *,
        capability: str | None = None,
        effect: Effect,
        name: str | None = None,
        targets: Sequence[str] = (),
        irreversible: bool = False,
        trusted: bool | Sequence[str] = False,
        lists: Sequence[str] = (),
        authors: Mapping[str, Sequence[str]] | None = None,
        timeless: bool = False,
        totals: Mapping[str, Amount] | None = None,
        timeout: float | None = None,
        check: Callable[[str], Any] | None = None,
        schema: Mapping[str, Any] | None = None,
        description: str | None = None,
    ) -> None:
        self.name = name or getattr(function, "__name__", "")
        self.is_foreign = schema is not None
        _check_name(self.name, is_foreign=self.is_foreign)
        _check_kind(self.name, function, effect, irreversible)
        require(isinstance(capability, str | None), "capability", "one name, as a str")
        require(isinstance(timeless, bool), "timeless", "True or False")
        require(check is None or callable(check), "check", "a function of the idempotency key")
        require(totals is None or isinstance(totals, Mapping), "totals", 'a dict, such as {"spent": "cents"}')
        if timeout is not None:
            require_seconds(timeout, "timeout")
        self.function: Callable[P, R] = function
        self.capability = self.name if capability is None else capability
        self.effect, self.timeout, self.check = effect, timeout, check
        self.totals = dict(totals or {})
        self.takes_key = schema is None and KEY_PARAMETER in inspect.signature(function).parameters
        self._arguments = HintedArguments(self.name, function) if schema is None else SchemaArguments(self.name, schema)
        self.signature, parameters = self._arguments.signature, self._arguments.schema
        self.info = ToolInfo(
            name=self.name,
            description=_docstring(function) if description is None else description,
            parameters=parameters,
            capability=self.capability,
            effect=effect,
            trusted=trusted is True,
            timeless=timeless,
            totals={total: self._kind_of(total, amount, parameters) for total, amount in self.totals.items()},
            targets=declarations.read_targets(self.name, targets, effect, parameters),
            irreversible=irreversible,
            trust=declarations.read_trust(trusted, lists, authors),
            opaque=self._arguments.opaque,
        )
        self.spec = ToolSpec(self.name, self.info.description, parameters if schema is None else dict(schema))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, capability={self.capability!r}, effect={self.effect!r})"

    def with_function(self, function: Callable[..., Any]) -> "Tool[..., Any]":
        """The same tool to the model and the policy, with another body.

        Its `check` is dropped too. Validators in its hints, and functions in its `totals`, still run.

        Args:
            function: What runs in its place. It gets the arguments by name.

        Returns:
            A new tool.
        """
        twin: Tool[..., Any] = copy.copy(self)
        twin.function, twin.check = function, None
        return twin

    def validate(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments as the function takes them, and the same as JSON values. Raises `Denied` if they do not fit."""
        return self._arguments.validate(text)

    def comparable(self, arguments: Any) -> Any:
        """A call's JSON values, in a form that is equal for the same call however it was spelt."""
        return schemas.comparable(arguments, self.info.parameters, self.info.parameters.get("$defs", {}))

    def _kind_of(self, total: str, amount: Amount, schema: dict[str, Any]) -> Any:
        if not (total.isascii() and total.isidentifier()):
            raise Refused(f"{total!r} cannot name a total.", "Use ASCII letters, digits and _.")
        if callable(amount):
            return "decimal" if get_type_hints(amount).get("return") is Decimal else "integer"
        require(isinstance(amount, (str, int, float, Decimal)), f"totals[{total!r}]", "a name, an int or a function")
        shape = schema["properties"].get(amount, {})
        if type(amount) is int or shape.get("type") == "integer":
            return "integer"
        is_json_number = shape.get("type") == "number" and isinstance(self._arguments, SchemaArguments)
        if shape.get("format") == "decimal" or is_json_number:
            return "decimal"
        raise Refused(
            f"The total {total!r} of the tool {self.name} adds up {amount!r}, which is not an int or Decimal argument.",
            "Money is never a float: use Decimal, or whole cents.",
        )


def _docstring(function: Callable[..., Any]) -> str:
    """A partial's own describes `functools.partial`."""
    if isinstance(function, partial) and function.__doc__ == partial.__doc__:
        function = function.func
    return inspect.getdoc(function) or ""


def _check_name(name: str, *, is_foreign: bool) -> None:
    if is_foreign and not _FOREIGN_TOOL_NAME.fullmatch(name):
        raise Refused(f"{name!r} cannot name a tool.", "A name is up to 128 ASCII letters, digits, _, -, . or /.")
    if not is_foreign and not _TOOL_NAME.fullmatch(name):
        raise Refused(f"{name!r} cannot name a tool.", "Give name=, of up to 64 ASCII letters, digits, _ or -.")


def _check_kind(name: str, function: Callable[..., Any], effect: Effect, irreversible: bool) -> None:
    if effect not in get_args(Effect):
        raise Refused(f"The effect of the tool {name} is {effect!r}.", "It must be 'fetch', 'read' or 'write'.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Refused(f"The tool {name} is a generator, so calling it would not run it.", "Return a list.")
    require(isinstance(irreversible, bool), "irreversible", "True or False")
    if irreversible and effect != "write":
        raise Refused(f"The tool {name} is irreversible, but a {effect} may be repeated.", 'Give effect="write".')


def tool(
    *,
    capability: str | None = None,
    effect: Effect,
    name: str | None = None,
    targets: Sequence[str] = (),
    irreversible: bool = False,
    trusted: bool | Sequence[str] = False,
    lists: Sequence[str] = (),
    authors: Mapping[str, Sequence[str]] | None = None,
    timeless: bool = False,
    totals: Mapping[str, Amount] | None = None,
    timeout: float | None = None,
    check: Callable[[str], Any] | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a tool of a function with type hints, sync or async. Its docstring describes it to the model.

    Raise `ToolError` to tell the model that the call changed nothing. Of any other exception the model is shown only
    the type, and a write's outcome is then unknown. A result that is not text becomes JSON, and may be up to 64 MB.

    A parameter named `idempotency_key` is hidden from the model, and gets the same key on every attempt at one call. A
    parameter that JSON cannot express, such as a connection, is hidden too, and needs a default. A `SecretStr` is
    encrypted in the journal and shown as `[secret]`, but the text that the model took it from is not, so bind a key of
    your own with `functools.partial`.

    An amount in `totals` may not be negative. It is given back only on a `ToolError`, or when the write is settled as
    not having happened. Days and months are in UTC.

    Args:
        capability: What a grant must list for the tool to be called. Default: the tool's name.
        effect: `read`, `write`, or `fetch` for a read whose arguments reach outsiders.
        name: In place of the function's.
        targets: The arguments that say who or what is affected. `to.email` names a field inside one.
        irreversible: It cannot be undone, so under `TRACED` the user must have named every target.
        trusted: True if its results hold no text that an outsider wrote. Or the fields of the result, at any
            depth, whose values no outsider can choose.
        lists: The result stays untrusted, but its whole values may be used for arguments of these names.
        authors: Patterns by field, as in `{"sender": ["*@corp.example"]}`. Links and addresses in a record by
            these authors may be used. Only for senders that the service authenticates.
        timeless: Its results do not depend on the date, as a calculator's do not, so `as_of` lets them through.
        totals: What each call adds to each named total: an argument's name, a number, or a function of the
            arguments.
        timeout: Seconds. An async tool is then cancelled, and a sync one is left to end on its thread.
        check: Given a write's idempotency key, says whether it happened: True, False, or None if it cannot tell.
            Return False only if a request in flight can no longer land. It is believed only on a resume.

    Returns:
        A decorator that gives a `Tool`.

    Raises:
        Refused: A parameter has no usable hint, or a setting is of the wrong kind or names no argument.

    Example:
        @tool(capability="mail:write", effect="write", targets=["to"], trusted=["id"])
        def send_mail(to: list[str], body: FreeText) -> dict[str, str]: ...
    """
    return lambda function: Tool(
        function,
        capability=capability,
        effect=effect,
        name=name,
        targets=targets,
        irreversible=irreversible,
        trusted=trusted,
        lists=lists,
        authors=authors,
        timeless=timeless,
        totals=totals,
        timeout=timeout,
        check=check,
    )


def as_result(value: object) -> tuple[str, tuple[Document, ...] | None]:
    """What a tool returned, as text or as documents."""
    if isinstance(value, Document):
        return "", (value,)
    if isinstance(value, (list, tuple)) and any(isinstance(each, Document) for each in value):
        return "", tuple(one for text, documents in map(as_result, value) for one in documents or [Document(text)])
    if value is None or isinstance(value, str):
        return "" if value is None else str.__str__(value), None
    inside: list[Document] = []
    try:
        text = to_json(value, fallback=partial(_plain, inside), inf_nan_mode="strings").decode()
    except ValueError:  # The work is done, so a result that JSON cannot hold must not undo it.
        text = repr(value)
    return ("", (Document(text), *inside)) if inside else (text, None)


def _plain(documents: list[Document], value: Any) -> object:
    if isinstance(value, Document):  # It is set apart, to meet `as_of` and the fence.
        documents.append(value)
        return f"document {len(documents)}, below"
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return value.tolist() if hasattr(value, "__array__") and hasattr(value, "tolist") else str(value)
