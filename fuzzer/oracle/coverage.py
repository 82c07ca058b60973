"""Whether the oracle's bounds on a result are narrow enough for a pass to mean something."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array, type_of
from compiler.interpreter.context import Value
from compiler.passes import call_inliner
from fuzzer.oracle import tiles
from fuzzer.oracle.allowed import LARGE, errors, is_plain, precision, value_of, wide
from fuzzer.oracle.evaluator import Oracle
from fuzzer.oracle.judge import Expectation, expect

ENOUGH = 0.95  # the share of each result's elements that must be judged
_ENOUGH_BESIDE_OPEN = 0.5
_WIDEST = 0.01  # a bound may be this share of a value,
_WIDEST_ULPS, _WIDEST_EVER = 16, 0.8  # or in a narrow type so many ULP, up to this share


def _typical_size(row: Array) -> float:
    """The median of the ordinary values, or in a large row of a fixed sample of them."""
    if row.size > LARGE:
        row = row.flat[np.random.RandomState(0).randint(row.size, size=LARGE)]
    size = np.abs(wide(row))
    ordinary = size[np.isfinite(size) & (size > 0)]
    return float(np.median(ordinary)) if ordinary.size else 0


def _is_narrow(row: Array) -> Array:
    """Each bound is held against its value, or against a typical one where the value is near zero."""
    type_ = type_of(value_of(row))
    if not type_.is_inexact:
        return tiles.elementwise(lambda x: np.asarray(errors(x) == 0), row)
    limits, typical = precision(type_), _typical_size(row)
    widest = min(max(_WIDEST, _WIDEST_ULPS * limits.ulp), _WIDEST_EVER)

    def in_tile(x: Array) -> Array:
        scale, error = np.fmax(np.abs(wide(x)), typical), errors(x)
        return np.asarray((error < np.inf) & (error <= np.maximum(widest * scale, 4 * limits.normal)))

    return tiles.elementwise(in_tile, row)


def judged_share(allowed: Array) -> float:
    """The share of elements that are judged on at least one of the inputs, which the first axis counts.

    Wild inputs make nearly anything exactly NaN, so that counts only where no input gives a number.
    """
    if is_plain(allowed) or not allowed.size:
        return 1.0
    with np.errstate(all="ignore"):
        judged = np.stack([_is_narrow(allowed[k, ...]) for k in range(len(allowed))])
        if len(allowed) > 1 and type_of(value_of(allowed)).is_inexact:
            finite = np.isfinite(value_of(allowed))
            judged &= finite | ~finite.any(axis=0)
    return float(judged.any(axis=0).mean())


def unjudged_results(results: Sequence[Array]) -> dict[int, float]:
    """The number of each result that is not judged well enough, with the share of it that is."""
    return {k: share for k, result in enumerate(results) if (share := judged_share(result)) < ENOUGH}


def unjudged_in(module: Module, expectation: Expectation) -> dict[int, float]:
    """As `unjudged_results`. But where the spec allows any value, as in a Cholesky factor's other triangle,
    nothing can be wrong; so up to half of a result may be open in that way."""
    unjudged, freedoms = unjudged_results(expectation.results), expectation.freedoms
    if not unjudged or min(unjudged.values()) < _ENOUGH_BESIDE_OPEN or not freedoms.open_rules:
        return unjudged
    still = unjudged_results(expect(module, expectation.inputs, replace(freedoms, open_rules=())).results)
    return {k: share for k, share in unjudged.items() if k in still}


class _Surveyor(Oracle):
    """Notes the entry's instructions whose values are not judged well enough."""

    def __init__(self, module: Module, expectation: Expectation) -> None:
        super().__init__(expectation.freedoms, expectation.inputs.count)
        self._watched, self.unjudged = set(module.entry.instructions), set[Instruction]()

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        value = super().evaluate(i, operands)
        if i in self._watched and unjudged_results([x for x in flatten(value) if x is not None]):
            self.unjudged.add(i)
        return value


def where_precision_is_lost(module: Module, expectation: Expectation, result: int) -> Instruction:
    """Walks back from an unjudged result to an instruction whose operands are all judged."""
    module = call_inliner.run(module)
    surveyor, found = _Surveyor(module, expectation), module.entry.root
    with np.errstate(all="ignore"):
        surveyor.run(module, [surveyor.admit(x) for x in expectation.inputs.arrays], expectation.inputs.count)
    if found.opcode == "tuple" and len(found.operands) == len(module.result_shapes):
        found = found.operands[result]
    while earlier := next((x for x in found.operands if x in surveyor.unjudged), None):
        found = earlier
    return found


def describe_unjudged(unjudged: Mapping[int, float]) -> str:
    listed = [f"out{k} ({share:.0%} judged)" for k, share in unjudged.items()]
    more = f" and {len(listed) - 8} more" if len(listed) > 8 else ""
    return f"the bounds are too wide to judge {', '.join(listed[:8])}{more}"
