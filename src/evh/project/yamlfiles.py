"""Reading the YAML files that people write, without YAML 1.1's surprises: `no` and `007` stay text."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from evh.project.errors import Refused, unknown
from evh.project.tables import read_text

T = TypeVar("T")


class _TextLoader(yaml.SafeLoader):
    """Every scalar but null is text, every key is text, and a repeated key is refused."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a value that starts with { needs quotes", key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
            seen.add(key.value)
            key.tag = "tag:yaml.org,2002:merge" if key.value == "<<" else "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def _resolve(loader: type[yaml.SafeLoader], tag: str, pattern: str) -> None:
    loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"^(?:{pattern})$"), None)


_resolve(_TextLoader, "null", "~|null|")


class _ValueLoader(_TextLoader):
    """Also JSON's numbers and booleans."""


_resolve(_ValueLoader, "bool", "true|True|TRUE|false|False|FALSE")
_resolve(_ValueLoader, "int", r"-?(0|[1-9]\d*)")
_resolve(_ValueLoader, "float", r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|-?[1-9]\d*[eE][-+]?\d+")


def read_yaml(path: Path, *, all_text: bool = False) -> Any:
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    try:
        return yaml.load(read_text(path), _TextLoader if all_text else _ValueLoader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refused(f"{path}{place} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise Refused(f"{path} is not valid YAML: {error}.") from None


class _Dumper(yaml.SafeDumper):
    """Quotes any text that could read back as a number, or with a character lost."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        risky = tag.endswith(":str") and not (value[:1].isalpha() and value.isprintable())
        return super().represent_scalar(tag, value, '"' if risky else style)


def dump_yaml(value: Any, *, escaped: bool = False) -> bytes:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=not escaped).encode()


def check_shape(value: Any, shape: type[T], where: str) -> T:
    """A file's value as a strict Struct. A misspelt key is refused with the near ones."""
    if isinstance(value, dict) and issubclass(shape, msgspec.Struct):
        for key in value.keys() - set(shape.__struct_encode_fields__):
            raise unknown("key", key, shape.__struct_encode_fields__, where)
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Refused(f"{where}: {error}.") from None
