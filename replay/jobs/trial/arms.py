"""From what the user asks for to the arms of a trial."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import psycopg

from replay.errors import ReplayError, check_choices
from replay.jobs.trial.clone.database import alter_system
from replay.jobs.trial.clone.fill import compressed_values
from replay.jobs.trial.clone.source import Source
from replay.jobs.trial.engine.server import Arm, Server, StorageMethod
from replay.jobs.trial.scripts import distinct
from replay.kernels import registry
from replay.postgres import installation, workloads
from replay.postgres.installation import Installation
from replay.results.trial import BASELINE
from replay.system.files import StrPath

METHODS: tuple[StorageMethod, ...] = get_args(StorageMethod)

# These would open the copy to others, move it out of its folder, or make it wait for ever.
_RESERVED_SETTINGS = re.compile(
    r"listen_addresses|port|unix_socket_\w+|data_directory|(config|hba|ident|external_pid)_file"
    r"|log_directory|log_destination|logging_collector|archive_\w+|role|session_authorization"
    r"|synchronous_standby_names"
)


def installations(source: Source, bindirs: Sequence[StrPath]) -> list[Installation]:
    """The first is of the source's major version, and all arms but the other builds run on it."""
    if not bindirs:
        return [installation.find_major(source.major)]
    first, *others = (installation.find(bindir) for bindir in bindirs)
    if first.major != source.major:
        raise ReplayError(
            f"--pg {bindirs[0]} is PostgreSQL {first.major}, but the source is {source.major}. The "
            "first --pg must have the source's major version; a second one is compared with it"
        )
    for other in others:
        if other.major < first.major:
            raise ReplayError(
                f"--pg {other.bindir} is PostgreSQL {other.major}, which cannot load the schema of "
                f"PostgreSQL {first.major}"
            )
    return [first, *others]


def _setting(text: str) -> dict[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    name = name.lower()
    if not equals or not re.fullmatch(r"\w+(\.\w+)*", name):
        raise ReplayError(f"--set {text}: give NAME=VALUE, such as wal_compression=zstd")
    if _RESERVED_SETTINGS.fullmatch(name):
        raise ReplayError(
            f"--set {name}: a trial keeps this setting, so that its copies stay private and run"
        )
    return {name: value}


def asked_for(
    builds: Sequence[Installation],
    methods: Sequence[str],
    settings: Sequence[str],
    kernels: Sequence[str],
) -> list[Arm]:
    """The baseline, and an arm for each single change."""
    check_choices(methods, METHODS)
    now = Arm(BASELINE, builds[0])
    arms = [now]
    arms += [replace(now, name=each, method=METHODS[METHODS.index(each)]) for each in methods]
    for setting in map(_setting, settings):
        ((name, value),) = setting.items()
        arms.append(replace(now, name=f"{name}={value}", settings=setting))
    for spec in kernels:
        parts = registry.for_server(spec, builds[0].bindir)
        arms.append(replace(now, name=parts[0].name, kernels=parts))
    arms += [Arm(f"postgres-{build.version}", build) for build in builds[1:]]
    names = distinct(arm.name for arm in arms)
    return [replace(arm, name=name) for arm, name in zip(arms, names, strict=True)]


def check_settings(arms: Sequence[Arm], baseline: Server) -> None:
    """Let a server judge each setting now, and not after the long work."""
    with baseline.connect_as_superuser() as connection:
        for arm in arms:
            for name, value in arm.settings.items():
                if "." in name:  # An extension's setting is known only once that is loaded.
                    continue
                try:
                    alter_system(connection, name, str(value))
                except psycopg.DatabaseError as error:
                    said = filter(None, (error.diag.message_primary, error.diag.message_hint))
                    raise ReplayError(f"--set {arm.name}: {'. '.join(said)}") from error
        connection.execute("alter system reset all")
    for arm in arms:
        if arm.method == "lz4":
            workloads.checked_setting(baseline.cluster, "default_toast_compression", "lz4")


def by_default(source: Source, now: Arm, offered: Sequence[str]) -> list[Arm]:
    """Each method that the build offers, but for one that all values and statistics have now."""
    stored = {method for table in source.tables for method in compressed_values(table.stored)}
    if source.statistics_method:
        stored.add(source.statistics_method)
    stored = stored or {source.settings["default_toast_compression"]}
    if any(column.is_external for table in source.tables for column in table.toastable):
        stored.add("external")
    return [
        replace(now, name=method, method=method)
        for method in METHODS
        if method in (*offered, "external") and stored != {method}
    ]


def change_of(arm: Arm, baseline: Arm) -> str:
    if arm is baseline:
        return "the data as it is stored now"
    if arm.method:
        clause = "STORAGE EXTERNAL" if arm.method == "external" else f"COMPRESSION {arm.method}"
        return f"every value rewritten under {clause}"
    if arm.settings:
        return "one setting changed"
    if arm.kernels:
        parts = " and ".join(f"{kernel.op}or" for kernel in arm.kernels)
        return f"this kernel as the server's pglz {parts}"
    return "another build of PostgreSQL"
