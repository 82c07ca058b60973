"""Custom calls to library routines: LAPACK, and two special functions."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.calls import SPECIAL_FUNCTIONS, options, routine
from compiler.hlo.shape import Dims
from compiler.hlo.types import Array
from compiler.interpreter import lapack
from compiler.interpreter.context import Value, one_or_tuple
from compiler.interpreter.linalg import widest


def special_function(i: Instruction) -> Any:
    return getattr(import_module("scipy.special"), SPECIAL_FUNCTIONS[routine(i)])


def matrices(i: Instruction, batch: int) -> Iterator[Dims]:
    """The index of each matrix in the operands and results of a LAPACK call. Empty ones need no work."""
    dims = i.operands[-1 if routine(i) == "gtsv" else 0].dims
    return np.ndindex(batch, *dims[:-2]) if all(dims) else iter(())


def on_one_matrix(i: Instruction, operands: Sequence[Array]) -> lapack.Results:
    name = routine(i)
    if name in lapack.ITERATIVE and not np.isfinite(operands[0]).all():  # `info` is not zero
        return [np.nan if leaf.type.is_inexact else -1 for leaf in i.shape.leaves()]
    return lapack.ROUTINES[name](options(i), *operands)


def call(i: Instruction, *operands: Array) -> Value:
    """The operands have one batch size. What the call leaves unspecified is zero."""
    if routine(i) in SPECIAL_FUNCTIONS:
        return special_function(i)(widest(operands[0])).astype(i.type.dtype)
    batch = len(operands[0])
    results = [np.zeros((batch, *leaf.dims), leaf.type.dtype) for leaf in i.shape.leaves()]
    for index in matrices(i, batch):
        for whole, part in zip(results, on_one_matrix(i, [widest(x[index]) for x in operands]), strict=True):
            whole[index] = 0 if part is None else part
    return one_or_tuple(results)
