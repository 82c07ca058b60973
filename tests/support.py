"""What many tests share."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from compiler.hlo.parser import parse
from compiler.toolchain import cpus, installs
from compiler.toolchain.archs import HOST
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check
from fuzzer.targets.registry import open_target
from fuzzer.targets.trial import Trial

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
EXAMPLE = ROOT / "examples" / "wrong_lane.hlo"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public corpus is not in ../shared")
needs_xla = pytest.mark.skipif(not importlib.util.find_spec("jaxlib"), reason="jaxlib is not installed")
NEWEST_JAX_PYTHON = os.environ.get("HLOFUZZ_NEWEST_JAX_PYTHON")
needs_newest_xla = pytest.mark.skipif(not NEWEST_JAX_PYTHON, reason="HLOFUZZ_NEWEST_JAX_PYTHON is not set")
needs_llvm19 = pytest.mark.skipif(not installs.release_folder(19), reason="LLVM 19 is not installed")
needs_x86 = pytest.mark.skipif(HOST.name != "x86_64", reason="the bug is in x86 code")
needs_qemu = pytest.mark.skipif(
    not (cpus.emulator("aarch64") and cpus.emulator("riscv64") and cpus.linker()),
    reason="qemu-user or lld is not installed",
)


def examples(count):
    """For property tests: the same few cases on every run."""
    return settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def hlo(body, before=""):
    """A module from the lines of its entry, which may be separated by semicolons."""
    return parse(f"HloModule m\n{before}\nENTRY main {{\n{body.replace(';', chr(10))}\n}}")


def reducer(opcode, type_, name="f"):
    return f"{name} {{ a = {type_}[] parameter(0) b = {type_}[] parameter(1) ROOT c = {type_}[] {opcode}(a, b) }}"


def one_input(module, *values):
    shapes = module.argument_shapes
    return Inputs.single(
        [
            np.array(v).astype(s.type.dtype) if s.type.is_narrow_float else np.array(v, s.type.dtype)
            for v, s in zip(values, shapes, strict=True)
        ]
    )


def checked(spec, module, inputs, **pins):
    target = open_target(spec)
    return check(target, Trial(module, target.resolve(pins), inputs))


ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}
ENVIRONMENT.pop("FUZZ_DB", None)
FUZZ = [sys.executable, "-m", "fuzzer"]


def fuzz(*arguments, cwd=None, status=0):
    """Run the command line. Gives the finished process, with `records` if it wrote JSON."""
    done = subprocess.run(
        [*FUZZ, *map(str, arguments)], cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=600
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    done.records = [json.loads(line) for line in done.stdout.splitlines()] if "--json" in arguments else None
    return done
