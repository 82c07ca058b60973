"""From a confirmed failure to the pass at fault."""

from compiler.passes.pipeline import BrokenPassError
from fuzzer.blame import bisection, replay, xla
from fuzzer.blame.culprit import Blame
from fuzzer.check import Result
from fuzzer.targets.llvm import LlvmTarget
from fuzzer.targets.target import Target
from fuzzer.targets.xla import XlaTarget

__all__ = ["Blame", "blame"]


def _our_own(target: LlvmTarget, result: Result) -> Blame:
    job = result.job
    try:
        stages = replay.our_stages(target, job)
    except BrokenPassError as error:
        return Blame("compiler", error.name, (str(error),))
    except Exception as error:  # whatever stopped the compiler before stops it again
        return Blame("compiler", "pipeline", (f"{type(error).__name__}: {error}",))
    change = replay.first_change(job.module, stages, job.inputs, target.freedoms(job.settings))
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
