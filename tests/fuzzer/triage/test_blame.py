from dataclasses import replace

import numpy as np
import pytest

from compiler.hlo.types import TYPES
from compiler.interpreter.conversion import widen
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import confirm
from fuzzer.generate.inputs import choose_inputs
from fuzzer.targets import replay
from fuzzer.targets.llvm import operations
from fuzzer.targets.llvm.bisection import pass_name
from fuzzer.targets.registry import open_target
from fuzzer.targets.sandbox.client import Reply
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla.blame import stages
from fuzzer.targets.xla.dumps import dumped_stages
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.triage import traces
from fuzzer.triage.catalogue import case_path
from tests.support import checked, fuzz, hlo, needs_xla, reducer

SUBTRACT = hlo(
    "x = s32[256] parameter(0); y = s32[256] parameter(1); r = s32[256] reverse(y), dimensions={0}; d = s32[256] subtract(x, r); p = s32[256] popcnt(d)"
)
WIDEN = hlo("x = u16[256] parameter(0); y = s32[256] convert(x)")


@pytest.mark.parametrize(
    ("fault", "module", "culprit"),
    [
        ("zero-extend", WIDEN, ("llvm", "loop-vectorize")),
        ("back-end-subtract", SUBTRACT, ("llvm", "isel")),  # though only vector code exposes it
        ("abort", SUBTRACT, ("llvm", "slp-vectorizer")),
        ("hlo-cse", SUBTRACT, ("compiler", "cse")),
        ("hlo-algsimp", SUBTRACT, ("compiler", "algsimp")),
    ],
)
def test_a_planted_fault_is_blamed_on_its_pass(fault, module, culprit):
    target = open_target(f"planted:{fault}")
    result = confirm(
        target, checked(target.spec, module, choose_inputs(module), flags=("-force-vector-width=4",))
    )
    assert result.verdict.is_failure and target.blame(result).culprit == culprit


def test_pass_names_are_those_that_opt_takes():
    logged = [
        "SLPVectorizerPass",
        "InstCombinePass",
        "LoopVectorizePass",
        "gvn",
        "X86 DAG->DAG Instruction Selection",
    ]
    assert list(map(pass_name, logged)) == ["slp-vectorizer", "instcombine", "loop-vectorize", "gvn", "isel"]


def test_a_wrong_flag_shows_only_with_poison_exposed():
    module = hlo("x = s16[256] parameter(0); y = s16[256] parameter(1); d = s16[256] subtract(x, y)")
    target, inputs = open_target("planted:wrong-flag"), choose_inputs(module)
    assert not checked(target.spec, module, inputs).verdict.is_failure
    culprit = target.blame(confirm(target, checked(target.spec, module, inputs, expose_poison=True)))
    assert culprit.name == "slp-vectorizer" and "sub nsw" in culprit.broken_promise


def test_the_back_ends_fault_is_traced_to_its_operation():
    module = hlo(
        "x = s32[64] parameter(0); f = f32[64] parameter(1); g = f32[64] negate(f); k = pred[64] compare(f, g), direction=LT;"
        "n = s32[64] convert(k); m = s32[64] multiply(x, x); c = s32[64] select(k, m, n); d = s32[64] subtract(c, x); w = f64[64] convert(d)"
    )
    target = open_target("planted:back-end-subtract")
    result = checked(target.spec, module, choose_inputs(module), flags=("-force-vector-width=4",))
    culprit = target.blame(confirm(target, result))
    assert culprit.needs == ("sub",)
    clean, build = open_target("llvm"), target.runner.harness(result.trial)
    opcodes = operations.vector_opcodes(culprit.before)
    assert {"fcmp", "select", "mul", "sitofp"} <= set(opcodes)
    options = replace(result.trial.settings.llvm, passes="none")
    builds = [replace(build, ir=operations.by_lanes(culprit.before, opcode)) for opcode in opcodes]
    outcomes = [clean.runner.run_harnesses([each], options)[0] for each in (build, *builds)]
    assert len({outcome.results[0].tobytes() for outcome in outcomes}) == 1


@pytest.mark.parametrize("name", TYPES)
def test_traces_hold_every_type(name, tmp_path):
    module = hlo(f"x = {name}[2,3] parameter(0); t = ({name}[2,3]) tuple(x)")
    (x,) = choose_inputs(module).row(3)
    traces.write_traces(tmp_path, [replay.Stage("input", module)], [x])
    (traced,) = traces.read_value(traces.read_trace(tmp_path / "0000.input.trace.pb").trace.results[0])
    assert np.array_equal(traced, widen(x), equal_nan=TYPES[name].is_inexact)


def test_the_wire_format_is_mlir_replays():
    value = traces.message("TracedValue")
    traces._record(value, np.array([[True, False]]))
    # shape 2, unpacked; not a scalar; width 1; UNSIGNED; ints, packed
    assert value.SerializeToString() == bytes([0x08, 2, 0x10, 0, 0x18, 1, 0x20, 2, 0x3A, 2, 1, 0])


def test_called_computations_are_regions(tmp_path):
    module = hlo(
        "x = s32[3] parameter(0); z = s32[] constant(0); r = s32[] reduce(x, z), dimensions={0}, to_apply=f",
        reducer("add", "s32"),
    )
    traces.write_traces(tmp_path, [replay.Stage("input", module)], [np.int32([1, 2, 4])])
    reduction = traces.read_trace(tmp_path / "0000.input.trace.pb").trace.instructions[-1]
    assert reduction.name == "r" and [region.results[0].ints[0] for region in reduction.regions] == [1, 3, 7]


def test_replay_names_the_pass_and_reads_its_traces_back(tmp_path):
    (tmp_path / "f.hlo").write_text(
        "ENTRY e {\n x = s32[4] parameter(0)\n y = s32[4] parameter(1)\n d = s32[4] subtract(x, y)\n n = s32[4] not(d)\n}"
    )
    assert fuzz("replay", tmp_path / "f.hlo", "--json").records[0]["pass"] is None
    for arguments in (["f.hlo", "--target", "planted:hlo-cse", "--trace-dir", "traces"], ["traces"]):
        (record,) = fuzz("replay", *arguments, "--json", cwd=tmp_path, status=1).records
        assert (record["pass"], record["instruction"]) == ("cse", "d")


@needs_xla
def test_dumps_are_whole_though_the_shared_process_dies(monkeypatch):
    target, module = open_target("xla"), hlo("x = s32[2] parameter(0); y = s32[2] not(x)")
    request = target.runner.request

    def damaged(trial, fresh=False, **options):
        return request(trial, fresh, **options) if fresh else Reply(status=-6)

    monkeypatch.setattr(target.runner, "request", damaged)
    assert stages(target.runner, Trial(module, target.resolve({}), choose_inputs(module)))[-1].name == "final"


@needs_xla
def test_replay_of_a_folder_that_xla_dumped(tmp_path):
    from fuzzer.case.case import load_case

    target, bug = open_target("xla"), case_path("max_of_clamp")
    case = load_case(bug)
    dump = {"xla_dump_to": str(tmp_path), "xla_dump_hlo_pass_re": ".*"}
    target.runner.request(Trial(case.module, target.resolve({}), case.inputs), extra=dump)
    buggy = target.version == "0.10.2"
    for arguments in ([tmp_path], [bug, "--target", "xla"]) if buggy else ():
        assert fuzz("replay", *arguments, "--json", status=1).records[0]["pass"] == "algsimp"
    assert len(dumped_stages(tmp_path)) > 2


def test_replay_sees_a_pass_that_turns_a_known_value_into_an_undetermined_nan():
    start = "z = c64[] parameter(0); y = f32[] parameter(1); a = f32[] abs(z); k = f32[] constant(0)"
    original = hlo(f"{start}; r = f32[] add(y, k)")
    stage = replay.Stage("spreader", hlo(f"{start}; m = f32[] multiply(a, k); r = f32[] add(y, m)"))
    inputs = Inputs([np.complex64([np.nan]), np.float32([1])], 1)
    assert replay.replay(original, [stage], inputs, XLA).change.stage is stage
