"""Looks harder than `check` does for settings and inputs under which a case fails."""

from dataclasses import replace
from random import Random

from fuzzer.case.case import Case
from fuzzer.check.check import Result, Summary, check_case, own_settings
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target

_DRAWS = 6
_SAMPLED_INSTRUCTIONS = 750  # a large program gets fewer draws


def search(target: Target, case: Case, pins: Values, baseline: Target | None = None) -> Summary:
    """The case's own settings, then the matrix, then sampled settings; then the same on other inputs."""
    rng, own = Random(case.seed or 0), own_settings(target, case, pins)
    matrix = [own] * (own is not None) + target.matrix(pins)
    for _ in range(min(_DRAWS, _SAMPLED_INSTRUCTIONS // case.module.instruction_count)):
        matrix += target.restyled(rng, pins, case.module, target.variants(rng, pins))
    results: list[Result] = []
    for attempt in [case, *[replace(case, inputs=None)] * bool(case.inputs and case.inputs.arrays)]:
        results += check_case(
            target, attempt, [settings for settings in matrix if settings], baseline, stop_at_failure=True
        ).results
        if results[-1].verdict.is_failure:
            break
    return Summary(results)
