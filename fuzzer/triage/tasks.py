"""Takes a hunt's failure or an upload to a diagnosis, in a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzzer.case.case import Case, CaseFile, from_file, serialize
from fuzzer.check.check import check, confirm, fails_on, recheck, stored_trial
from fuzzer.check.search import search
from fuzzer.check.stats import Stats, charged
from fuzzer.oracle.judge import expect
from fuzzer.targets.cause import Cause
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import LIKELY, Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage import advice
from fuzzer.triage.diagnose import Effort, diagnose, recognize
from fuzzer.triage.failure import Failure, StopSignal, TargetConfig, never
from fuzzer.triage.report import resolution_text
from fuzzer.triage.review import review

REDUCTION_SECONDS = 120


@dataclass(frozen=True)
class TriageTask:
    failure: Failure
    known: Sequence[tuple[int, Cause]] = ()  # findings that may explain it without a reduction
    seconds: float = REDUCTION_SECONDS


@dataclass(frozen=True)
class TriageDone:
    """With neither a diagnosis nor a finding, the failure did not repeat, or the baseline hides it."""

    stats: Stats
    diagnosis: Diagnosis | None = None
    repeat_of: int | None = None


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


def triage(task: TriageTask, _: StopSignal = never) -> TriageDone:
    """It is never hurried, since a half-reduced case groups badly. The next hunt takes up one cut short."""
    stats, config, case = Stats(), task.failure.config, from_file(task.failure.case)
    with charged(stats, triage=True):
        target = open_target(config.target)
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


@dataclass(frozen=True)
class Upload:
    spec: str
    case: CaseFile


@dataclass(frozen=True)
class Examined:
    verdict: Verdict
    detail: str
    failure: Failure | None = None
    triage: TriageDone | None = None
    reduced: str | None = None  # with its inputs inside


def examine(upload: Upload, should_stop: StopSignal = never) -> Examined:
    target, case, config = open_target(upload.spec), from_file(upload.case), TargetConfig(upload.spec)
    summary = search(target, case, {})
    done = review(target, summary, case.seed, effort=Effort(REDUCTION_SECONDS, should_stop=should_stop))
    worst, d = done.worst, done.diagnosis
    if worst.verdict is Verdict.SUSPECT:
        smallest = serialize(target.case_of(worst.trial, case.seed), inline=True)
        return Examined(worst.verdict, worst.describe(), reduced=smallest.text)
    if d is None:
        tried = f"{len(summary.results)} checks on {target.name} {target.version} found no failure."
        sharpness = "" if done.resolution is None else resolution_text(done.resolution)
        return Examined(worst.verdict, "\n".join(filter(None, [tried, sharpness, worst.describe()])))
    detail = (
        f"Reduced to {d.instructions} instructions from {case.module.instruction_count}, in {d.tests} tests."
    )
    detail = "\n".join([detail, *advice.describe(d)])
    reduced = serialize(from_file(d.case), inline=True).text
    return Examined(d.verdict, detail, Failure.of(config, worst, case.seed), TriageDone(Stats(), d), reduced)
