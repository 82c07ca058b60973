"""Runs a finding's case again, on its own target or on another version of it."""

from contextlib import closing
from dataclasses import dataclass

from fuzzer.case.case import from_file
from fuzzer.check.check import recheck
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import CERTAIN, Verdict
from fuzzer.targets.target import Target
from fuzzer.triage.failure import StopSignal, never


@dataclass(frozen=True)
class FindingTask:
    """A finding, and the target to try it on."""

    spec: str
    diagnosis: Diagnosis


@dataclass(frozen=True)
class Retested:
    spec: str
    target: str
    version: str
    build: str
    verdict: Verdict
    detail: str


def retest_on(target: Target, d: Diagnosis) -> Retested:
    case = from_file(d.case)
    for _ in range(d.repeats.tries(CERTAIN)):
        if (result := recheck(target, case)).verdict.is_failure:
            break
    verdict, detail, how = result.verdict, result.describe(), target.how_it_ran(result.trial.settings)
    if verdict.is_pass and how and how not in d.culprit.evidence:
        verdict, detail = Verdict.INCONCLUSIVE, f"It passes, but did not run as it did when it failed. {how}"
    return Retested(target.spec, target.name, target.version, target.build, verdict, detail)


def retest(task: FindingTask, _: StopSignal = never) -> Retested:
    return retest_on(open_target(task.spec), task.diagnosis)


def build_on_disk(spec: str, _: StopSignal = never) -> str:
    """It need not be the build that this process has loaded."""
    with closing(create_target(spec)) as target:
        return target.build
