"""The loaders and the dumper behind `yaml_files`, kept apart so that work without YAML does not import PyYAML."""

import re
from collections.abc import Hashable
from itertools import chain
from typing import Any

import yaml

from evh.project.values import MAX_NESTING, MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE

NODE_BYTES = 64  # about what the least value takes in memory


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class TextLoader(yaml.SafeLoader):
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


_resolve(TextLoader, "null", "~|null|")


class ValueLoader(TextLoader):
    """Also JSON's numbers and booleans."""


_resolve(ValueLoader, "bool", "true|True|TRUE|false|False|FALSE")
_resolve(ValueLoader, "int", r"-?(0|[1-9]\d*)")
_resolve(ValueLoader, "float", r"-?(0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|-?[1-9]\d*[eE][-+]?\d+")


class Dumper(yaml.SafeDumper):
    """Quotes any text that could read back as a number, or with a character lost."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        risky = tag.endswith(":str") and not (value[:1].isalpha() and value.isprintable())
        return super().represent_scalar(tag, value, '"' if risky else style)
