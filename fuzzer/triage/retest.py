"""Runs a finding's case again, on its own target or on another version of it."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from compiler.hlo.literal import read_array
from compiler.hlo.shape import Shape
from compiler.hlo.types import type_of
from fuzzer.case.case import from_file
from fuzzer.check.check import recheck
from fuzzer.check.sweep import why_ignored, why_unmet
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.judge import Expectation, expect, outside
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.grid import Grid
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import CERTAIN, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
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


def _would_be_seen(grid: Grid, expectation: Expectation) -> bool:
    """Whether the oracle still rules out the values that were wrong."""
    allowed, cells = (
        expectation.results[grid.output],
        [cell for row in grid.rows for cell in row if cell.wrong],
    )
    scalar = Shape(type_of(value_of(allowed)))
    return any(
        outside(
            np.asarray(allowed[0, ...][cell.place]), read_array(cell.actual, scalar), expectation.freedoms
        )
        for cell in cells
    )


def _why_not_fixed(target: Target, d: Diagnosis, trial: Trial) -> str:
    """Why a pass says nothing about the bug, if it does not."""
    if unmet := target.unmet(d.settings):
        return why_unmet(target, unmet)
    if ignored := target.ignored(trial):
        return why_ignored(ignored)
    if (how := target.how_it_ran(trial.settings)) and how not in d.culprit.evidence:
        return f"It passes, but did not run as it did when it failed. {how}"
    if d.grid and not _would_be_seen(
        d.grid, expect(trial.module, trial.inputs, target.freedoms(trial.settings))
    ):
        return "the values that were wrong are now allowed, so the finding may be a false alarm"
    return ""


def retest_on(target: Target, d: Diagnosis) -> Retested:
    case = from_file(d.case)
    for _ in range(d.repeats.tries(CERTAIN)):
        if (result := recheck(target, case)).verdict.is_failure:
            break
    if result.verdict.is_pass and (why := _why_not_fixed(target, d, result.trial)):
        result = result.inconclusive(why)
    return Retested(target.spec, target.name, target.version, target.build, result.verdict, result.describe())


def retest(task: FindingTask, _: StopSignal = never) -> Retested:
    return retest_on(open_target(task.spec), task.diagnosis)


def build_on_disk(spec: str, _: StopSignal = never) -> str:
    """It need not be the build that this process has loaded."""
    with closing(create_target(spec)) as target:
        return target.build
