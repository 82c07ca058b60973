from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given

from compiler.hlo.printer import print_module
from compiler.hlo.verifier import verify
from fuzzer.case.case import from_file
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import confirm
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.strategies import programs
from fuzzer.oracle.judge import Counts
from fuzzer.reduce.interest import SameFailure
from fuzzer.reduce.order import is_simpler
from fuzzer.reduce.reducer import Reducer
from fuzzer.targets.blame import Blame
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Repeats, Result, Verdict
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig
from tests.support import checked, examples, hlo, reducer


class Holds:
    """A test that looks only at the program."""

    width = 2

    def __init__(self, predicate, cause=lambda module: True):
        self.predicate, self.cause = predicate, cause

    def __call__(self, trial, slot, vary_inputs):
        return trial if self.predicate(trial.module) else None

    def same_cause(self, trial):
        return self.cause(trial.module)

    def first_wrong(self, e):
        return iter(())

    def simpler_settings(self, settings):
        return settings.simpler()


def has(opcode, least=0):
    return lambda module: any(i.opcode == opcode and i.shape.size >= least for i in module.all_instructions())


def shapes_and_ops(module, test):
    best = Reducer(Trial(module, LlvmSettings(branches=True), choose_inputs(module, most=1)), test).run()
    assert best.settings == LlvmSettings(passes_only=("none",))
    return [f"{i.shape} {i.opcode}" for i in best.module.all_instructions()]


@examples(40)
@given(programs())
def test_every_step_is_valid_and_simpler(program):
    module, seen = program.module, []
    opcode = module.entry.root.opcode
    trial = Trial(module, Settings(), program.expectation.inputs.take([0]))
    Reducer(trial, Holds(has(opcode)), lambda progress: seen.append(progress.best)).run()
    steps = list({id(trial): trial for trial in [trial, *seen]}.values())
    assert all(is_simpler(later, earlier) for earlier, later in pairwise(steps))
    for step in steps:
        verify(step.module)
        assert [(x.shape[1:], x.dtype) for x in step.inputs.arrays] == [
            (s.dims, s.type.dtype) for s in step.module.argument_shapes
        ]


LAYERS = hlo(
    """x = f64[6,10] parameter(0); w = f64[10,12] parameter(1);
    d = f64[6,12] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}; t = f64[12,6] transpose(d), dimensions={1,0};
    e = f64[12,6] tanh(t); z = f64[] constant(0); r = f64[12] reduce(e, z), dimensions={1}, to_apply=f; n = f64[12] negate(r)""",
    reducer("add", "f64"),
)


def test_exact_minima():
    assert shapes_and_ops(LAYERS, Holds(has("tanh"))) == ["f32[] parameter", "f32[] tanh"]
    assert shapes_and_ops(LAYERS, Holds(has("dot"))) == ["s32[] parameter", "s32[] dot"]


def test_a_bug_that_needs_size_keeps_it():
    (_, last) = shapes_and_ops(LAYERS, Holds(has("tanh", 12)))
    assert last == "f32[12] tanh"


def test_control_flow_is_opened_up():
    loop = """c { p = (s32[], s32[4]) parameter(0) k = s32[] get-tuple-element(p), index=0 n = s32[] constant(3) r = pred[] compare(k, n), direction=LT }
    b { p = (s32[], s32[4]) parameter(0) k = s32[] get-tuple-element(p), index=0 x = s32[4] get-tuple-element(p), index=1
        one = s32[] constant(1) j = s32[] add(k, one) y = s32[4] popcnt(x) t = (s32[], s32[4]) tuple(j, y) }"""
    module = hlo(
        "p = (s32[], s32[4]) parameter(0); w = (s32[], s32[4]) while(p), condition=c, body=b; y = s32[4] get-tuple-element(w), index=1",
        loop,
    )
    assert shapes_and_ops(module, Holds(has("popcnt"))) == ["s32[] parameter", "s32[] popcnt"]


def test_it_does_not_slip_to_another_cause():
    either = Holds(lambda m: has("dot")(m) or has("reduce")(m), cause=has("reduce"))
    assert any("reduce" in line for line in shapes_and_ops(LAYERS, either))


def test_a_program_with_ops_that_cannot_run_needs_no_inputs():
    module = hlo(
        'x = f32[8] parameter(0); y = f32[8] sine(x); c = f32[8] custom-call(x, y), custom_call_target="T"; n = f32[8] negate(c)'
    )
    best = Reducer(Trial(module, Settings(), Inputs([], 0)), Holds(has("custom-call"))).run()
    assert best.module.instruction_count == 1 and 'custom_call_target="T"' in print_module(best.module)


@pytest.mark.parametrize("flaky", [False, True])
def test_a_planted_fault_under_much_else(flaky, monkeypatch):
    before = "".join(f"a{k + 1} = s16[16] {('add', 'xor')[k % 2]}(a{k}, x);" for k in range(20))
    after = "".join(f"b{k + 1} = s16[16] {('subtract', 'xor')[k % 2]}(b{k}, x);" for k in range(20))
    module = hlo(
        f"x = s16[16] parameter(0); a0 = s16[16] parameter(1); {before} c = s16[] constant(3); k = s16[16] broadcast(c), dimensions={{}}; b0 = s16[16] shift-right-arithmetic(a20, k); {after}"
    )
    target = open_target("planted:narrow-shift")
    result = confirm(target, checked(target.spec, module, choose_inputs(module), passes_only=("fusion",)))
    culprit = target.blame(result)
    if flaky:  # every other run is on a compiler without the fault
        runs, real = iter(range(10**6)), target.run
        monkeypatch.setattr(
            target,
            "run",
            lambda jobs, *rest: (real if next(runs) % 2 else open_target("llvm").run)(jobs, *rest),
        )
        result = replace(result, repeats=Repeats(1, 2))
    d = diagnose(TargetConfig(target.spec), result, None, Effort(), culprit)
    assert [i.opcode for i in from_file(d.case).module.all_instructions() if i.operands] == [
        "shift-right-arithmetic"
    ]
    assert d.culprit.culprit == ("llvm", "slp-vectorizer")


def test_code_that_crashes_is_not_reduced_to_code_without_a_meaning():
    module = hlo("x = s32[2] parameter(0)")
    trial = Trial(module, Settings(), choose_inputs(module, most=1))
    original = Result(Verdict.CRASH, trial, Counts(exact=2), phase="run")
    same = SameFailure([], original, Blame("xla", "emitter", ()), {})
    assert same._alike(replace(original, counts=Counts(exact=1, undetermined=1)))
    assert not same._alike(replace(original, counts=Counts(undetermined=2)))
