"""Addresses of databases, which may hold a password."""

import re
from urllib.parse import unquote

from evh.project.errors import Refused

POSTGRES = ("postgresql://", "postgres://")
FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

_URL = re.compile(r"(\s*[\w+:.-]+?:/+)(.*)", re.DOTALL)
_SECRET_NAME = re.compile(r"password|secret|scram_\w+_key", re.IGNORECASE)
_SECRET_KEYWORD = re.compile(r"(?:^|\s)\w*password\s*=.*", re.IGNORECASE | re.DOTALL)
_PARAMETER = re.compile(r"([?&][\w%]+=)")


def without_password(address: str) -> str:
    """An address that is safe to show or save. A path is given back as it is.

    It errs towards removing too much, since a password may hold an @, / or & that should have been escaped.
    """
    if not (url := _URL.fullmatch(address)):
        return _SECRET_KEYWORD.sub("", address)
    place, *pieces = _PARAMETER.split(re.sub(r"^([^:/?@]*):(?:(?![?&]\w*password=).)*@", r"\1@", url[2], flags=re.S))
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    query = "&".join(name[1:] + value for name, value in pairs if not _SECRET_NAME.search(unquote(name)))
    return url[1] + place + (f"?{query}" if query else "")


def is_database(address: str) -> bool:
    """Whether it is meant as a database's address, even a mistyped one, and so must not become a file's name."""
    return bool(re.search(r"://|^\s*postgres(ql)?:|(^|\s)(dbname|password)\s*=", address, re.IGNORECASE))


def check_postgres(address: str) -> None:
    if not address.startswith(POSTGRES):
        scheme = re.match(r"[\w+:]+://", address)
        problem = f"There is no store for {scheme[0]} addresses." if scheme else "The database's address is mistyped."
        raise Refused(problem, f"Give the path of a file, or a str of the form {FORM}.")
    if not re.fullmatch(r"([^@/?]*@)?[^@]*", address.partition("://")[2]):  # Part of a password would pass for a host.
        raise Refused(
            "The PostgreSQL address is ambiguous: its name or password seems to hold an @, / or ?.",
            "Write those as %40, %2F and %3F, or leave the password out and set PGPASSWORD.",
        )
