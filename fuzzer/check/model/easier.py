"""Inputs for a piece of a program on which the oracle can tell right from wrong more sharply."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from compiler.hlo.ir import Module
from compiler.hlo.types import Array, type_of
from compiler.interpreter.conversion import convert
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.allowed import wide

_BITS = 4


def _coarse(x: Array) -> Array:
    """Small multiples of one power of two, whose sums are exact in any order, however long."""
    values = wide(x)
    peak = np.abs(values[np.isfinite(values)]).max(initial=0)
    grain = 2.0 ** (np.frexp(peak)[1] - _BITS)
    return convert(np.asarray(np.round(values / grain) * grain), type_of(x))


def _sparse(x: Array, one_in: int) -> Array:
    """Few terms keep a sum exact even in a narrow type."""
    kept = np.random.default_rng(0).integers(one_in, size=x.shape) == 0
    return np.where(kept | (x.size < 2 * one_in), _coarse(x), np.zeros((), x.dtype))


def easier_inputs(module: Module, inputs: Inputs) -> Iterator[Inputs]:
    """Floats on which the oracle's bounds are tighter. Indices, counts and initial values stay."""

    def changed(others: Iterable[Array]) -> Inputs:
        pairs = zip(inputs.arrays, others, strict=True)
        return Inputs([new if type_of(x).is_float and x.size > 1 else x for x, new in pairs], 1)

    def each(change: Callable[[Array], Array]) -> Inputs:
        with np.errstate(all="ignore"):
            return changed([change(x) if type_of(x).is_float else x for x in inputs.arrays])

    if any(type_of(x).is_float and x.size > 1 for x in inputs.arrays):
        yield each(_coarse)
        yield each(partial(_sparse, one_in=16))
        yield each(partial(_sparse, one_in=256))
        yield changed(choose_inputs(module, most=1).arrays)
