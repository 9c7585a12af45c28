"""A tool: the user's function, what it may do, and the check of its arguments."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints

import msgspec
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from evh.agent.gate import schemas
from evh.agent.gate.denial import Denied
from evh.agent.gate.parameters import require, require_seconds
from evh.agent.journal.events import Document, Effect, ToolInfo
from evh.models.interface import ToolSpec
from evh.project.errors import Refused
from evh.project.values import MAX_RECORD_BYTES

P = ParamSpec("P")
R = TypeVar("R")
Amount = str | int | Callable[[dict[str, Any]], int | Decimal]

KEY_PARAMETER = "idempotency_key"
LISTED_ERRORS = 5

FreeText = Annotated[str, Field(json_schema_extra={"x-free-text": True})]
"""Prose, such as a message's body. A policy may search it, and it is not held to ASCII as an identifier is."""

_JSON_MISFITS = {"int_type", "float_type", "bool_type", "string_type"}
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class ToolError(Exception):
    """Raise this from a tool to say that nothing happened. The model is shown the message, and may try again."""


class Tool(Generic[P, R]):
    """Made by `@tool`. Calling it calls the bare function, with no gateway."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        capability: str,
        effect: Effect,
        name: str | None = None,
        trusted: bool = False,
        timeless: bool = False,
        totals: Mapping[str, Amount] | None = None,
        timeout: float | None = None,
        check: Callable[[str], Any] | None = None,
    ) -> None:
        self.name = name or getattr(function, "__name__", "")
        if not _TOOL_NAME.fullmatch(self.name):
            raise Refused(
                f"{self.name!r} cannot name a tool.", "Give name=, of up to 64 ASCII letters, digits, _ or -."
            )
        if effect not in ("read", "write"):
            raise Refused(f"The effect of the tool {self.name} is {effect!r}.", "It must be 'read' or 'write'.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Refused(f"The tool {self.name} is a generator, so calling it would not run it.", "Return a list.")
        require(isinstance(capability, str), "capability", "one name, as a str")
        require(isinstance(trusted, bool), "trusted", "True or False")
        require(isinstance(timeless, bool), "timeless", "True or False")
        require(check is None or callable(check), "check", "a function of the idempotency key")
        require(totals is None or isinstance(totals, Mapping), "totals", 'a dict, such as {"spent": "cents"}')
        if timeout is not None:
            require_seconds(timeout, "timeout")
        self.function: Callable[P, R] = function
        self.capability, self.effect, self.timeout, self.check = capability, effect, timeout, check
        self.totals = dict(totals or {})
        self.takes_key = KEY_PARAMETER in inspect.signature(function).parameters
        try:
            self.signature = _signature(function)
            self._model = _arguments_model(self.name, self.signature)
            schema = self._model.model_json_schema(schema_generator=_Schema)
        except (NameError, PydanticUserError) as error:
            problem = str(error).partition("\n")[0]
            raise Refused(f"The type hints of the tool {self.name} cannot be used: {problem}") from error
        nodes = list(schemas.nodes(self._model.__pydantic_core_schema__))
        self._leaves_json = any(map(schemas.runs_first, nodes))
        if disguise := next(filter(None, map(schemas.disguise, nodes)), None):
            raise Refused(
                f"The type hints of the tool {self.name} have {disguise}, so the policy and an approver "
                "would see other arguments than the tool gets.",
                "Give the tool plain hints, and convert inside it.",
            )
        self._decode = msgspec.json.Decoder(float_hook=_exact if "'decimal'" in str(schema) else None).decode
        kinds = {total: self._kind_of(total, amount, schema) for total, amount in self.totals.items()}
        description = inspect.getdoc(function) or ""
        self.info = ToolInfo(self.name, description, schema, capability, effect, trusted, timeless, kinds)
        self.spec = ToolSpec(self.name, description, schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, capability={self.capability!r}, effect={self.effect!r})"

    def with_function(self, function: Callable[..., Any]) -> "Tool[..., Any]":
        """The same tool to the model and the policy, but run by `function`, which gets the arguments by name.

        Its `check` is dropped too. Validators in its hints, and functions in its `totals`, still run.
        """
        twin: Tool[..., Any] = copy.copy(self)
        twin.function, twin.check = function, None
        return twin

    def validate(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments as the function takes them, and the same as JSON values for the policy and the journal."""
        if len(text) > MAX_RECORD_BYTES:
            raise Denied("invalid_arguments", "The arguments are over 64 MB.")
        try:
            data = msgspec.json.encode(self._decode(text or "{}"))
            model = self._parse(data)
        except (msgspec.DecodeError, RecursionError):
            raise Denied("invalid_arguments", "The arguments are not valid JSON.") from None
        except ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)[:LISTED_ERRORS]
            listed = (f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}" for each in faults)
            raise Denied("invalid_arguments", "; ".join(listed) + ".") from None
        values = dict(zip(self.signature.parameters, model.__dict__.values(), strict=True))
        return values, model.model_dump(mode="json", by_alias=True, warnings=False)

    def _parse(self, data: bytes) -> BaseModel:
        """After a validator that runs first, strict pydantic wants a date or a Decimal itself, which JSON lacks."""
        try:
            return self._model.model_validate_json(data, strict=True, extra="forbid")
        except ValidationError as error:
            if not self._leaves_json or any(each["type"] in _JSON_MISFITS for each in error.errors()):
                raise
        return self._model.model_validate_json(data, extra="forbid")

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
        if shape.get("format") == "decimal":
            return "decimal"
        raise Refused(
            f"The total {total!r} of the tool {self.name} adds up {amount!r}, which is not an int or Decimal argument.",
            "Money is never a float: use Decimal, or whole cents.",
        )


def tool(
    *,
    capability: str,
    effect: Effect,
    name: str | None = None,
    trusted: bool = False,
    timeless: bool = False,
    totals: Mapping[str, Amount] | None = None,
    timeout: float | None = None,
    check: Callable[[str], Any] | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a tool of a function with type hints, sync or async. Its docstring describes it to the model.

    Parameters
    ----------
    capability
        What a grant must list for the tool to be called.
    trusted
        Its results hold no text that an outsider wrote, so they are not fenced and do not count as untrusted.
    timeless
        Its results do not depend on the date, as a calculator's do not, so `as_of` lets them through.
    totals
        What each call adds to each named total: an argument's name, a number, or a function of the arguments.
    timeout
        Seconds.
    check
        Given a write's idempotency key, says whether it happened: True, False, or None if it cannot tell.
    """
    return lambda function: Tool(
        function,
        capability=capability,
        effect=effect,
        name=name,
        trusted=trusted,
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


def _exact(number: str) -> float | str:
    """A number with more digits than a float holds stays text, which is how a Decimal gets them all."""
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """The parameters that the model fills in."""
    signature = inspect.signature(function, eval_str=True)
    hidden = (KEY_PARAMETER, *(function.keywords if isinstance(function, partial) else ()))
    parameters = [each for each in signature.parameters.values() if each.name not in hidden]
    return signature.replace(parameters=parameters, return_annotation=str)


def _arguments_model(name: str, signature: inspect.Signature) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for place, each in enumerate(signature.parameters.values()):
        if each.annotation is each.empty or each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise Refused(
                f"The parameter {each.name!r} of the tool {name} needs a type hint, and to be passed by name."
            )
        # Under aliases, since pydantic keeps names such as `json` and `schema` for itself.
        hint = Annotated[each.annotation, Field(alias=each.name)]  # type: ignore[name-defined]
        fields[f"field_{place}"] = (hint, ... if each.default is each.empty else each.default)
    return create_model(name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


class _Schema(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        bounds = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
        limits = {f"x-{word}": str(schema[key]) for key, word in bounds.items() if key in schema}
        return {"type": "string", "format": "decimal", **limits}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
