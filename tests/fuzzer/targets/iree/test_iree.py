"""IREE as a target. The catalogue of known bugs tests its blame."""

import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from compiler.errors import UserError
from fuzzer.case.stablehlo import with_original
from fuzzer.check.check import check, confirm
from fuzzer.oracle.judge import expect
from fuzzer.targets.blame import Blame
from fuzzer.targets.iree.blame import _Experiments
from fuzzer.targets.iree.freedoms import IREE
from fuzzer.targets.iree.settings import IreeSettings
from fuzzer.targets.iree.stablehlo import to_stablehlo
from fuzzer.targets.registry import create_target
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from fuzzer.triage.diagnose import diagnosis_from
from tests.support import hlo, one_input, reducer


def trial(body, *values, before=""):
    module = hlo(body, before)
    return Trial(module, IreeSettings(), one_input(module, *values))


HEALTHY = trial("x = s32[2] parameter(0); y = s32[2] negate(x)", [3, -4])
REFUSED = trial("x = u8[2] parameter(0); y = u8[2] reverse(x), dimensions={0}", [1, 2])
CRASHING = trial(
    "x = c64[1] parameter(0); z = c64[] constant((1, 0)); p = c64[3] pad(x, z), padding=2_0", [1j]
)
WRONG = trial("x = u8[2] parameter(0); d = u32[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}", [200, 1])  # fmt: skip
INVALID = trial(
    "x = s32[2,2] parameter(0); i = s32[1] parameter(1); u = s32[1] parameter(2); s = s32[2,2] scatter(x, i, u), "
    "update_window_dims={0}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=f",
    [[0, 0], [0, 0]], [0], [7], before=reducer("add", "s32"),
)  # fmt: skip
STRAY_WRITE = trial(
    "x = s32[4] parameter(0); i = s32[1,1] parameter(1); u = s32[1] parameter(2); s = s32[4] scatter(x, i, u), "
    "update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=f",
    [0, 0, 0, 0], [[2**31 - 1]], [7], before=reducer("add", "s32"),
)  # fmt: skip
EVERY_KIND_OF_ARGUMENT = trial(
    "a = pred[2] parameter(0); b = u64[] parameter(1); c = bf16[2] parameter(2); d = c64[1] parameter(3); "
    "e = f32[2] parameter(4); f = s8[0] parameter(5); g = f32[2] exponential(e); "
    "t = (pred[2], u64[], bf16[2], c64[1], f32[2], s8[0]) tuple(a, b, c, d, g, f)",
    [1, 0], 2**64 - 1, [1.5, float("nan")], [1 - 2j], [0.1, -3], [],
)  # fmt: skip


def test_each_failure_in_a_batch_is_charged_to_its_own_program(buggy_iree):
    trials = [STRAY_WRITE, HEALTHY, REFUSED, CRASHING, WRONG, INVALID]
    results = [
        judge(each, expect(each.module, each.inputs, IREE), outcome)
        for each, outcome in zip(trials, buggy_iree.run(trials), strict=True)
    ]
    assert [(result.verdict, result.phase) for result in results] == [
        (Verdict.CRASH, "run"),
        (Verdict.AGREE, ""),
        (Verdict.UNSUPPORTED, ""),
        (Verdict.CRASH, "compile"),
        (Verdict.WRONG, ""),
        (Verdict.CRASH, "compile"),
    ]
    assert results[-1].detail.startswith(
        "invalid IR: 'iree_linalg_ext.scatter' op shape of update value dim#N"
    )


def test_a_hunt_leaves_out_only_what_is_refused(buggy_iree):
    scope = buggy_iree.scope(IreeSettings())
    assert not scope.takes(REFUSED.module.entry.root)
    assert scope.takes(hlo("x = f16[2] parameter(0); y = f16[2] reverse(x), dimensions={0}").entry.root)


def test_a_convert_that_the_spec_leaves_open_is_no_failure(iree):
    result = check(iree, trial("x = f32[3] parameter(0); y = s8[3] convert(x)", [1e10, float("nan"), -7.5]))
    assert (result.verdict, result.counts.exact, result.counts.undetermined) == (Verdict.AGREE, 1, 2)


def test_a_wrong_conversion_to_hlo_is_not_charged_to_iree(iree, monkeypatch):
    monkeypatch.setattr(iree, "matrix", lambda pins: [IreeSettings()])
    original = to_stablehlo(hlo("x = s32[2] parameter(0); y = s32[2] abs(x)"))
    failure = check(iree, replace(HEALTHY, module=with_original(HEALTHY.module, original)))
    assert failure.verdict is Verdict.WRONG
    assert confirm(iree, failure, repeats=1).verdict is Verdict.INCONCLUSIVE


@pytest.mark.parametrize("failing", [WRONG, CRASHING], ids=["wrong", "crash"])
def test_part_of_a_compile_clears_only_what_an_early_culprit_spares(buggy_iree, failing):
    culprit = buggy_iree.blame(check(buggy_iree, failing))
    cleared = [buggy_iree.clears(t, expect(t.module, t.inputs, IREE), culprit) for t in (HEALTHY, failing)]
    assert cleared == [True, False]


def test_blame_bisects_llvm_s_passes(iree, monkeypatch):
    """No known bug is in LLVM, so this takes a real log, and plants a fault in one of its passes."""
    experiments = _Experiments(iree.runner, Result(Verdict.WRONG, HEALTHY))
    experiments.verdict(IreeSettings(), ["--opt-bisect-limit=-1"])
    log = experiments.log
    first = int(re.search(r"running pass \((\d+)\) instcombine", log)[1])

    def verdict(settings, flags):
        experiments.log, limit = log, int(flags[0].partition("=")[2])
        return Verdict.AGREE if 0 <= limit < first else Verdict.WRONG

    monkeypatch.setattr(experiments, "verdict", verdict)
    assert experiments.llvm_pass(IreeSettings()) == "instcombine"


def exported(target, result, folder):
    d = diagnosis_from(target, result, Blame("iree", "any"))
    for name, text in target.reproducer(d, result.trial).items():
        (folder / name).write_text(text)
    os.chmod(folder / "run.sh", 0o755)
    if not target.reproducer_command():
        pytest.skip("IREE's tools are not beside its Python")
    return subprocess.run(
        target.reproducer_command(), cwd=folder, capture_output=True, text=True, timeout=600
    )


@pytest.mark.parametrize("failing", [WRONG, CRASHING, INVALID], ids=["wrong", "crash", "invalid"])
def test_the_reproducer_fails(buggy_iree, failing, tmp_path):
    done = exported(buggy_iree, check(buggy_iree, failing), tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAIL: the bug is there")


def test_the_reproducer_passes_once_the_bug_is_gone(iree, tmp_path):
    done = exported(iree, Result(Verdict.WRONG, EVERY_KIND_OF_ARGUMENT), tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_reproducer_cannot_tell_if_the_program_is_refused(buggy_iree, tmp_path):
    assert exported(buggy_iree, Result(Verdict.WRONG, REFUSED), tmp_path).returncode == 125


def test_a_program_that_is_no_python_gets_advice():
    with pytest.raises(UserError, match="pip install iree-base-compiler"):
        create_target("iree:true")


@pytest.mark.parametrize(
    ("terms", "result", "is_allowed"),
    [
        ([-1.5898438, 0.3803711, 0.4987793], -0.70996094, True),
        ([-1.5898438, 0.3803711, 0.4987793], -0.72, False),
        ([2048, 1, 1], 2048, True),
        ([1000, 1, 1], 1001, False),
    ],
)
def test_a_half_dot_may_round_each_partial_sum(terms, result, is_allowed):
    module = hlo("x = f16[3] parameter(0); y = f16[3] parameter(1); z = f16[] dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0}")  # fmt: skip
    expectation = expect(module, one_input(module, terms, [1, 1, 1]), IREE)
    assert expectation.wrong_rows([np.array([result], np.float16)]).any() != is_allowed


@pytest.mark.parametrize(("value", "rows"), [(np.inf, 0), (7, 1)])
def test_a_division_of_an_out_of_range_convert_is_not_run(value, rows):
    module = hlo("x = f16[1] parameter(0); y = s64[1] parameter(1); c = s64[1] convert(x); q = s64[1] divide(c, y)")  # fmt: skip
    assert expect(module, one_input(module, [value], [-1]), IREE).inputs.count == rows


def test_a_crash_in_a_shared_module_is_charged_only_to_the_program_that_crashes_alone(iree, monkeypatch):
    module = hlo("x = s32[2] parameter(0); y = s32[2] negate(x)")
    trials = [Trial(module, IreeSettings(), one_input(module, [k, k])) for k in range(3)]
    execute, modules = iree.runner.execute, []

    def damaged_by_the_second(bytecode, name, trial, patience):
        modules.append(bytecode)
        is_damaged = bytecode == modules[0] or trial is trials[1]
        return Outcome(Ending.CRASHED, phase="run") if is_damaged else execute(bytecode, name, trial)

    monkeypatch.setattr(iree.runner, "execute", damaged_by_the_second)
    assert [outcome.ending for outcome in iree.run(trials)] == [Ending.RAN, Ending.CRASHED, Ending.RAN]
