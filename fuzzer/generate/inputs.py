"""Inputs for a program that came without any."""

import numpy as np

from compiler.hlo.ir import Module
from compiler.hlo.shape import Shape
from compiler.hlo.types import Array
from compiler.interpreter.conversion import convert
from fuzzer.case.inputs import Inputs
from fuzzer.generate.values import Flavour, draw
from fuzzer.oracle.allowed import wide

F = Flavour
# Each input's flavour of floats and of integers, the mildest first: a large program gets only the first few.
# Small integers are valid indices and short trip counts.
_ROWS = (
    (F.POSITIVE, F.COUNTING), (F.SMALL, F.SMALL), (F.ORDINARY, F.POSITIVE), (F.ORDINARY, F.ORDINARY),
    (F.COUNTING, F.COUNTING), (F.MIXED, F.MIXED), (F.EDGES, F.EDGES), (F.WIDE, F.WIDE),
    (F.SMALL, F.COUNTING), (F.EDGES, F.SMALL), (F.SMALL, F.EDGES), (F.ORDINARY, F.WIDE),
    (F.POSITIVE, F.ORDINARY), (F.MIXED, F.POSITIVE), (F.ORDINARY, F.SMALL), (F.EDGES, F.EDGES),
)  # fmt: skip
_ELEMENTS = 1 << 21  # in all arrays of all inputs together
_SOLVERS = ("cholesky", "triangular-solve")


def _dominant_diagonal(x: Array, shape: Shape) -> Array:
    """Well conditioned and positive definite, whichever triangle is read."""
    size = shape.dims[-1]
    with np.errstate(all="ignore"):
        return convert(np.where(np.eye(size, dtype=bool), 2 * size + np.abs(wide(x)), wide(x)), shape.type)


def choose_inputs(module: Module, seed: int = 0, most: int = len(_ROWS)) -> Inputs:
    elements = sum(leaf.size for i in module.all_instructions() for leaf in i.shape.leaves())
    count = max(min(most, _ELEMENTS // max(elements, 1)), 1) if module.argument_shapes else 1
    rows = [_ROWS[k % len(_ROWS)] for k in range(count)]
    solves = any(i.opcode in _SOLVERS for i in module.all_instructions())
    bits, arrays = np.random.PCG64(seed), []
    for shape in module.argument_shapes:
        x = draw(bits, shape.type, shape.dims, [row[not shape.type.is_inexact] for row in rows])
        if solves and shape.type.is_inexact and shape.rank > 1 and shape.dims[-1] == shape.dims[-2]:
            x[::2] = _dominant_diagonal(x[::2], shape)
        arrays.append(x)
    return Inputs(arrays, count)
