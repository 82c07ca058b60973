"""The interpreter, carrying with each value how far a right result may lie from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from compiler.hlo import builder, limits
from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops import OPS, Family
from compiler.hlo.shape import flatten
from compiler.hlo.types import Array, type_of
from compiler.interpreter import Interpreter, reductions
from compiler.interpreter.context import Value, one_or_tuple
from compiler.interpreter.evaluator import one_batch
from compiler.passes import batchnorm_expander, op_expander
from fuzzer.oracle import elementwise, folds, linalg, ordering
from fuzzer.oracle.allowed import (
    allowed,
    as_records,
    error_of,
    errors,
    is_plain,
    per_row,
    undetermined_where,
    value_of,
)
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.rounding import settle

_ELEMENTWISE = frozenset(op.name for op in OPS.values() if op.family is Family.ELEMENTWISE)
_FLAGGED = frozenset(("add", "subtract", "multiply", "divide"))


def _map_leaves(change: Callable[[Array], Array], value: Value) -> Value:
    return tuple(_map_leaves(change, part) for part in value) if type(value) is tuple else change(value)


class Oracle(Interpreter):
    def __init__(self, freedoms: Freedoms, batch: int, steps: int = limits.LOOP_STEPS) -> None:
        super().__init__(steps)
        self.freedoms = freedoms
        # Inputs on which the compiled program may loop for ever or do something undefined.
        self.unsafe = np.zeros(batch, bool)
        self._lawful: dict[Computation, bool] = {}

    def _mark_unsafe(self, mask: Array) -> None:
        """`mask` has an entry for each row of the current batch, or one for all."""
        if not mask.any():
            return
        for rows, size in reversed(self.row_maps):
            if isinstance(rows, int):
                mask = mask if len(mask) == 1 else per_row(mask.reshape(size, rows))
            else:
                mask = np.bincount(rows[np.broadcast_to(mask, rows.shape)], minlength=size) > 0
        self.unsafe |= mask

    def alike(self, *arrays: Array) -> Sequence[Array]:
        return arrays if all(map(is_plain, arrays)) else [as_records(x) for x in arrays]

    def decide(self, choice: Array) -> Array:
        self._mark_unsafe(errors(choice) > 0)
        return value_of(choice)

    def take_step(self) -> bool:
        self.steps += 1
        if self.steps > self.step_limit:
            self._mark_unsafe(np.ones(1, bool))
        return self.steps <= self.step_limit

    def admit(self, x: Array) -> Array:
        """An argument or a constant."""
        return settle(self.freedoms, x, 0.0) if self.freedoms.flush and type_of(x).is_inexact else x

    def _guard_finite(self, result: Array) -> Array:
        """Arithmetic that assumes finite values is undefined wherever it may meet others."""
        if self.freedoms.assumes_finite and type_of(value_of(result)).is_inexact:
            self._mark_unsafe(per_row(errors(result) == np.inf))
        return result

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if i.opcode in _ELEMENTWISE:
            result = elementwise.evaluate(self.freedoms, i, operands)
            if self.freedoms.assumes_finite and (i.opcode in _FLAGGED or i.operands[0].type.is_complex):
                self._guard_finite(result)
            return result
        if i.opcode in linalg.RULES:
            return self._guard_finite(linalg.RULES[i.opcode](self.freedoms, i, *one_batch(operands)))
        if rule := _RULES.get(i.opcode):
            return rule(self, i, one_batch(operands) if operands else ())
        return super().evaluate(i, operands)

    @contextmanager
    def _regrouping(self) -> Iterator[None]:
        """For what the target computes in an order, or by a formula, of its own."""
        granted = self.freedoms
        self.freedoms = replace(granted, contract=True, regroup=True, unsigned_zeros=True)
        yield
        self.freedoms = granted

    def fold(self, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> list[Array]:
        f, in_order = self.freedoms, reductions.keeps_order(reducer, arrays[0])
        if f.open_choices and inits[0].size and not arrays[0].size:
            return folds.of_nothing(self, reducer, inits)
        if opcode := reductions.native_op(reducer):
            result = folds.by_one_op(f, opcode, arrays[0], inits[0], in_order)
            return [self._guard_finite(result) if opcode in _FLAGGED else result]
        if arrays[0].size == 0 or (in_order and not f.open_choices):
            return super().fold(reducer, arrays, inits)
        if reducer not in self._lawful:
            probe = Oracle(replace(f, contract=True, regroup=True), 1, 1000)
            self._lawful[reducer] = folds.obeys_laws(probe, reducer)
        with self._regrouping():
            if self._lawful[reducer]:
                results = folds.in_any_order(self, f, reducer, arrays, inits)
                return [self._forget_zero_signs(x) for x in results] if not f.unsigned_zeros else results
        self._mark_unsafe(np.array([f.assumes_finite]))
        return [allowed(value_of(init), np.inf) for init in inits]

    def _forget_zero_signs(self, x: Array) -> Array:
        """What was worked out with zeros of either sign, for a target whose zeros have one."""
        value = value_of(x)
        if not type_of(value).is_inexact:
            return x
        zero = (value.real == 0) | (value.dtype.kind == "c" and value.imag == 0)
        return allowed(value, error_of(x) + np.where(zero, float(type_of(value).finfo.smallest_subnormal), 0))

    def _source(self, i: Instruction, _: Sequence[Array]) -> Value:
        value = super().evaluate(i, ())
        if i.opcode == "iota" and i.type.is_inexact:  # a convert, which may skip its rounding
            counts = super().evaluate(replace(i, shape=i.shape.with_type(type_of(np.zeros(0, np.int64)))), ())
            return elementwise.convert(self.freedoms, value, counts)
        return _map_leaves(self.admit, value)

    def _mixing(self, i: Instruction, operands: Sequence[Array]) -> Value:
        return super().evaluate(i, self.alike(*operands))

    def _indexing(self, i: Instruction, operands: Sequence[Array]) -> Value:
        count = 2 if i.opcode == "dynamic-update-slice" else 1
        data, indices = self.alike(*operands[:count]), operands[count:]
        result = super().evaluate(i, [*data, *map(value_of, indices)])
        for index in (x for x in indices if not is_plain(x)):
            if i.opcode == "gather" and result.size:  # only the windows whose own index is in doubt
                result = undetermined_where(result, ordering.doubtful_windows(i, errors(index) > 0))
            else:
                result = undetermined_where(result, per_row(errors(index) > 0))
        if i.opcode == "gather" and self.freedoms.open_choices:
            result = undetermined_where(result, ordering.breaks_sorted_promise(i, value_of(indices[0])))
        return result

    def _scatter(self, i: Instruction, operands: Sequence[Array]) -> Value:
        count = len(operands) // 2
        indices = value_of(operands[count])
        result = super().evaluate(i, [*operands[:count], indices, *operands[count + 1 :]])
        masks = [per_row(errors(operands[count]) > 0)]
        masks += [ordering.open_scatter(i, indices)] if self.freedoms.open_choices else []
        self._mark_unsafe(masks[0] & self.freedoms.assumes_finite)
        for mask in masks:
            result = one_or_tuple([undetermined_where(x, mask) for x in flatten(result)])
        return result

    def _select_and_scatter(self, i: Instruction, operands: Sequence[Array]) -> Value:
        result = super().evaluate(i, operands)
        if not self.freedoms.open_choices:
            return result
        return undetermined_where(result, ordering.open_select_and_scatter(self, i, operands[0], operands[2]))

    def _sort(self, i: Instruction, operands: Sequence[Array]) -> Value:
        results, broken = ordering.sort(self, self.freedoms, i, operands)
        # A library's sort may run off the end of an array if the order is inconsistent.
        self._mark_unsafe(broken & self.freedoms.open_choices & (not i.attrs["is_stable"]))
        return one_or_tuple(results)

    def _as(
        self, expand: Callable[[Instruction], Instruction], i: Instruction, operands: Sequence[Array]
    ) -> Value:
        shapes = [operand.shape for operand in i.operands]
        return self.call(
            builder.computation(i.opcode, shapes, lambda *p: expand(i.with_operands(p))), operands
        )

    def _batch_norm(self, i: Instruction, operands: Sequence[Array]) -> Value:
        signed = not self.freedoms.unsigned_zeros
        with self._regrouping():
            self.freedoms = replace(self.freedoms, distribute=True, real_algebra=True)
            result = self._as(lambda x: batchnorm_expander.expand(x, widen=False), i, operands)
        # XLA works its own formula in the operand's type, which at 8 bits overflows on ordinary values.
        is_open = np.array([self.freedoms.open_choices and i.operands[0].type.bits <= 8])
        result = _map_leaves(lambda x: undetermined_where(x, is_open), result)
        return _map_leaves(self._forget_zero_signs, result) if signed else result


_RULES: dict[str, Callable[[Oracle, Instruction, Any], Value]] = {
    **dict.fromkeys(("constant", "iota"), Oracle._source),
    **dict.fromkeys(("pad", "concatenate"), Oracle._mixing),
    **dict.fromkeys(("dynamic-slice", "dynamic-update-slice", "gather"), Oracle._indexing),
    **{name: Oracle._batch_norm for name in OPS if name.startswith("batch-norm")},
    "scatter": Oracle._scatter,
    "select-and-scatter": Oracle._select_and_scatter,
    "sort": Oracle._sort,
    "topk": lambda oracle, i, operands: oracle._as(op_expander.topk, i, operands),
    "bitcast": lambda oracle, i, operands: oracle._as(op_expander.bitcast, i, operands),
}
