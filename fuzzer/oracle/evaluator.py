"""The interpreter, carrying with each value how far a right result may lie from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo import limits
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.shape import Shape, flatten
from compiler.hlo.spmd.devices import device_count
from compiler.hlo.types import S64, Array, ElementType, type_of
from compiler.interpreter import Interpreter, reductions
from compiler.interpreter.context import Value
from compiler.interpreter.evaluator import one_batch
from compiler.passes import batchnorm_expander, op_expander
from fuzzer.oracle import elementwise, folds, indexing, open_rules, selections, signs, tiles
from fuzzer.oracle.allowed import (
    LARGE,
    alike,
    allowed,
    error_of,
    errors,
    is_plain,
    per_row,
    undetermined_where,
    value_of,
)
from fuzzer.oracle.folds import Arrays
from fuzzer.oracle.freedoms import Freedoms, OpenRule
from fuzzer.oracle.rounding import finalize

# From the oracle, an instruction and its operands to what the result may be. An op without a rule goes
# to the interpreter, which is right only for ops that merely move elements or call computations.
Rule = Callable[..., Value]
RULES: dict[str, Rule] = {}
_OWN_BATCHES = (Family.ELEMENTWISE, Family.CONTROL)
_FAST_MATH_OPS = frozenset(("add", "subtract", "multiply", "divide"))  # the emitter puts its flags on these
_INTERPRETED_TILE = 1 << 20  # elements; each step of an interpreted reducer costs as much as thousands do


def rule(*opcodes: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(opcodes, function))
        return function

    return register


def _map_leaves(change: Callable[[Array], Array], value: Value) -> Value:
    return tuple(_map_leaves(change, part) for part in value) if type(value) is tuple else change(value)


class Oracle(Interpreter):
    def __init__(self, freedoms: Freedoms, batch: int, steps: int = limits.LOOP_STEPS) -> None:
        super().__init__(steps)
        self.freedoms = freedoms
        # Inputs on which the compiled program may loop for ever or do something undefined.
        self.unsafe = np.zeros(batch, bool)
        self.arguments: set[Instruction] = set()  # the parameters of the entry computation
        self.parts = 1  # into how many a dot's sum may be split
        self._reorderable: dict[Computation, bool] = {}
        self._padded = False  # whether the rows being reduced may hold padding

    def note_devices(self, module: Module) -> None:
        if self.freedoms.split_products:
            with suppress(UserError):  # the target says what is wrong with a sharding
                self.parts = device_count(module)

    def run(self, module: Module, arguments: Sequence[Array], batch: int) -> list[Array]:
        self.note_devices(module)
        self.arguments.update(module.entry.parameters)
        return super().run(module, arguments, batch)

    def mark_unsafe(self, mask: Array) -> None:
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
        return alike(*arrays)

    def decide(self, choice: Array) -> Array:
        self.mark_unsafe(errors(choice) > 0)
        return value_of(choice)

    def anything(self, shape: Shape) -> Array:
        return allowed(np.zeros((1, *shape.dims), shape.type.dtype if shape.is_array else bool), np.inf)

    def undefined(self, reason: str) -> None:
        self.mark_unsafe(np.ones(1, bool))

    def take_step(self) -> bool:
        self.steps += 1
        if self.steps > self.step_limit:
            self.mark_unsafe(np.ones(1, bool))
        return self.steps <= self.step_limit

    def admit(self, x: Array) -> Array:
        """What an argument or a constant may be, once the target has flushed its subnormals."""
        if not (self.freedoms.flush and type_of(x).is_inexact):
            return x
        admitted = tiles.elementwise(partial(finalize, self.freedoms, error=0.0), x)
        return x if is_plain(admitted) else admitted  # so that a model's weights are not held twice

    def require_finite(self, result: Array) -> Array:
        """Arithmetic that assumes finite values is undefined wherever it may meet others."""
        if self.freedoms.assumes_finite and type_of(value_of(result)).is_inexact:
            self.mark_unsafe(per_row(errors(result) == np.inf))
        return result

    def leaves_open(self, choice: OpenRule) -> bool:
        return choice in self.freedoms.open_rules

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        family = OPS[i.opcode].family
        if len(operands) > 1 and family not in _OWN_BATCHES and tuple not in map(type, operands):
            operands = one_batch(operands)
        if self.freedoms.poisons_division and i.opcode in ("divide", "remainder") and i.type.is_integer:
            for operand in flatten(tuple(operands)):
                self.mark_unsafe(per_row(errors(operand) > 0))
        if i.opcode in RULES:
            result = RULES[i.opcode](self, i, *operands)
        elif family is Family.ELEMENTWISE:
            result = self._elementwise(i, operands)
        else:
            result = super().evaluate(i, operands)
        for mask in [r.mask for r in self.freedoms.open_rules if i.opcode in r.ops and r.mask]:
            result = _map_leaves(partial(undetermined_where, mask=mask(self, i, *operands)), result)
        return result

    def _elementwise(self, i: Instruction, operands: Sequence[Array]) -> Array:
        f = self.freedoms
        # LLVM's `nsz`, which comes with algebra, lets an op ignore the sign even of an argument.
        if f.unsigned_zeros and not f.real_algebra and signs.sees_only_known_signs(i, self.arguments):
            f = f.with_signed_zeros
        if i.opcode == "bitcast-convert" and i.dims != i.operands[0].dims:
            result = elementwise.evaluate(f, i, *operands)
        else:
            result = tiles.elementwise(partial(elementwise.evaluate, f, i), *operands)
        if f.assumes_finite and (i.opcode in _FAST_MATH_OPS or i.operands[0].type.is_complex):
            self.require_finite(result)
        return result

    def convert(self, x: Array, type_: ElementType) -> Array:
        source = b.parameter(0, Shape(type_of(value_of(x))))
        return x if source.type is type_ else self.evaluate(b.convert(source, type_), [x])

    @contextmanager
    def _regrouping(self) -> Iterator[None]:
        """For what the target computes in an order, or by a formula, of its own."""
        granted = self.freedoms
        self.freedoms = replace(granted, contract=True, regroup=True, unsigned_zeros=True)
        yield
        self.freedoms = granted

    def fold(self, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> list[Array]:
        in_order = reductions.keeps_order(reducer, arrays[0])
        if arrays[0].size <= LARGE:
            return self._fold_rows(reducer, arrays, inits, in_order)

        def part(place: tiles.Tile) -> tuple[tiles.Tile, list[Array]]:
            some, starts = [x[place] for x in arrays], [x[place] for x in inits]
            return place, self._fold_rows(reducer, some, starts, in_order)

        batch, *rows, length = arrays[0].shape
        most = (LARGE if reductions.native_op(reducer) else _INTERPRETED_TILE) // (batch * length)
        parts = (part((slice(None), *tile)) for tile in tiles.tiles(tuple(rows), most))
        return tiles.assemble((batch, *rows), parts)

    def _fold_rows(self, reducer: Computation, arrays: Arrays, inits: Arrays, in_order: bool) -> list[Array]:
        results = self._fold(reducer, arrays, inits, in_order) if arrays[0].shape[-1] else list(inits)
        if self.leaves_open(open_rules.initial_values) and inits[0].size:
            rows = folds.inits_matter(self, reducer, arrays, inits, self._padded)
            return [undetermined_where(x, rows) for x in results]
        return results

    def _fold(self, reducer: Computation, arrays: Arrays, inits: Arrays, in_order: bool) -> list[Array]:
        f = self.freedoms
        if opcode := reductions.native_op(reducer):
            result = folds.by_one_op(f, opcode, arrays[0], inits[0], in_order)
            return [self.require_finite(result) if opcode in _FAST_MATH_OPS else result]
        if arrays[0].size == 0 or (in_order and not self.leaves_open(open_rules.reduction_order)):
            return super().fold(reducer, arrays, inits)
        if reducer not in self._reorderable:
            probe = Oracle(replace(f, contract=True, regroup=True), 1, 1000)
            self._reorderable[reducer] = folds.is_reorderable(probe, reducer)
        if not self._reorderable[reducer]:
            self.mark_unsafe(np.array([f.assumes_finite]))
            if test := selections.choice_in(reducer):
                return selections.winners(self, test, arrays, inits)
            return [allowed(value_of(init), np.inf) for init in inits]
        with self._regrouping():
            results = folds.reordered(self, f, reducer, arrays, inits)
        return list(map(self._with_either_zero, results))

    def _with_either_zero(self, x: Array) -> Array:
        """`x` was worked out with zeros of either sign. If the target's zeros have one, allow both."""
        value = value_of(x)
        if self.freedoms.unsigned_zeros or not type_of(value).is_inexact:
            return x
        zero = (value.real == 0) | (value.dtype.kind == "c" and value.imag == 0)
        return allowed(value, error_of(x) + np.where(zero, float(type_of(value).finfo.smallest_subnormal), 0))

    @rule("constant", "iota")
    def _source(self, i: Instruction) -> Value:
        if i.opcode == "iota" and i.type.is_inexact:  # a convert, which may skip its rounding
            return self.convert(super().evaluate(replace(i, shape=i.shape.with_type(S64)), ()), i.type)
        return _map_leaves(self.admit, super().evaluate(i, ()))

    @rule("pad", "concatenate")
    def _mixing(self, i: Instruction, *operands: Array) -> Value:
        return super().evaluate(i, self.alike(*operands))

    @rule("dynamic-slice", "dynamic-update-slice", "gather")
    def _indexing(self, i: Instruction, *operands: Array) -> Value:
        count = 2 if i.opcode == "dynamic-update-slice" else 1
        data, indices = self.alike(*operands[:count]), operands[count:]
        result = super().evaluate(i, [*data, *map(value_of, indices)])
        for uncertain in (errors(x) > 0 for x in indices if not is_plain(x) and result.size):
            mask = indexing.uncertain_windows(i, uncertain) if i.opcode == "gather" else per_row(uncertain)
            result = undetermined_where(result, mask)
        return result

    @rule("scatter")
    def _scatter(self, i: Instruction, *operands: Array) -> Value:
        count = len(operands) // 2
        result = super().evaluate(i, [*operands[:count], value_of(operands[count]), *operands[count + 1 :]])
        uncertain = per_row(errors(operands[count]) > 0)
        self.mark_unsafe(uncertain & self.freedoms.assumes_finite)
        return _map_leaves(partial(undetermined_where, mask=uncertain), result)

    @rule("select-and-scatter")
    def _select_and_scatter(self, i: Instruction, x: Array, source: Array, init: Array) -> Array:
        result: Array = super().evaluate(i, [value_of(x), source, init])
        if is_plain(x):
            return result
        uncertain = indexing.in_contested_windows(self, i, x, only_inexact=True)
        self.mark_unsafe(per_row(uncertain) & self.freedoms.assumes_finite)
        return undetermined_where(result, uncertain)

    @rule("reduce-window")
    def _reduce_window(self, i: Instruction, *operands: Array) -> Value:
        outer, self._padded = self._padded, any(max(w.padding) > 0 for w in i.attrs["window"])
        result = super().evaluate(i, operands)
        self._padded = outer
        return result

    def expanded(self, expand: Callable[..., Instruction], i: Instruction, *operands: Array) -> Value:
        """Evaluate `i` as the simpler ops that `expand` makes of it."""
        shapes = [operand.shape for operand in i.operands]
        return self.call(b.computation(i.opcode, shapes, lambda *p: expand(i.with_operands(p))), operands)

    @rule("topk", "bitcast")
    def _composite(self, i: Instruction, *operands: Array) -> Value:
        return self.expanded(op_expander.topk if i.opcode == "topk" else op_expander.bitcast, i, *operands)

    @rule("batch-norm-inference", "batch-norm-training", "batch-norm-grad")
    def _batch_norm(self, i: Instruction, *operands: Array) -> Value:
        with self._regrouping():
            self.freedoms = replace(self.freedoms, distribute=True, real_algebra=True)
            result = self.expanded(partial(batchnorm_expander.expand, widen=False), i, *operands)
        return _map_leaves(self._with_either_zero, result)
