"""Whether a failure is LLVM's, the emulator's or our own compiler's, and which pass is at fault."""

from dataclasses import replace

from compiler.passes import pipeline
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer.oracle.judge import Expectation
from fuzzer.targets import replay
from fuzzer.targets.blame import OWN_COMPILER, Blame
from fuzzer.targets.llvm import bisection
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.trial import Trial


def attribute(runner: LlvmRunner, failure: Result[LlvmSettings], expectation: Expectation) -> Result:
    """LLVM is charged only if our IR is right, and an emulator is trusted only if it runs -O0 code."""
    if failure.our_fault:
        return failure
    trial = failure.trial
    checked = judge(trial, expectation, runner.run_checked(trial))
    cannot_tell = checked.verdict is Verdict.INCONCLUSIVE and failure.verdict is Verdict.WRONG
    if cannot_tell or checked.verdict is Verdict.TIMEOUT:
        detail = f"the checked build cannot confirm it: {checked.detail}"
        return replace(failure, verdict=Verdict.INCONCLUSIVE, detail=detail)
    if checked.verdict.is_failure:
        detail = f"The checked build fails too, so the fault is in hlofuzz's compiler. {checked.detail}"
        return replace(failure, our_fault=True, detail=detail.strip())
    if trial.settings.execution is Execution.EMULATED and failure.phase in ("run", ""):
        plain = replace(
            trial, settings=replace(trial.settings, opt=0, passes=NO_PASSES, flags=(), vector_lanes=1)
        )
        if judge(plain, expectation, runner.run([plain], patience=10)[0]).verdict is not Verdict.AGREE:
            detail = "the unoptimized build fails under the emulator too, so the emulator may be at fault"
            return replace(failure, verdict=Verdict.INCONCLUSIVE, detail=detail)
    return failure


def stages(runner: LlvmRunner, trial: Trial[LlvmSettings]) -> list[replay.Stage]:
    passes = pipeline.stages(trial.module, trial.settings.disabled_passes, runner.after_pass)
    return [replay.Stage(name, module) for name, module in passes]


def blame(runner: LlvmRunner, failure: Result[LlvmSettings]) -> Blame:
    if not failure.our_fault:
        return bisection.blame(runner, failure)
    trial = failure.trial
    try:
        found = stages(runner, trial)
    except pipeline.BrokenPassError as error:
        return Blame(OWN_COMPILER, error.name, (str(error),))
    except Exception as error:  # whatever stopped the compiler before stops it again
        return Blame(OWN_COMPILER, "pipeline", (f"{type(error).__name__}: {error}",))
    if change := replay.first_change(trial.module, found, trial.inputs, FAST_MATH[trial.settings.fast_math]):
        return Blame(
            OWN_COMPILER, change.stage.name, (change.describe(),), change.before.text, change.stage.text
        )
    return Blame(OWN_COMPILER, "emitter", ("No HLO pass changes the result, and the checked build fails.",))
