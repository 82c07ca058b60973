"""Judges the user's program under one settings after another, by the oracle or by its rounding noise."""

from dataclasses import dataclass, replace
from functools import cached_property

from compiler.hlo import limits
from compiler.hlo.ir import Module
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check, no_expectation
from fuzzer.check.model.examine import Examiner, Report, quiet
from fuzzer.check.model.narrowing import PROVABLE
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.plausible import most_finite, plausible_inputs
from fuzzer.check.model.resolution import resolution_of
from fuzzer.check.model.rounding import rounds
from fuzzer.check.model.subject import FEW_ROUNDINGS, Subject
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.coverage import describe_unjudged, unjudged_in, unjudged_results
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation, expect
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Outcome, Trial

_CHOSEN_STEPS = 3000  # inputs of our own choosing are dropped if loops run longer on them
_ENDLESS_WORK = 1 << 24  # elements that the oracle computes of a loop that the reference could not finish
_READABLE = 20  # instructions; in a longer program that is proved wrong, the place is still to be found
_SHARP_BOUNDS = 1e-5  # at a coarser resolution than this, rounding noise is the sharper test
_SMALL_LOOPS = 1 << 12  # elements; a program with fewer is quick to bound, however long it loops


@dataclass(frozen=True)
class Bounds:
    """What the oracle makes of the whole program."""

    expectation: Expectation
    unjudged: dict[int, float]
    resolution: float


class Program:
    """A module and its inputs, if it came with any. It does not depend on the target."""

    def __init__(self, module: Module, inputs: Inputs | None, seed: int = 0, report: Report = quiet) -> None:
        self.module, self._seed, self.report = module, seed, report
        self.given = inputs if inputs or module.argument_shapes else Inputs([], 1)
        self._bounds: dict[Freedoms, Bounds] = {}

    @cached_property
    def inputs(self) -> Inputs:
        """For the oracle, which can judge edge values too."""
        return self.given or choose_inputs(self.module, self._seed)

    @cached_property
    def _rounds(self) -> bool:
        module = self.module
        return not any(c.is_dynamic for c in module.computations) and any(
            map(rounds, module.all_instructions())
        )

    @cached_property
    def subject(self) -> Subject | None:
        """None if the program has no rounding noise to measure, or does not end."""
        if not self._rounds:
            return None
        subjects = (
            Subject(self.module, arguments, report=self.report)
            for arguments in (
                [self.given.row(0)] if self.given else plausible_inputs(self.module, self._seed)
            )
        )
        return most_finite(subjects)

    @cached_property
    def _elements(self) -> int:
        return sum(leaf.size for i in self.module.all_instructions() for leaf in i.shape.leaves())

    @cached_property
    def _is_cheap_to_bound(self) -> bool:
        """Whether that is plain without running it: its arrays are small, or it is short and has no loop."""
        instructions = (
            list(flattened(self.module).all_instructions()) if self._elements > _SMALL_LOOPS else []
        )
        return sum(map(rounds, instructions)) <= FEW_ROUNDINGS and all(
            i.opcode != "while" for i in instructions
        )

    def _is_too_large_to_bound(self) -> bool:
        return not self._is_cheap_to_bound and self.subject is not None and self.subject.is_large

    def _expectation(self, freedoms: Freedoms) -> Expectation:
        if self._rounds and not self._is_cheap_to_bound and self.subject is None:
            return expect(self.module, self.inputs, freedoms, _ENDLESS_WORK // self._elements)
        found = expect(self.module, self.inputs, freedoms, limits.LOOP_STEPS if self.given else _CHOSEN_STEPS)
        if not self.given and not found.inputs.count and found.out_of_steps:
            return expect(self.module, self.inputs.take([0]), freedoms)
        return found

    def bounds(self, freedoms: Freedoms) -> Bounds | None:
        """None for a large model: bounding it would be slow, and the bounds would say nothing."""
        if not freedoms.assumes_finite and self._is_too_large_to_bound():
            return None
        if freedoms not in self._bounds:
            found = self._expectation(freedoms)
            unjudged = unjudged_in(self.module, found) if found.inputs.count else {}
            self._bounds[freedoms] = Bounds(found, unjudged, resolution_of(found))
        return self._bounds[freedoms]

    def needs_noise(self, bounds: Bounds | None) -> bool:
        """Whether it is rounding that makes the bounds wide, and not something that has no one meaning."""
        if bounds is None:
            return True
        expectation, freedoms = bounds.expectation, bounds.expectation.freedoms
        if not expectation.inputs.count:
            return not (expectation.out_of_steps or freedoms.assumes_finite) and self.subject is not None
        if not bounds.unjudged:
            return bounds.resolution > _SHARP_BOUNDS and self.subject is not None
        if freedoms.open_rules and self.module.instruction_count <= PROVABLE:
            fixed = expect(self.module, expectation.inputs, replace(freedoms, open_rules=()))
            if not unjudged_results(fixed.results):
                return False
        return self.subject is not None and not self.subject.trace.reads_nan_bits


class ProgramCheck:
    def __init__(self, target: Target, program: Program, thorough: bool = True) -> None:
        self._target, self._program, self._report = target, program, program.report
        self._thorough = thorough
        self._needs_noise: dict[Freedoms, bool] = {}

    @cached_property
    def _examiner(self) -> Examiner:
        assert self._program.subject
        return Examiner(self._target, self._program.subject, self._report, self._thorough)

    def under(self, settings: Settings) -> Result:
        """A failure is not yet confirmed."""
        program, freedoms = self._program, self._target.freedoms(settings)
        if freedoms not in self._needs_noise:
            self._report("running the reference")
            self._needs_noise[freedoms] = program.needs_noise(program.bounds(freedoms))
        bounds = program.bounds(freedoms)
        self._report("compiling and running")
        if bounds and not self._needs_noise[freedoms]:
            return self._by_bounds(settings, bounds)
        if bounds and not program.given and program.module.instruction_count <= PROVABLE:
            # Our inputs for the oracle are others than those for the noise, and each kind finds its own bugs.
            result = self._by_bounds(settings, bounds)
            if not (result.verdict.is_pass or result.verdict is Verdict.INCONCLUSIVE):
                return result
            return _sharper(result, self._by_noise(settings, None))
        return self._by_noise(settings, bounds if program.given else None)

    def _by_bounds(self, settings: Settings, bounds: Bounds) -> Result:
        trial = Trial(self._program.module, settings, self._program.inputs)
        return _earned(check(self._target, trial, bounds.expectation), bounds)

    def _by_noise(self, settings: Settings, bounds: Bounds | None) -> Result:
        trial = Trial(self._program.module, settings, self._examiner.subject.inputs)
        is_bounded = bounds is not None and bounds.expectation.inputs.count > 0
        expectation = bounds.expectation if bounds and is_bounded else no_expectation(self._target, trial)
        (outcome,) = self._target.run([trial])
        result = judge(trial, expectation, outcome)
        if bounds and not is_bounded and result.phase == "run" and result.verdict.is_failure:
            return result.inconclusive(f"{result.detail}, but the oracle cannot tell that the run is defined")
        is_wrong = result.verdict is Verdict.WRONG
        if outcome.ending is not Ending.RAN or (is_wrong and trial.module.instruction_count <= _READABLE):
            return result
        examined = replace(self._examined(trial, outcome), remarks=result.remarks)
        if examined.verdict is Verdict.WRONG:
            return examined
        if is_wrong or (result.verdict is Verdict.NUMERIC and examined.verdict.is_pass):
            return result
        return _sharper(_earned(result, bounds), examined) if bounds and is_bounded else examined

    def _examined(self, trial: Trial, outcome: Outcome) -> Result:
        """Every device's copy of the results must be right."""
        for results in (outcome.results, *outcome.other_replicas):
            examined = self._examiner.examine(trial, [x[0, ...] for x in results])
            if not examined.verdict.is_pass:
                break
        return examined


def _earned(result: Result, bounds: Bounds) -> Result:
    """A pass on a user's file is a claim about all of it. Anything less is inconclusive."""
    if not result.verdict.is_pass:
        return result
    if bounds.unjudged:
        return result.inconclusive(describe_unjudged(bounds.unjudged))
    return replace(result, resolution=bounds.resolution)


def _sharper(bounded: Result, examined: Result) -> Result:
    """Statistics never overturn a pass that the oracle has given. Only a proof does."""
    if examined.verdict.is_failure or not bounded.verdict.is_pass:
        return examined
    if examined.resolution is None or bounded.resolution is None:
        return bounded
    return replace(bounded, resolution=min(bounded.resolution, examined.resolution))
