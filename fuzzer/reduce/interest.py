"""Keeps a candidate only if it fails on a target as the original did."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from compiler.errors import UserError
from compiler.hlo import builder as b
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check, confirm, expectation_for, fails_on
from fuzzer.generate.inputs import choose_inputs
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.reduce.reducer import Interestingness
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import crash_kind
from fuzzer.targets.result import LIKELY, Result, Verdict
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

_EXTRA_INPUTS = 8
_STEPS = 2000  # beyond those that the original takes
_EXPOSED = 400  # the most values that are made results at once


class SameFailure(Interestingness):
    def __init__(
        self,
        targets: Sequence[Target],
        original: Result,
        culprit: Blame | None,
        pins: Values,
        baseline: Target | None = None,
    ) -> None:
        """One instance of the target for each candidate that is tested at once."""
        self._targets, self._original, self._culprit = targets, original, culprit
        self._pins, self._baseline = pins, baseline
        self.width = len(targets)
        self._tries = original.repeats.tries(LIKELY)
        # Most of a hang's candidates hang too, and `same_cause` has more patience.
        self._patience = 0.25 if original.verdict is Verdict.TIMEOUT else 1
        self._steps = _STEPS + 2 * original.steps

    def _alike(self, result: Result) -> bool:
        original = self._original
        if result.verdict is not original.verdict or result.phase != original.phase:
            return False
        if result.is_miscompile:  # code that has no meaning, such as a sort in no order, may well crash
            return result.counts.can_judge or not original.counts.can_judge
        return result.verdict is not Verdict.CRASH or crash_kind(result.detail) == crash_kind(original.detail)

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        """More inputs cost little beside the compile, and a changed program may need other values."""
        if vary_inputs and self._original.verdict is Verdict.WRONG and trial.inputs.arrays:
            more = choose_inputs(trial.module, most=_EXTRA_INPUTS)
            if more.count == _EXTRA_INPUTS:
                joined = [np.concatenate(pair) for pair in zip(trial.inputs.arrays, more.arrays, strict=True)]
                trial = replace(trial, inputs=Inputs(joined, 1 + more.count))
        target = self._targets[slot]
        try:
            expectation = expectation_for(target, trial, self._original, self._steps)
        except UserError:  # it has no meaning, as when a manual region has lost one of its ends
            return None
        if self._culprit and target.clears(trial, expectation, self._culprit):
            return None
        for _ in range(self._tries):
            result = check(target, trial, expectation, patience=self._patience)
            if self._alike(result):
                return replace(result.trial, inputs=result.trial.inputs.take([0]))
        return None

    def same_cause(self, trial: Trial) -> bool:
        target = self._targets[0]
        if self._original.verdict is Verdict.TIMEOUT:
            return check(target, trial, patience=3).verdict is Verdict.TIMEOUT
        result = confirm(target, replace(self._original, trial=trial, our_fault=False), repeats=1)
        if result.verdict is not self._original.verdict or (
            self._baseline and fails_on(self._baseline, result)
        ):
            return False
        return self._culprit is None or target.blame(result).culprit == self._culprit.culprit

    def first_wrong(self, e: Editor) -> Iterator[Proposal]:
        """Make every value a result. That may hide the bug, and then other passes find the place."""
        worked = [i for i in e.entry.live if i.operands and i.shape.is_array]
        worked = worked[:: len(worked) // _EXPOSED + 1]
        if self._original.verdict is Verdict.WRONG and len(worked) > 8:
            result = check(self._targets[0], e.with_root(b.pack(worked)), steps=self._steps)
            if result.mismatch:
                yield partial(e.with_root, worked[result.mismatch.output])

    def simpler_settings(self, settings: Settings) -> Iterator[Settings]:
        return (simpler for simpler in settings.simpler() if simpler.keeps(self._pins))
