"""Steers a hunt away from the uses of ops that only lead to findings that it already has.

A *use* is an op, the kind of type or the rare attribute that it has, and the part of the compiler that
it goes to. Steering only passes over programs and never changes one, so a seed still fixes its program.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from fuzzer.targets.cause import Cause
from fuzzer.targets.features import forms_in
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

Weights = Mapping[str, float]  # for some uses, the chance that a trial which has one is run
_SEPARATOR = "/"
_TOLERATED_RATE = 0.02  # of repeats. A repeat costs as much as 15 to 80 checks.
_LEAST_WEIGHT = 0.04  # one bug may hide another, so no use is ever given up
_CREDIT = 2  # the repeats that each new finding makes up for
_PRIOR_RUNS = 10  # so that one repeat in one run does not count as a rate of 100%


def uses_in(target: Target, trial: Trial) -> tuple[str, ...]:
    route = target.route(trial)
    return tuple(sorted(_SEPARATOR.join((op, form, route)) for op, form in forms_in(trial.module)))


def weight_of(uses: Collection[str], weights: Weights) -> float:
    return min((weights.get(use, 1) for use in uses), default=1)


@dataclass
class Tally:
    """For one build of a target, and by use: the trials that had it, and what came of their failures."""

    build: str = ""
    runs: Counter[str] = field(default_factory=Counter)
    repeats: Counter[str] = field(default_factory=Counter)
    new_findings: Counter[str] = field(default_factory=Counter)

    def start_again(self, build: str) -> None:
        self.build, self.runs, self.repeats, self.new_findings = build, Counter(), Counter(), Counter()

    def count_failure(self, uses: Collection[str], cause: Cause, is_new: bool) -> None:
        """It counts against the ops that the bug needs; or against all, if the bug needs no particular op."""
        needed = [use for use in uses if use.partition(_SEPARATOR)[0] in cause.essentials]
        (self.new_findings if is_new else self.repeats).update(needed or uses)

    def weights(self) -> Weights:
        """Each brings its use's repeats down to the tolerated rate."""
        rates = {
            use: (repeats - _CREDIT * self.new_findings[use]) / (self.runs[use] + _PRIOR_RUNS)
            for use, repeats in self.repeats.items()
        }
        too_high = {use: rate for use, rate in rates.items() if rate > _TOLERATED_RATE}
        return {use: max(_TOLERATED_RATE / rate, _LEAST_WEIGHT) for use, rate in too_high.items()}
