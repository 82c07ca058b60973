"""One run of a case, with no judgement."""

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import interpret
from fuzzer.case.case import Case
from fuzzer.check.check import own_settings
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Ending, Outcome, Target, Trial

_PATIENCE = 10


def evaluate(
    case: Case, target: Target | None, pins: Values, seed: int | None = None
) -> tuple[list[Array], Outcome]:
    """The inputs and what came of them, without a batch axis. With no target, from the reference."""
    require_runnable(case.module)
    inputs = case.reseeded(seed).one_input()
    if target is None:
        return inputs.row(0), Outcome(Ending.RAN, interpret(case.module, inputs.row(0)))
    settings = own_settings(target, case, pins) or target.resolve(pins)
    (outcome,) = target.run([Trial(case.module, settings, inputs)], patience=_PATIENCE)
    if outcome.ending in (Ending.REFUSED, Ending.UNRELIABLE):
        raise UnsupportedError(outcome.detail)
    return inputs.row(0), Outcome(outcome.ending, [x[0, ...] for x in outcome.results], outcome.detail)
