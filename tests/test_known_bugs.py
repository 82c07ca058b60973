"""Real bugs, on the releases that have them."""

import re
from pathlib import Path

import pytest

from compiler.errors import UserError
from compiler.toolchain import cpus
from compiler.toolchain.archs import HOST
from fuzzer.case.case import load_case
from fuzzer.check.check import check, recheck, stored_trial
from fuzzer.check.sweep import check_case
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Verdict
from tests.support import needs_llvm19, needs_qemu, needs_x86, needs_xla

BUGS = Path(__file__).parent / "known_bugs"
HAS_AVX2_AT_MOST = (
    cpus.execution("x86_64", "x86-64-v3")
    is cpus.Execution.NATIVE
    is not cpus.execution("x86_64", "x86-64-v4")
)


def worst(spec, name, **pins):
    target = open_target(spec)
    return check_case(
        target, load_case(BUGS / f"{name}.hlo"), target.matrix(pins), stop_at_failure=True
    ).worst


@needs_x86
@pytest.mark.parametrize(
    ("spec", "name", "culprit"),
    [
        ("llvm", "unsigned_convert_narrowed", "slp-vectorizer"),
        ("llvm", "gather_modular_index", None),
        ("llvm", "alternating_lanes", None),
        pytest.param("llvm:19", "unsigned_convert_narrowed", "slp-vectorizer", marks=needs_llvm19),
        pytest.param("llvm:19", "gather_modular_index", "loop-vectorize", marks=needs_llvm19),
        pytest.param("llvm:19", "alternating_lanes", "slp-vectorizer", marks=needs_llvm19),
    ],
)
def test_llvm_on_x86(spec, name, culprit):
    result = worst(spec, f"llvm/{name}")
    assert result.verdict is (Verdict.WRONG if culprit else Verdict.AGREE)
    assert not culprit or open_target(spec).blame(result).culprit == ("llvm", culprit)


@pytest.mark.parametrize("path", sorted(BUGS.glob("found/*.hlo")), ids=lambda path: path.stem)
def test_found_bugs_repeat_on_their_release(path):
    case = load_case(path)
    if case.settings.get("arch") == "x86_64" != HOST.name:
        pytest.skip("the bug is in x86 code")
    try:
        target = open_target(case.target)
        target.require_runnable(settings := target.resolve({}, case.settings))
    except UserError as error:
        pytest.skip(str(error))
    if target.version != case.version:
        pytest.skip(f"it was found in {case.version}")
    if settings.llvm.execution is cpus.Execution.RETARGETED:
        pytest.skip(f"this host cannot run code for {settings.llvm.cpu}")
    note = path.read_text().partition("\n")[0]
    if re.search("_(ynn|onednn|sse|avx2)_", path.name) and not HAS_AVX2_AT_MOST:
        pytest.skip("XLA picks these kernels by the CPU, and the bug was seen with AVX2")
    if "timeout" in note:  # without the patience that a finding gets
        assert check(target, stored_trial(target, case), patience=0.5).verdict is Verdict.TIMEOUT
        return
    result = recheck(target, case)
    assert note.startswith(f"// {result.verdict} in {target.component}")
    # Which of XLA's switches cures an emitter's bug can depend on the host's CPU.
    assert note.endswith(("emitter", f" pass {target.blame(result).name}"))


@needs_qemu
def test_the_sve_bug_is_in_the_back_end():
    result = worst("llvm", "llvm/sve_widening_sum", arch="aarch64")
    assert result.verdict is Verdict.WRONG and open_target("llvm").blame(result).culprit == ("llvm", "isel")


@needs_xla
@pytest.mark.parametrize(
    ("name", "verdict", "culprit"),
    [
        ("max_of_clamp", Verdict.WRONG, "algsimp"),
        ("fold_clz_negative", Verdict.WRONG, "constant_folding"),
        ("fold_int_conv_saturates", Verdict.WRONG, "constant_folding"),
        ("nan_abs_ge_zero", Verdict.WRONG, "algsimp"),
        ("crop_into_window", Verdict.WRONG, "algsimp"),
        ("nested_dynamic_slice", Verdict.WRONG, "algsimp"),
        ("while_trip_count_empty", Verdict.WRONG, "simplify-while-loops"),
        ("unsigned_const_index", Verdict.WRONG, "stablehlo-import"),
        ("ynn_dot_square_reduce", Verdict.WRONG, "ynn-fusion"),
        ("ynn_dot_splat_reduce_garbage", Verdict.WRONG, "ynn-fusion"),
        ("emitter_trunc_and_segfault", Verdict.CRASH, "fusion-emitter"),
        ("unit_window_negative_pad", Verdict.CRASH, "algsimp"),
        ("debatable_log_exp", Verdict.NUMERIC, None),
        ("debatable_sqrt_square", Verdict.NUMERIC, None),
    ],
)
def test_xla(name, verdict, culprit):
    if open_target("xla").version != "0.10.2":
        pytest.skip("these are the bugs of jaxlib 0.10.2")
    result = worst("xla", f"xla/{name}")
    assert result.verdict is verdict
    assert not culprit or open_target("xla").blame(result).culprit == ("xla", culprit)
