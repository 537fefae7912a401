import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from replay.postgres import installation
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# REPLAY_TEST_PG lists more bin folders, with colons between them, to run server tests on.
@pytest.fixture(
    scope="session",
    params=[None, *filter(None, os.environ.get("REPLAY_TEST_PG", "").split(":"))],
    ids=lambda bindir: "default" if bindir is None else f"pg{installation.find(bindir).major}",
)
def postgres(request):
    return installation.find(request.param)


@pytest.fixture(scope="session")
def browser():
    with support.chromium() as driver:
        yield driver


@pytest.fixture
def open_folder():
    """A folder that a server's user can enter, which pytest's own are not under root."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
