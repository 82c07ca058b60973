"""An exported repro.py exits with 1 while the bug exists, 0 when it is gone, and 125 when it cannot tell."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from fuzzer.case.case import load_case
from fuzzer.targets.blame import Blame
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla.settings import XlaSettings
from fuzzer.targets.xla.target import XlaTarget
from fuzzer.triage.diagnose import diagnosis_from
from tests.support import needs_xla

SHARDED = Path(__file__).with_name("sharded")


def status(folder, name, verdict, edit=lambda script: script, **pins):
    target, case = open_target("xla"), load_case(SHARDED / f"{name}.hlo")
    if target.version not in ("0.10.2", "0.12.2"):
        pytest.skip(f"these bugs have not been tried on jaxlib {target.version}")
    trial = Trial(case.module, target.resolve({"opt": 0, **pins}), case.inputs)
    diagnosis = diagnosis_from(target, Result(Verdict.TIMEOUT, trial), Blame("xla", "any"))
    script = target.reproducer(replace(diagnosis, verdict=verdict), trial)["repro.py"]
    (folder / "repro.py").write_text(edit(script))
    return subprocess.run([target.python, "-I", "repro.py"], cwd=folder).returncode


@needs_xla
def test_a_crash_gives_1_and_not_a_signal(tmp_path):
    assert status(tmp_path, "negative_interior_pad_abort", Verdict.CRASH) == 1


@needs_xla
def test_a_run_without_the_bug_gives_0_even_if_an_option_is_gone(tmp_path):
    def with_unknown_option(script):
        return script.replace("'xla_cpu_enable_fast_min_max'", "'xla_retired_option'")

    name = "dilated_convolution_abort"
    assert status(tmp_path, name, Verdict.CRASH, edit=with_unknown_option, partitioner="gspmd") == 0


@needs_xla
def test_a_refusal_or_another_failure_gives_125(tmp_path):
    assert status(tmp_path, "reduce_unsupported_reducer", Verdict.CRASH) == 125
    assert status(tmp_path, "negative_interior_pad_abort", Verdict.WRONG) == 125


@needs_xla
def test_a_python_without_jax_gives_125(tmp_path):
    def without_jax(script):
        return script.replace("import jax\n", "import no_such_jax\n")

    assert status(tmp_path, "negative_interior_pad_abort", Verdict.CRASH, edit=without_jax) == 125


def test_special_flags_are_in_xla_s_own_spelling():
    assert XlaTarget.special_flags(XlaSettings(opt=0, hide_constants=True, partitioner="shardy")) == []
    assert XlaTarget.special_flags(XlaSettings(partitioner="gspmd")) == ["--jax_use_shardy_partitioner=false"]
    assert XlaTarget.special_flags(XlaSettings(max_isa="AVX", excess_precision=False)) == [
        "--xla_cpu_max_isa=AVX",
        "--xla_allow_excess_precision=false",
    ]
