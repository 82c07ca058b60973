"""Walks a computation and applies each op's rule."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from compiler.errors import LimitError
from compiler.hlo import limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import control, elementwise, linalg, movement, reductions, sorting
from compiler.interpreter.context import Value

PLAIN_RULES = {**elementwise.RULES, **movement.RULES, **linalg.RULES}
CALLING_RULES = {**reductions.RULES, **sorting.RULES, **control.RULES}
# Elementwise ops broadcast a batch of 1 by themselves, and control flow keeps it.
_NEED_ONE_BATCH = frozenset(
    op.name for op in OPS.values() if op.family not in (Family.ELEMENTWISE, Family.CONTROL)
)


def with_batch(x: Array, batch: int) -> Array:
    if len(x) == batch:
        return x
    return x.repeat(batch, axis=0) if x.size <= 1024 else np.broadcast_to(x, (batch, *x.shape[1:]))


def one_batch(arrays: Sequence[Array]) -> list[Array]:
    batch = max(map(len, arrays))
    return [with_batch(x, batch) for x in arrays]


class Interpreter:
    """Evaluates plain arrays. A subclass can carry more than a value in each element."""

    def __init__(self, steps: int = limits.LOOP_STEPS) -> None:
        self.step_limit = steps
        self.steps = 0
        # How the current batch came from the program's. At each step, either the rows that were
        # chosen or how often each was repeated, and the size of the batch before.
        self.row_maps: list[tuple[Array | int, int]] = []

    def run(self, module: Module, arguments: Sequence[Array], batch: int) -> list[Array]:
        """From the leaves of the arguments to the leaves of the result, all batched."""
        leaves = iter(arguments)
        nested = [parameter.shape.nest(leaves) for parameter in module.entry.parameters]
        with np.errstate(all="ignore"):
            return [with_batch(leaf, batch) for leaf in flatten(self.call(module.entry, nested))]

    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        return self.values(computation, arguments)[computation.root]

    def values(self, computation: Computation, arguments: Sequence[Value]) -> dict[Instruction, Value]:
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i in computation.live:
            if i not in values:
                values[i] = self.evaluate(i, [values[operand] for operand in i.operands])
        return values

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if len(operands) > 1 and i.opcode in _NEED_ONE_BATCH:
            operands = one_batch(operands)
        if rule := PLAIN_RULES.get(i.opcode):
            return rule(i, *operands)
        return CALLING_RULES[i.opcode](self, i, *operands)

    def apply(self, computation: Computation, arrays: Sequence[Array]) -> list[Array]:
        """Apply a scalar computation at each place of same-shaped arrays."""
        arrays = one_batch(arrays)
        shape = arrays[0].shape
        if not arrays[0].size:
            return [np.empty(shape, leaf.type.dtype) for leaf in computation.root.shape.leaves()]
        self.row_maps.append((math.prod(shape[1:]), shape[0]))
        results = flatten(self.call(computation, [x.reshape(-1) for x in arrays]))
        self.row_maps.pop()
        return [with_batch(x, arrays[0].size).reshape(shape) for x in results]

    def fold(self, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> list[Array]:
        """Reduce the last axis."""
        in_order = reductions.keeps_order(reducer, arrays[0])
        if opcode := reductions.native_op(reducer):
            return [reductions.fold_natively(opcode, arrays[0], inits[0], in_order)]
        fold = reductions.fold_in_order if in_order else reductions.fold_in_pairs
        return fold(self, reducer, arrays, inits)

    def alike(self, *arrays: Array) -> Sequence[Array]:
        """Arrays of one element type, in a form that lets their elements be mixed."""
        return arrays

    def decide(self, choice: Array) -> Array:
        """The plain values of a predicate or an index that steers control flow."""
        return choice

    @contextmanager
    def on_rows(self, rows: Array, batch: int) -> Iterator[None]:
        self.row_maps.append((rows, batch))
        yield
        self.row_maps.pop()

    def take_step(self) -> bool:
        """Count one iteration of a loop. False would end the loop early."""
        self.steps += 1
        if self.steps > self.step_limit:
            raise LimitError(f"loops did not end within the limit of {self.step_limit:,} steps")
        return True


def interpret(module: Module, arguments: Sequence[Array]) -> list[Array]:
    """Run once, on arrays without a batch axis."""
    require_runnable(module)
    return [x[0, ...] for x in Interpreter().run(module, [x[None] for x in arguments], 1)]
