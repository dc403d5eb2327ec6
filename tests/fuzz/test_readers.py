"""Whatever is done to a file, its reader gives a result or a `DepthgenError`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.targets import TARGETS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, "-m", "tests.fuzz", "--folder", tmp_path_factory.mktemp("fuzz")]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_file_is_read_or_refused(outcomes, name):
    assert set(outcomes[name]) <= {"read", "refused"}
    assert outcomes[name]["refused"] > 10
