"""Checks one case under many settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.verifier import require_runnable
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check, confirm, passes_on
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Counts, Expectation, expect
from fuzzer.targets.registry import own_settings
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

_CHOSEN_STEPS = 3000  # inputs of our own choosing are dropped if loops run longer on them


def settings_for(target: Target, case: Case, pins: Values, sweep: bool = False) -> list[Settings]:
    own = None if sweep else own_settings(target, case, pins)
    return [own] if own else target.matrix(pins)


def check_each(
    target: Target, module: Module, inputs: Inputs | None, matrix: Sequence[Settings], seed: int = 0
) -> Iterator[Result]:
    """Check under each settings in turn. Failures are not yet confirmed."""
    require_runnable(module)
    steps = limits.LOOP_STEPS if inputs or not module.argument_shapes else _CHOSEN_STEPS
    inputs = inputs or choose_inputs(module, seed)
    expectations: dict[Freedoms, Expectation] = {}
    for settings in matrix:
        freedoms = target.freedoms(settings)
        if freedoms not in expectations:
            found = expect(module, inputs, freedoms, steps)
            gave_up_early = not found.inputs.count and found.out_of_steps and steps < limits.LOOP_STEPS
            expectations[freedoms] = expect(module, inputs.take([0]), freedoms) if gave_up_early else found
        yield check(target, Trial(module, settings, inputs), expectations[freedoms])


@dataclass(frozen=True)
class Summary:
    """One case under many settings."""

    results: Sequence[Result]

    @property
    def worst(self) -> Result:
        return max(self.results, key=lambda result: list(Verdict).index(result.verdict))

    @property
    def counts(self) -> Counts:
        return self.results[0].counts if not self.worst.verdict.is_failure else self.worst.counts


def check_case(
    target: Target,
    case: Case,
    matrix: Sequence[Settings],
    baseline: Target | None = None,
    stop_at_failure: bool = False,
) -> Summary:
    results: list[Result] = []
    for result in check_each(target, case.module, case.inputs, matrix, case.seed or 0):
        if result.verdict.is_failure:
            result = confirm(target, result)
        if result.verdict.is_failure and baseline and not passes_on(baseline, result):
            detail = f"a {result.verdict}, but the baseline {baseline.name} does not get it right either"
            result = replace(result, verdict=Verdict.AGREE, detail=detail, mismatch=None)
        results.append(result)
        if result.verdict is Verdict.TIMEOUT or (stop_at_failure and result.verdict.is_failure):
            break
    return Summary(results)
