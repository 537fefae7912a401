import os

import pytest

from tests.support import SEGMENT, cli


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """One run of the main job: the folder with its files, and what it printed."""
    folder = tmp_path_factory.mktemp("bench")
    options = ["-o", folder / "suite.json", "--split", folder / "split"]
    options += ["--affinity", min(os.sched_getaffinity(0))]
    return folder, cli(SEGMENT, "--fast", *options).stdout
