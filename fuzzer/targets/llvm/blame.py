"""From a confirmed failure to the pass at fault."""

from compiler.passes.pipeline import BrokenPassError
from fuzzer.check.check import Result
from fuzzer.targets import replay
from fuzzer.targets.blame import Blame
from fuzzer.targets.llvm import bisection
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.target import Target
from fuzzer.targets.xla import blame as xla
from fuzzer.targets.xla.target import XlaTarget

__all__ = ["Blame", "blame"]


def _our_own(target: LlvmTarget, result: Result) -> Blame:
    trial = result.trial
    try:
        stages = replay.our_stages(target, trial)
    except BrokenPassError as error:
        return Blame("compiler", error.name, (str(error),))
    except Exception as error:  # whatever stopped the compiler before stops it again
        return Blame("compiler", "pipeline", (f"{type(error).__name__}: {error}",))
    change = replay.first_change(trial.module, stages, trial.inputs, target.freedoms(trial.settings))
    if change:
        return Blame(
            "compiler", change.stage.name, (change.describe(),), change.before.text, change.stage.text
        )
    return Blame("compiler", "emitter", ("No HLO pass changes the result, and the checked build fails.",))


def blame(target: Target, result: Result) -> Blame:
    if isinstance(target, XlaTarget):
        return xla.blame(target, result)
    assert isinstance(target, LlvmTarget)
    return _our_own(target, result) if result.ours else bisection.blame(target, result)
