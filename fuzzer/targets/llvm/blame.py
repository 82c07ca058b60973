"""Whether a failure is LLVM's, the emulator's or our own compiler's, and which pass is at fault."""

from dataclasses import replace

import numpy as np

from compiler.passes import pipeline
from compiler.toolchain.cpus import Execution
from compiler.toolchain.frames import POISON
from compiler.toolchain.options import UNCOMBINED
from fuzzer.oracle.judge import Expectation
from fuzzer.targets import replay
from fuzzer.targets.blame import OWN_COMPILER, Blame
from fuzzer.targets.llvm import bisection, emulation
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.trial import Trial

_COMPILING = ("optimize", "codegen")  # phases
_GUARD_PATTERN = (
    f"A wrong element is made of the byte {POISON:#x}, with which hlofuzz fills the space around each buffer "
    "and each result before the call. So the code read out of bounds, or never wrote that element."
)


def _shows_guard(failure: Result) -> bool:
    if failure.mismatch is None or _GUARD_PATTERN in failure.remarks:
        return False
    wrong = np.ascontiguousarray(np.asarray(failure.mismatch.actual)[failure.mismatch.wrong])
    is_guard = (wrong.view(np.uint8).reshape(len(wrong), -1) == POISON).all(axis=1)
    return bool(is_guard.any() if wrong.itemsize > 1 else is_guard.all())  # one byte may match by chance


def attribute(runner: LlvmRunner, failure: Result[LlvmSettings], expectation: Expectation) -> Result:
    """LLVM is charged only if our IR is right, and the emulator is not in doubt."""
    if failure.our_fault:
        return failure
    trial = failure.trial
    checked = judge(trial, expectation, runner.run_checked(trial))
    if checked.verdict.is_failure:  # the bundled LLVM may have the very bug
        again = judge(trial, expectation, runner.run_checked(trial, UNCOMBINED))
        checked = again if again.verdict.is_pass else checked
    if checked.verdict.is_failure and not checked.our_fault and checked.phase in _COMPILING:
        # The bundled LLVM itself failed on valid IR. That says nothing against ours, but confirms nothing.
        if failure.phase in _COMPILING:
            return failure
        return failure.inconclusive(f"LLVM cannot compile the checked build: {checked.detail}")
    cannot_tell = checked.verdict is Verdict.INCONCLUSIVE and failure.verdict is Verdict.WRONG
    if cannot_tell or checked.verdict is Verdict.TIMEOUT:
        detail = f"the checked build cannot confirm it: {checked.detail}"
        return replace(failure, verdict=Verdict.INCONCLUSIVE, detail=detail)
    if checked.verdict.is_failure:
        detail = f"The checked build fails too, so the fault is in hlofuzz's compiler. {checked.detail}"
        return replace(failure, our_fault=True, detail=detail.strip())
    was_emulated = trial.settings.execution is Execution.EMULATED and failure.phase in ("run", "")
    if was_emulated and (doubt := emulation.doubt(runner, failure, expectation)):
        return failure.inconclusive(doubt)
    return replace(failure, remarks=(*failure.remarks, _GUARD_PATTERN)) if _shows_guard(failure) else failure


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
    replayed = replay.replay(trial.module, found, trial.inputs, FAST_MATH[trial.settings.fast_math])
    if change := replayed.change:
        return Blame(
            OWN_COMPILER, change.stage.name, (change.describe(),), change.before.text, change.stage.text
        )
    if replayed.skipped:
        doubt = "The checked build fails, by the fault of the emitter or of an HLO pass."
        return Blame(OWN_COMPILER, "pipeline", (doubt, replayed.describe()))
    return Blame(OWN_COMPILER, "emitter", ("No HLO pass changes the result, and the checked build fails.",))
