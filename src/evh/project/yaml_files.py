"""Reading the YAML files that people write, without YAML 1.1's surprises: `no` and `007` stay text."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evh.project.errors import Refused, unknown
from evh.project.text import read_text

T = TypeVar("T")


def read_yaml(path: Path, *, all_text: bool = False) -> Any:
    """A file's one document. With `all_text`, numbers and booleans stay text too."""
    import yaml

    from evh.project.yaml_dialect import TextLoader, ValueLoader

    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    try:
        return yaml.load(read_text(path), TextLoader if all_text else ValueLoader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Refused(f"{path}{place} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise Refused(f"{path} is not valid YAML: {error}.") from None


def dump_yaml(value: Any, *, escaped: bool = False) -> bytes:
    """YAML that `read_yaml` gives back unchanged. With `escaped`, it is all ASCII."""
    import yaml

    from evh.project.yaml_dialect import Dumper

    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=not escaped).encode()


def check_shape(value: Any, shape: type[T], where: str) -> T:
    """A file's value as a strict Struct. A misspelt key is refused with the near ones."""
    if isinstance(value, dict) and issubclass(shape, msgspec.Struct):
        for key in value.keys() - set(shape.__struct_encode_fields__):
            raise unknown("key", key, shape.__struct_encode_fields__, where)
    try:
        return msgspec.convert(value, shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise Refused(f"{where}: {error}.") from None
