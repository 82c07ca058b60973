import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ENVIRONMENT

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def link():
    """Builds a C++ program with no flag but warnings, and no library but the standard ones."""

    def build(folder, source, objects, *flags, compiler="g++"):
        if not shutil.which(compiler):
            pytest.skip(f"{compiler} is not installed")
        program = folder / "program"
        warnings = ["-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
        command = [compiler, *warnings, *flags, "-I", folder, source, *objects, "-o", program]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and not done.stderr, done.stderr[:4000]
        return program

    return build


@pytest.fixture(scope="session")
def with_tensorflow(tmp_path_factory):
    """Writes the graphs and runs the commands of graphs.py. Gives the folder, and how each command ended."""
    python = os.environ.get("HLOFUZZ_TENSORFLOW_PYTHON")
    if not python and not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is not installed, and HLOFUZZ_TENSORFLOW_PYTHON names no Python that has it")
    folder = tmp_path_factory.mktemp("graphs")
    command = [python or sys.executable, HERE / "graphs.py"]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return folder, json.loads((folder / "endings.json").read_text())
