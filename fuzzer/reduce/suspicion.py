"""Shrinks a suspect case while it departs from the reference, until the oracle can prove it wrong."""

import time
from collections.abc import Callable
from dataclasses import replace

from compiler.errors import UserError
from fuzzer.check.check import check, confirm
from fuzzer.check.model.narrowing import PROVABLE
from fuzzer.check.model.subject import Subject
from fuzzer.reduce.reducer import Interestingness, Progress, Reducer
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Trial

_CLEARLY = 3  # a case that departs by less may soon depart by chance alone
_STEPS = 20_000
_SECONDS = 45  # of CPU time, that a check spends on a suspicion


class _StillDeparts(Interestingness):
    width = 1

    def __init__(self, target: Target) -> None:
        self._target = target
        self.proof: Result | None = None

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        subject = Subject(trial.module, trial.inputs.row(0), _STEPS)
        try:
            _ = subject.trace  # a candidate may loop for ever, and must then not be run
            (outcome,) = self._target.run([trial])
            actual = [x[0, ...] for x in outcome.results]
            if outcome.ending is not Ending.RAN or subject.excess(actual) < _CLEARLY:
                return None
            if trial.module.instruction_count <= PROVABLE:
                result = check(self._target, trial)
                if result.verdict is Verdict.WRONG:
                    self.proof = result
                    return trial
                if result.verdict is Verdict.NUMERIC:
                    return None
            return None if subject.may_be_ties(actual) else trial
        except UserError:
            return None


def pursue(
    target: Target,
    suspect: Result,
    report: Callable[[Progress], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Result:
    """A confirmed wrong result; or else the suspect, with the smallest case that still departs."""
    test = _StillDeparts(target)
    best = Reducer(suspect.trial, test, report, lambda: bool(test.proof) or should_stop()).run()
    if test.proof and (result := confirm(target, test.proof)).verdict.is_failure:
        effect = f"{suspect.effect}\nThe oracle proves that a case reduced from it is wrong:\n"
        return replace(result, whole=suspect.whole, effect=effect)
    return replace(suspect, trial=best)


def settled(target: Target, result: Result, show: Callable[[str], None] = lambda _: None) -> Result:
    """Any result as it is; but a suspect after a short pursuit."""
    if result.verdict is not Verdict.SUSPECT:
        return result

    def spent() -> float:
        return time.process_time() + target.cpu_seconds

    deadline = spent() + _SECONDS
    return pursue(target, result, lambda progress: show(str(progress)), lambda: spent() > deadline)
