"""One run of a case, with no judgement."""

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from fuzzer.case.case import Case
from fuzzer.check.check import one_input
from fuzzer.targets.registry import settings_of
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Outcome, Trial

_PATIENCE = 10


def evaluate(
    case: Case, target: Target | None, pins: Values, seed: int | None = None
) -> tuple[list[Array], Outcome]:
    """The inputs and what came of them, without a batch axis. With no target, from the reference."""
    require_runnable(case.module)
    inputs = one_input(case.reseeded(seed))
    if target is None:
        return inputs.row(0), Outcome(Ending.RAN, interpret(case.module, inputs.row(0)))
    settings = settings_of(target, case, pins)
    (outcome,) = target.run([Trial(case.module, settings, inputs)], patience=_PATIENCE)
    if outcome.ending in (Ending.REFUSED, Ending.UNRELIABLE):
        raise UnsupportedError(outcome.detail)
    return inputs.row(0), Outcome(outcome.ending, [x[0, ...] for x in outcome.results], outcome.detail)
