import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from compiler.toolchain import installs
from fuzzer.case.case import load_case
from fuzzer.check.search import search
from fuzzer.targets.diagnosis import fenced
from fuzzer.targets.registry import open_target
from fuzzer.triage.catalogue import case_path
from fuzzer.triage.diagnose import diagnosis_from
from fuzzer.triage.export import export
from tests.support import needs_llvm19, needs_qemu, needs_x86, needs_xla


def exported(spec, name, folder, **pins):
    target = open_target(spec)
    result = search(target, replace(load_case(case_path(name)), settings=None), pins).worst
    if not result.verdict.is_failure:
        pytest.skip(f"{target.version} does not have the bug")
    export(diagnosis_from(target, result, target.blame(result)), folder)
    assert load_case(folder / "case.hlo").version == target.version


def run(*command):
    return subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)


def mended(folder):
    """The same release, with its passes skipped, stands for one in which they are mended."""
    tools, folder = installs.release_folder(19) / "bin", folder / "mended"
    folder.mkdir()
    (folder / "llc").symlink_to(tools / "llc")
    (folder / "opt").write_text(f'#!/bin/sh\nexec {tools}/opt -opt-bisect-limit=0 "$@"\n')
    (folder / "opt").chmod(0o755)
    return folder


@needs_x86
@needs_llvm19
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_an_llvm_reproducer_fails_only_while_the_bug_is_there(tmp_path):
    exported("llvm:19", "gather_modular_index", tmp_path, cpu="x86-64")
    assert "-passes=loop-vectorize" in (tmp_path / "report.md").read_text()
    failing = run(tmp_path / "run.sh")
    assert failing.returncode == 1 and "before.ll" in failing.stdout and "expected" in failing.stdout
    assert run(tmp_path / "run.sh", mended(tmp_path)).returncode == 0


@needs_qemu
@needs_llvm19
def test_a_reproducer_for_another_architecture_needs_no_cross_compiler(tmp_path):
    exported("llvm:19", "unsigned_convert_narrowed", tmp_path, arch="aarch64", cpu="generic")
    assert run("env", "CC=false", tmp_path / "run.sh").returncode == 1
    assert run("env", "CC=false", tmp_path / "run.sh", mended(tmp_path)).returncode == 0


@needs_xla
def test_an_xla_reproducer_needs_nothing_of_ours(tmp_path):
    exported("xla", "max_of_clamp", tmp_path)
    script = (tmp_path / "repro.py").read_text()
    assert "fuzzer" not in script and "import compiler" not in script
    assert "FAIL" in run(sys.executable, tmp_path / "repro.py").stdout
    (tmp_path / "repro.py").write_text(
        script.replace("OPTIONS = (), {", "OPTIONS = (), {'xla_disable_hlo_passes': 'algsimp', ")
    )
    assert run(sys.executable, tmp_path / "repro.py").stdout == "PASS\n"


def test_text_cannot_leave_its_fence():
    assert fenced("a\n```\nb") == "````\na\n```\nb\n````"
