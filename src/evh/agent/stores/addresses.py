"""Addresses of databases, which may hold a password."""

import re

from evh.project.errors import Refused

POSTGRES = ("postgresql://", "postgres://")
FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


def is_database(address: str) -> bool:
    """Whether it is meant as a database's address, even a mistyped one, and so must not become a file's name."""
    return bool(re.search(r"://|^\s*postgres(ql)?:|(^|\s)(dbname|password)\s*=", address, re.IGNORECASE))


def check_postgres(address: str) -> None:
    """Refuse a database address that is not PostgreSQL's, without showing it."""
    if not address.startswith(POSTGRES):
        scheme = re.match(r"[\w+:]+://", address)
        problem = f"There is no store for {scheme[0]} addresses." if scheme else "The database's address is mistyped."
        raise Refused(problem, f"Give the path of a file, or a str of the form {FORM}.")
    if not re.fullmatch(r"([^@/?]*@)?[^@]*", address.partition("://")[2]):  # Part of a password would pass for a host.
        raise Refused(
            "The PostgreSQL address is ambiguous: its name or password seems to hold an @, / or ?.",
            "Write those as %40, %2F and %3F, or leave the password out and set PGPASSWORD.",
        )
