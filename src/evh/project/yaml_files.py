"""Reading the YAML files that people write, without YAML 1.1's surprises: `no` and `007` stay text."""

import re
from collections.abc import Hashable
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from evh.project.errors import Refused, unknown
from evh.project.text import read_text
from evh.project.values import MAX_NESTING, MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE

T = TypeVar("T")

NODE_BYTES = 64  # about what the least value takes in memory


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _TextLoader(yaml.SafeLoader):
    """Every scalar but null is text, every key is text, and a repeated key is refused."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_NESTING:
            raise _fault(TOO_DEEP, self.get_mark())
        super().fetch_more_tokens()

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Aliases make a small file stand for a vast or endless value, so each is measured as it will unfold."""
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise _fault("a value that starts with ! needs quotes", event.start_mark)
        node = super().compose_node(parent, index)
        assert node is not None
        if node not in self._extents:
            if node.end_mark is None:
                raise _fault("an alias stands inside its own anchor", node.start_mark)
            inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            below = [(0, len(inner))] if isinstance(inner, str) else [self._extents[each] for each in inner]
            depth, size = 1 + max((each[0] for each in below), default=0), NODE_BYTES + sum(each[1] for each in below)
            if depth > MAX_NESTING + 1 or size > MAX_RECORD_BYTES:
                raise _fault(TOO_LARGE if size > MAX_RECORD_BYTES else TOO_DEEP, node.start_mark)
            self._extents[node] = depth, size
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault("a value that starts with { needs quotes", key.start_mark)
            if key.value in seen:
                raise _fault(f"the key {key.value!r} is given twice", key.start_mark)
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
    """A file's one document. With `all_text`, numbers and booleans stay text too."""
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
    """YAML that `read_yaml` gives back unchanged. With `escaped`, it is all ASCII."""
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
