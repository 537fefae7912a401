"""An empty database like the source, in which an ordinary role owns all that is copied."""

import contextlib
import re
from collections.abc import Iterator

import psycopg
from psycopg.sql import SQL, Composed, Identifier, Literal

from replay.errors import ReplayError
from replay.jobs.trial.clone.source import Locale, Source
from replay.jobs.trial.engine.server import Server
from replay.model.units import PAGE_SIZE
from replay.postgres.connection import Connection
from replay.postgres.installation import Installation

_NAME = "replay_trial"  # Of both the role and the database.
# With these, a trigger in a copy could write to the servers that the real one talks to.
_REACH_OUT = ("dblink", "http", "pg_curl", "pg_net")


def initdb_options(source: Source, installation: Installation) -> list[str]:
    if source.has_checksums:
        return ["--data-checksums"]
    return ["--no-data-checksums"] if installation.major >= 18 else []


def _locale_clauses(locale: Locale) -> Iterator[tuple[Composed, str | None]]:
    """The source's locale and then its stand-ins, each with its name."""
    libc = SQL("lc_collate {} lc_ctype {}")
    provider = {
        "i": SQL(" locale_provider icu icu_locale {}"),
        "b": SQL(" locale_provider builtin builtin_locale {}"),
    }.get(locale.provider)
    own = provider.format(locale.provider_locale) if provider else SQL("")
    yield libc.format(locale.collate, locale.ctype) + own, None
    plain = libc.format("C", "C.UTF-8" if locale.encoding == "UTF8" else "C")
    if provider:
        yield plain + own, f"{locale.provider_locale} with plain C character classes"
    elif language := re.match(r"[a-z]{2,3}_[A-Z]{2}", locale.collate):
        icu = SQL(" locale_provider icu icu_locale {}").format(language[0])
        yield plain + icu, f"ICU's {language[0]}"
    yield libc.format("C", "C"), "C"


def _create_database(connection: Connection, locale: Locale) -> list[str]:
    create = SQL("create database {} template template0 encoding {} ")
    for clause, stand_in in _locale_clauses(locale):
        with contextlib.suppress(
            psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError
        ):
            connection.execute(create.format(Identifier(_NAME), locale.encoding) + clause)
            if stand_in is None:
                return []
            return [
                f"This machine lacks the source's locale {locale.collate}, so the copies use "
                f"{stand_in}. Sorting and comparing text may cost more or less than in the source."
            ]
    raise ReplayError(f"this machine's PostgreSQL has no encoding {locale.encoding}")


def alter_system(connection: Connection, name: str, value: str) -> None:
    connection.execute(SQL("alter system set {} = {}").format(Identifier(*name.split(".")), value))


def _copy_settings(
    connection: Connection, server: Server, source: Source, buffer_bytes: int
) -> list[str]:
    """The arm's own settings are on the server's command line, which overrides these."""
    pages = min(int(source.settings["shared_buffers"]), buffer_bytes // PAGE_SIZE)
    settings = source.settings | {"shared_buffers": str(pages)}
    refused = []
    for name, value in settings.items():
        try:
            alter_system(connection, name, value)
        except psycopg.DatabaseError:
            refused.append(name)
    alter_role = SQL("alter role {} set {} = {}")
    path = SQL(", ").join(map(Literal, source.search_path or [""]))
    for name, setting in {"search_path": path, **source.own_settings}.items():
        if name.lower() not in server.arm.settings:
            connection.execute(
                alter_role.format(Identifier(_NAME), Identifier(*name.split(".")), setting)
            )
    if not refused:
        return []
    version = server.arm.installation.version
    return [
        f"PostgreSQL {version} here does not take the source's "
        f"{', '.join(refused)}, so the copies do without."
    ]


def _create_extensions(connection: Connection, source: Source) -> list[str]:
    """Their scripts are this machine's, and run before any of the source's code is there."""
    missing = [name for name in source.extensions if name in _REACH_OUT]
    for name, schema in source.extensions.items():
        if name in _REACH_OUT:
            continue
        try:
            if not schema.startswith("pg_"):
                create_schema = SQL("create schema if not exists {} authorization {}")
                connection.execute(create_schema.format(Identifier(schema), Identifier(_NAME)))
            create = SQL("create extension if not exists {} schema {}")
            connection.execute(create.format(Identifier(name), Identifier(schema)))
        except psycopg.DatabaseError:
            missing.append(name)
    if not missing:
        return []
    return [
        "The copies lack the extensions that this machine lacks, or that call other servers: "
        f"{', '.join(missing)}."
    ]


def create(server: Server, source: Source, buffer_bytes: int) -> list[str]:
    """Returns notes on what differs from the source."""
    with server.connect_as_superuser() as connection:
        connection.execute(SQL("create role {} login").format(Identifier(_NAME)))
        notes = _create_database(connection, source.locale)
        notes += _copy_settings(connection, server, source, buffer_bytes)
        connection.execute(SQL("grant all on database {0} to {0}").format(Identifier(_NAME)))
    server.cluster.restart()
    server.user = server.database = _NAME
    with server.connect_as_superuser() as connection:
        connection.execute(SQL("alter schema public owner to {}").format(Identifier(_NAME)))
        return notes + _create_extensions(connection, source)
