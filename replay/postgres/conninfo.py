"""Connect without ever repeating a password.

libpq quotes the host, port, user and database in its errors, and a mistyped connection string
puts the password into any of them.
"""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from replay.errors import ReplayError

_SECRET_KEYS = ("password", "sslpassword", "oauth_client_secret")
_PLAIN_VALUE = re.compile(r"[\w./,-]*")
_PLAIN_PORTS = re.compile(r"([1-5]?\d{0,4}|6[0-5]\d{3})(,\d{0,5})*")
_NAMES_A_SECRET = re.compile(r"pass|pwd|secret", re.IGNORECASE)

# What may be said of a failure whose own words cannot be shown.
_CAUSES = {
    "authentication failed": "authentication failed",
    "no password supplied": "the server wants a password",
    "pg_hba.conf": "pg_hba.conf does not admit this connection",
    "does not exist": "the database or role does not exist",
    "resolve host": "the host name is unknown",
    "translate host": "the host name is unknown",
    "Connection refused": "the connection was refused",
    "No such file": "there is no such socket",
    "timeout": "the server did not answer in time",
    "invalid": "a value is not valid",
}


def parameters(dsn: str) -> dict[str, str]:
    """Text with no sign of a connection string is a database's name, as for psql."""
    try:
        is_a_name = dsn and "=" not in dsn and "://" not in dsn
        settings = conninfo_to_dict(make_conninfo(dbname=dsn) if is_a_name else dsn)
    except (psycopg.Error, UnicodeError):
        raise ReplayError("--dsn is not a valid connection string or URI") from None
    return {key: str(value) for key, value in settings.items()}


def _may_hold_a_password(key: str, value: str) -> bool:
    if key == "port":
        return not _PLAIN_PORTS.fullmatch(value)
    return not _PLAIN_VALUE.fullmatch(value) or bool(_NAMES_A_SECRET.search(value))


def _safe_message(message: str, settings: dict[str, str]) -> str:
    secrets = [settings[key] for key in _SECRET_KEYS if settings.get(key)]
    doubtful = [
        key
        for key, value in settings.items()
        if key not in _SECRET_KEYS and (_may_hold_a_password(key, value) or value in secrets)
    ]
    if not doubtful:
        return f"PostgreSQL: {' '.join(message.split())}"
    cause = next((f": {said}" for words, said in _CAUSES.items() if words in message), "")
    return (
        f"could not connect to PostgreSQL{cause}. The full message is not shown, because the "
        f"{' or '.join(doubtful)} in --dsn could hold a password. In a URI, write a password's "
        "@ as %40, / as %2F and : as %3A"
    )


def connect(dsn: str, **options: Any) -> psycopg.Connection[Any]:
    settings = parameters(dsn)
    try:
        return psycopg.connect(make_conninfo("", **settings), **options)
    except (psycopg.Error, ValueError) as error:  # Resolving an odd host raises a UnicodeError.
        raise ReplayError(_safe_message(str(error), settings)) from None
