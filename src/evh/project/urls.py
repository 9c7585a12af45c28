"""Telling a URL from a path, and keeping the secrets that one may hold out of files and messages."""

import re
from typing import Any
from urllib.parse import unquote

_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+://")
_TOKEN_AS_USER = re.compile(r"(https?://)[^\s/?#:]+@", re.IGNORECASE)
_SECRET_NAME = re.compile(r"(pass(word|wd)?|pwd|secret|token|key(id)?|sig(nature)?|credentials?)$", re.IGNORECASE)
_SECRET_KEYWORD = re.compile(r"^(?=\s*\w+\s*=)(.*?)(?:^|\s)\w*password\s*=.*", re.IGNORECASE | re.DOTALL)

# People paste passwords with @ or / unescaped. Digits that end the host's part are a port.
_PASSWORD = re.compile(r"(://[^\s/:\[]*):(?!\d+(?:[\s/?#]|$))(?:[^/\n]*@|\S*?@)")
_PARAMETERS = re.compile(r"(://[^\s?]*)\?([^\s#]*)")

# A database's address, even a mistyped one, has no other use for an @, and does not end at a space or a #.
_DATABASE = re.compile(r"\s*(?:jdbc:)?(?:postgres|mysql|mariadb)[\w+]*:/", re.IGNORECASE)
_DATABASE_PASSWORD = re.compile(r"^([^/]*:/+[^:/?]*):(?:(?![?&]\w*password=).)*@", re.DOTALL)
_DATABASE_PARAMETERS = re.compile(r"^(.*?)[?&](?=[\w%]+=)(.*)", re.DOTALL)


def is_url(path: object) -> bool:
    """Whether a value is a text that starts with a scheme, such as s3://."""
    return isinstance(path, str) and bool(_SCHEME.match(path))


def without_secrets(value: Any) -> Any:
    """A JSON value in which no address has a password, or a parameter such as `token` or a signature."""
    if isinstance(value, dict):
        return {key: without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_secrets, value))
    if not isinstance(value, str):
        return value
    password, parameters = (
        (_DATABASE_PASSWORD, _DATABASE_PARAMETERS) if _DATABASE.match(value) else (_PASSWORD, _PARAMETERS)
    )
    text = _TOKEN_AS_USER.sub(r"\1", _SECRET_KEYWORD.sub(r"\1", value))
    return parameters.sub(_harmless_parameters, password.sub(r"\1@", text))


def _harmless_parameters(found: re.Match[str]) -> str:
    pairs = re.split(r"(?=[?&][^?&=]+=)", f"?{found[2]}")  # An & with no name after it is part of a value.
    kept = "".join(e for e in pairs if "=" not in e or not _SECRET_NAME.search(unquote(e.partition("=")[0])))
    return f"{found[1]}?{kept[1:]}" if kept else found[1]
