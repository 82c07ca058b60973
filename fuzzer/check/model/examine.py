"""The verdict on results that the oracle's bounds are too wide for."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from compiler.hlo.shape import Shape
from compiler.hlo.types import Array
from fuzzer.check.model.narrowing import NEAR_TIES, Answer, Explained, Narrowing, Open, Proved
from fuzzer.check.model.source import source_lines
from fuzzer.check.model.subject import Subject
from fuzzer.oracle.judge import Counts
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

Report = Callable[[str], None]  # is told what a long check is doing

_SHARP = 1e-4  # at a coarser resolution than this, a fault in one op could hide in the results
_UNJUDGED_SHARE = 0.1  # of all result elements, at most, in a program that agrees
_NAMED = 4
_AMPLIFIED = "rounding that later ops amplify, as at a near tie"


def quiet(_: str) -> None:
    pass


class Examiner:
    """Judges one program, on one input, under any number of settings."""

    def __init__(self, target: Target, subject: Subject, report: Report, thorough: bool = True) -> None:
        """Unless it is `thorough`, it probes only where the results alone give no verdict."""
        self._target, self.subject, self._report, self._thorough = target, subject, report, thorough
        self._cleared: Explained | None = None  # how an earlier settings' results were accounted for
        self._passed: list[tuple[Sequence[Array], Result]] = []

    def examine(self, trial: Trial, actual: Sequence[Array]) -> Result:
        """A wrong result has been proved by the oracle. Its trial is usually a piece."""
        for earlier, result in self._passed:
            if all(x.tobytes() == y.tobytes() for x, y in zip(earlier, actual, strict=True)):
                return replace(result, trial=trial)
        answer = self._answer(trial, actual)
        if isinstance(answer, Proved):
            return self._proved(trial, actual, answer.result)
        if isinstance(answer, Open):
            return self._suspect(trial, actual, answer.smallest)
        self._cleared = self._cleared or answer
        self._passed.append((actual, self._passing(trial, answer)))
        return self._passed[-1][1]

    def _answer(self, trial: Trial, actual: Sequence[Array]) -> Answer:
        subject, narrowing = self.subject, Narrowing(self._target, trial, self._report)
        if subject.excess(actual) > 1:
            # In narrow floats near ties fall differently under every settings; one close look must do.
            may_skip_probes = self._cleared or not (self._thorough or subject.vague)
            if may_skip_probes and subject.is_narrow and subject.may_be_ties(actual):
                return NEAR_TIES
            found = narrowing.explain(subject, actual)
            is_unnamed = isinstance(found, Explained) and not found.reason
            return Explained(_AMPLIFIED, step_by_step=True) if is_unnamed else found
        if self._cleared or not self._should_probe():
            return Explained()
        answer = narrowing.look_inside(subject, actual)
        if answer is None or (isinstance(answer, Open) and answer.smallest is subject):
            return Explained()  # the results are right, and nothing else could be pinned down
        return answer

    def _should_probe(self) -> bool:
        """Of a program whose results are within their noise."""
        subject = self.subject
        if not self._thorough:
            return bool(subject.vague)
        is_sharp = all(noise.resolution <= _SHARP for noise in subject.trace.results)
        return not is_sharp or (subject.is_quick and not subject.is_shallow)

    def _effect(self, actual: Sequence[Array]) -> str:
        pairs = zip(self.subject.trace.results, actual, strict=True)
        excesses = [noise.excess(x) for noise, x in pairs]
        departing = sum(excess > 1 for excess in excesses)
        if not departing:
            return "On this input, the effect on the program's results is within their rounding noise."
        worst = int(np.argmax(excesses))
        noise = self.subject.trace.results[worst]
        return (
            f"{departing} of the program's {len(excesses)} results are off by more than rounding explains. "
            f"In out{worst} ({Shape(noise.type, noise.value.shape)}), {noise.describe(actual[worst])}."
        )

    def _proved(self, trial: Trial, actual: Sequence[Array], proof: Result) -> Result:
        if proof.trial.module is trial.module:
            return replace(proof, whole=trial, effect=self._effect(actual))
        effect = f"{self._effect(actual)}\nThe oracle proves that a piece of it, compiled alone, is wrong:\n"
        return replace(proof, counts=self._counts(), whole=trial, effect=effect)

    def _suspect(self, trial: Trial, actual: Sequence[Array], smallest: Subject) -> Result:
        detail = "No near tie explains that, but the oracle cannot prove it wrong."
        piece = replace(trial, module=smallest.module, inputs=smallest.inputs)
        return Result(
            Verdict.SUSPECT, piece, self._counts(), detail, whole=trial, effect=self._effect(actual)
        )

    def _counts(self) -> Counts:
        counts = Counts()
        for noise in self.subject.trace.results:
            unknown = noise.value.size if noise.is_blurred else noise.unknown
            known = noise.value.size - unknown
            counts = counts.plus(Counts(0, known, unknown) if noise.type.is_inexact else Counts(known))
        return counts

    def _passing(self, trial: Trial, answer: Explained) -> Result:
        results, counts = self.subject.trace.results, self._counts()
        vague = self.subject.vague
        names = ", ".join(f"out{k}" for k in vague[:_NAMED]) + (" and more" if len(vague) > _NAMED else "")
        is_probed = bool(self._cleared and self._cleared.step_by_step)
        if counts.undetermined > _UNJUDGED_SHARE * sum(counts) or (vague and not is_probed):
            detail = f"On this input, {names} cannot be judged: they are NaN, or mostly rounding noise."
            return Result(Verdict.INCONCLUSIVE, trial, counts, detail)
        if answer.verdict is not Verdict.AGREE:
            detail = f"It differs from the reference by {answer.reason}{self._where(answer)}."
            return Result(answer.verdict, trial, counts, detail)
        notes = ["The oracle's bounds are too wide here, so the results were held to their rounding noise."]
        if answer.step_by_step:
            notes.append("Values inside the program were probed too, and each follows from those before it.")
        if answer.reason:
            notes.append(f"A difference is explained by {answer.reason}{self._where(answer)}.")
        if vague:
            notes.append(f"The resolution leaves out {names}, which are NaN or mostly rounding noise.")
        noises = self.subject.noise_with_ties if answer is NEAR_TIES else results
        resolution = max((noise.resolution for k, noise in enumerate(noises) if k not in vague), default=0.0)
        return Result(Verdict.AGREE, trial, counts, "\n".join(notes), resolution=resolution)

    def _where(self, answer: Explained) -> str:
        if answer.at is None:
            return ""
        lines = source_lines(self.subject.module, [answer.at])
        return f", at {lines[0] if lines else answer.at.name or answer.at.opcode}"
