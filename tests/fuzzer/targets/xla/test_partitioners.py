"""Sharded programs, under both of XLA's partitioners."""

import subprocess
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

from compiler.errors import InvalidHloError, UserError
from compiler.hlo.ops.spmd import spans_devices
from compiler.hlo.printer import print_module
from compiler.hlo.spmd.devices import device_count
from compiler.interpreter import interpret
from fuzzer.case.case import from_file, load_case
from fuzzer.check.check import check, confirm
from fuzzer.generate import sharding
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.policy import Scope
from fuzzer.generate.program import generate
from fuzzer.oracle.judge import expect
from fuzzer.reduce.edit import Editor
from fuzzer.reduce.interest import SameFailure
from fuzzer.reduce.shardings import earlier_in_region
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from fuzzer.targets.xla import runner
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.partitioners import partitioners_for
from fuzzer.targets.xla.request import Release, Request, request_for
from fuzzer.targets.xla.settings import XlaSettings, sampled
from fuzzer.targets.xla.sharded_profile import SHARDED_PROFILE
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig
from tests.support import hlo, one_input

SHARDED = Path(__file__).with_name("sharded")
AGREE, WRONG, CRASH, REFUSED = Verdict.AGREE, Verdict.WRONG, Verdict.CRASH, Verdict.UNSUPPORTED
# Under GSPMD and Shardy on jaxlib 0.10.2, then on 0.12.2.
VERDICTS = {
    "update_slice_not_clamped": [WRONG] * 4,
    "shardy_result_marker": [WRONG] * 4,
    "interior_pad_wrong": [WRONG] * 4,
    "dilated_window_wrong": [WRONG] * 4,
    "sharded_window_past_end": [WRONG, WRONG, AGREE, AGREE],
    "variadic_scatter_crash": [CRASH] * 4,
    "negative_interior_pad_abort": [CRASH] * 4,
    "dilated_convolution_abort": [AGREE, CRASH, AGREE, CRASH],
    "reshard_two_axes_abort": [AGREE, AGREE, AGREE, CRASH],
    "gather_bad_shape": [CRASH] * 4,
    "interior_pad_slice_too_big": [CRASH] * 4,
    "reduce_unsupported_reducer": [REFUSED] * 4,
}


@pytest.fixture
def known_xla(xla):
    if xla.version not in ("0.10.2", "0.12.2"):
        pytest.skip(f"these bugs have not been tried on jaxlib {xla.version}")
    return xla


def run(target, name, **pins):
    case = load_case(SHARDED / f"{name}.hlo")
    return check(target, Trial(case.module, target.resolve({"opt": 0, **pins}), case.inputs))


@pytest.mark.parametrize("name", VERDICTS)
def test_a_known_bug_needs_its_partitioner(known_xla, name):
    wanted = VERDICTS[name][:2] if known_xla.version == "0.10.2" else VERDICTS[name][2:]
    assert [run(known_xla, name, partitioner=each).verdict for each in ("gspmd", "shardy")] == wanted
    assert run(known_xla, name, devices=1).verdict is AGREE


@pytest.mark.parametrize("name", ["shardy_result_marker", "gather_bad_shape"])
def test_a_failure_is_reduced_and_blamed_and_reproduced(known_xla, name, tmp_path):
    failure = confirm(known_xla, run(known_xla, name), repeats=1)
    effort = Effort() if name == "shardy_result_marker" else Effort(seconds=0)
    diagnosis = diagnose(TargetConfig(known_xla.spec, {"opt": 0}), failure, None, effort)
    assert diagnosis.culprit.name == "spmd-partitioning"
    assert "It is right on one device." in diagnosis.culprit.evidence
    assert "NamedSharding" in diagnosis.source_program
    assert diagnosis.source_program in "".join(known_xla.report_sections(diagnosis))
    case = from_file(diagnosis.case)
    assert name != "shardy_result_marker" or (
        case.module.argument_shapes[0].size,
        device_count(case.module),
    ) == (2, 2)
    trial = Trial(case.module, known_xla.resolve({}, case.settings), case.inputs)
    (tmp_path / "repro.py").write_text(known_xla.reproducer(diagnosis, trial)["repro.py"])
    done = subprocess.run([known_xla.python, "-I", "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAIL: the bug is there")


@pytest.mark.parametrize("seed", range(8))
def test_xla_and_the_reference_agree_on_collectives(xla, seed, monkeypatch):
    monkeypatch.setattr(sharding, "_WITH_REGION", 1)
    monkeypatch.setattr(sharding, "_PARTLY_MANUAL", 0)
    module = hlo("x = s32[8,4] parameter(0); y = s32[8,4] negate(x)")
    expectation = expect(module, choose_inputs(module, most=2), XLA)
    module, expectation = sharding.shard(Random(seed), module, expectation, 4)
    settings = xla.resolve({"opt": 0, "partitioner": ("shardy", "gspmd")[seed % 2]})
    assert any(map(spans_devices, module.all_instructions()))
    assert check(xla, Trial(module, settings, expectation.inputs), expectation).verdict is AGREE


def test_each_device_s_piece_is_judged():
    module = hlo("x = s32[2] parameter(0)")
    trial = Trial(module, XlaSettings(), choose_inputs(module, most=1))
    right = list(trial.inputs.arrays)
    outcome = Outcome(Ending.RAN, right, other_replicas=[[right[0] + np.int32(1)]])
    result = judge(trial, expect(module, trial.inputs, XLA), outcome)
    assert result.verdict is WRONG and "hold different ones" in result.describe()
    assert (
        judge(trial, expect(module, trial.inputs, XLA), replace(outcome, other_replicas=())).verdict is AGREE
    )


@pytest.mark.parametrize("log", ["", "I0 a.cc:1]   HLO pass sharding-propagation\n"])
def test_a_run_counts_only_under_the_partitioner_that_was_asked_for(log):
    outcome = runner._with_proof(Outcome(Ending.RAN), Request("", None, 2, "shardy"), log)
    assert outcome.ending is Ending.REFUSED and "does not show shardy" in outcome.detail


def test_another_number_of_devices_than_the_program_names_is_refused(xla):
    assert "is for 2 devices" in run(xla, "update_slice_not_clamped", devices=4).detail


def test_a_gpu_is_refused():
    with pytest.raises(UserError, match="platform=gpu is not supported"):
        XlaSettings.of({"platform": "gpu"})


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("dilated_convolution_abort", AGREE), ("dilated_window_wrong", WRONG), ("gather_bad_shape", CRASH)],
)
def test_a_screen_passes_only_what_is_right_and_leaves_failures_to_xla(known_xla, name, verdict):
    result = run(known_xla, name, partitioner="gspmd", screen=True)
    assert result.verdict is verdict
    assert ("hlofuzz interpreted" in result.describe()) == (verdict is AGREE)
    assert known_xla.ignored(result.trial) == ["back end"]
    assert verdict is not WRONG or not confirm(known_xla, result, repeats=1).trial.settings.screen


def test_a_default_hunt_shards_about_half_of_its_batches_under_both_partitioners():
    drawn = [XlaSettings.of(sampled(Random(seed), {})) for seed in range(400)]
    sharded = [settings for settings in drawn if settings.devices > 1]
    assert 160 < len(sharded) < 240 and {s.partitioner for s in sharded} == {"shardy", "gspmd"}
    assert {s.screen for s in sharded} == {False, True} and max(s.devices for s in sharded) == 8


def test_a_partly_manual_program_has_the_results_of_its_body_on_each_part(monkeypatch):
    monkeypatch.setattr(sharding, "_PARTLY_MANUAL", 1)
    monkeypatch.setattr(sharding, "_SHUFFLED_DEVICES", 0)  # so that the first device has the first part
    programs = (generate(seed, Scope(SHARDED_PROFILE, XLA, devices=8)) for seed in range(12))
    chosen = [p for p in programs if "on_each_group" in print_module(p.module)]
    assert len(chosen) > 4 and all(partitioners_for(p.module) == ("shardy",) for p in chosen)
    for program in chosen:
        inputs = program.expectation.inputs.take([0])
        alone = next(earlier_in_region(Editor(Trial(program.module, XlaSettings(), inputs))))()
        wholes, parts = interpret(program.module, inputs.row(0)), interpret(alone.module, alone.inputs.row(0))
        assert not any(map(spans_devices, alone.module.all_instructions()))
        assert all(
            whole[: len(part)].tobytes() == part.tobytes() for whole, part in zip(wholes, parts, strict=True)
        )


def test_a_constraint_without_its_operand_is_not_given_to_xla():
    """Or a reduction could end at such a program, on which XLA may do anything."""
    module = hlo('x = s32[2] custom-call(), custom_call_target="Sharding", sharding={devices=[2]<=[2]}')
    with pytest.raises(InvalidHloError, match="one operand"):
        request_for(module, XlaSettings(), Release())


@pytest.mark.parametrize(
    ("sharding", "lhs", "actual", "verdict"),
    [
        (", sharding={devices=[2]<=[2]}", [1.6269531, -1.9277344], 0.73876953, AGREE),
        (", sharding={devices=[2]<=[2]}", [1.6269531, -1.9277344], 0.75, WRONG),
        (", sharding={devices=[2]<=[2]}", [2, -2], 1.001, WRONG),  # here no part needs rounding
        ("", [1.6269531, -1.9277344], 0.73876953, WRONG),
    ],
)
def test_each_device_may_round_its_part_of_a_narrow_dot(sharding, lhs, actual, verdict):
    module = hlo(
        f"x = f16[2] parameter(0){sharding}; y = f16[2] parameter(1); "
        "z = f16[] dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0}"
    )
    trial = Trial(module, XlaSettings(), one_input(module, lhs, [0.75, 0.25]))
    outcome = Outcome(Ending.RAN, [np.array([actual], np.float16)])
    assert judge(trial, expect(module, trial.inputs, XLA), outcome).verdict is verdict


def test_a_reduction_passes_over_a_broken_manual_region(xla):
    module = hlo('x = s32[2] custom-call(), custom_call_target="xla.sdy.GlobalToLocalShape"')
    trial = Trial(module, xla.resolve({}), choose_inputs(module, most=1))
    assert SameFailure([xla], Result(CRASH, trial, phase="compile"), None, {})(trial, 0, False) is None
