from contextlib import suppress
from dataclasses import replace

from compiler.errors import UnsupportedError
from fuzzer.generate.program import generate
from fuzzer.oracle.judge import expect
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from fuzzer.targets.xla import plain_jax
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.sharded_profile import SHARDED_PROFILE
from tests.support import hlo, needs_xla, one_input


@needs_xla
def test_a_script_means_what_its_program_does():
    target, verdicts = open_target("xla"), []
    scope = replace(target.runner.scope, profile=replace(SHARDED_PROFILE, shapes={"small": 1}))
    for seed in range(16):
        program = generate(seed, scope)
        trial = Trial(program.module, target.resolve({"opt": 0}), program.expectation.inputs.take([0]))
        with suppress(UnsupportedError):
            outcome = target.runner.run_script(plain_jax.script(target.runner, trial), trial, 20)
            verdicts.append(judge(trial, expect(trial.module, trial.inputs, XLA), outcome).verdict)
    assert len(verdicts) >= 6 and all(verdict.is_pass for verdict in verdicts)


@needs_xla
def test_a_script_that_does_not_fail_alike_is_not_shown():
    target, module = open_target("xla"), hlo("x = s32[2] parameter(0); y = s32[2] negate(x)")
    trial = Trial(module, target.resolve({}), one_input(module, [3, 4]))
    failure = judge(trial, expect(module, trial.inputs, XLA), Outcome(Ending.RAN, trial.inputs.arrays))
    assert "lax.neg(x0)" in plain_jax.script(target.runner, trial)
    assert failure.mismatch and target.source_program(failure) == ""
