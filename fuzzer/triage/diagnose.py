"""The one path from a confirmed failure to a diagnosis. Hunts, uploads and `fuzz reduce` all take it."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from fuzzer.case.case import serialize
from fuzzer.check.check import confirm
from fuzzer.reduce.interest import SameFailure
from fuzzer.reduce.reducer import Progress, Reducer
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.grid import Grid
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.failure import StopSignal, TargetConfig, never
from fuzzer.triage.grouping import named, sign

_HANG_SECONDS = 25  # each step of reducing a hang costs as much as a hundred checks


@dataclass(frozen=True)
class Effort:
    """How hard to reduce, and whom to tell of the progress."""

    seconds: float = math.inf
    width: int = 1  # how many candidates to test at once
    report: Callable[[Progress], None] = lambda _: None
    should_stop: StopSignal = never


def diagnosis_from(
    target: Target, failure: Result, culprit: Blame, seed: int | None = None, tests: int = 0
) -> Diagnosis:
    trial, how = failure.trial, target.how_it_ran(failure.trial.settings)
    note = f"{failure.verdict} in {culprit.component}, pass {culprit.name}"
    return Diagnosis(
        failure.verdict,
        target.name,
        target.version,
        trial.settings.record(),
        serialize(replace(target.case_of(trial, seed), notes=(note,))),
        trial.module.instruction_count,
        replace(culprit, evidence=(*culprit.evidence, how)) if how else culprit,
        named(sign(failure, culprit), target.name, target.version, target, culprit.after),
        failure.describe(),
        failure.repeats,
        tests,
        Grid.of(failure.mismatch) if failure.mismatch else None,
    )


def completed(
    target: Target, reduced: Result, culprit: Blame, seed: int | None = None, tests: int = 0
) -> Diagnosis:
    """With the program as the compiler's users would write it, which takes a run to test."""
    diagnosis = diagnosis_from(target, reduced, culprit, seed, tests)
    return replace(diagnosis, source_program=target.source_program(reduced))


def with_smaller_arrays(
    target: Target, failure: Result, config: TargetConfig, effort: Effort
) -> tuple[Result, int]:
    """Blame interprets the program after every pass, which takes minutes on large arrays."""
    test = SameFailure([target], failure, None, config.pins)
    reducer = Reducer(failure.trial, test, effort.report, effort.should_stop)
    if (best := reducer.shrink_sizes()) is not failure.trial:
        smaller = confirm(target, replace(failure, trial=best, our_fault=False))
        failure = smaller if smaller.verdict is failure.verdict else failure
    return failure, reducer.tests


def diagnose(
    config: TargetConfig, failure: Result, seed: int | None, effort: Effort, culprit: Blame | None = None
) -> Diagnosis:
    """Blames the failure unless its `culprit` is known, reduces it, and blames what is left."""
    target, baseline = open_target(config.target), open_target(config.baseline) if config.baseline else None
    failure, tests = (failure, 0) if culprit else with_smaller_arrays(target, failure, config, effort)
    culprit = culprit or target.blame(failure)
    is_hurried_hang = failure.verdict is Verdict.TIMEOUT and effort.seconds < math.inf
    deadline = time.monotonic() + (min(effort.seconds, _HANG_SECONDS) if is_hurried_hang else effort.seconds)
    with ExitStack() as stack:
        others = [stack.enter_context(closing(create_target(target.spec))) for _ in range(effort.width - 1)]
        test = SameFailure([target, *others], failure, culprit, config.pins, baseline)
        reducer = Reducer(
            failure.trial, test, effort.report, lambda: effort.should_stop() or time.monotonic() > deadline
        )
        best = reducer.run()
    if best is not failure.trial:
        final = confirm(target, replace(failure, trial=best, our_fault=False))
        if final.verdict is failure.verdict:
            failure, culprit = final, target.blame(final)
    return completed(target, failure, culprit, seed, tests + reducer.tests)
