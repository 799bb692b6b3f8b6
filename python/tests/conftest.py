"""Tests run on the fake driver that DOORBELL_LIBCUDA names, or a GPU if DOORBELL_TEST_GPU=1."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import frameworks
from standins import ON_REAL_GPU


def pytest_configure(config):
    # JAX would take most of the GPU's memory from the other frameworks.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not ON_REAL_GPU and not os.environ.get("DOORBELL_LIBCUDA"):
        raise pytest.UsageError("run .ci/python, or set DOORBELL_TEST_GPU=1 to use a real GPU")
    config.addinivalue_line("markers", "fake: needs the fake driver")
    config.addinivalue_line("filterwarnings", "ignore:.*fork.*")


def pytest_runtest_setup(item):
    if ON_REAL_GPU and item.get_closest_marker("fake"):
        pytest.skip("needs the fake driver")


@pytest.fixture(params=frameworks.NAMES)
def framework(request, monkeypatch):
    return frameworks.get(request.param, monkeypatch)


@pytest.fixture
def program(tmp_path):
    """Runs code in a new interpreter, on the fake's profile if one is named. Gives its output."""

    def run(code, profile=None, **variables):
        environment = {**os.environ, **variables}
        paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
        if profile:
            copy = tmp_path / f"libcuda-{profile}.so"
            environment["DOORBELL_LIBCUDA"] = str(shutil.copy(os.environ["DOORBELL_LIBCUDA"], copy))
        prelude = "import doorbell, numpy as np, pytest\nfrom standins import *\n"
        command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
