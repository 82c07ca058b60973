from dataclasses import replace
from random import Random

import pytest

from compiler.errors import UserError
from compiler.toolchain import cpus, installs
from compiler.toolchain.archs import HOST
from compiler.toolchain.cpus import Execution
from fuzzer.case.case import Case
from fuzzer.check.check import check, confirm
from fuzzer.check.sweep import check_case
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING
from fuzzer.oracle.judge import expect
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm import runner
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from tests.support import checked, hlo, needs_llvm19, needs_qemu, needs_x86, one_input, reducer

POPCOUNT = hlo("x = s32[8] parameter(0); y = s32[8] popcnt(x)")
LIBRARY = hlo(
    "x = f16[40] parameter(0); y = f16[40] tanh(x); z = f16[40] remainder(x, x); s = f16[40] sine(x); t = (f16[40], f16[40], f16[40]) tuple(y, z, s)"
)


def verdicts(target, count=12, **pins):
    programs = [generate(seed, EVERYTHING) for seed in range(count)]
    trials = [Trial(p.module, target.resolve(pins), p.expectation.inputs) for p in programs]
    return {
        judge(trial, p.expectation, outcome).verdict
        for trial, p, outcome in zip(trials, programs, target.run(trials), strict=True)
    }


@pytest.fixture
def tools_only(tmp_path):
    """A build folder whose tools are scripts that leave a mark."""
    (tmp_path / "bin").mkdir()
    for name in ("opt", "llc"):
        script = tmp_path / "bin" / name
        script.write_text(
            f'#!/bin/sh\necho {name} >> {tmp_path}/used\nexec {installs.release_folder(19)}/bin/{name} "$@"\n'
        )
        script.chmod(0o755)
    target = create_target(f"llvm:{tmp_path}")
    yield target, tmp_path / "used"
    target.close()


@needs_llvm19
def test_an_installed_release_runs_through_its_library():
    target = open_target("llvm:19")
    assert target.version.startswith("19.") and not target.runner.uses_tools
    assert verdicts(target, opt=1) == verdicts(target, passes="instcombine,loop-vectorize") == {Verdict.AGREE}
    assert target.runner.takes_passes("indvars")


@needs_llvm19
def test_a_folders_own_tools_are_used_in_batches(tools_only):
    target, used = tools_only
    assert target.name == "llvm:19" and verdicts(target, opt=1) == {Verdict.AGREE}
    assert 2 <= len(used.read_text().split()) <= 6


@needs_qemu
@pytest.mark.parametrize(
    "pins",
    [
        {"arch": "aarch64", "cpu": "generic"},
        {"arch": "aarch64", "vector_bits": 512},
        {"arch": "riscv64", "opt": 1},
    ],
)
def test_other_architectures_run_with_their_library_calls(pins):
    assert verdicts(open_target("llvm"), **pins) == {Verdict.AGREE}
    assert checked("llvm", LIBRARY, choose_inputs(LIBRARY), native_half=True, **pins).verdict is Verdict.AGREE


@needs_qemu
def test_a_crash_in_a_batch_is_charged_to_its_own_program():
    target = open_target("planted:abort")
    modules = [LIBRARY, POPCOUNT, hlo("x = s32[] parameter(0)")]
    outcomes = target.run(
        [
            Trial(
                m,
                target.resolve({"arch": "riscv64" if HOST.name == "aarch64" else "aarch64"}),
                choose_inputs(m),
            )
            for m in modules
        ]
    )
    assert [o.ending for o in outcomes] == [Ending.RAN, Ending.CRASHED, Ending.RAN]
    assert outcomes[1].detail == "Assertion `!isPopCount()' failed."


@needs_x86
def test_code_that_the_host_cannot_run_is_never_run(monkeypatch):
    monkeypatch.setattr(cpus, "_host_flags", lambda: frozenset(["ssse3", "sse41", "sse42", "popcnt", "cx16"]))
    execution = cpus.execution.__wrapped__
    assert execution("x86_64", "x86-64-v2") is Execution.NATIVE
    assert execution("x86_64", "haswell") is not Execution.NATIVE
    assert execution("x86_64", "x86-64", "+avx512f") is execution("x86_64", "knl") is Execution.RETARGETED


def test_a_hang_must_outlast_ten_times_the_limit(monkeypatch):
    monkeypatch.setattr(runner, "_compile_seconds", lambda *_: 0.1)
    target = open_target("planted:hang")
    result = checked("planted:hang", POPCOUNT, choose_inputs(POPCOUNT))
    before = target.cpu_seconds
    assert confirm(target, result).verdict is Verdict.TIMEOUT and target.cpu_seconds - before > 0.9


def test_a_failure_that_never_repeats_is_set_apart():
    result = checked("llvm", POPCOUNT, choose_inputs(POPCOUNT))
    confirmed = confirm(open_target("llvm"), replace(result, verdict=Verdict.CRASH))
    assert confirmed.verdict is Verdict.INCONCLUSIVE and confirmed.repeats.failed == 0


def test_a_forced_width_does_not_reorder_a_strict_sum():
    module = hlo(
        "x = f32[256] parameter(0); z = f32[] constant(0); y = f32[] reduce(x, z), dimensions={0}, to_apply=f",
        reducer("add", "f32"),
    )
    result = checked("llvm", module, choose_inputs(module), flags=("-force-vector-width=8",))
    assert result.verdict is Verdict.AGREE and result.counts.exact == 16


def test_nothing_judged_is_not_agreement():
    module = hlo("x = f32[] constant(nan); y = s32[] bitcast-convert(x)")
    target = open_target("llvm")
    assert check_case(target, Case(module), target.matrix({})).worst.verdict is Verdict.INCONCLUSIVE


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"flags": ("-slp-treshold=1",)}, "has no flag -slp-treshold"),
        ({"cpu": "pentium9"}, "not a recognized"),
        ({"max_isa": "AVX"}, "no setting 'max_isa' here"),
        ({"flags": ("-slp-threshold=x",)}, "would ignore the value"),
    ],
)
def test_settings_that_llvm_would_ignore_are_refused(pins, message):
    with pytest.raises(UserError, match=message):
        open_target("llvm").resolve(pins)


def test_sampling_keeps_to_pins_and_listed_flags():
    target, rng = open_target("llvm"), Random(0)

    samples = [
        s.llvm for _ in range(25) for s in target.sample(rng, {"opt": 2, "flags": ("-slp-threshold=3",)})
    ]
    assert {s.opt for s in samples} == {2} and len({s.flags for s in samples}) > 50
    for sample in samples:
        assert [flag for flag in sample.flags if "slp-threshold" in flag] == ["-slp-threshold=3"]
        assert all(map(llvm_flags.is_listed, sample.flags))


@needs_qemu
def test_a_batch_goes_on_after_code_that_ends_the_emulator():
    target = open_target("llvm")
    settings = target.resolve({"arch": "riscv64" if HOST.name == "aarch64" else "aarch64", "opt": 0})
    good = target.runner.harness(Trial(POPCOUNT, settings, choose_inputs(POPCOUNT)))
    wild = replace(
        good, ir=good.ir.replace("  ret void", "  store i8 0, ptr inttoptr (i64 8 to ptr)\n  ret void")
    )
    first, second, third = target.runner.run_harnesses([good, wild, good], settings.llvm)
    assert second.ending is Ending.CRASHED and first.results[0].tobytes() == third.results[0].tobytes()


@needs_x86
@needs_llvm19
def test_invalid_ir_is_charged_to_the_pass_that_wrote_it():
    module = hlo("x = s64[32] parameter(0); y = s64[32] add(x, x); z = s32[32] convert(y)")
    pins = {"opt": 2, "cpu": "x86-64", "flags": ("-slp-revec=true",)}
    result = checked("llvm:19", module, choose_inputs(module), **pins)
    assert "Broken module" in result.detail and open_target("llvm:19").blame(result).name == "slp-vectorizer"


def test_blame_does_not_clear_the_hlo_passes_unless_it_judged_them():
    """No element of this result is determined, so a replay can say nothing of any pass."""
    module = hlo("x = f32[] constant(nan); y = s32[] bitcast-convert(x)")
    for program, is_cleared in (module, False), (POPCOUNT, True):
        failure = replace(checked("llvm", program, choose_inputs(program)), our_fault=True)
        evidence = " ".join(open_target("llvm").blame(failure).evidence)
        assert ("No HLO pass changes" in evidence, "were not judged" in evidence) == (
            is_cleared,
            not is_cleared,
        )


def test_llvm_dying_on_the_checked_build_is_not_our_fault(monkeypatch):
    target = open_target("planted:abort")
    died = Outcome(Ending.CRASHED, detail="Assertion failed.", phase="codegen")
    monkeypatch.setattr(target.runner, "run_checked", lambda *_: died)
    crash = confirm(target, checked("planted:abort", POPCOUNT, choose_inputs(POPCOUNT)), repeats=1)
    assert crash.verdict is Verdict.CRASH and not crash.our_fault
    expectation = expect(POPCOUNT, crash.trial.inputs, target.freedoms(crash.trial.settings))
    wrong = target.attribute(replace(crash, verdict=Verdict.WRONG, phase=""), expectation)
    assert wrong.verdict is Verdict.INCONCLUSIVE and not wrong.our_fault


@needs_x86
def test_a_bug_that_the_checked_build_shares_is_still_llvm_s():
    if (target := open_target("llvm")).version != "22.1.0":
        pytest.skip("this is a bug in the DAG combiner of LLVM 22.1.0")
    top = 2**64 - 1
    module = hlo(f"x = u64[8] parameter(0); k = u64[8] constant({{0, 0, 0, 0, {top}, {top}, 0, 0}}); a = u64[8] maximum(x, k); b = u64[8] minimum(x, k); y = u64[8] subtract(a, b)")  # fmt: skip
    settings = target.resolve({"opt": 0, "cpu": "x86-64", "vector_lanes": 8, "passes_only": ("fusion",)})
    failure = confirm(target, check(target, Trial(module, settings, one_input(module, [0] * 8))), repeats=1)
    assert failure.verdict is Verdict.WRONG and not failure.our_fault
    assert target.blame(failure).culprit == ("llvm", "isel")
