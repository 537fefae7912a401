"""No mistyped connection string is repeated with its password. None of these reaches a network."""

import traceback

import pytest

from replay.cli.passwords import refuse_stray_passwords
from replay.errors import ReplayError
from replay.postgres.connection import read_only
from tests.support import cli

MISTYPED = [
    "host={folder} password=a hunter2",
    "host={folder} password='hunter2",
    "host={folder} pasword=hunter2",
    "host={folder};password=hunter2",
    "host={folder}password=hunter2",
    "host={folder} port= password=hunter2",
    "host={folder} sslmode=disable&password=hunter2",
    "host={folder} connect_timeout=1,password=hunter2",
    "host={folder}/hunter2 password={folder}/hunter2",
    "host={folder} password=hunter2\udce9",
    "postgres://{uri_folder}:hunter2/db",
    "postgres://{uri_folder}:20222/hunter2@x/db",
    "postgres://bob:a@{uri_folder}hunter2@x/db",
    "postgres://bob:hunter2%zz@{uri_folder}/db",
    "postgres://bob:hunter2@[{uri_folder}/db",
    "jdbc:postgresql://{uri_folder}/db?password=hunter2",
    "mysql://bob:hunter2@{uri_folder}/db",
    "bob:hunter2@{uri_folder}/db",
]


@pytest.mark.parametrize("form", MISTYPED)
def test_no_error_holds_the_password(form, tmp_path_factory, monkeypatch):
    folder = str(tmp_path_factory.getbasetemp())
    monkeypatch.setenv("PGHOST", folder)
    dsn = form.format(folder=folder, uri_folder=folder.replace("/", "%2F"))
    with pytest.raises(ReplayError) as raised, read_only(dsn):
        pass
    shown = "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in shown
    assert "20222" not in shown


def test_a_plain_failure_is_told_in_full():
    with pytest.raises(ReplayError, match='socket "/none/'), read_only("host=/none password=x"):
        pass


@pytest.mark.parametrize("stray", ["password=hunter2", "postgres://bob:hunter2@/db", "password"])
def test_a_part_outside_the_quotes_is_refused(stray):
    refuse_stray_passwords(["capture", "--dsn", stray, f"--dsn={stray}", "--column", stray])
    with pytest.raises(ReplayError, match="in quotes"):
        refuse_stray_passwords(["capture", "--dsn", "host=/none", stray])


def test_the_command_line_does_not_repeat_it():
    refusal = cli("advise", "--dsn", "host=/none", "password=hunter2", status=2).stderr
    assert "hunter2" not in refusal
