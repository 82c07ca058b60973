"""What is handed to LLVM's maintainers: the script's exit status, the drivers and the report."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from compiler.toolchain import installs
from compiler.toolchain.archs import ARCHS
from fuzzer.case.case import load_case
from fuzzer.check.check import recheck
from fuzzer.targets.blame import Blame
from fuzzer.targets.llvm import report
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import Verdict
from fuzzer.triage.diagnose import diagnosis_from
from tests.support import checked, hlo, needs_llvm19, needs_x86, one_input

pytestmark = [needs_llvm19, pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")]
SUBTRACT = hlo(
    "x = s16[2] parameter(0); y = s16[2] parameter(1); z = s16[2] subtract(x, y); h = f16[2] convert(z)"
)


@pytest.fixture(autouse=True)
def without_llvm_reduce(monkeypatch):
    monkeypatch.setattr("fuzzer.targets.llvm.ir_reduction._reduced", lambda d, *_: d.culprit.before)


def write(folder, target, result, culprit):
    d = diagnosis_from(target, result, culprit)
    for name, text in target.reproducer(d, result.trial).items():
        if text:
            (folder / name).write_text(text)
    (folder / "run.sh").chmod(0o755)
    return d


def status(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    return done.returncode


def tools_with(folder, llc):
    """LLVM 19, with a script for its `llc`."""
    (folder / "fake").mkdir(exist_ok=True)
    for name, body in ("opt", f'exec {installs.release_folder(19)}/bin/opt "$@"'), ("llc", llc):
        (folder / "fake" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "fake" / name).chmod(0o755)
    return folder / "fake"


def as_if_failing(folder, verdict, **pins):
    """A reproducer for a program that is compiled correctly, as once its bug has been mended."""
    target = open_target("llvm:19")
    settings = target.resolve(pins)
    if obstacle := target.runner.obstacle(settings):
        pytest.skip(obstacle)
    result = checked("llvm:19", SUBTRACT, one_input(SUBTRACT, [700, -3], [5, 300]), **pins)
    before = target.runner.show(target.runner.harness(result.trial).ir, settings.llvm, "ir").value
    after = "assembly" if verdict is Verdict.WRONG else ""
    write(folder, target, replace(result, verdict=verdict), Blame("llvm", "isel", (), before, after, True))
    (folder / "input.ll").unlink()  # one attempt is enough
    return target


@needs_x86
def test_a_stray_read_fails_on_a_library_alone_and_the_report_explains_it(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libLLVM-19.so").symlink_to(installs.find_release(19).library)
    target = create_target(f"llvm:{tmp_path}")
    result = recheck(target, load_case(Path(__file__).with_name("stray_read.hlo")))
    assert "0xa5" in result.describe() and "read out of bounds" in result.describe()
    d = write(tmp_path, target, result, target.blame(result))
    assert d.culprit.name == "loop-vectorize" and status(tmp_path, *target.reproducer_command()) == 1
    text = "\n".join(report.sections(d))
    assert text.index("before.ll") < text.index("vector.body") < text.index("; RUN: opt -S -passes=loop-vec")
    pair = (tmp_path / "alive2.ll").read_text()
    assert pair in text and pair.index("@src(") < pair.index("@tgt(") < pair.index("vector.body")
    assert not target.runner.show(pair, replace(result.trial.settings.llvm, passes="none"), "ir").failed
    target.close()


@pytest.mark.parametrize("arch", ARCHS)
def test_each_architectures_driver_sees_a_wrong_value_and_a_stray_write(tmp_path, arch):
    has_half = (
        open_target("llvm:19")
        .adapt({"arch": arch, "cpu": ARCHS[arch].usual_cpu, "native_half": True})
        .native_half
    )
    pins = {"arch": arch, "passes": "none", "opt": 1, "native_half": has_half}
    command = as_if_failing(tmp_path, Verdict.WRONG, **pins).reproducer_command()
    assert (tmp_path / "after.s").exists() and not (tmp_path / "after.ll").exists()
    right = (tmp_path / "before.ll").read_text()
    assert status(tmp_path, *command) == 0
    faults = [("= sub i16", "= add i16"), ("  ret void", "  store i8 1, ptr %arg0\n  ret void")]
    for fault in faults if arch in ("x86_64", "s390x") else faults[:1]:
        (tmp_path / "before.ll").write_text(right.replace(*fault))
        assert status(tmp_path, *command) == 1


@pytest.mark.parametrize("verdict", [Verdict.WRONG, Verdict.CRASH])
def test_a_tool_that_fails_in_another_way_is_not_the_bug(tmp_path, verdict):
    as_if_failing(tmp_path, verdict, passes="none")
    for llc in "echo 'error: no such target' >&2; exit 1", "exit 0":
        assert status(tmp_path, "./run.sh", tools_with(tmp_path, llc)) == 125
    crashing = tools_with(tmp_path, "kill -SEGV $$")
    assert status(tmp_path, "./run.sh", crashing) == (1 if verdict is Verdict.CRASH else 125)
