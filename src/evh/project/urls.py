"""Telling a URL from a path, and keeping the secrets that one may hold out of files and messages."""

import re
from typing import Any

_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+://")
# People paste passwords with @ or / unescaped. Digits that end the host's part are a port.
_PASSWORD = re.compile(r"(://[^\s/:\[]*):(?!\d+(?:[\s/?#]|$))(?:[^/\n]*@|\S*?@)")
_TOKEN_AS_USER = re.compile(r"(https?://)[^\s/?#:]+@", re.IGNORECASE)
_PARAMETERS = re.compile(r"(://[^\s?]*)\?([^\s#]*)")
_SECRET_NAME = re.compile(r"(pass(word|wd)?|pwd|secret|token|key(id)?|sig(nature)?|credentials?)$", re.IGNORECASE)


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_SCHEME.match(path))


def without_secrets(value: Any) -> Any:
    """A JSON value in which no URL has a password, or a parameter such as `token` or a signature."""
    if isinstance(value, dict):
        return {key: without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_secrets, value))
    if not isinstance(value, str):
        return value
    return _PARAMETERS.sub(_harmless_parameters, _PASSWORD.sub(r"\1@", _TOKEN_AS_USER.sub(r"\1", value)))


def _harmless_parameters(found: re.Match[str]) -> str:
    kept = [each for each in found[2].split("&") if "=" not in each or not _SECRET_NAME.search(each.partition("=")[0])]
    return f"{found[1]}?{'&'.join(kept)}" if kept else found[1]
