"""Programs in the forms that users bring, on each jaxlib."""

from dataclasses import replace
from pathlib import Path

import pytest

from compiler.errors import InvalidHloError
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from fuzzer.case.case import Case, from_file, load_case, serialize
from fuzzer.case.stablehlo import original_of, with_original
from fuzzer.check.sweep import check_file
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.stablehlo.converter import converter_for
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla import aliases, blame
from fuzzer.targets.xla.request import CONTROL_DEPENDENCIES, Release, request_for
from fuzzer.targets.xla.settings import XlaSettings
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig
from tests.support import checked, hlo

REAL = Path(__file__).with_name("real")


def first_result(target, name):
    case = load_case(REAL / name, converter=converter_for(target.spec))
    settings = target.matrix_for(case.module, {})[0].record()
    return check_file(target, replace(case, target="xla", settings=settings), {}, sweep=False).worst


@pytest.mark.parametrize(
    ("name", "remark"),
    [
        ("stablehlo_bare_function.mlir", ""),
        ("jaxlib_0_12_argsort.hlo", ""),
        ("lapack_cholesky.hlo", ""),
        ("lapack_batched_inverse.hlo", ""),
        ("bit_generator_threefry.hlo", ""),
        ("inline_fusion_body.hlo", ""),
        ("jaxlib_0_12_normal.hlo", ""),
        ("scheduled_gpu_reduce_fusion.hlo", "Left out: its schedule, fusions and layouts; input fusions"),
        ("tpu_tiled_layouts.hlo", "tiled layouts and memory spaces"),
        ("gspmd_constraint_marker.hlo", "2 devices, and XLA's log shows the pass sharding-propagation"),
        ("shard_map_reduce_scatter.hlo", "2 devices, and XLA's log shows the pass shardy-xla"),
        ("mesh_groups_sum.hlo", "It was already partitioned"),
    ],
)
def test_a_healthy_program_agrees(xla, name, remark):
    result = first_result(xla, name)
    assert result.verdict is Verdict.AGREE and remark in result.describe()


@pytest.mark.parametrize("name", ["dynamic_running_total.hlo"])
def test_a_bug_that_has_been_fixed(xla, name):
    wanted = {"0.10.2": Verdict.WRONG, "0.12.2": Verdict.AGREE}
    if xla.version not in wanted:
        pytest.skip(f"it has not been tried on jaxlib {xla.version}")
    assert first_result(xla, name).verdict is wanted[xla.version]


@pytest.mark.parametrize(
    ("name", "symptom"),
    [("aliased_tuple_swap.hlo", "RET_CHECK failure"), ("async_call.hlo", "internal error")],
)
def test_an_internal_error_is_a_finding(xla, name, symptom):
    if xla.version not in ("0.10.2", "0.12.2"):
        pytest.skip(f"it has not been tried on jaxlib {xla.version}")
    result = first_result(xla, name)
    assert result.verdict is Verdict.CRASH and symptom in result.detail
    assert xla.blame(result).name == "stablehlo-import"


def last_stage(target, module):
    return target.stages(Trial(module, target.resolve({}), choose_inputs(module)))[-1].text


def test_aliases_reach_xla(xla):
    module = parse(
        "HloModule m, input_output_alias={ {0}: (1, {}), {1}: (0, {}, must-alias) }\n"
        "ENTRY e { x = f32[2] parameter(0) y = f32[2] parameter(1) ROOT t = (f32[2], f32[2]) tuple(x, y) }"
    )
    assert "{ {0}: (1, {}, may-alias), {1}: (0, {}, must-alias) }" in last_stage(xla, module)
    assert checked(xla.spec, module, choose_inputs(module)).verdict is Verdict.AGREE


@pytest.mark.parametrize("alias", ["{}: (1, {})", "{0}: (0, {})", "{}: (0, {}), {}: (0, {})", "{}: 0"])
def test_a_malformed_alias_is_not_xla_s_fault(alias):
    module = parse(f"HloModule m, input_output_alias={{ {alias} }} ENTRY e {{ x = f32[2] parameter(0) }}")
    with pytest.raises(InvalidHloError, match="input_output_alias"):
        aliases.declared(module)


ORDERED = hlo(
    "x = f32[2] parameter(0); a = f32[2] abs(x); b = f32[2] negate(x), control-predecessors={a}; t = (f32[2], f32[2]) tuple(b, a)"
)


def test_control_dependencies_reach_xla(xla):
    if xla.ignored(Trial(ORDERED, xla.resolve({}), choose_inputs(ORDERED))):
        pytest.skip(f"jaxlib {xla.version} has no way to take them")
    assert "control-predecessors={%wrapped_abs}" in last_stage(xla, ORDERED)


def test_a_release_that_cannot_take_control_dependencies_says_so():
    release = Release(lacking=frozenset([CONTROL_DEPENDENCIES]))
    assert request_for(ORDERED, XlaSettings(), release).ignored == ("control-predecessors",)


def test_a_failure_that_only_the_user_s_stablehlo_has_survives_reducing_and_saving(xla):
    """The StableHLO stands in for a miscompile: it subtracts, where the HLO adds."""
    module = hlo("x = s32[4] parameter(0); y = s32[4] negate(x); z = s32[4] add(x, y)")
    stablehlo = """func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
      %0 = stablehlo.negate %x : tensor<4xi32>
      %1 = stablehlo.subtract %x, %0 : tensor<4xi32>
      return %1 : tensor<4xi32>
    }"""
    case = from_file(serialize(Case(with_original(module, stablehlo))))
    results = check_file(xla, case, {}, sweep=True).results
    assert [result.verdict for result in results] == [Verdict.WRONG, Verdict.AGREE, Verdict.WRONG]
    diagnosis = diagnose(TargetConfig(xla.spec), results[0], None, Effort())
    reduced = from_file(diagnosis.case)
    assert (original_of(reduced.module), print_module(reduced.module)) == (stablehlo, print_module(module))
    trial = Trial(reduced.module, xla.resolve({}, reduced.settings), reduced.inputs)
    assert "stablehlo.subtract" in xla.reproducer(diagnosis, trial)["repro.py"]


@pytest.mark.parametrize("sharding", ["", ", sharding={devices=[2]<=[2]}"])
def test_buffer_donors_reach_xla(xla, sharding):
    module = parse(
        "HloModule m, buffer_donor={ (1, {}) }\n"
        f"ENTRY e {{ x = f32[2] parameter(0) y = f32[2] parameter(1){sharding} ROOT z = f32[2] add(x, y){sharding} }}"
    )
    assert "(1, {}, may-alias)" in last_stage(xla, module)
    assert checked(xla.spec, module, choose_inputs(module)).verdict is Verdict.AGREE


def test_blame_does_not_clear_the_passes_whose_output_it_cannot_read(xla, monkeypatch):
    module = hlo("x = s32[2] parameter(0); y = s32[2] negate(x)")
    trial = Trial(module, xla.resolve({"opt": 0}), choose_inputs(module, most=1))
    stages = [
        Stage("algsimp", "HloModule m ENTRY e { unreadable"),
        Stage("final", "HloModule m ENTRY e { too"),
    ]
    monkeypatch.setattr(blame, "dump", lambda *_, **__: blame.Dumped(stages, ""))
    evidence = " ".join(xla.blame(Result(Verdict.WRONG, trial)).evidence)
    assert "No pass changes" not in evidence and "The first not judged is algsimp." in evidence
