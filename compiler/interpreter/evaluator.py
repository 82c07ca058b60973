"""Walks a computation and applies each op's rule."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from compiler.errors import LimitError, UnsupportedError
from compiler.hlo import limits
from compiler.hlo.definitions import as_computation, definition_of
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.calls import is_known_call
from compiler.hlo.shape import Shape, flatten
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable, require_sizes_passed_on, without_meaning
from compiler.interpreter import control, dynamic, elementwise, library, linalg, movement, reductions, sorting
from compiler.interpreter.context import Value

PLAIN_RULES = {**elementwise.RULES, **movement.RULES, **linalg.RULES}
CALLING_RULES = {**reductions.RULES, **sorting.RULES, **control.RULES, **dynamic.RULES}
# Elementwise ops broadcast a batch of 1 by themselves, and control flow keeps it.
_NEED_ONE_BATCH = frozenset(
    name
    for name in (*PLAIN_RULES, *CALLING_RULES)
    if OPS[name].family not in (Family.ELEMENTWISE, Family.CONTROL)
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
        self._definitions: dict[Instruction, Computation] = {}
        self._in_one_row = False

    def run(self, module: Module, arguments: Sequence[Array], batch: int) -> list[Array]:
        """From the leaves of the arguments to the leaves of the result, all batched."""
        require_sizes_passed_on(module)
        module, leaves = on_one_device(module), iter(arguments)
        nested = [parameter.shape.nest(leaves) for parameter in module.entry.parameters]
        with np.errstate(all="ignore"):
            return [with_batch(leaf, batch) for leaf in flatten(self.call(module.entry, nested))]

    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        """Unlike `values`, this frees each value after its last use."""
        if computation.is_dynamic:
            return self.values(computation, arguments)[computation.root]
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i, dying in computation.last_uses.items():
            if i not in values:
                values[i] = self.evaluate(i, [values[operand] for operand in i.operands])
            for operand in dying:
                del values[operand]
        return values[computation.root]

    def values(self, computation: Computation, arguments: Sequence[Value]) -> dict[Instruction, Value]:
        if computation.is_dynamic and not self._in_one_row:
            return self._values_by_row(computation, arguments)
        values = dict(zip(computation.parameters, arguments, strict=True))
        for i in computation.live:
            if i not in values:
                values[i] = self.evaluate(*dynamic.at_run_time(i, [values[x] for x in i.operands]))
        return values

    def _values_by_row(
        self, computation: Computation, arguments: Sequence[Value]
    ) -> dict[Instruction, Value]:
        """For the outermost computation with dynamic dimensions. Its values are padded to their bounds."""
        batch = max(map(len, flatten(tuple(arguments))), default=1)
        parts: dict[Instruction, list[tuple[Array, Value]]] = {}
        for rows in np.arange(batch)[:, None]:
            self._in_one_row, row_maps = True, self.row_maps
            self.row_maps = [*row_maps, (rows, batch)]
            try:
                sized = self.values(computation, control.take_rows(tuple(arguments), rows))
                row = {i: dynamic.padded(self, value, i.shape) for i, value in sized.items()}
            except dynamic.UndefinedSizeError as error:
                self.undefined(str(error))
                evaluated = (*computation.parameters, *computation.live)
                row = {i: i.shape.nest(map(self.anything, i.shape.leaves())) for i in evaluated}
            finally:
                self._in_one_row, self.row_maps = False, row_maps
            for i, value in row.items():
                parts.setdefault(i, []).append((rows, value))
        return {i: control.reunite(self, i.shape, rows) for i, rows in parts.items()}

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if len(operands) > 1 and i.opcode in _NEED_ONE_BATCH:
            operands = one_batch(operands)
        if rule := PLAIN_RULES.get(i.opcode):
            return rule(i, *operands)
        if rule := CALLING_RULES.get(i.opcode):
            return rule(self, i, *operands)
        if i not in self._definitions:
            define = definition_of(i)
            if define is None and i.opcode == "custom-call" and is_known_call(i):
                return library.call(i, *one_batch(operands))
            if define is None:
                return self.external(i, operands)
            self._definitions[i] = as_computation(i, define)
        return self.call(self._definitions[i], operands)

    def external(self, i: Instruction, operands: Sequence[Value]) -> Value:
        """Evaluate a collective, or a custom call that has no meaning here. A subclass may know how."""
        raise UnsupportedError(f"unsupported op: {without_meaning(i)}")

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

    def anything(self, shape: Shape) -> Array:
        """One row of elements that HLO leaves unspecified."""
        return np.zeros((1, *shape.dims), shape.type.dtype if shape.is_array else bool)

    def undefined(self, reason: str) -> None:
        """The program has no meaning on the current rows."""
        raise UnsupportedError(f"the program is undefined on these inputs: {reason}")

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
