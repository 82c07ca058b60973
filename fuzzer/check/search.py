"""Looks harder than `check` does for settings and inputs under which a case fails."""

from dataclasses import replace
from random import Random

from compiler.errors import UserError
from compiler.toolchain.archs import HOST
from fuzzer.case.case import Case
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.sweep import Summary, check_case, explained
from fuzzer.targets.registry import installed_specs, own_settings
from fuzzer.targets.result import Result
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target

_DRAWS = 6
_SAMPLED_INSTRUCTIONS = 750  # a large program gets fewer draws


def search(
    target: Target, case: Case, pins: Values, baseline: Target | None = None, report: Report = quiet
) -> Summary:
    """The case's own settings, then the matrix, then sampled settings; then the same on other inputs."""
    rng, own = Random(case.seed or 0), own_settings(target, case, pins)
    swept = target.matrix_for(case.module, pins)
    matrix = [own, *swept] if own else swept
    for _ in range(min(_DRAWS, _SAMPLED_INSTRUCTIONS // case.module.instruction_count)):
        matrix += target.tailor(rng, pins, case.module, target.sample(rng, pins))
    summary = explained(
        target, case, pins, check_case(target, case, matrix, baseline, stop_at_failure=True, report=report)
    )
    if summary.worst.verdict.is_failure_or_suspect or not (case.inputs and case.inputs.arrays):
        return summary
    on_others = check_case(
        target, replace(case, inputs=None), matrix, baseline, stop_at_failure=True, report=report
    )
    return Summary([*summary.results, *on_others.results])


class NotFailingError(UserError):
    """A case that was to be reduced or blamed does not fail."""


def find_failure(
    target: Target, case: Case, pins: Values, baseline: Target | None = None, report: Report = quiet
) -> Result:
    """Raises UserError, which says what was tried, unless a search finds a failure or a suspect."""
    summary = search(target, case, pins, baseline, report)
    if (worst := summary.worst).verdict.is_failure_or_suspect:
        return worst
    if not worst.verdict.is_pass:
        raise UserError(f"{worst.verdict}: {worst.detail}")
    inputs = max(result.trial.inputs.count for result in summary.results)
    others = [f"--target {spec}" for spec in installed_specs() if spec != target.spec]
    others += [f"--arch {arch}" for arch in target.settings_type.CHOICES.get("arch", ()) if arch != HOST.name]
    hidden = f"{summary.hidden} failures are hidden, since the baseline fails too.\n" if baseline else ""
    raise NotFailingError(
        f"it does not fail on {target.name} {target.version}: {worst.verdict} in {len(summary.results)} "
        f"checks, on up to {inputs} inputs each.\n{hidden}"
        f"Other things to try here: {', '.join(others) or 'none'}. `fuzz targets` lists more."
    )
