"""Judges what came of a trial against what the oracle allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, NamedTuple, Self

from compiler.hlo.types import Array
from fuzzer.oracle.judge import Counts, Expectation, expect
from fuzzer.oracle.mismatch import Mismatch
from fuzzer.targets.trial import Ending, Outcome, S, Trial

LIKELY, CERTAIN = 0.9, 0.999  # how sure we must be to see a flaky failure: in a search, and to call it gone


class Verdict(StrEnum):
    """In the order in which one outweighs another across settings."""

    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    AGREE = "agree"
    NUMERIC = "numeric"
    SUSPECT = "suspect"  # far beyond rounding noise, but the oracle has not proved it wrong
    TIMEOUT = "timeout"
    CRASH = "crash"
    WRONG = "wrong-result"
    INVALID = "invalid"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.WRONG, Verdict.CRASH, Verdict.TIMEOUT)

    @property
    def is_failure_or_suspect(self) -> bool:
        return self.is_failure or self is Verdict.SUSPECT

    @property
    def is_pass(self) -> bool:
        return self in (Verdict.AGREE, Verdict.NUMERIC)

    @property
    def exit_status(self) -> int:
        return 0 if self.is_pass else 1 if self.is_failure else 2


class Repeats(NamedTuple):
    """How often a failure showed in fresh processes."""

    failed: int = 1
    runs: int = 1

    def tries(self, confidence: float) -> int:
        """How many runs show the failure with this probability. This is the one policy for flaky cases."""
        if self.failed == self.runs:
            return 1
        return math.ceil(math.log(1 - confidence, 1 - max(self.failed, 1) / self.runs))


@dataclass(frozen=True)
class Result(Generic[S]):
    verdict: Verdict
    trial: Trial[S]  # after a wrong result, with only the input that gave it
    counts: Counts = Counts()
    detail: str = ""
    mismatch: Mismatch | None = None
    phase: str = ""  # in which the process ended, if it did
    our_fault: bool = False  # hlofuzz's own compiler is at fault, not the target
    steps: int = 0  # how many iterations the reference's loops took
    repeats: Repeats = Repeats()
    hidden: bool = False  # it failed, but so does the baseline
    remarks: tuple[str, ...] = ()  # sentences on how the program was run
    resolution: float | None = None  # the smallest relative error that would have been seen in every result
    whole: Trial[S] | None = None  # the user's program, if `trial` is a piece that was cut out of it
    effect: str = ""  # and then what goes wrong in that program's results

    @property
    def is_miscompile(self) -> bool:
        """Code that crashes is wrong code, and where it dies after damaging memory says little."""
        return self.verdict is Verdict.WRONG or (self.verdict is Verdict.CRASH and self.phase == "run")

    def inconclusive(self, why: str) -> Self:
        return replace(self, verdict=Verdict.INCONCLUSIVE, detail=why, mismatch=None)

    def describe(self) -> str:
        mismatch = self.mismatch.describe() if self.mismatch else ""
        return "\n".join(filter(None, [self.effect, mismatch, self.detail, *self.remarks]))


_VERDICTS = {
    Ending.CRASHED: Verdict.CRASH,
    Ending.OUR_FAULT: Verdict.CRASH,
    Ending.TIMED_OUT: Verdict.TIMEOUT,
    Ending.REFUSED: Verdict.UNSUPPORTED,
    Ending.UNRELIABLE: Verdict.INCONCLUSIVE,
    Ending.ABANDONED: Verdict.INCONCLUSIVE,
}
_DISAGREEING = ("Devices that should hold the same result hold different ones.",)


def why_unjudgeable(expectation: Expectation) -> str:
    if expectation.inputs.count:
        return "no result element is determined on these inputs"
    if expectation.out_of_steps:
        return "a loop does not end within the step limit"
    return "on these inputs, control flow or fast-math arithmetic depends on undetermined values"


def judge(trial: Trial, expectation: Expectation, outcome: Outcome) -> Result:
    """Every replica of the results must be right."""
    replicas = (replace(outcome, results=results) for results in outcome.other_replicas)
    results = [_judge(trial, expectation, each) for each in (outcome, *replicas)]
    worst = max(results, key=lambda result: list(Verdict).index(result.verdict))
    remarks = (*outcome.remarks, *_DISAGREEING) if worst.mismatch and len(results) > 1 else outcome.remarks
    return replace(worst, remarks=remarks)


def _judge(trial: Trial, expectation: Expectation, outcome: Outcome) -> Result:
    result = Result(Verdict.AGREE, trial, expectation.counts, outcome.detail, phase=outcome.phase)
    if outcome.ending is not Ending.RAN:
        return replace(
            result, verdict=_VERDICTS[outcome.ending], our_fault=outcome.ending is Ending.OUR_FAULT
        )
    if wrong := _first_wrong(result, expectation, outcome.results):
        if not expectation.freedoms.debatable_algebra:
            return wrong
        # Where it cannot follow the control flow, the lenient oracle allows anything.
        lenient = expect(trial.module, trial.inputs, replace(expectation.freedoms, real_algebra=True))
        still_wrong = _first_wrong(result, lenient, [x[lenient.rows] for x in outcome.results])
        explained = wrong.mismatch and replace(wrong.mismatch, by_algebra=True)
        return still_wrong or replace(wrong, verdict=Verdict.NUMERIC, mismatch=explained)
    if outcome.detail:  # the code wrote outside its results
        return replace(result, verdict=Verdict.WRONG)
    if not expectation.can_judge:
        return result.inconclusive(why_unjudgeable(expectation))
    return result


def _first_wrong(result: Result, expectation: Expectation, actual: Sequence[Array]) -> Result | None:
    wrong = expectation.wrong_rows(actual)
    if not wrong.any():
        return None
    row = int(wrong.argmax())
    trial = replace(result.trial, inputs=expectation.inputs.take([row]))
    return Result(Verdict.WRONG, trial, result.counts, mismatch=Mismatch.first(expectation, actual, row))
