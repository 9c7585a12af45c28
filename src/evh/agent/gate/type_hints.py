"""A function's type hints as a JSON Schema for the model, and as a strict check of the arguments that it writes."""

import inspect
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticInvalidForJsonSchema,
    PydanticSchemaGenerationError,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema

from evh.agent.gate import schemas
from evh.agent.gate.denial import Denied
from evh.project.errors import Refused
from evh.project.values import MAX_RECORD_BYTES

KEY_PARAMETER = "idempotency_key"
LISTED_ERRORS = 5
MASKED_SECRET = "**********"  # all that pydantic puts in JSON for a Secret

_JSON_MISFITS = {"int_type", "float_type", "bool_type", "string_type"}


class HintedArguments:
    """The parameters of a function that the model fills in. `opaque` has those that no rule may read, and why."""

    def __init__(self, tool: str, function: Callable[..., Any]) -> None:
        try:
            self.signature = _signature(function)
            self._model = _arguments_model(tool, self.signature.parameters.values())
            self.schema = self._model.model_json_schema(schema_generator=_Schema)
        except (NameError, PydanticUserError) as error:
            problem = str(error).partition("\n")[0]
            raise Refused(f"The type hints of the tool {tool} cannot be used: {problem}") from error
        self._has_early_validator = any(map(schemas.runs_first, schemas.nodes(self._model.__pydantic_core_schema__)))
        self._decode = msgspec.json.Decoder(float_hook=_exact if "'decimal'" in str(self.schema) else None).decode
        self.opaque: dict[str, str] = {}
        self._opaque_fields: set[str] = set()
        if _why_opaque(self._model):
            self._find_opaque(tool)

    def validate(self, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments as the function takes them, and the same as JSON values for the policy and the journal."""
        if len(text) > MAX_RECORD_BYTES:
            raise Denied("invalid_arguments", "The arguments are over 64 MB.")
        try:
            written = self._decode(text or "{}")
            model = self._parse(msgspec.json.encode(written))
        except (msgspec.DecodeError, RecursionError):
            raise Denied("invalid_arguments", "The arguments are not valid JSON.") from None
        except ValidationError as error:
            faults = error.errors(include_url=False, include_input=False)[:LISTED_ERRORS]
            listed = (f"{'.'.join(map(str, each['loc']))[:80] or 'arguments'}: {each['msg']}" for each in faults)
            raise Denied("invalid_arguments", "; ".join(listed) + ".") from None
        values = dict(zip(self.signature.parameters, model.__dict__.values(), strict=True))
        as_json = model.model_dump(mode="json", by_alias=True, warnings=False, exclude=self._opaque_fields or None)
        for name in self.opaque:  # Its dump would mislead an approver, so it stands as the model wrote it.
            if MASKED_SECRET in schemas.nodes(written.get(name)):
                raise Denied("invalid_arguments", f"{name}: holds a secret's mask. Give its text, or leave it out.")
            if name in written:
                as_json[name] = written[name]
        return values, as_json

    def _parse(self, data: bytes) -> BaseModel:
        """After a validator that runs first, strict pydantic wants a date or a Decimal itself, which JSON lacks."""
        try:
            return self._model.model_validate_json(data, strict=True, extra="forbid")
        except ValidationError as error:
            if not self._has_early_validator or any(each["type"] in _JSON_MISFITS for each in error.errors()):
                raise
        return self._model.model_validate_json(data, extra="forbid")

    def _find_opaque(self, tool: str) -> None:
        parameters = self.signature.parameters.values()
        for field, parameter in zip(self._model.model_fields, parameters, strict=True):
            alone = _arguments_model(tool, [parameter])
            if reason := _why_opaque(alone):
                names = alone.model_json_schema(schema_generator=_Schema)["properties"]
                self.opaque |= dict.fromkeys(names, reason)
                self._opaque_fields.add(field)


def _why_opaque(model: type[BaseModel]) -> str | None:
    return next(filter(None, map(schemas.why_opaque, schemas.nodes(model.__pydantic_core_schema__))), None)


def _exact(number: str) -> float | str:
    """A number with more digits than a float holds stays text, which is how a Decimal gets them all."""
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else number


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    signature = inspect.signature(function, eval_str=True)
    hidden = (KEY_PARAMETER, *(function.keywords if isinstance(function, partial) else ()))
    parameters = [
        each for each in signature.parameters.values() if each.name not in hidden and not _is_beyond_json(each)
    ]
    return signature.replace(parameters=parameters, return_annotation=str)


def _is_beyond_json(parameter: inspect.Parameter) -> bool:
    """No model can write a connection or a callback, so such a parameter is left to its default."""
    if parameter.default is parameter.empty or parameter.annotation in (parameter.empty, str, int, float, bool):
        return False
    try:
        TypeAdapter(parameter.annotation).json_schema()
    except (PydanticSchemaGenerationError, PydanticInvalidForJsonSchema):
        return True
    return False


def _arguments_model(name: str, parameters: Iterable[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for place, each in enumerate(parameters):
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
