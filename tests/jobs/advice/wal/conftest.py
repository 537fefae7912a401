import pytest

from tests.jobs.advice.wal.runs import real_runs, transactions


@pytest.fixture(scope="session")
def runs(postgres, tmp_path_factory):
    return real_runs(postgres, tmp_path_factory.mktemp("runs"), transactions)
