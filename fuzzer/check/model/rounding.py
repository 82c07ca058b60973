"""Evaluates an op several times at once, rounding differently each time.

The runs are the rows of the interpreter's batch. Row 0 is the reference. In the others, each result
that had to be rounded is nudged by about as much as another correct implementation might differ.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from compiler.hlo import limits
from compiler.hlo.cost import operations_of
from compiler.hlo.definitions import as_computation, definition_of
from compiler.hlo.ir import Instruction
from compiler.hlo.ops import OPS, Family
from compiler.hlo.ops.reductions import combining_op
from compiler.hlo.shape import flatten
from compiler.hlo.types import F32, Array, ElementType, type_of
from compiler.interpreter import Interpreter
from compiler.interpreter.context import Value
from compiler.interpreter.conversion import convert, widen
from fuzzer.check.model.tiles import STRETCH, by_stretches

OTHER_RUNS = 3
_POOL = 1 << 16
_LIBRARY_ULPS = 3
_NARROW_TERMS = 64  # compilers add narrow floats in a tree, or in f32
_TIE_REACH = 8  # a decision is a near tie if this many times the noise would change it
_LOUDNESS = 16
_STEPS = frozenset(("floor", "ceil", "round-nearest-afz", "round-nearest-even", "sign"))
_EXACTLY: dict[str, Any] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "convert": lambda x: x,
}
_NEVER_ROUND = _STEPS | frozenset(
    "negate abs maximum minimum clamp select real imag complex remainder bitcast-convert".split()
)
_POLES = ("divide", "sqrt", "rsqrt")  # beside the library functions
_WIDER = {2: np.float32, 4: np.float64, 8: np.longdouble}


def is_decision(i: Instruction) -> bool:
    """Whether the least change to a float operand can change the result by a whole step."""
    if OPS[i.opcode].family is Family.CONTROL or not (i.operands and _has_floats(*i.operands)):
        return False
    return i.opcode in _STEPS or not all(leaf.type.is_inexact for leaf in i.shape.leaves())


def _has_floats(*instructions: Instruction) -> bool:
    return any(leaf.type.is_inexact for i in instructions for leaf in i.shape.leaves())


@lru_cache(maxsize=1 << 14)
def rounds(i: Instruction) -> bool:
    family = OPS[i.opcode].family
    if not _has_floats(i):
        return False
    if family is Family.ELEMENTWISE:
        return i.opcode not in _NEVER_ROUND
    if family in (Family.SOURCE, Family.MOVEMENT, Family.INDEXING, Family.DYNAMIC):
        return False
    if define := definition_of(i):
        return any(map(rounds, as_computation(i, define).live))
    if callees := i.called():
        return any(rounds(inner) for callee in callees for inner in callee.live)
    return family is not Family.CONTROL and i.opcode != "topk"


def map_leaves(change: Any, value: Value) -> Value:
    return tuple(map_leaves(change, part) for part in value) if type(value) is tuple else change(value)


def first_row(value: Value) -> Value:
    return map_leaves(lambda x: x[:1], value)


@cache
def _directions(loud: bool) -> Array:
    """Which way each element is nudged in each row.

    Nudging every element in exactly one row lets a few rows measure the noise, even of a scalar.
    """
    random = np.random.default_rng(0)
    if loud:
        return random.integers(-1, 2, (1, 2 * _POOL)).astype(np.float32)
    directions = np.zeros((1 + OTHER_RUNS, 2 * _POOL), np.float32)
    rows = random.integers(1, 1 + OTHER_RUNS, 2 * _POOL)
    directions[rows, np.arange(2 * _POOL)] = random.choice((-1, 1), 2 * _POOL)
    return directions


def _is_whole(x: Array) -> bool:
    """Sums of small whole numbers, such as counts and masks, are exact in any order."""

    def whole(part: Array) -> bool:
        return bool(np.all((part == np.rint(part)) & (np.abs(part) < 256)))

    return whole(widen(x.flat[:16])) and whole(widen(x))


def _was_rounded(i: Instruction, operands: Sequence[Array], result: Array) -> Array | None:
    """The elements that lie a good part of a ULP from the true result, if that can be told."""
    if i.opcode not in _EXACTLY or i.type.is_complex or i.operands[0].type.is_complex:
        return None
    wider = _WIDER[max(2, *(x.itemsize for x in (result, *operands)))]
    # A narrow result that skips its rounding shows in the f32 arithmetic after it.
    ulp = float((F32 if i.type.is_narrow_float else i.type).finfo.eps)

    def is_off(*parts: Array) -> Array:
        rounded, *given = (widen(x).astype(wider, copy=False) for x in parts)
        return np.asarray(np.abs(_EXACTLY[i.opcode](*given) - rounded) > np.abs(rounded) * (ulp / 32))

    return by_stretches(is_off, result[:1], *(x[:1] for x in operands))


def _within_domain(rows: Array) -> Array:
    """A nudge may push an operand past the edge of a function's domain, as it may push 0.998 to 1 in bf16.

    The NaN would then spread through that run, which would measure nothing. It takes the reference's value.
    """
    if len(rows) == 1 or (finite := np.isfinite(rows)).all():
        return rows
    return np.where(finite[:1] & ~finite, rows[:1], rows)


class Rounder:
    """Decisions, such as a compare, are made on row 0 alone, so that no near tie blurs the noise.

    A `loud` rounder has one row instead, which it nudges much harder, so that near ties do flip.
    """

    def __init__(self, seed: int = 0, loud: bool = False, steps: int = limits.LOOP_STEPS) -> None:
        self.interpreter = Interpreter(steps)
        self._random = np.random.default_rng(seed)
        self._loud = loud

    def nudged(self, x: Array, ulps: float = 1, where: Array | None = None) -> Array:
        type_, size = type_of(x), math.prod(x.shape[1:])
        if not type_.is_inexact or not size:
            return x
        start = int(self._random.integers(_POOL))
        step = widen(x.flat[:1]).real.dtype.type(ulps * self._ulp(type_))
        changes = _directions(self._loud)[:, start : start + min(size, STRETCH)] * step

        def nudge(part: Array, chosen: Array | None = None) -> Array:
            change = changes[:, : part.shape[1]]
            return convert(widen(part) * (1 + (change if chosen is None else change * chosen)), type_)

        return by_stretches(nudge, x) if where is None else by_stretches(nudge, x, where)

    def _ulp(self, type_: ElementType) -> float:
        """The least relative change that is sure to reach the next value."""
        if type_.is_narrow_float:
            return float(type_.finfo.eps) * (1.1 if self._loud else 0.55)
        return float(type_.finfo.eps) * (_LOUDNESS if self._loud else 1)

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if is_decision(i):
            return self._decide(i, operands)
        if i.opcode == "select-and-scatter":
            operands = [operands[0][:1], *operands[1:]]
        if not rounds(i):
            return self.interpreter.evaluate(i, operands)
        if OPS[i.opcode].family is not Family.ELEMENTWISE:
            return self._sum(i, operands)
        result = self.interpreter.evaluate(i, operands)
        ulps = _LIBRARY_ULPS if OPS[i.opcode].library and not i.type.is_narrow_float else 1
        where = _was_rounded(i, operands, result)
        result = _within_domain(result) if OPS[i.opcode].library or i.opcode in _POLES else result
        return result if where is not None and not where.any() else self.nudged(result, ulps, where)

    def _decide(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if i.shape.is_array:
            return self.interpreter.evaluate(i, [first_row(x) for x in operands])
        result = self._sum(i, operands) if rounds(i) else self.interpreter.evaluate(i, operands)
        return map_leaves(lambda x: x if type_of(x).is_inexact else x[:1], result)

    def _sum(self, i: Instruction, operands: Sequence[Value]) -> Value:
        """The error of n terms grows as the root of n. It scales with the terms, not with their total."""
        floats = [k for k, x in enumerate(i.operands) if x.shape.is_array and x.type.is_inexact and x.dims]
        summed = floats[:2] if OPS[i.opcode].family is Family.LINALG else floats[:1]
        if i.opcode in ("dot", "reduce", "reduce-window") and all(_is_whole(operands[k]) for k in floats):
            return self._accurately(i, operands)
        terms = operations_of(i) / max(i.shape.leaves()[0].size, 1)
        if any(leaf.type.is_narrow_float for leaf in i.shape.leaves()):
            is_product = OPS[i.opcode].family is Family.LINALG
            terms = 1 if is_product else min(terms, _NARROW_TERMS)
        ulps, operands = max(1, math.sqrt(terms) / 2), list(operands)
        if summed and ulps > 1:
            smallest = min(summed, key=lambda k: i.operands[k].shape.size)
            precision = i.shape.leaves()[0].type.bits
            if i.operands[smallest].type.bits >= precision:
                operands[smallest] = self.nudged(operands[smallest], ulps)
        return map_leaves(lambda x: self.nudged(x, ulps), self._accurately(i, operands))

    def _accurately(self, i: Instruction, operands: Sequence[Value]) -> Value:
        """The interpreter adds first to last, which is the least accurate order of all."""
        if i.opcode != "reduce" or combining_op(i.attrs["to_apply"]) != "add" or not i.type.is_float:
            return self.interpreter.evaluate(i, operands)
        x, init = map(widen, operands)
        total = x.sum(tuple(axis + 1 for axis in i.attrs["dimensions"]), np.float64)
        return convert(total + init.reshape(-1, *(1,) * i.shape.rank), i.type)

    def near_ties(self, i: Instruction, operands: Sequence[Value]) -> list[Array]:
        """For each array that a decision gives, the elements that rounding may decide either way."""

        def stretched(x: Array) -> Array:
            if len(x) == 1 or not type_of(x).is_inexact:
                return x
            wide = widen(x)
            shift = np.nan_to_num(wide[1:] - wide[:1], posinf=0, neginf=0) * _TIE_REACH
            return convert(np.concatenate([wide[:1], wide[:1] + shift, wide[:1] - shift]), type_of(x))

        result = self.interpreter.evaluate(i, [map_leaves(stretched, x) for x in operands])
        return [(x != x[:1]).any(axis=0) for x in flatten(result)]
