"""A hunt's failure, recognized as a repeat or else reduced and blamed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzzer.campaign.stats import Stats
from fuzzer.campaign.work import Failure, StopSignal, charged, never
from fuzzer.case.case import Case, from_file
from fuzzer.check.check import Result, Verdict, check, confirm, tries_to_repeat
from fuzzer.oracle.judge import expect
from fuzzer.reduce import graph
from fuzzer.reduce.edit import Editor
from fuzzer.targets.llvm.blame import blame
from fuzzer.targets.registry import open_target
from fuzzer.targets.target import Target
from fuzzer.triage.cause import Cause, features_of
from fuzzer.triage.diagnosis import Diagnosis, recheck, reduce_failure, stored_trial

REDUCTION_SECONDS = 120
_HANG_SECONDS = 25  # each step of reducing a hang costs as much as a hundred checks
_SUSPECTS = 4


@dataclass(frozen=True)
class Triage:
    failure: Failure
    known: Sequence[tuple[int, Cause]] = ()  # findings that may explain it without a reduction
    seconds: float = REDUCTION_SECONDS


@dataclass(frozen=True)
class TriageDone:
    """With neither a diagnosis nor a finding, the failure did not repeat."""

    stats: Stats
    diagnosis: Diagnosis | None = None
    repeat_of: int | None = None


def _repeated(target: Target, failure: Failure, case: Case) -> Result:
    """The failure as a live result. Confirming it again would double the cost of a repeat."""
    if case.version != target.version:
        return recheck(target, case)
    trial = stored_trial(target, case)
    expectation = expect(trial.module, trial.inputs, target.freedoms(trial.settings))
    for _ in range(tries_to_repeat(failure.repeats)):
        if (result := check(target, trial, expectation)).verdict is failure.verdict:
            return replace(result, repeats=failure.repeats, ours=failure.ours, steps=expectation.steps)
    return recheck(target, case)


def _beyond(target: Target, result: Result, cause: Cause) -> Result | None:
    """A failure that is left with one of a known cause's essentials replaced by its values.

    The known bug needs them all, so that is another bug. With None, it explains this one.
    """
    e = Editor(result.trial)
    for essential in sorted(cause.essentials):
        trial = graph.cut(e, [i for i in e.entry.live if essential in features_of(i)])
        rest = check(target, trial) if trial else result
        if rest.verdict is result.verdict:
            return rest
    return None if cause.essentials else result


def triage(task: Triage, should_stop: StopSignal = never) -> TriageDone:
    stats, quarry = Stats(), task.failure.quarry
    with charged(stats, triage=True):
        diagnosis, repeat_of = _diagnose(open_target(quarry.target), task, should_stop)
    return TriageDone(stats, diagnosis, repeat_of)


def _diagnose(target: Target, task: Triage, should_stop: StopSignal) -> tuple[Diagnosis | None, int | None]:
    case, quarry = from_file(task.failure.case), task.failure.quarry
    result = _repeated(target, task.failure, case)
    if not result.verdict.is_failure:
        return None, None
    culprit = blame(target, result)
    unreduced = Cause.of(result, culprit)
    suspects = [(number, cause) for number, cause in task.known if cause.may_explain(unreduced)]
    unexplained = []
    for number, cause in sorted(suspects, key=lambda known: -len(known[1].essentials))[:_SUSPECTS]:
        if cause.is_site_enough or (rest := _beyond(target, result, cause)) is None:
            return None, number
        unexplained.append(rest)
    # Reduced as it stands, it might end at the known bug.
    if unexplained and (other := confirm(target, unexplained[0])).verdict.is_failure:
        result, culprit = other, blame(target, other)
    if result.verdict is Verdict.TIMEOUT:
        if not (result := confirm(target, result)).verdict.is_failure:
            return None, None
        culprit = culprit if result.verdict is Verdict.TIMEOUT and not result.ours else blame(target, result)
    seconds = min(task.seconds, _HANG_SECONDS) if result.verdict is Verdict.TIMEOUT else task.seconds
    deadline = time.monotonic() + seconds
    baseline = open_target(quarry.baseline) if quarry.baseline else None
    result, culprit, tests = reduce_failure(
        [target],
        result,
        culprit,
        quarry.pins,
        baseline,
        should_stop=lambda: should_stop() or time.monotonic() > deadline,
    )
    return Diagnosis.of(target, result, culprit, case.seed, tests), None
