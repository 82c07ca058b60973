"""Takes a hunt's failure to a diagnosis, in a worker."""

from contextlib import suppress
from dataclasses import dataclass, replace

from compiler.errors import UserError
from fuzzer.case.case import Case, from_file
from fuzzer.check.check import check, confirm, fails_on, recheck, stored_trial
from fuzzer.check.stats import Stats, charged
from fuzzer.oracle.judge import expect
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import LIKELY, Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.catalogue import catalogue
from fuzzer.triage.diagnose import Effort, completed, diagnose
from fuzzer.triage.failure import Failure, StopSignal, TargetConfig, never
from fuzzer.triage.recognition import Known, recognize

REDUCTION_SECONDS = 120


@dataclass(frozen=True)
class TriageTask:
    failure: Failure
    known: Known = ()  # findings that may explain it without a reduction
    seconds: float = REDUCTION_SECONDS


@dataclass(frozen=True)
class TriageDone:
    """With neither a diagnosis nor a finding, the failure did not repeat, or the baseline hides it."""

    stats: Stats
    diagnosis: Diagnosis | None = None
    repeat_of: int | None = None
    is_from_catalogue: bool = False  # the diagnosis is of a known bug's case, and not of the failure's own


def _repeated(target: Target, failure: Failure, case: Case) -> Result:
    """Runs a stored failure again. Confirming it a second time would double the cost of a repeat."""
    trial, is_confirmed = (
        stored_trial(target, case),
        (failure.is_screened or failure.verdict is Verdict.TIMEOUT) and case.version == target.version,
    )
    expectation = expect(trial.module, trial.inputs, target.freedoms(trial.settings))
    for _ in range(failure.repeats.tries(LIKELY) if is_confirmed else 0):
        if (result := check(target, trial, expectation)).verdict is failure.verdict:
            return replace(
                result, repeats=failure.repeats, our_fault=failure.our_fault, steps=expectation.steps
            )
    return recheck(target, case)


def from_catalogue(target: Target, config: TargetConfig, name: str) -> Diagnosis | None:
    """A known bug needs no second reduction, if its case shows it here under the hunt's pins."""
    if (bug := catalogue().get(name)) is None:  # the failure was stored by another release of hlofuzz
        return None
    with suppress(UserError):  # this build or this machine cannot run the case
        trial = stored_trial(target, bug.case())
        if trial.settings.keeps(config.pins) and (failure := check(target, trial)).verdict is bug.verdict:
            failure = confirm(target, failure, repeats=1)
            if failure.verdict is bug.verdict:
                d = completed(target, failure, target.blame(failure))
                return d if d.cause.known == (bug.same_as or name) else None
    return None


def triage(task: TriageTask, _: StopSignal = never) -> TriageDone:
    """It is never hurried, since a half-reduced case groups badly. The next hunt takes up one cut short."""
    if isinstance(match := task.failure.repeat_of, int):
        return TriageDone(Stats(), repeat_of=match)
    stats, config, case = Stats(), task.failure.config, from_file(task.failure.case)
    with charged(stats, triage=True):
        target = open_target(config.target)
        if match and (known := from_catalogue(target, config, match)):
            return TriageDone(stats, known, is_from_catalogue=True)
        if not (failure := _repeated(target, task.failure, case)).verdict.is_failure:
            return TriageDone(stats)
        if (
            not task.failure.is_screened
            and config.baseline
            and fails_on(open_target(config.baseline), failure)
        ):
            stats.hidden += 1
            return TriageDone(stats)
        culprit = target.blame(failure)
        if isinstance(chosen := recognize(target, failure, culprit, task.known), int):
            return TriageDone(stats, repeat_of=chosen)
        if chosen.verdict is Verdict.TIMEOUT and not (chosen := confirm(target, chosen)).verdict.is_failure:
            return TriageDone(stats)
        is_same = chosen is failure or (
            chosen.verdict is failure.verdict is Verdict.TIMEOUT and not chosen.our_fault
        )
        effort = Effort(task.seconds)
        return TriageDone(stats, diagnose(config, chosen, case.seed, effort, culprit if is_same else None))
