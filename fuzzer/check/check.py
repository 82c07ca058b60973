"""Runs a trial on a target and judges the result; and makes sure of a failure."""

from dataclasses import replace

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo import limits
from compiler.hlo.ir import Module
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.allowed import UNDETERMINED, allowed
from fuzzer.oracle.judge import Expectation, expect
from fuzzer.targets.result import Repeats, Result, Verdict, judge, why_unjudgeable
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

_LARGE = 1 << 16  # elements of one array
_REPEATS = 3  # fresh processes in which a failure is run again
_FLAKY_REPEATS = 8  # or this many, until it has shown once


def check(
    target: Target,
    trial: Trial,
    expectation: Expectation | None = None,
    fresh: bool = False,
    patience: float = 1,
    steps: int = limits.LOOP_STEPS,
) -> Result:
    try:
        expectation = expectation or expect(
            trial.module, trial.inputs, target.freedoms(trial.settings), steps
        )
    except UnsupportedError as error:
        return Result(Verdict.UNSUPPORTED, trial, detail=str(error))
    if not expectation.inputs.count:
        return Result(Verdict.INCONCLUSIVE, trial, detail=why_unjudgeable(expectation))
    trial = replace(trial, inputs=expectation.inputs)
    return judge(trial, expectation, target.run([trial], fresh, patience)[0])


def is_large(module: Module) -> bool:
    return any(leaf.size > _LARGE for i in module.all_instructions() for leaf in i.shape.leaves())


def no_expectation(target: Target, trial: Trial) -> Expectation:
    """It allows any results, so that only a crash, a hang or damage to memory can fail."""
    count = trial.inputs.count
    results = [
        np.broadcast_to(allowed(np.zeros((), shape.type.dtype), UNDETERMINED), (count, *shape.dims))
        for shape in trial.module.result_shapes
    ]
    return Expectation(target.freedoms(trial.settings), trial.inputs, results, np.arange(count), 0, False)


def expectation_for(
    target: Target, trial: Trial, failure: Result, steps: int = limits.LOOP_STEPS
) -> Expectation:
    """For looking for `failure` again. Where the compiler itself fails, large arrays need no bounds."""
    if failure.phase not in ("run", "") and is_large(trial.module):
        return no_expectation(target, trial)
    return expect(trial.module, trial.inputs, target.freedoms(trial.settings), steps)


def _with_one_input(target: Target, failure: Result) -> Trial:
    """A crash does not say which input caused it, so each is tried."""
    inputs = failure.trial.inputs
    for row in range(inputs.count) if inputs.count > 1 and failure.phase in ("run", "") else ():
        alone = check(target, replace(failure.trial, inputs=inputs.take([row])))
        if alone.verdict is failure.verdict:
            return alone.trial
    return replace(failure.trial, inputs=inputs.take([0]))


def confirm(target: Target, failure: Result, repeats: int = _REPEATS) -> Result:
    """Repeats a failure alone, in fresh processes. One that never shows again is inconclusive."""
    trial = _with_one_input(target, failure)
    expectation = expectation_for(target, trial, failure)
    if failure.verdict is Verdict.TIMEOUT:
        patient = check(target, trial, expectation, fresh=True, patience=10)
        if patient.verdict is not Verdict.TIMEOUT:
            return confirm(target, patient) if patient.verdict.is_failure else patient
        return target.attribute(patient, expectation)
    runs: list[Result] = []
    while len(runs) < (repeats if any(run.verdict.is_failure for run in runs) else _FLAKY_REPEATS):
        runs.append(check(target, trial, expectation, fresh=True))
    failed = [run for run in runs if run.verdict in (Verdict.WRONG, Verdict.CRASH)]
    tally = Repeats(len(failed), len(runs))
    if not failed:
        detail = f"a {failure.verdict} did not repeat in {len(runs)} fresh processes"
        return replace(failure, verdict=Verdict.INCONCLUSIVE, detail=detail, repeats=tally)
    first = next((run for run in failed if run.verdict is failure.verdict), failed[0])
    first = replace(first, counts=failure.counts, steps=expectation.steps, repeats=tally)
    first = replace(first, whole=failure.whole, effect=failure.effect)
    return target.attribute(first, expectation)


def one_input(case: Case) -> Inputs:
    return case.inputs or choose_inputs(case.module, case.seed or 0, most=1)


def stored_trial(target: Target, case: Case) -> Trial:
    """For a case from our own store, whose settings are trusted."""
    return Trial(case.module, target.adapt(case.settings or {}), one_input(case))


def recheck(target: Target, case: Case) -> Result:
    """Checks a stored case under its own settings, and confirms it if it fails."""
    result = check(target, stored_trial(target, case))
    return confirm(target, result) if result.verdict.is_failure else result


def fails_on(baseline: Target, failure: Result) -> bool:
    """Whether another target is seen to fail too, under settings as near as it takes."""
    trial = replace(failure.trial, settings=baseline.adapt(failure.trial.settings.record()))
    return check(baseline, trial).verdict.is_failure
